"""A store that lacks the directory of a committed snapshot is an outage, not a new start."""

import pytest

from .. import ticks

NAMES = ["a", "b"]


@pytest.mark.parametrize("is_retained", [True, False], ids=["whole_log", "truncated_log"])
def test_an_unmounted_volume_is_waited_for(start_daemon, kafka_config, make_topic, tmp_path, is_retained):
    input_topic, sink, snapshots = make_topic(), tmp_path / "out.jsonl", tmp_path / "state" / "s.snapshots"
    stream = {"kind": "price", "model": "naive", "source": input_topic.address, "sink": "file:out.jsonl"}
    config = {"kafka": kafka_config, "streams": {"s": stream}}
    input_topic.send(ticks.make_records(NAMES, 1, 10))
    start_daemon(config, "--until-idle").wait_for_success()
    snapshots.rename(tmp_path / "volume")
    input_topic.send(ticks.make_records(NAMES, 11, 15))
    if not is_retained:
        input_topic.delete_records(before=20)

    daemon = start_daemon(config)
    assert str(snapshots) in daemon.wait_until(lambda: daemon.get_events("waiting to try again"))[0]["cause"]
    assert daemon.get("/readyz")[0] == 503
    assert not snapshots.exists()
    assert len(ticks.read_messages(sink)) == 20

    (tmp_path / "volume").rename(snapshots)
    daemon.wait_until(lambda: len(ticks.read_messages(sink)) == 30)
    ticks.assert_continuous(ticks.read_messages(sink), NAMES, 15)
    assert [event["state"] for event in daemon.get_events("partition assigned")] == ["snapshot"]
