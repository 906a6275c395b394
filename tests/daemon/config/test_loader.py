import subprocess
import sys
from pathlib import Path

import pytest

from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError

FILE_STREAM = {"kind": "price", "source": "file:in.csv", "sink": "file:out.jsonl"}
KAFKA_STREAM = {"kind": "price", "source": "kafka:in", "sink": "kafka:out"}
SASL = {"mechanism": "PLAIN", "username": "user"}


def make_config(base=FILE_STREAM, **changes):
    return {"streams": {"oil": {key: value for key, value in (base | changes).items() if value is not None}}}


@pytest.mark.parametrize(
    ("table", "key", "fix"),
    [
        ({}, "streams", "[streams.NAME]"),
        (make_config(kind=None), "streams.oil.kind", '"price"'),
        (make_config(kind="prices"), "streams.oil.kind", '"inflation"'),
        (make_config(horizon=[1]), "streams.oil.horizon", "did you mean horizons"),
        (make_config(horizons=[5, 1]), "streams.oil.horizons", "ascending"),
        (make_config(model="arima"), "streams.oil.model", "auto"),
        (make_config(source="in.csv"), "streams.oil.source", "file:PATH"),
        (make_config(sink="kafka:a b"), "streams.oil.sink", "letters"),
        (make_config(sink="file:in.csv"), "streams.oil.sink", "its own"),
        (make_config(sink="file:out.parquet"), "streams.oil.sink", ".jsonl"),
        (make_config(KAFKA_STREAM, sink="file:out.csv"), "streams.oil.sink", ".jsonl"),
        (make_config(dead_letters="file:dead.csv"), "streams.oil.dead_letters", ".jsonl"),
        (make_config(KAFKA_STREAM, dead_letters="kafka:in"), "streams.oil.dead_letters", "its own"),
        ({"streams": {"a": FILE_STREAM, "b": FILE_STREAM}}, "streams.b.sink", "streams.a.sink"),
        (make_config(history="absent.csv"), "streams.oil.history", "config's directory"),
        (make_config(refit="often"), "streams.oil.refit", "cron line"),
        (make_config(refit="61 * * * *"), "streams.oil.refit", "cron line"),
        (make_config(delivery="exactly-once"), "streams.oil.delivery", "Kafka source and sink"),
        (
            make_config(KAFKA_STREAM, sink="stdout", delivery="exactly-once"),
            "streams.oil.delivery",
            "Kafka source and sink",
        ),
        (make_config(max_series=0), "streams.oil.max_series", "1 or more"),
        (make_config(expire_after="0s"), "streams.oil.expire_after", "above 0"),
        (make_config(every="1h", expire_after="30m"), "streams.oil.expire_after", "more than every"),
        (make_config(snapshot_every="soon"), "streams.oil.snapshot_every", '"15m"'),
        (make_config() | {"listen": "9464"}, "listen", "HOST:PORT"),
        (make_config() | {"workers": 0}, "workers", "1 or more"),
        (make_config() | {"state": "nowhere://bucket"}, "state", "nowhere"),
        (make_config() | {"state": "ftp://user:hunter2@127.0.0.1/state"}, "state", "environment"),
        (make_config() | {"kafka": {"client": "java"}}, "kafka.client", "confluent-kafka"),
        (
            make_config() | {"kafka": {"sasl": SASL | {"password": "hunter2"}}},
            "kafka.sasl.password",
            '{ env = "NAME" }',
        ),
        (make_config() | {"kafka": {"sasl": SASL | {"password": {"env": "UNSET_"}}}}, "kafka.sasl.password", "not set"),
        (
            make_config() | {"kafka": {"sasl": SASL | {"password": {"file": "no"}}}},
            "kafka.sasl.password",
            "cannot read",
        ),
        (make_config() | {"kafka": {"options": {"sasl.password": "hunter2"}}}, "kafka.options.sasl.password", "env"),
        (make_config() | {"kafka": {"tls": {"ca_file": "ca.pem"}}}, "kafka.tls.ca_file", "config's directory"),
        (make_config() | {"kafka": {"tls": {"key_file": "key.pem"}}}, "kafka.tls", "both"),
        (
            make_config() | {"kafka": {"consumer": {"enable.auto.commit": True}}},
            "kafka.consumer.enable.auto.commit",
            "remove",
        ),
    ],
)
def test_an_error_names_the_key_and_the_fix(table, key, fix, tmp_path):
    with pytest.raises(ConfigError) as raised:
        loader.parse_config(table, tmp_path)
    assert str(raised.value).startswith(f"{key}: ")
    assert fix in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_secret_is_read_beside_the_config_and_is_not_shown(tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    loaded = loader.parse_config(
        make_config() | {"kafka": {"sasl": SASL | {"password": {"file": "password"}}}}, tmp_path
    )
    assert loaded.kafka.sasl.password.read() == "hunter2"
    assert "hunter2" not in repr(loaded)
    assert loaded.kafka.redact("bad value hunter2") == "bad value ***"
    (tmp_path / "password").unlink()  # as for a moment during a rotation
    assert loaded.kafka.redact("bad value hunter2") == "bad value ***"


@pytest.mark.parametrize("name", ["..", "../up", "a/b", "a::b", "*"])
def test_a_streams_name_stays_inside_the_state_directory(name, tmp_path):
    (loaded,) = loader.parse_config({"streams": {name: FILE_STREAM}}, tmp_path).streams
    assert Path(loaded.snapshot_url).parent == Path(loaded.dead_letters.target).parent == tmp_path / "state"


def test_check_loads_neither_numba_nor_torch(tmp_path):
    (tmp_path / "run.toml").write_text('[streams.oil]\nkind = "price"\nsource = "kafka:in"\nsink = "stdout"\n')
    command = [sys.executable, "-X", "importtime", "-c", "from tickcast.daemon.cli import main; main()", "check"]
    result = subprocess.run([*command, tmp_path / "run.toml"], capture_output=True, text=True, check=True)
    assert "is valid" in result.stdout
    assert not {line.split()[-1] for line in result.stderr.splitlines()} & {"numba", "torch"}


def test_a_history_may_be_in_the_home_directory_like_any_other_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "past.csv").touch()
    table = {"kind": "price", "source": "stdin", "sink": "stdout", "history": "~/past.csv"}
    assert loader.parse_config({"streams": {"s": table}}, tmp_path / "etc").streams[0].history == tmp_path / "past.csv"
