"""End-to-end tests of `tickcast run`."""

import csv
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from arch.data import wti

from .. import ticks
from ..broker import find_free_port
from ..broker.topics import make_kafka_config
from ..processes import format_toml

TICKCAST = Path(sys.executable).with_name("tickcast")
FILES = {"kind": "price", "source": "file:ticks.jsonl", "sink": "file:out.jsonl"}


@pytest.fixture
def prices(tmp_path):
    """WTI, with the negative close of April 2020 inserted."""
    series = wti.load()["DCOILWTICO"].dropna()[-1500:].copy()
    series.iloc[1200] = -36.98
    rows = [f"WTI,{day:%Y-%m-%d},{price}\n" for day, price in series.items()]
    (tmp_path / "wti.csv").write_text("series,time,value\n" + "".join(rows))
    return series.tolist()


def assert_one_finite_forecast_each(messages, prices):
    assert [(message["seq"], message["value"]) for message in messages] == list(enumerate(prices, 1))
    for forecast in (forecast for message in messages for forecast in message["forecasts"]):
        lower, upper = ([interval[side] for interval in forecast["intervals"]] for side in ("lower", "upper"))
        assert all(map(math.isfinite, [forecast["point"], forecast["fuzzy"]["width"], *lower, *upper]))
        assert lower[::-1] + upper == sorted(lower + upper)


def test_wti_through_kafka_and_from_a_file_with_background_refits(start_daemon, broker, make_topic, prices, tmp_path):
    input_topic, output_topic = make_topic(), make_topic()
    common = {"kind": "price", "horizons": [1, 5], "refit": "1s"}
    streams = {"topic": common | {"source": input_topic.address, "sink": output_topic.address}, "file": FILES | common}
    daemon = start_daemon({"kafka": make_kafka_config(broker, "kafka-python"), "streams": streams}).wait_until_ready()
    lines = (tmp_path / "wti.csv").read_text().splitlines(keepends=True)
    for part, start in ((lines[1:301], "cold"), (lines[301:], "warm")):
        (tmp_path / "part.csv").write_text("".join([lines[0], *part]))
        for destination in (input_topic.address, "file:ticks.jsonl"):
            command = [
                TICKCAST,
                "feed",
                "part.csv",
                "--to",
                destination,
                "--bootstrap-servers",
                broker.address,
                "--rate",
                "1000",
            ]
            subprocess.run(command, cwd=tmp_path, check=True)
        for name in streams:
            daemon.wait_until(lambda: daemon.get_metric("net_trainings_total", stream=name, start=start), 240)  # noqa: B023
    for messages in (
        output_topic.read_at_least(1500, daemon),
        daemon.wait_until(lambda: (written := ticks.read_messages(tmp_path / "out.jsonl"))[1499:] and written),
    ):
        assert_one_finite_forecast_each(messages, prices)
        assert (messages[0]["status"], messages[-1]["status"]) == ("warming", "ok")
    assert daemon.get_metric("ticks_total") == daemon.get_metric("forecasts_total") == 3000
    assert daemon.get_metric("refits_total", outcome="ok") >= 4
    assert daemon.get_metric("refits_total", outcome="failed") == daemon.get_metric("rejects_total") == 0
    daemon.wait_until(
        lambda: 0.85 < daemon.get_metric("coverage_ratio", stream="topic", horizon="1", level="0.95") <= 1
    )
    assert daemon.get("/healthz") == daemon.get("/readyz") == (200, "ok\n")


def test_sigterm_drains_and_exits_0_and_every_log_line_is_json(tmp_path):
    (tmp_path / "run.toml").write_text(format_toml({"listen": "127.0.0.1:0", "streams": {"s": FILES}}))
    ticks.append_ticks(tmp_path / "ticks.jsonl", ["a"], 1, 10)
    with subprocess.Popen([TICKCAST, "run", tmp_path / "run.toml"], stderr=subprocess.PIPE, text=True) as process:
        events = []
        for line in process.stderr:
            events.append(json.loads(line)["event"])
            if events[-1] == "file read":
                process.send_signal(signal.SIGTERM)
    assert (process.returncode, events[0], events[-1]) == (0, "started", "stopped")
    ticks.assert_continuous(ticks.read_messages(tmp_path / "out.jsonl"), ["a"], 10)
    assert list((tmp_path / "state").rglob("*.npz"))


def test_history_warms_the_model_and_bad_records_are_dead_lettered(start_daemon, tmp_path):
    ticks.append_ticks(tmp_path / "history.jsonl", ["a"], 1, 100)
    ticks.append_ticks(tmp_path / "ticks.jsonl", ["a"], 96, 102)
    with (tmp_path / "ticks.jsonl").open("a") as file:
        file.write('{"series": "a", "time": "2024-01-02T00:00:00Z", "value": "n/a?"}\n')
    config = {"streams": {"s": FILES | {"history": "history.jsonl", "dead_letters": "file:dead.jsonl"}}}
    for last in (105, 108):
        ticks.append_ticks(tmp_path / "ticks.jsonl", ["a"], last - 2, last)
        start_daemon(config, "--until-idle").wait_for_success()
        ticks.assert_continuous(messages := ticks.read_messages(tmp_path / "out.jsonl"), ["a"], last, first=100)
    assert {message["status"] for message in messages} == {"ok"}
    (dead_letter,) = ticks.read_messages(tmp_path / "dead.jsonl")
    assert "n/a?" in dead_letter["record"]


def test_without_a_broker_the_daemon_waits_quietly_and_can_be_stopped(start_daemon, kafka_config):
    kafka_config["bootstrap_servers"] = address = f"127.0.0.1:{find_free_port()}"
    daemon = start_daemon({"kafka": kafka_config, "streams": {"s": FILES | {"source": "kafka:ticks"}}})
    daemon.wait_until(lambda: address in daemon.get("/readyz")[1])
    assert (daemon.get("/readyz")[0], daemon.get("/healthz")[0]) == (503, 200)
    events = [json.loads(line)["event"] for line in daemon.stop().lines]
    assert set(events) == {"started", "waiting to try again", "stopped"}
    assert len(events) <= 5


def test_a_setting_that_the_client_refuses_stops_the_daemon(start_daemon, kafka_config):
    kafka_config["consumer"]["fetch.everything"] = True
    refused = start_daemon({"kafka": kafka_config, "streams": {"s": FILES | {"source": "kafka:ticks"}}})
    assert refused.wait() == 1
    assert "everything" in refused.get_events("stream failed")[0]["cause"]


def test_a_csv_sink_has_one_header_and_each_row_once(start_daemon, tmp_path):
    names, sink = ["=1+1", 'a "b", c'], tmp_path / "out.csv"
    config = {"streams": {"s": FILES | {"sink": "file:out.csv", "model": "naive", "horizons": [1, 2]}}}
    for last in (5, 10, 15):
        ticks.append_ticks(tmp_path / "ticks.jsonl", names, last - 4, last)
        start_daemon(config, "--until-idle").wait_for_success()
        if last == 5:
            sink.write_bytes(sink.read_bytes() + sink.read_bytes().splitlines(keepends=True)[-1] + b'"s","a')
        else:
            shutil.rmtree(tmp_path / "state")
    rows = [(row["series"], int(row["seq"]), row["h"]) for row in csv.DictReader(sink.read_text().splitlines())]
    assert rows == [(name, seq, h) for seq in range(1, 16) for name in ("'=1+1", names[1]) for h in "12"]

    config["streams"]["s"]["levels"] = [0.5]
    ticks.append_ticks(tmp_path / "ticks.jsonl", names, 16, 16)
    refused = start_daemon(config, "--until-idle")
    assert refused.wait() == 1
    assert "other columns" in refused.get_log_tail()
