"""Time the daemon from topic to topic on a real broker, beside Quix Streams and a bare kafka-python loop.

python -m benchmarks.streaming DATA_DIRECTORY [throughput | latency]
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.broker import Broker
from tests.broker.topics import Topic

from .processes import PEER_PYTHON, PEERS_DIRECTORY, TICKCAST
from .real_series import encode_kafka_records, load_real_table

SERIES_COUNT = 1000
MESSAGE_BYTES = 590  # about what tickcast publishes for one horizon
TICKS_PER_SECOND = 2000  # in the latency run
LATENCY_SECONDS = 30
TIMEOUT_SECONDS = 300
ROUND_COUNT = 3  # the implementations alternate, and the median of each is reported
BACKLOG_TICKS = 1_500_000  # enough for refits and snapshots to run
CONFIG = """
listen = "127.0.0.1:0"
log_level = "warning"
kafka = {{ bootstrap_servers = "{broker}", client = "{client}", group = "{sink}" }}
[streams.bench]
kind = "price"
source = "kafka:{source}"
sink = "kafka:{sink}"
refit = "10s"
snapshot_every = "10s"
"""


class StreamingBenchmark:
    def __init__(self, broker: Broker, data_directory: Path) -> None:
        self._broker = broker
        table = load_real_table(data_directory, "price", SERIES_COUNT, BACKLOG_TICKS // SERIES_COUNT)
        self._ticks = encode_kafka_records(table)

    def measure_throughput(self, implementation: str, tick_count: int) -> float:
        """Ticks a second over the last four fifths of a backlog."""
        with self._run_implementation(implementation, tick_count) as (_, sink, consumer):
            start_count, start_time = self._wait_for_messages(consumer, sink, tick_count // 5)
            return (tick_count - start_count) / (self._wait_for_messages(consumer, sink, tick_count)[1] - start_time)

    def measure_latency(self, implementation: str) -> np.ndarray:
        """Milliseconds from producing each tick to consuming its forecast, once the series are warm."""
        warm_up_count = 300 * SERIES_COUNT
        with self._run_implementation(implementation, warm_up_count) as (source, sink, consumer):
            self._wait_for_messages(consumer, sink, warm_up_count)
            consumer.assign([TopicPartition(sink.name, 0, warm_up_count)])
            live_ticks = self._ticks[warm_up_count:][: TICKS_PER_SECOND * LATENCY_SECONDS]
            send_times: list[float] = []
            receive_times: list[float] = []
            threading.Thread(target=self._produce, args=(source, live_ticks, send_times)).start()
            while len(receive_times) < len(live_ticks):
                if consumer.poll(1):
                    receive_times.append(time.perf_counter())
        # A single partition preserves the order. The first second includes the connection setup.
        return 1000 * (np.array(receive_times) - send_times)[TICKS_PER_SECOND:]

    def _produce(self, source: Topic, ticks: list[tuple[str, bytes]], send_times: list[float]) -> None:
        producer = Producer({"bootstrap.servers": self._broker.address, "linger.ms": 0, "socket.nagle.disable": True})
        start_time = time.perf_counter()
        for index, (key, payload) in enumerate(ticks):
            if index % 4 == 0:
                time.sleep(max(start_time + index / TICKS_PER_SECOND - time.perf_counter(), 0))
                producer.poll(0)
            send_times.append(time.perf_counter())
            producer.produce(source.name, payload, key)
        producer.flush()

    def _wait_for_messages(self, consumer: Consumer, sink: Topic, count: int) -> tuple[int, float]:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (end := consumer.get_watermark_offsets(TopicPartition(sink.name, 0))[1]) < count:
            if time.monotonic() > deadline:
                raise SystemExit(f"only {end} of {count} messages arrived in {TIMEOUT_SECONDS} s")
            time.sleep(0.02)
        return end, time.perf_counter()

    @contextmanager
    def _run_implementation(self, implementation: str, backlog: int) -> Iterator[tuple[Topic, Topic, Consumer]]:
        source, sink, broker = Topic(self._broker), Topic(self._broker), self._broker.address
        for start in range(0, backlog, 50_000):
            source.send(self._ticks[start : min(start + 50_000, backlog)])
        with tempfile.TemporaryDirectory() as temporary_directory:
            config = Path(temporary_directory, "tickcast.toml")
            config.write_text(CONFIG.format(broker=broker, client=implementation, source=source.name, sink=sink.name))
            command = {
                "quix": [PEER_PYTHON, PEERS_DIRECTORY / "quix_snarimax.py", broker, source.name, sink.name],
                "bare": [
                    sys.executable,
                    PEERS_DIRECTORY / "forward.py",
                    broker,
                    source.name,
                    sink.name,
                    str(MESSAGE_BYTES),
                ],
            }.get(implementation, [TICKCAST, "run", config])
            process = subprocess.Popen(command, cwd=temporary_directory)
            consumer = Consumer({"bootstrap.servers": broker, "group.id": "reader", "enable.auto.commit": False})
            try:
                yield source, sink, consumer
            finally:
                process.terminate()
                process.wait()
                consumer.close()


def main(data_directory: Path, parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory, Broker(temporary_directory) as broker:
        benchmark = StreamingBenchmark(broker, data_directory)
        benchmark.measure_throughput("confluent-kafka", 200_000)  # warms the broker and compiles the kernels
        if "throughput" in parts:
            for client, peer, tick_count in (
                ("confluent-kafka", "quix", BACKLOG_TICKS),
                ("kafka-python", "bare", BACKLOG_TICKS // 3),
            ):
                rates = np.array(
                    [
                        [benchmark.measure_throughput(name, tick_count) for name in (client, peer)]
                        for _ in range(ROUND_COUNT)
                    ]
                )
                (tickcast_rate, peer_rate), ratios = np.median(rates, 0), (rates[:, 0] / rates[:, 1]).round(2)
                summary = (
                    f"tickcast {tickcast_rate:,.0f}, {peer} {peer_rate:,.0f}, ratio {tickcast_rate / peer_rate:.2f}"
                )
                print(f"Ticks a second, {client}: {summary}, by round {ratios}", flush=True)
        if "latency" in parts:
            implementations = "bare", "kafka-python", "confluent-kafka"
            rounds = [
                [np.percentile(benchmark.measure_latency(name), [50, 99]) for name in implementations]
                for _ in range(ROUND_COUNT)
            ]
            for implementation, (medians, p99s) in zip(implementations, np.transpose(rounds, (1, 2, 0)), strict=True):
                summary = f"median {np.median(medians):.1f} ms, p99 {np.median(p99s):.1f} ms"
                print(f"Latency, {implementation}: {summary}, by round {p99s.round(1)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["throughput", "latency"]) if len(sys.argv) > 1 else sys.exit(__doc__)
