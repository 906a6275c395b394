"""Resources that a stream releases in an outage or a rebalance must be freed."""

import socket
from pathlib import Path

import pytest

from .. import ticks
from . import fault_injection

STREAM = {"kind": "price", "model": "naive", "source": "kafka:ticks", "sink": "kafka:forecasts"}


@pytest.mark.parametrize("client", ["kafka-python", "confluent-kafka"])
@pytest.mark.parametrize("sink", ["kafka:forecasts", "file:out.jsonl"])
def test_a_long_outage_leaks_no_threads_or_sockets(start_daemon, client, sink):
    def count_threads_and_files(retries):
        daemon.wait_until(lambda: len(daemon.get_events("waiting to try again")) >= retries)
        return [len(list(Path(f"/proc/{daemon.process.pid}", name).iterdir())) for name in ("task", "fd")]

    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        kafka = {"bootstrap_servers": f"127.0.0.1:{unlistening_socket.getsockname()[1]}", "client": client}
        daemon = start_daemon(
            {"kafka": kafka, "streams": {"s": STREAM | {"sink": sink}}}, injector=fault_injection.shorten_retry_backoff
        )
        (threads, files), (later_threads, later_files) = count_threads_and_files(2), count_threads_and_files(12)
    assert later_threads < threads + 10  # an attempt may be in progress
    assert later_files < files + 20


def test_a_revoked_partition_frees_its_memory(start_daemon, kafka_config, make_topic):
    input_topic, output_topic = make_topic(2), make_topic()
    config = {
        "kafka": kafka_config,
        "streams": {"s": STREAM | {"source": input_topic.address, "sink": output_topic.address}},
    }
    input_topic.send(ticks.make_records(list("abcdefgh"), 1, 5))
    first = start_daemon(config, injector=fault_injection.log_state_finalization)
    output_topic.read_at_least(40, first)
    start_daemon(config)
    assert first.wait_until(lambda: first.get_events("partition revoked"))
    assert first.wait_until(lambda: first.get_events("state freed"), timeout=20)
