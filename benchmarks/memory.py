"""The daemon's resident memory over 20 million ticks. Run as: python -m benchmarks.memory

Ticks come through a pipe and forecasts go to /dev/null, with snapshots and background refits running.
"""

import argparse
import os
import tempfile
from pathlib import Path

from tests.processes import Daemon
from tickcast.connectors.encoding.json_messages import encode_ticks

from .processes import get_resident_bytes
from .random_walks import generate_random_walks

REPORT_COUNT = 10


def get_resident_megabytes(pid: int) -> float:
    return get_resident_bytes(pid) / 1e6


def measure_memory(series_count: int, tick_count: int, directory: Path) -> None:
    os.mkfifo(pipe := directory / "ticks")
    stream = {"kind": "price", "source": "stdin", "sink": "file:/dev/null", "refit": "1m"}
    daemon, walks = (
        Daemon(directory / "run.toml", {"streams": {"s": stream}}, stdin=pipe),
        generate_random_walks(series_count),
    )
    print("ticks\trefits\tsnapshots\tdaemon MB (min, max)\tworker MB")
    with pipe.open("wb") as feed:
        for _ in range(REPORT_COUNT):
            megabytes = []
            for _ in range(tick_count // series_count // REPORT_COUNT):
                feed.write(b"\n".join(encode_ticks(next(walks))) + b"\n")
                megabytes.append(get_resident_megabytes(daemon.process.pid))
            counts = [f"{daemon.get_metric(name):,.0f}" for name in ("ticks_total", "refits_total", "snapshots_total")]
            worker_megabytes = sum(map(get_resident_megabytes, daemon.get_worker_pids()))
            print(
                *counts, f"{min(megabytes):.0f}, {max(megabytes):.0f}", f"{worker_megabytes:.0f}", sep="\t", flush=True
            )
    daemon.wait_for_success()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--ticks", type=int, default=20_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_memory(arguments.series, arguments.ticks, Path(temporary_directory))
