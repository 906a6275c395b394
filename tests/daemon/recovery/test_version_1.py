"""Snapshots that the first release wrote, against what it stored and went on to publish. See version_1/README.md."""

import base64
import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np
import pytest
from confluent_kafka import Consumer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from tests import ticks
from tests.pipelines.event_time.feeds import list_reasons, make_ticks
from tests.pipelines.partitions.test_rebuild import read_covariates
from tests.processes import Daemon
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon.config.streams import parse_stream
from tickcast.daemon.recovery import snapshot
from tickcast.daemon.recovery.checkpointer import RestorePlan
from tickcast.daemon.recovery.snapshot_store import SnapshotStore
from tickcast.daemon.recovery.snapshot_writer import SnapshotWriter
from tickcast.daemon.refits.worker_pool import WorkerPool
from tickcast.daemon.streams.partition import Partition
from tickcast.daemon.telemetry.metrics import Metrics, StreamMetrics
from tickcast.daemon.web.series_detail import describe_series

DIRECTORY = Path(__file__).with_name("version_1")
CASES = {
    path.name.removesuffix(".json.gz"): json.loads(gzip.decompress(path.read_bytes()))
    for path in sorted(DIRECTORY.glob("*.json.gz"))
}
FILE_CASES = [name for name in CASES if name != "kafka"]
AUTO_CASES = [name for name in FILE_CASES if "model" not in CASES[name]["settings"]]
NAMED_MODEL_CASES = [name for name in FILE_CASES if name not in AUTO_CASES]
CHANNELS = {"open": "bar", "high": "bar", "low": "bar", "b": "series"}  # the other covariates are fields


def read_snapshot(name):
    with (DIRECTORY / f"{name}.npz").open("rb") as file:
        return snapshot.read_archive(file)


def restore_partition(stored_snapshot, settings, directory):
    config = parse_stream("s", settings | {"source": "stdin", "sink": "stdout"}, directory, str(directory))
    metrics = StreamMetrics(Metrics(), "s")
    snapshot_writer = SnapshotWriter(SnapshotStore(str(directory)), ThreadPoolExecutor(1), 1.0, metrics)
    plan = RestorePlan(snapshot_writer, stored_snapshot, "origin", {})
    return Partition(plan, config, None, WorkerPool(1, 60), metrics)


def restore_state(stored_snapshot, settings, directory):
    return restore_partition(stored_snapshot, settings, directory).state


def read_topic_id(broker, name):
    admin = AdminClient({"bootstrap.servers": broker.address})
    topic_id = admin.describe_topics(TopicCollection([name]))[name].result(60).topic_id
    return base64.b64decode(f"{topic_id}==").hex()


def select_identities(messages):
    keys = ("series", "epoch", "seq", "time", "value")
    return sorted(tuple(message[key] for key in keys) for message in messages)


def assert_contains(actual, expected, path=""):
    """Later releases may add keys, and another CPU may round differently."""
    if isinstance(expected, dict):
        for key in expected:
            assert_contains(actual[key], expected[key], f"{path}/{key}")
    elif isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_contains(*pair, f"{path}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-5, abs=1e-7), path
    else:
        assert actual == expected, path


def assert_same_forecasts(actual, expected):
    order = itemgetter("series", "seq")
    assert_contains(sorted(actual, key=order), sorted(expected, key=order))


@pytest.fixture(scope="module")
def next_messages(tmp_path_factory):
    """What one daemon publishes for each case, from its snapshot and its input file with more lines."""
    directory, streams = tmp_path_factory.mktemp("version_1"), {}
    for name in FILE_CASES:
        case, snapshots = CASES[name], directory / "state" / f"{name}.snapshots" / "file"
        snapshots.mkdir(parents=True)
        shutil.copy(DIRECTORY / f"{name}.npz", snapshots / case["snapshot_name"])
        source = (directory / name).with_suffix(Path(case["input_name"]).suffix)
        source.write_text(case["input"] + case["next_input"])
        streams[name] = case["settings"] | {"source": f"file:{source.name}", "sink": f"file:{name}.out.jsonl"}

    def read_messages():
        return {name: ticks.read_messages(directory / f"{name}.out.jsonl") for name in FILE_CASES}

    running = Daemon(directory / "run.toml", {"streams": streams})
    try:
        running.wait_until(lambda: all(read_messages().values()), timeout=240)
        running.stop()
    finally:
        running.kill()
    assert not running.get_events("record rejected") + running.get_events("gap in the input")
    return read_messages()


@pytest.mark.parametrize("name", CASES)
def test_only_auto_is_rebuilt(name, tmp_path):
    partition = restore_partition(read_snapshot(name), CASES[name]["settings"], tmp_path)
    assert partition.state_source == ("rebuilt" if name in AUTO_CASES else "snapshot")


@pytest.mark.parametrize("changes", [{}, {"levels": [0.8]}], ids=["same_settings", "rebuilt"])
@pytest.mark.parametrize("name", CASES)
def test_stored_observations_and_covariates_are_kept(name, changes, tmp_path):
    case = CASES[name]
    pipeline = restore_state(read_snapshot(name), case["settings"] | changes, tmp_path).pipeline
    forecaster = pipeline.forecaster
    assert forecaster.series == list(case["observations"])
    for row, expected in enumerate(case["observations"].values()):
        steps = forecaster.window.read_observations(np.array([row]))
        assert steps["time"].tolist() == expected["times_us"]
        assert (steps["value"] * forecaster.units(np.array([row]))).tolist() == expected["values"]
        for covariate, values in expected.get("covariates", {}).items():
            actual = read_covariates(pipeline, row)[f"{CHANNELS.get(covariate, 'field')}:{covariate}"]
            np.testing.assert_equal(actual, np.array(values, float), covariate)


@pytest.mark.parametrize("name", CASES)
def test_the_dashboard_keeps_the_last_published_forecasts(name, tmp_path):
    state = restore_state(read_snapshot(name), CASES[name]["settings"], tmp_path)
    for message in CASES[name]["last_messages"]:
        detail = describe_series([state], message["series"])
        assert detail["past"]["time"][-1] == message["time"]
        assert detail["forecasts"]["point"] == [forecast["point"] for forecast in message["forecasts"]]
        for side in ("lower", "upper"):
            expected = [[interval[side] for interval in forecast["intervals"]] for forecast in message["forecasts"]]
            np.testing.assert_allclose(np.transpose(detail["forecasts"][side]), expected, rtol=1e-6)


@pytest.mark.parametrize(("changes", "is_kept"), [({"levels": [0.5, 0.8, 0.9]}, False), ({"model": "naive"}, True)])
def test_the_dashboard_never_shows_stored_bounds_under_other_levels(changes, is_kept, tmp_path):
    case = CASES["price_auto"]
    state = restore_state(read_snapshot("price_auto"), case["settings"] | changes, tmp_path)
    assert bool(describe_series([state], case["last_messages"][0]["series"])) == is_kept


def test_a_sales_line_from_before_the_upgrade_is_not_added(tmp_path):
    case = CASES["demand_auto_open_bars"]
    pipeline = restore_state(read_snapshot("demand_auto_open_bars"), case["settings"], tmp_path).pipeline
    series, observations = next(iter(case["observations"].items()))
    result = pipeline.process(make_ticks((series, np.datetime64(observations["times_us"][-2], "us"), 5), id=["1"]))
    assert (list_reasons(result), len(result.forecasts)) == (["too_old"], 0)


@pytest.mark.parametrize("name", CASES)
def test_the_checkpoint_keeps_its_stored_keys(name):
    with np.load(DIRECTORY / f"{name}.npz") as archive:
        header = json.loads(archive["header"].tobytes())
    assert header["version"] == 1
    assert_contains(msgspec.to_builtins(read_snapshot(name).checkpoint), header["place"])


@pytest.mark.parametrize("name", FILE_CASES)
def test_identity_open_bars_held_ticks_and_the_file_position_continue(name, next_messages):
    assert select_identities(next_messages[name]) == select_identities(CASES[name]["next_messages"])
    assert {message["status"] for message in next_messages[name]} == {"ok"}


@pytest.mark.parametrize("name", NAMED_MODEL_CASES)
def test_a_named_model_gives_the_same_next_forecasts(name, next_messages):
    assert_same_forecasts(next_messages[name], CASES[name]["next_messages"])


@pytest.mark.parametrize("name", AUTO_CASES)
def test_the_rebuilt_auto_gives_similar_next_forecasts(name, next_messages):
    """Its models differ from the first release's, but have learned from the same observations."""
    order = itemgetter("series", "seq")
    actual, expected = (sorted(messages, key=order) for messages in (next_messages[name], CASES[name]["next_messages"]))
    width_ratios = []
    for message, released in zip(actual, expected, strict=True):
        assert message.keys() >= released.keys()
        for forecast, released_forecast in zip(message["forecasts"], released["forecasts"], strict=True):
            assert_contains(forecast, {key: released_forecast[key] for key in ("h", "time")})
            released_width = released_forecast["fuzzy"]["width"]
            assert forecast["point"] == pytest.approx(released_forecast["point"], abs=released_width)
            width_ratios.append(forecast["fuzzy"]["width"] / released_width)
    assert width_ratios == pytest.approx([1] * len(width_ratios), abs=0.5)


@pytest.mark.parametrize("prefix", ["table/Window/", "table/Roster/", "pipeline/bars.", "monitor"])
def test_a_snapshot_that_lacks_state_stops_the_stream(prefix, tmp_path):
    state = read_snapshot("price_open_bars")
    for member in [member for member in state.arrays if member.startswith(prefix)]:
        del state.arrays[member]
    with pytest.raises(ConnectorError, match=f"cannot restore .*{prefix}.* is missing"):
        restore_state(state, CASES["price_open_bars"]["settings"], tmp_path)


def test_a_kafka_commit_leads_to_its_snapshot(start_daemon, broker, kafka_config, make_topic, tmp_path):
    """Only the ids of the topic and the group are replaced, since the broker and the fixtures choose them."""
    case, feed = CASES["kafka"], make_topic()
    feed.send(ticks.make_records(["a", "b"], 1, 84))
    stored_id, topic_id = json.loads(case["commit_metadata"])["topic"], read_topic_id(broker, feed.name)
    path = (
        case["snapshot_path"].replace(stored_id, topic_id).replace("kafka-tickcast", f"kafka-{kafka_config['group']}")
    )
    (tmp_path / "state" / path).parent.mkdir(parents=True)
    shutil.copy(DIRECTORY / "kafka.npz", tmp_path / "state" / path)
    metadata = case["commit_metadata"].replace(stored_id, topic_id)
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": f"{kafka_config['group']}.kafka"})
    consumer.commit(offsets=[TopicPartition(feed.name, 0, case["commit_offset"], metadata)], asynchronous=False)
    consumer.close()
    stream = case["settings"] | {"source": feed.address, "sink": "file:out.jsonl"}
    running = start_daemon({"kafka": kafka_config, "streams": {"kafka": stream}})  # --until-idle would refit first
    running.wait_until(lambda: len(ticks.read_messages(tmp_path / "out.jsonl")) >= len(case["next_messages"]))
    finished = running.stop()
    assert [event["state"] for event in finished.get_events("partition assigned")] == ["snapshot"]
    assert_same_forecasts(ticks.read_messages(tmp_path / "out.jsonl"), case["next_messages"])
