"""Recovery time of many fitted series after a SIGKILL. Run as: python -m benchmarks.restart

Timing starts after the daemon's imports, and stops when every series has a new forecast.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.broker import Broker
from tests.broker.topics import Topic
from tests.processes import Daemon
from tickcast.connectors.encoding.json_messages import encode_ticks

from .processes import get_cpu_seconds
from .random_walks import generate_random_walks


def measure_restart(series_count: int, length: int, client: str | None, directory: Path, stack: ExitStack) -> None:
    stream = {"kind": "price", "source": "file:ticks.jsonl", "sink": "file:/dev/null", "refit": "1d"}
    config: dict = {"streams": {"s": stream}}
    if client:
        broker = stack.enter_context(Broker(directory))
        topic, sink = Topic(broker), Topic(broker)
        stream |= {"source": topic.address, "sink": sink.address}
        config["kafka"] = {"bootstrap_servers": broker.address, "client": client, "instance": "only"}
    walks = generate_random_walks(series_count)

    def send_ticks(batch_count: int) -> None:
        for ticks in (next(walks) for _ in range(batch_count)):
            if client:
                topic.send(zip(ticks.series, encode_ticks(ticks), strict=True))
            else:
                with (directory / "ticks.jsonl").open("ab") as file:
                    file.write(b"\n".join(encode_ticks(ticks)) + b"\n")

    def start_daemon() -> Daemon:
        daemon = Daemon(directory / "run.toml", config)
        stack.callback(daemon.kill)
        return daemon

    send_ticks(length)
    first_daemon = start_daemon()
    first_daemon.wait_until(lambda: first_daemon.get_metric("forecasts_total") == series_count * length, timeout=3600)
    first_daemon.wait_until(lambda: first_daemon.get_metric("refits_total") >= series_count, timeout=3600)
    first_daemon.stop()
    snapshot_bytes = max(directory.rglob("*.npz")).stat().st_size
    start_daemon().wait_until_ready().kill()

    send_ticks(1)
    start_time, restarted_daemon = time.monotonic(), start_daemon()
    while restarted_daemon.get_metric("forecasts_total") < series_count:
        time.sleep(0.05)
    seconds, cpu_seconds = time.monotonic() - start_time, get_cpu_seconds(restarted_daemon.process.pid)
    (assigned,) = restarted_daemon.get_events("partition assigned")
    source = client or "a file"
    print(f"{assigned['series']:,} series of {length} observations from {source}: {snapshot_bytes / 1e6:.0f} MB")
    print(f"forecasting again after {seconds:.2f} s, with {cpu_seconds:.2f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--length", type=int, default=64, help="observations per series; 1024 fill the window")
    parser.add_argument("--client", choices=["kafka-python", "confluent-kafka"], help="by default, a file is read")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, ExitStack() as stack:
        measure_restart(arguments.series, arguments.length, arguments.client, Path(temporary_directory), stack)
