"""Events through the real daemon."""

import json
from operator import itemgetter

import numpy as np
import pytest

from tests import ticks
from tests.broker.topics import make_kafka_config
from tests.pipelines.monitoring.monitored_pipeline import DAY, MINUTE, START, MonitoredPipeline, make_grid_ticks
from tickcast.connectors.encoding.json_messages import encode_ticks
from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError
from tickcast.pipelines.partitions.series_registry import SeriesLimits, SeriesRegistry

STREAM = {"kind": "price", "model": "naive", "source": "file:in.jsonl", "sink": "file:out.jsonl"}


def append_batch(path, batch):
    with path.open("ab") as file:
        file.writelines(line + b"\n" for line in encode_ticks(batch))


def test_an_event_fired_before_a_restart_is_resolved_after_it(start_daemon, tmp_path):
    values = np.ones((60, 2))
    values[20:50, 1] = np.nan
    feed = make_grid_ticks(values, START + np.arange(60) * MINUTE)
    for part in (feed[:60], feed[60:]):
        append_batch(tmp_path / "in.jsonl", part)
        start_daemon({"streams": {"s": STREAM | {"events": "file:events.jsonl"}}}, "--until-idle").wait_for_success()
    fired, resolved = ticks.read_messages(tmp_path / "events.jsonl")
    assert (fired["type"], fired["state"], fired["series"]) == ("stale", "firing", "s1")
    assert (resolved["id"], resolved["state"]) == (fired["id"], "resolved")


def test_events_that_are_firing_are_listed_after_a_restart_and_not_published_again(start_daemon, tmp_path):
    values = 100 + np.random.default_rng(0).normal(0, 0.1, (100, 3)).cumsum(axis=0)
    values[60:, 1], values[-1, 2] = np.nan, 500
    append_batch(tmp_path / "in.jsonl", make_grid_ticks(values))
    stream_config = {"streams": {"s": STREAM | {"events": "file:events.jsonl"}}}
    start_daemon(stream_config, "--until-idle").wait_for_success()
    published = ticks.read_messages(tmp_path / "events.jsonl")
    firing = [event for event in {event["id"]: event for event in published}.values() if event["state"] == "firing"]
    assert {("s1", "stale"), ("s2", "outside_interval")} <= {(event["series"], event["type"]) for event in firing}

    restarted = start_daemon(stream_config).wait_until_ready()
    listed = json.loads(restarted.get("/api/events")[1])["events"]
    get_identity = itemgetter("id", "series", "type", "severity", "state", "since")
    assert sorted(map(get_identity, listed)) == sorted(map(get_identity, firing))
    assert not [event for event in listed if "nan" in event["summary"]]
    assert restarted.get_metric("events_total") == 0
    restarted.stop()
    assert ticks.read_messages(tmp_path / "events.jsonl") == published


def test_a_feed_that_stops_is_reported_to_a_topic_and_its_history_is_not(start_daemon, broker, make_topic, tmp_path):
    values, events = 100 + 0.1 * (np.arange(80) % 2), make_topic()
    values[50:] += 50
    feed = make_grid_ticks(values, START + np.arange(80) * np.timedelta64(100, "ms"))
    append_batch(tmp_path / "history.jsonl", feed[:-1])
    append_batch(tmp_path / "in.jsonl", feed[-1:])
    stream = STREAM | {"events": f"kafka:{events.name}", "history": "history.jsonl"}
    running = start_daemon({"kafka": make_kafka_config(broker, "kafka-python"), "streams": {"s": stream}})
    running.wait_until(lambda: running.get_metric("stale_series") == 1)
    running.stop()
    assert [event["type"] for event in events.read_at_least(1)] == ["stale"]


def test_expiry_waits_for_ten_of_a_series_own_steps_and_resolves_its_events():
    values = np.ones((200, 4))
    values[np.arange(200) % 7 > 0, 2] = values[:14, 3] = values[100:, 2:] = np.nan
    monitored, feed = MonitoredPipeline(), make_grid_ticks(values)
    limits = SeriesLimits(max_series=10, expire_after_us=12 * int(DAY / np.timedelta64(1, "us")))
    registry = SeriesRegistry(monitored.pipeline, limits, lambda _: None)
    held_names = []
    for first, last in ((0, 125), (125, 160), (160, 200)):
        list(registry.process_ticks(feed[(feed.time >= START + first * DAY) & (feed.time < START + last * DAY)]))
        held_names.append(sorted(monitored.forecaster.series)[2:])
    assert held_names == [["s2"], ["s2"], []]
    assert sorted((event.series, event.state) for event in monitored.list_events("stale")) == [
        (series, state) for series in ("s2", "s3") for state in ("firing", "resolved")
    ]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"events": "mail:me"}, "streams.s.events: 'mail:me' is not an address"),
        ({"events": "file:in.jsonl"}, "is already streams.s.source"),
        ({"event_rules": {"cooldown": -1}}, "streams.s.event_rules.cooldown: give"),
        ({"event_rules": {"stale_steps": float("nan")}}, "streams.s.event_rules.stale_steps: give"),
        ({"event_rules": {"volatility_limit": 0}}, "streams.s.event_rules.volatility_limit: give"),
    ],
)
def test_invalid_settings_name_their_key(tmp_path, setting, message):
    with pytest.raises(ConfigError, match=message):
        loader.parse_config({"streams": {"s": STREAM | setting}}, tmp_path)
