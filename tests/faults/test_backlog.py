"""A backlog waits for its fits, live ticks do not, and the daemon stays responsive during the wait."""

import json
import signal
import time
from functools import partial

import numpy as np
import pytest

from tickcast.daemon.commands.backtest import run_backtest
from tickcast.daemon.config.loader import load_config

from .. import ticks
from ..processes import format_toml
from . import fault_injection, faulty_fits

NAMES = list("abcdefgh")
STREAM = {"kind": "price", "model": "arfima-garch", "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}


@pytest.fixture
def release_path(tmp_path):
    return tmp_path / "release"


@pytest.fixture
def blocked_fit_options(release_path):
    """Return the options of a daemon whose fits block until `release_path` exists."""
    return {
        "injector": partial(fault_injection.replace_fits, faulty_fits.wait_for_release),
        "environment": {"RELEASE_PATH": str(release_path)},
    }


def assert_fitted_at(messages, fit_counts):
    """Each message uses the latest of the fits made at these observation counts."""
    for message in messages:
        version = max((count for count in fit_counts if count < message["seq"]), default=0)
        assert (message["version"], message["status"]) == (version, "ok" if version else "warming"), message


def test_until_idle_gives_the_forecasts_of_a_backtest_across_a_restart(start_daemon, tmp_path):
    config = {"workers": 1, "streams": {"ticks": STREAM}}
    for first, last in ((1, 70), (71, 300)):
        ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES[:3], first, last)
        start_daemon(config, "--until-idle").wait_for_success()
    (tmp_path / "config.toml").write_text(format_toml(config))
    (stream,) = load_config(tmp_path / "config.toml").streams
    run_backtest(
        tmp_path / "ticks.jsonl", stream.read_options, [stream.settings], None, tmp_path / "expected.jsonl", None
    )
    actual, expected = (ticks.read_messages(tmp_path / name) for name in ("out.jsonl", "expected.jsonl"))
    assert [message | {"epoch": 0} for message in actual] == [message | {"epoch": 0} for message in expected]
    assert np.mean([message["status"] == "ok" for message in actual]) == pytest.approx(268 / 300)


def test_a_followed_backlog_and_a_later_bulk_load_wait_for_first_and_growth_fits(start_daemon, tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 140)
    daemon = start_daemon({"streams": {"s": STREAM}})
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == 140 * len(NAMES))
    ticks.append_ticks(tmp_path / "ticks.jsonl", ["new"], 1, 140)
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == 140 * (len(NAMES) + 1))
    assert_fitted_at(ticks.read_messages(tmp_path / "out.jsonl"), (32, 64, 128))


def test_standard_input_waits_for_fits_too(start_daemon, tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 70)
    config = {"streams": {"s": STREAM | {"source": "stdin"}}}
    start_daemon(config, stdin=tmp_path / "ticks.jsonl").wait_for_success()
    ticks.assert_continuous(messages := ticks.read_messages(tmp_path / "out.jsonl"), NAMES, 70)
    assert_fitted_at(messages, (32, 64))


def test_live_ticks_never_wait_for_a_fit(start_daemon, blocked_fit_options, release_path, tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 32)
    daemon = start_daemon({"streams": {"s": STREAM}}, **blocked_fit_options)
    daemon.wait_until(release_path.with_suffix(".started").exists)
    for last in range(36, 72, 4):
        ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, last - 3, last)
        daemon.wait_until(lambda last=last: daemon.get_metric("forecasts_total") == last * len(NAMES))
    assert_fitted_at(ticks.read_messages(tmp_path / "out.jsonl"), ())


def test_a_daemon_that_waits_for_a_fit_responds_and_stops_without_loss(
    start_daemon, blocked_fit_options, release_path, tmp_path
):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 70)
    daemon = start_daemon({"streams": {"s": STREAM}}, **blocked_fit_options)
    daemon.wait_until(release_path.with_suffix(".started").exists)
    assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 200)
    assert json.loads(daemon.get("/api/series?stream=s")[1])["total"] == len(NAMES)
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait_for_success().get_events("stopped during a fit")
    assert not ticks.read_messages(tmp_path / "out.jsonl")
    restarted = start_daemon({"streams": {"s": STREAM}})
    restarted.wait_until(lambda: restarted.get_metric("forecasts_total") == 70 * len(NAMES))
    ticks.assert_continuous(messages := ticks.read_messages(tmp_path / "out.jsonl"), NAMES, 70)
    assert_fitted_at(messages, (32, 64))


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_kafka_backlog_waits_for_fits_through_a_rebalance(
    start_daemon, kafka_config, make_topic, blocked_fit_options, release_path, delivery
):
    input_topic, output_topic = make_topic(2), make_topic()
    kafka_config["consumer"]["max_poll_interval_ms"] = 4000
    stream = STREAM | {"source": input_topic.address, "sink": output_topic.address, "delivery": delivery}
    input_topic.send(ticks.make_records(NAMES, 1, 1400))  # several polls
    first = start_daemon({"kafka": kafka_config, "streams": {"s": stream}}, **blocked_fit_options)
    first.wait_until(release_path.with_suffix(".started").exists)
    second = start_daemon({"kafka": kafka_config, "streams": {"s": stream}}, **blocked_fit_options)
    second.wait_until(lambda: second.get_events("partition assigned"))
    past_poll_interval = time.monotonic() + 5
    first.wait_until(lambda: time.monotonic() > past_poll_interval)
    release_path.touch()
    messages = output_topic.read_at_least(1400 * len(NAMES), first)
    ticks.assert_continuous(messages, NAMES, 1400)
    assert {message["status"] for message in messages if message["seq"] > 32} == {"ok"}
    assert len(second.get_events("partition assigned")) == 1
    assert first.get_metric("restarts_total") == second.get_metric("restarts_total") == 0
