"""Fault scenarios for a FaultHarness. After each one, no tick may be lost or counted twice."""

import gzip
import os
import resource
import signal
import time
from contextlib import suppress
from unittest.mock import patch

from tickcast.daemon.recovery import snapshot

from .. import ticks
from ..waiting import wait_until
from . import fault_injection
from .harness import NAMES


def _restart_replica(harness, index, while_stopped=None):
    harness.replicas[index].kill()
    if while_stopped:
        while_stopped()
    harness.replicas[index] = harness.start_replica(index)


def kill_replica(harness):
    harness.feed_for(harness.random.uniform(0, 1.2))
    time.sleep(harness.random.uniform(0, 0.2))  # to kill at any point between two rounds of ticks
    _restart_replica(harness, harness.choose_replica())


def _crash_with_injector(harness, injector):
    def run_with_injector():
        harness.replicas[0] = harness.start_replica(0, injector)
        assert harness.replicas[0].wait() == -signal.SIGKILL, harness.get_logs()

    _restart_replica(harness, 0, run_with_injector)


def kill_during_snapshot(harness):
    _crash_with_injector(harness, fault_injection.kill_during_snapshot)


def kill_during_restore(harness):
    _crash_with_injector(harness, fault_injection.kill_during_restore)


def kill_during_prune(harness):
    _crash_with_injector(harness, fault_injection.kill_during_prune)


def kill_before_commit(harness):
    _crash_with_injector(harness, fault_injection.kill_before_commit)


def restart_gracefully(harness):
    index = harness.choose_replica()
    harness.replicas[index].stop()
    harness.replicas[index] = harness.start_replica(index)


def freeze_replica(harness):
    """Suspend a replica for longer than the session timeout."""
    replica = harness.replicas[harness.choose_replica()]
    replica.send_signal(signal.SIGSTOP)
    harness.feed_for(harness.random.uniform(4, 7))
    replica.send_signal(signal.SIGCONT)


def scale_replicas(harness, count=None):
    count = count or harness.random.choice([n for n in (1, 2, 3) if n != len(harness.replicas)])
    while len(harness.replicas) > count:
        harness.replicas.pop().stop()
    while len(harness.replicas) < count:
        harness.replicas.append(harness.start_replica(len(harness.replicas)))

    def is_balanced():
        partition_counts = [
            [replica.get_metric("partitions", stream=name) for replica in harness.replicas]
            for name in ("plain", "exact")
        ]
        return all(min(counts) >= 1 and sum(counts) == harness.source.partitions for counts in partition_counts)

    wait_until(is_balanced, explain=harness.get_logs)


def restart_broker(harness, seconds=0):
    harness.broker.stop()
    harness.feed_for(seconds)
    harness.broker.start()


def stop_broker_for_a_minute(harness):
    restart_broker(harness, 60)


def start_without_broker(harness):
    harness.broker.stop()
    _restart_replica(harness, 0)
    replica = harness.replicas[0]
    replica.wait_until(lambda: harness.broker.address in replica.get("/readyz")[1])
    assert (replica.get("/readyz")[0], replica.get("/healthz")[0]) == (503, 200)
    harness.broker.start()


def fill_disk(harness):
    """Simulate a full disk with RLIMIT_FSIZE: first slightly above the sink's size, then 0."""
    replica, unlimited = harness.replicas[0].wait_until_ready(), resource.RLIM_INFINITY
    failures = len(replica.get_events("snapshot failed"))
    restarts = replica.get_metric("restarts_total", stream="files")

    def limit_file_size(size):
        resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (size, unlimited))

    limit_file_size((harness.directory / "files.jsonl").stat().st_size + 5000)
    replica.wait_until(lambda: replica.get_metric("restarts_total", stream="files") > restarts)
    limit_file_size(0)
    replica.wait_until(lambda: len(replica.get_events("snapshot failed")) > failures)
    limit_file_size(unlimited)


def _corrupt_latest_snapshots(harness, corrupt):
    """Apply `corrupt` to the latest snapshot of every partition that has older ones to fall back to."""

    def corrupt_all():
        for directory in {path.parent for path in (harness.directory / "state").rglob("*.npz")}:
            with suppress(FileNotFoundError):  # another replica may prune
                usable = [path for path in sorted(directory.glob("*.npz")) if _try_read_snapshot(path)]
                if len(usable) >= 3:
                    corrupt(usable[-1])

    _restart_replica(harness, 0, corrupt_all)


def _try_read_snapshot(path):
    with suppress(snapshot.UnusableSnapshotError), path.open("rb") as file:
        return snapshot.read_archive(file)
    return False


def corrupt_snapshot(harness):
    def overwrite_bytes(path):
        content = bytearray(path.read_bytes())
        content[len(content) // 2 : len(content) // 2 + 200] = bytes(range(200))
        path.write_bytes(content)

    _corrupt_latest_snapshots(harness, overwrite_bytes)


def delete_snapshot(harness):
    _corrupt_latest_snapshots(harness, os.unlink)


def unmount_snapshots(harness):
    """Temporarily remove the snapshot directory of the Kafka stream that only the first replica runs."""
    snapshots, volume = harness.directory / "state" / "archive.snapshots", harness.directory / "volume"
    # With two snapshots of every partition, a commit names one of them.
    wait_until(lambda: sum(len(list(path.glob("*.npz"))) >= 2 for path in snapshots.glob("kafka-*/[0-9]/*")) == 4)
    _restart_replica(harness, 0, lambda: snapshots.rename(volume))
    replica = harness.replicas[0]
    replica.wait_until(
        lambda: any(str(snapshots) in event["cause"] for event in replica.get_events("waiting to try again"))
    )
    volume.rename(snapshots)


def increment_snapshot_version(harness):
    def increment_version(path):
        state = _try_read_snapshot(path)
        with patch.object(snapshot, "VERSION", snapshot.VERSION + 1), path.open("wb") as file:
            snapshot.write_archive(state, file)

    _corrupt_latest_snapshots(harness, increment_version)


def _signal_worker(harness, signal_number):
    """Signal a refit worker, and wait until the replica has replaced it."""
    harness.replicas[0].stop()
    replica = harness.replicas[0] = harness.start_replica(0, refit="1s", deadline="8s")
    workers = replica.wait_until(replica.get_worker_pids)
    os.kill(workers[0], signal_number)
    replica.wait_until(lambda: set(replica.get_worker_pids()) - set(workers))


def kill_worker(harness):
    _signal_worker(harness, signal.SIGKILL)


def hang_worker(harness):
    _signal_worker(harness, signal.SIGSTOP)


def send_bad_records(harness):
    bad_payloads = [
        b'{"series": "\xff\xfe", "value": 1}',
        b'{"series": "series-1", "ti',
        b'{"a": "' + b"x" * 1_200_000 + b'"}',
    ]
    with harness.feed_lock, harness.source_file.open("ab") as file:
        harness.source.send([(NAMES[1], payload) for payload in [*bad_payloads, None]])
        file.write(b"\n".join(bad_payloads) + b"\n")
    harness.bad_line_count += len(bad_payloads)


def send_unkeyed_records(harness):
    """If an unkeyed record were accepted, its series would have a wrong value or a second epoch."""
    with harness.feed_lock:
        tick = ticks.make_tick(NAMES[0], harness.round_count + 1).replace(b" ", b"")
        for partition in range(harness.source.partitions):
            harness.source.send([(None, tick)], partition)


def add_partition(harness):
    """No series moves, so each must keep its epoch. test_kafka_partitions.py has those that move."""
    with harness.feed_lock:
        harness.source.add_partitions(1)

    def is_assigned():
        counts = (
            sum(replica.get_metric("partitions", stream=name) for replica in harness.replicas)
            for name in ("plain", "exact")
        )
        return all(count == harness.source.partitions for count in counts)

    wait_until(is_assigned, explain=harness.get_logs)


def _rotate_source(harness, compress=False):
    with harness.feed_lock:
        archive = harness.source_file.rename(harness.directory / f"ticks.jsonl.{harness.round_count}")
        harness.source_file.touch()
    if compress:
        archive.with_name(f"{archive.name}.gz").write_bytes(gzip.compress(archive.read_bytes()))
        archive.unlink()


def rotate_file(harness):
    _rotate_source(harness)
    _wait_for_new_snapshots(harness)


def rotate_file_while_stopped(harness):
    """Rotate three times. The first archive, which has an unread tail, and one other are compressed."""

    def rotate_repeatedly():
        for compress in (True, *harness.random.sample([True, False], 2)):
            harness.feed_for(0.4)
            _rotate_source(harness, compress)

    _restart_replica(harness, 0, rotate_repeatedly)
    _wait_for_new_snapshots(harness)


def remove_sinks(harness):
    """One file sink is moved and the other deleted. Their parts are joined afterwards, for the verification."""
    sinks = harness.random.sample([harness.directory / "files.jsonl", harness.directory / "archive.jsonl"], 2)
    with sinks[0].open("rb") as moved, sinks[1].open("rb") as deleted:
        sinks[0].rename(harness.directory / "moved.jsonl")
        sinks[1].unlink()
        harness.replicas[0].wait_until(lambda: all(map(ticks.read_messages, sinks)))
        harness.replicas[0].stop()
        for sink, old_file in zip(sinks, (moved, deleted), strict=True):
            sink.write_bytes(old_file.read() + sink.read_bytes())
    harness.replicas[0] = harness.start_replica(0)


def truncate_file(harness):
    """Truncate the source after it has been read. No reader could recover lines that are truncated unread."""
    with harness.feed_lock:
        wait_until(
            lambda: len(ticks.read_messages(harness.directory / "files.jsonl")) == harness.round_count * len(NAMES),
            explain=harness.get_logs,
        )
        harness.source_file.write_bytes(b"")
    _wait_for_new_snapshots(harness)


def _wait_for_new_snapshots(harness):
    """Wait until old snapshots are pruned. Restoring one whose input is gone would correctly report a gap."""
    harness.wait_for_sinks()
    replica = harness.replicas[0]
    written = replica.get_metric("snapshots_total", stream="files", outcome="written")
    replica.wait_until(lambda: replica.get_metric("snapshots_total", stream="files", outcome="written") >= written + 3)


def write_partial_line(harness):
    """Kill the daemon while the source file ends in a partial line."""
    with harness.feed_lock, harness.source_file.open("ab", buffering=0) as file:
        records = ticks.make_records(NAMES, harness.round_count + 1, harness.round_count + 1)
        content = b"".join(payload + b"\n" for _, payload in records)
        file.write(content[:-20])
        wait_until(
            lambda: (
                len(ticks.read_messages(harness.directory / "files.jsonl"))
                == (harness.round_count + 1) * len(NAMES) - 1
            ),
            explain=harness.get_logs,
        )
        _restart_replica(harness, 0)
        harness.replicas[0].wait_until(lambda: harness.replicas[0].get_metric("partitions", stream="files"))
        file.write(content[-20:])
        harness.source.send(records)
        harness.round_count += 1


# Relative sampling weights for the soak test. Slow scenarios have low weights.
WEIGHTS = {
    kill_replica: 24,
    kill_during_snapshot: 6,
    kill_during_restore: 6,
    kill_during_prune: 4,
    kill_before_commit: 6,
    restart_gracefully: 10,
    freeze_replica: 8,
    scale_replicas: 14,
    restart_broker: 2,
    start_without_broker: 1,
    fill_disk: 6,
    corrupt_snapshot: 5,
    delete_snapshot: 5,
    unmount_snapshots: 3,
    increment_snapshot_version: 5,
    kill_worker: 3,
    hang_worker: 1,
    send_bad_records: 8,
    send_unkeyed_records: 4,
    add_partition: 2,
    rotate_file: 8,
    rotate_file_while_stopped: 5,
    remove_sinks: 5,
    truncate_file: 8,
    write_partial_line: 5,
}
