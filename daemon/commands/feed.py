"""`tickcast feed`: send a file's ticks to a topic or another sink."""

import time
from contextlib import closing
from pathlib import Path

from tickcast.connectors.addresses import Address, open_sink
from tickcast.connectors.encoding.json_messages import encode_ticks
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.kafka.settings import KafkaSettings
from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions

from .console import create_stderr_console, print_input_summary

_MAX_BATCH_SIZE = 10_000  # bounds the memory of the encoded messages
_BATCHES_PER_SECOND = 50  # with a rate limit, so that the output is smooth


def run_feed(
    path: Path, read_options: ReadOptions, destination: Address, kafka: KafkaSettings, rate: float | None
) -> None:
    """Send every tick in time order, keyed by series, at no more than `rate` a second."""
    if destination == Address("file", str(path.resolve())):
        raise ConnectorError(f"--to would write into the input {path}; give another path")
    stderr_console = create_stderr_console()
    file = BatchFile(path, read_options)
    print_input_summary(stderr_console, file)
    batch_size = min(max(int(rate / _BATCHES_PER_SECOND), 1), _MAX_BATCH_SIZE) if rate else _MAX_BATCH_SIZE
    with closing(open_sink(destination, kafka)) as sink:
        start_time, sent_count = time.monotonic(), 0
        for decoded in file:
            for start in range(0, len(decoded.ticks), batch_size):
                if rate:
                    time.sleep(max(start_time + sent_count / rate - time.monotonic(), 0))
                ticks = decoded.ticks[start : start + batch_size]
                sink.send(ticks.series.tolist(), encode_ticks(ticks))
                sent_count += len(ticks)
        sink.flush()
    stderr_console.print(f"Sent {sent_count:,} ticks to {destination}")
