"""Every tick must get its forecast when refits fail."""

import time
from functools import partial

import pytest

from .. import ticks
from . import fault_injection, faulty_fits

NAMES = list("abcdefgh")


@pytest.fixture
def config(tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 1, 60)
    stream = {"kind": "price", "model": "arfima-garch", "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}
    return {"streams": {"s": stream}}


def send_ticks_and_get_statuses(daemon, tmp_path):
    ticks.append_ticks(tmp_path / "ticks.jsonl", NAMES, 61, 62)
    daemon.wait_until(lambda: len(ticks.read_messages(tmp_path / "out.jsonl")) == 62 * len(NAMES))
    messages = ticks.read_messages(tmp_path / "out.jsonl")
    ticks.assert_continuous(messages, NAMES, 62)
    assert all(message["forecasts"][0]["point"] == pytest.approx(message["value"], abs=5) for message in messages)
    return {message["status"] for message in messages[-len(NAMES) :]}


def test_a_fit_of_nan_is_not_used(start_daemon, config, tmp_path):
    daemon = start_daemon(config, injector=partial(fault_injection.replace_fits, faulty_fits.return_nan))
    daemon.wait_until(lambda: daemon.get_metric("refits_total", outcome="failed") == len(NAMES))
    assert send_ticks_and_get_statuses(daemon, tmp_path) == {"degraded"}


def test_a_hung_fit_is_killed_at_its_deadline(start_daemon, config, tmp_path):
    blocked_fit_options = {
        "injector": partial(fault_injection.replace_fits, faulty_fits.wait_for_release),
        "environment": {"RELEASE_PATH": str(tmp_path / "release")},
    }
    daemon = start_daemon(config | {"refit_deadline": "1s"}, **blocked_fit_options)
    daemon.wait_until(lambda: daemon.get_metric("refits_total", outcome="failed"))
    assert "deadline" in daemon.get_events("refit failed")[0]["cause"]
    assert send_ticks_and_get_statuses(daemon, tmp_path) == {"degraded"}


def test_a_fit_that_runs_out_of_gpu_memory_is_done_on_the_cpu(start_daemon, config, tmp_path):
    daemon = start_daemon(config, injector=partial(fault_injection.replace_fits, faulty_fits.raise_gpu_out_of_memory))
    daemon.wait_until(lambda: daemon.get_metric("refits_total", outcome="ok") == len(NAMES))
    assert daemon.get_events("refitting on the CPU")
    assert send_ticks_and_get_statuses(daemon, tmp_path) == {"ok"}


def test_a_partition_is_revoked_and_reassigned_during_a_fit_that_outlasts_the_poll_interval(
    start_daemon, kafka_config, make_topic, tmp_path
):
    input_topic, output_topic, release_path = make_topic(2), make_topic(), tmp_path / "release"
    kafka_config["consumer"]["max_poll_interval_ms"] = 4000
    stream = {"kind": "price", "model": "arfima-garch", "source": input_topic.address, "sink": output_topic.address}
    config = {"kafka": kafka_config, "streams": {"s": stream | {"delivery": "exactly-once"}}}
    blocked_fit_options = {
        "injector": partial(fault_injection.replace_fits, faulty_fits.wait_for_release),
        "environment": {"RELEASE_PATH": str(release_path)},
    }
    input_topic.send(ticks.make_records(NAMES, 1, 32))
    first = start_daemon(config, **blocked_fit_options)
    messages = output_topic.read_at_least(32 * len(NAMES), first)
    first.wait_until(release_path.with_suffix(".started").exists)
    fit_start_time = time.monotonic()

    second = start_daemon(config, **blocked_fit_options)
    second.wait_until(lambda: second.get_metric("partitions") == 1 and second.get_metric("model_age_seconds") > 1)
    input_topic.send(ticks.make_records(NAMES, 33, 42))
    messages += output_topic.read_at_least(10 * len(NAMES), second)
    second.stop()
    first.wait_until(lambda: first.get_metric("partitions") == 2 and time.monotonic() > fit_start_time + 5)
    assert first.get_metric("restarts_total") == first.get_metric("refits_total") == 0

    release_path.touch()
    first.wait_until(lambda: first.get_metric("series", status="ok") == len(NAMES))
    input_topic.send(ticks.make_records(NAMES, 43, 43))
    messages += output_topic.read_at_least(len(NAMES), first)
    ticks.assert_continuous(messages, NAMES, 43)
    assert {message["status"] for message in messages[-len(NAMES) :]} == {"ok"}
