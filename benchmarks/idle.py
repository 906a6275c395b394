"""CPU use of an idle daemon on each source, and the run time of `--help` and `check`.

python -m benchmarks.idle DATA_DIRECTORY
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.broker import Broker
from tests.broker.topics import Topic
from tests.processes import Daemon

from .processes import TICKCAST, get_cpu_seconds, time_command
from .real_series import encode_kafka_records, load_real_table

LENGTH = 20
INTERVAL_COUNT = 3  # the median is reported, since one interval includes the final snapshot
INTERVAL_SECONDS = 10


def start_daemon(data_directory: Path, config_path: Path, broker: Broker, source: str, series_count: int) -> Daemon:
    table = load_real_table(data_directory, "price", series_count, LENGTH)
    stream = {"kind": "price", "source": "file:ticks.csv", "sink": "file:forecasts.jsonl"}
    config: dict = {"streams": {"s": stream}}
    if source == "a file":
        table.write_csv(config_path.with_name("ticks.csv"))
    else:
        topic, sink = Topic(broker), Topic(broker)
        topic.send(encode_kafka_records(table))
        stream |= {"source": topic.address, "sink": sink.address}
        config["kafka"] = {"bootstrap_servers": broker.address, "client": source, "group": topic.name}
    return Daemon(config_path, config).wait_until_ready()


def measure_idle_cost(daemon: Daemon, series_count: int) -> str:
    daemon.wait_until(lambda: daemon.get_metric("forecasts_total") == LENGTH * series_count)
    time.sleep(5)
    cpu_fractions, scrape_milliseconds = [], []
    for _ in range(INTERVAL_COUNT):
        cpu_before = get_cpu_seconds(daemon.process.pid)
        time.sleep(INTERVAL_SECONDS)
        cpu_fractions.append((get_cpu_seconds(daemon.process.pid) - cpu_before) / INTERVAL_SECONDS)
        start_time = time.perf_counter()
        daemon.get("/metrics")
        scrape_milliseconds.append(1000 * (time.perf_counter() - start_time))
    return f"idle, {np.median(cpu_fractions):.1%} of a core; a scrape takes {np.median(scrape_milliseconds):.1f} ms"


def main(data_directory: Path, temporary_directory: Path) -> None:
    with Broker(temporary_directory) as broker:
        for source, series_count in (
            ("a file", 1000),
            ("a file", 10_000),
            ("kafka-python", 10_000),
            ("confluent-kafka", 10_000),
        ):
            config_path = Path(tempfile.mkdtemp(dir=temporary_directory), "tickcast.toml")
            daemon = start_daemon(data_directory, config_path, broker, source, series_count)
            print(f"{series_count:,} series from {source}: {measure_idle_cost(daemon, series_count)}", flush=True)
            daemon.stop()
        for command in (["--help"], ["check", config_path]):
            print(f"tickcast {command[0]}: {min(time_command(TICKCAST, *command).seconds for _ in range(3)):.2f} s")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), Path(temporary_directory))
