"""A sink that is slow or down pauses the input, so that buffers stay bounded."""

import json
import signal
import time

from tickcast.connectors.kafka.sink import MAX_UNACKNOWLEDGED_BYTES

from .. import ticks

NAMES = [f"series-{n}" for n in range(100)]


def test_input_waits_for_a_frozen_broker(start_daemon, broker, kafka_config, make_topic, tmp_path):
    output_topic, source = make_topic(), tmp_path / "ticks.jsonl"
    ticks.append_ticks(source, NAMES, 1, 1)
    stream = {"kind": "price", "model": "naive", "horizons": [*range(1, 11)], "source": "file:ticks.jsonl"}
    daemon = start_daemon({"kafka": kafka_config, "streams": {"s": stream | {"sink": output_topic.address}}})
    size = len(json.dumps(output_topic.read_at_least(100, daemon)[0], separators=(",", ":")))
    broker.process.send_signal(signal.SIGSTOP)
    try:
        ticks.append_ticks(source, NAMES, 2, 200)
        daemon.wait_until(lambda: daemon.get_metric("latency_seconds_count") > 1)
        start_time = time.monotonic()
        daemon.wait_until(lambda: time.monotonic() > start_time + 2)
        assert daemon.get_metric("forecasts_total") * size < 1.5 * MAX_UNACKNOWLEDGED_BYTES < 20_000 * size
    finally:
        broker.process.send_signal(signal.SIGCONT)
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") >= 20_000)
    daemon.stop()
    assert len({(message["series"], message["seq"]) for message in output_topic.read_at_least(19_900)}) == 19_900
