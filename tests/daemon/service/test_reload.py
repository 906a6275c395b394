import signal

import numpy as np
import pytest

from tests import ticks
from tests.broker.topics import make_kafka_config
from tests.processes import format_toml
from tickcast.pipelines.settings.weights_file import read_weights


def make_file_stream(name, **keys):
    return {"kind": "price", "source": f"file:{name}.jsonl", "sink": f"file:{name}.out.jsonl", **keys}


@pytest.fixture
def reload_config(tmp_path):
    def reload_config(running, config):
        """Return the cause of a refusal, or None."""
        text = config if isinstance(config, str) else format_toml({"listen": "127.0.0.1:0"} | config)
        (tmp_path / "daemon-0.toml").write_text(text)
        accepted, refused = len(running.get_events("reloaded")), len(running.get_events("reload refused"))
        running.send_signal(signal.SIGHUP)
        (entry,) = running.wait_until(
            lambda: running.get_events("reloaded")[accepted:] + running.get_events("reload refused")[refused:]
        )
        assert running.get_metric("config_last_reload_successful") == ("cause" not in entry)
        return entry.get("cause")

    return reload_config


@pytest.fixture
def send_ticks(tmp_path):
    def send_ticks(running, name, first, last):
        """Return all that the stream has published, which must have no gap or duplicate."""
        ticks.append_ticks(tmp_path / f"{name}.jsonl", ["x"], first, last)
        running.wait_until(lambda: len(ticks.read_messages(tmp_path / f"{name}.out.jsonl")) >= last)
        messages = ticks.read_messages(tmp_path / f"{name}.out.jsonl")
        ticks.assert_continuous(messages, ["x"], last)
        return messages

    for name in ("a", "b", "c"):
        (tmp_path / f"{name}.jsonl").touch()
    return send_ticks


def test_replaced_weights_rebuild_the_models_and_keep_identity(start_daemon, reload_config, send_ticks, tmp_path):
    def count_rebuilds():
        return running.get_metric("restores_total", stream="a", state="rebuilt")

    running = start_daemon({"streams": {"a": make_file_stream("a", refit="1d")}}).wait_until_ready()
    first = send_ticks(running, "a", 1, 100)[-1]
    config, weights = {"streams": {"a": make_file_stream("a", refit="1d", weights="ours.npz")}}, read_weights(None)
    assert f"streams.a.weights: cannot read {tmp_path / 'ours.npz'}" in reload_config(running, config)

    np.savez(tmp_path / "ours.npz", **weights)
    assert reload_config(running, config) is None
    send_ticks(running, "a", 101, 101)
    assert not count_rebuilds()  # only the path has changed

    np.savez(tmp_path / "ours.npz", **weights | {"output_bias": weights["output_bias"] + 0.1})
    assert reload_config(running, config) is None
    rebuilt = send_ticks(running, "a", 102, 102)[-1]
    assert count_rebuilds() == 1
    assert (rebuilt["epoch"], rebuilt["seq"]) == (first["epoch"], first["seq"] + 2)

    assert reload_config(running, config) is None
    assert [entry["started"] for entry in running.get_events("reloaded")] == [["a"], ["a"], []]


def test_a_valid_config_loses_no_tick(start_daemon, reload_config, send_ticks):
    model = {"model": "arfima-garch", "refit": "1d"}
    running = start_daemon(
        {"streams": {"a": make_file_stream("a", **model), "b": make_file_stream("b", model="naive")}}
    ).wait_until_ready()
    send_ticks(running, "a", 1, 200)
    send_ticks(running, "b", 1, 5)
    running.wait_until(lambda: running.get_metric("refits_total", stream="a", outcome="ok"))
    fitted = send_ticks(running, "a", 201, 201)[-1]
    assert fitted["status"] == "ok"

    streams = {
        "a": make_file_stream("a", **model, max_series=7),
        "b": make_file_stream("b", model="naive"),
        "c": make_file_stream("c", model="naive"),
    }
    assert reload_config(running, {"streams": streams}) is None
    assert running.get_events("reloaded")[0]["started"] == ["a", "c"]
    resumed = send_ticks(running, "a", 202, 202)[-1]
    assert resumed["status"] == "ok" and resumed["version"] >= fitted["version"]
    assert running.get_metric("restores_total", stream="a", state="snapshot") == 1
    assert running.get_metric("ticks_total", stream="a") == 202
    send_ticks(running, "c", 1, 5)

    assert reload_config(running, {"streams": {"a": make_file_stream("a", **model, horizons=[2, 3])}}) is None
    rebuilt = send_ticks(running, "a", 203, 203)[-1]
    assert rebuilt["status"] == "ok" and [forecast["h"] for forecast in rebuilt["forecasts"]] == [2, 3]
    assert 'stream="b"' not in running.get("/metrics")[1] and 'horizon="1"' not in running.get("/metrics")[1]

    assert reload_config(running, {"streams": streams}) is None
    send_ticks(running, "b", 6, 10)
    running.stop()


def test_an_invalid_config_is_refused_and_the_old_one_keeps_running(start_daemon, reload_config, send_ticks, tmp_path):
    valid_stream = make_file_stream("a", model="naive")
    running = start_daemon({"streams": {"a": valid_stream}}).wait_until_ready()
    (tmp_path / "taken").touch()
    refusals = [
        ("streams = [", "is not TOML"),
        ({"streams": {"a": valid_stream | {"horizon": 5}}}, "streams.a.horizon: unknown key"),
        ({"streams": {"a": valid_stream}, "state": "elsewhere"}, "state: a reload cannot change this"),
        ({"streams": {"a": valid_stream}, "listen": "127.0.0.1:1"}, "listen: a reload cannot change this"),
        ({"streams": {"a": valid_stream | {"sink": "file:taken/out.jsonl"}}}, "streams.a: "),
        ({"streams": {"a": valid_stream | {"every": "1h"}}}, "every"),
        ({"streams": {"b": make_file_stream("b", sink="file:taken/out.jsonl")}}, "streams.b: "),
    ]
    for count, (config, cause) in enumerate(refusals, 1):
        assert cause in reload_config(running, config)
        send_ticks(running, "a", count, count)
    assert reload_config(running, {"streams": {"a": valid_stream}}) is None
    running.stop()


def test_a_kafka_stream_resumes_and_survives_a_wrong_topic(start_daemon, reload_config, broker, make_topic):
    source, sink, kafka = make_topic(), make_topic(), make_kafka_config(broker, "kafka-python")
    stream = {"kind": "price", "model": "naive", "source": source.address, "sink": sink.address}
    running, messages = start_daemon({"kafka": kafka, "streams": {"a": stream}}).wait_until_ready(), []
    for count, change in enumerate([{"refit": "1h"}, {"source": "kafka:misspelt"}, {}]):
        source.send(ticks.make_records(["x"], 10 * count + 1, 10 * count + 10))
        cause = reload_config(running, {"kafka": kafka, "streams": {"a": stream | change}})
        assert "misspelt" in cause if "source" in change else cause is None
        messages += sink.read_at_least(10, running)
    running.stop()
    ticks.assert_continuous(messages + sink.read(), ["x"], 30)


def test_the_token_is_read_again(start_daemon, reload_config, send_ticks, tmp_path):
    config = {"streams": {"a": make_file_stream("a", model="naive")}}
    running = start_daemon(config).wait_until_ready()
    assert running.get("/api/streams")[0] == 200
    (tmp_path / "token").write_text("a-token-for-this-test")
    assert reload_config(running, config | {"token_file": "token"}) is None
    assert running.get("/api/streams")[0] == 401
    (tmp_path / "token").unlink()
    assert "token_file: cannot read" in reload_config(running, config | {"token_file": "token"})
    assert running.get("/api/streams")[0] == 401
    assert running.get_metric("restores_total") == 1
