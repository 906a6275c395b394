"""API latency of a real daemon with many series: python -m benchmarks.dashboard [SERIES]"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

from tests.processes import Daemon
from tickcast.connectors.encoding.json_messages import encode_ticks

from .random_walks import generate_random_walks

TICKS_PER_SERIES = 12  # enough for a skill score, and too few to start refits
REQUEST_COUNT = 40  # per path
STREAM = {"kind": "price", "source": "file:ticks.jsonl", "sink": "file:/dev/null", "max_series": 10_000_000}
PATHS = ("streams", "series?sort=skill", "series?sort=events", "series?sort=name&offset=50000", "series?q=s777")


def measure_latency(daemon: Daemon, path: str) -> None:
    milliseconds, error_count = [], 0
    for _ in range(REQUEST_COUNT):
        start_time = time.perf_counter()
        error_count += daemon.get(f"/api/{path}")[0] != 200  # the stream timed out
        milliseconds.append(1000 * (time.perf_counter() - start_time))
        time.sleep(0.1)
    median = np.median(milliseconds)
    print(f"{path:30} median {median:4.0f} ms, slowest {max(milliseconds):4.0f}, {error_count} errors")


def main(series_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        with Path(directory, "ticks.jsonl").open("wb") as file:
            for ticks in islice(generate_random_walks(series_count), TICKS_PER_SERIES):
                file.write(b"\n".join(encode_ticks(ticks)) + b"\n")
        daemon = Daemon(Path(directory, "config.toml"), {"streams": {"many": STREAM}})
        try:
            daemon.wait_until(
                lambda: daemon.get_metric("forecasts_total") == TICKS_PER_SERIES * series_count, timeout=3600
            )
            for path in (*PATHS, "detail?stream=many&series=s7"):
                measure_latency(daemon, path)
        finally:
            daemon.kill()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
