import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests import ticks
from tickcast.daemon.recovery import snapshot
from tickcast.daemon.recovery.snapshot import Checkpoint, Snapshot, UnusableSnapshotError
from tickcast.daemon.recovery.snapshot_store import SnapshotId, SnapshotStore

FIXTURE, NAMES, LAST_SEQ = Path(__file__).with_name("version_1.npz"), ["a", "b"], 120
STREAM = {"kind": "price", "source": "file:ticks.jsonl", "sink": "stdout"}
SMALL_SNAPSHOT = Snapshot(
    {"kind": "price"}, Checkpoint(offset=5), {"table/a": np.arange(5.0), "b": np.ones(2, np.int8)}
)


def encode_snapshot():
    snapshot.write_archive(SMALL_SNAPSHOT, file := io.BytesIO())
    return file.getvalue()


def test_corruption_anywhere_is_detected_or_harmless():
    intact = encode_snapshot()
    flipped = [intact[:index] + bytes([intact[index] ^ 0x10]) + intact[index + 1 :] for index in range(len(intact))]
    for content in [*flipped, *(intact[:length] for length in range(0, len(intact), 7))]:
        with suppress(UnusableSnapshotError):
            loaded = snapshot.read_archive(io.BytesIO(content))
            assert (loaded.settings, loaded.checkpoint) == (SMALL_SNAPSHOT.settings, SMALL_SNAPSHOT.checkpoint)
            np.testing.assert_equal(loaded.arrays, SMALL_SNAPSHOT.arrays)


def test_a_pickled_array_is_not_loaded():
    with zipfile.ZipFile(io.BytesIO(encode_snapshot())) as archive:
        header = np.load(io.BytesIO(archive.read("header.npy")))
    np.savez(file := io.BytesIO(), header=header, **SMALL_SNAPSHOT.arrays | {"b": np.array([{}], object)})
    with pytest.raises(UnusableSnapshotError, match="pickle"):
        snapshot.read_archive(io.BytesIO(file.getvalue()))


def test_pruning_keeps_the_committed_snapshot_two_predecessors_and_all_successors(tmp_path):
    store, snapshot_ids = SnapshotStore(str(tmp_path)), [SnapshotId.create(number, 0) for number in range(7)]
    for snapshot_id in snapshot_ids:
        store.write_snapshot(snapshot_id, SMALL_SNAPSHOT)
    other_files = ["notes.txt", f"{SnapshotId.create(1, 0)}.part", f"{SnapshotId.create(9, 0)}.part"]
    for name in other_files:
        (tmp_path / name).touch()
    store.prune_snapshots(snapshot_ids[4])
    assert store.list_snapshots() == snapshot_ids[:1:-1]
    assert [(tmp_path / name).exists() for name in other_files] == [True, False, True]


@pytest.mark.parametrize("changes", [{}, {"model": "arfima-garch"}])
def test_version_1_still_loads_without_a_gpu(start_daemon, tmp_path, changes):
    directory = tmp_path / "state" / "s.snapshots" / "file"
    directory.mkdir(parents=True)
    (directory / str(SnapshotId.create(1, 0))).write_bytes(FIXTURE.read_bytes())
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, LAST_SEQ + 2)
    config = {"streams": {"s": STREAM | changes}}
    lines = start_daemon(config, "--until-idle", environment={"CUDA_VISIBLE_DEVICES": ""}).wait_for_success().lines
    messages = [json.loads(line) for line in lines if '"seq"' in line]
    ticks.assert_continuous(
        ticks.read_messages(FIXTURE.with_suffix(".jsonl")) + messages, NAMES, LAST_SEQ + 2, first=LAST_SEQ
    )
    assert {message["status"] for message in messages} == {"ok"}
