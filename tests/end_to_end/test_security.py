"""TLS, mutual TLS and SASL against a real broker, with both clients."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from .. import ticks
from ..broker import require_tools
from ..broker.secured import KEY_PASSWORD, PASSWORD, USER, SecuredBroker
from ..processes import format_toml

ENVIRONMENT = {"KAFKA_PASSWORD": PASSWORD, "WRONG_PASSWORD": "wrong-but-secret"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    require_tools()
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as secured_broker:
        (secured_broker.directory / "key-password").write_text(KEY_PASSWORD + "\n")
        yield secured_broker


def make_security_config(broker, mode):
    tls = {"ca_file": str(broker.directory / "ca.pem")}
    identity = {
        "certificate_file": str(broker.directory / "client.pem"),
        "key_file": str(broker.directory / "client.key"),
        "key_password": {"file": str(broker.directory / "key-password")},
    }

    def make_sasl_config(mechanism, variable="KAFKA_PASSWORD"):
        return {"sasl": {"mechanism": mechanism, "username": USER, "password": {"env": variable}}}

    listener, table = {
        "tls": ("TLS", {"tls": tls}),
        "mutual": ("MUTUAL", {"tls": tls | identity}),
        "plain": ("SASL", {"tls": tls} | make_sasl_config("PLAIN")),
        "scram-512": ("SASL", {"tls": tls} | make_sasl_config("SCRAM-SHA-512")),
        "scram-256": ("CLEAR", make_sasl_config("SCRAM-SHA-256")),
        "wrong password": ("SASL", {"tls": tls} | make_sasl_config("PLAIN", "WRONG_PASSWORD")),
        "unknown authority": ("TLS", {"tls": {"ca_file": str(broker.directory / "untrusted.pem")}}),
        "no certificate": ("MUTUAL", {"tls": tls}),
    }[mode]
    return table | {"bootstrap_servers": broker.listeners[listener]}


def start_stream(start_daemon, kafka, make_topic):
    input_topic, output_topic = make_topic(), make_topic()
    input_topic.send(ticks.make_records(["a"], 1, 5))
    stream = {
        "kind": "price",
        "model": "naive",
        "source": input_topic.address,
        "sink": output_topic.address,
        "delivery": "exactly-once",
    }
    return start_daemon(
        {"kafka": kafka, "log_level": "debug", "streams": {"s": stream}}, environment=ENVIRONMENT
    ), output_topic


def assert_no_secret_is_exposed(daemon):
    output = "".join([*daemon.lines, *(daemon.get(path)[1] for path in ("/", "/metrics", "/readyz"))])
    assert not [secret for secret in (*ENVIRONMENT.values(), KEY_PASSWORD) if secret in output]


@pytest.mark.parametrize("mode", ["tls", "mutual", "plain", "scram-512", "scram-256"])
def test_forecasts_are_published(start_daemon, broker, kafka_config, make_topic, mode):
    daemon, output_topic = start_stream(start_daemon, kafka_config | make_security_config(broker, mode), make_topic)
    ticks.assert_continuous(output_topic.read_at_least(5, daemon), ["a"], 5)
    assert_no_secret_is_exposed(daemon)


def test_a_refused_connection_logs_its_cause(start_daemon, broker, kafka_config, make_topic):
    causes = {"wrong password": "authentication", "unknown authority": "verif", "no certificate": "kafka at"}
    refused = {
        mode: start_stream(start_daemon, kafka_config | make_security_config(broker, mode), make_topic)[0]
        for mode in causes
    }
    for mode, daemon in refused.items():
        (event, *_) = daemon.wait_until(partial(daemon.get_events, "waiting to try again"))
        assert causes[mode] in event["cause"].lower()
        assert daemon.get("/readyz")[0] == 503
        assert_no_secret_is_exposed(daemon)


def test_feed_connects_with_the_configured_security(broker, make_topic, tmp_path):
    output_topic = make_topic()
    ticks.append_ticks(tmp_path / "ticks.jsonl", ["a"], 1, 5)
    (tmp_path / "cluster.toml").write_text(format_toml({"kafka": make_security_config(broker, "mutual")}))
    command = [Path(sys.executable).with_name("tickcast"), "feed", "ticks.jsonl", "--to", output_topic.address]
    subprocess.run([*command, "--config", "cluster.toml"], cwd=tmp_path, check=True)
    assert [message["value"] for message in output_topic.read_at_least(5)] == [
        ticks.compute_value("a", n) for n in range(1, 6)
    ]
