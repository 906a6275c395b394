"""Replay of a complete file through a pipeline."""

from collections.abc import Iterator

from rich.console import Console
from rich.progress import Progress

from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.memory import FILE_HINT, require_memory
from tickcast.pipelines.partitions.queries import measure_storage
from tickcast.pipelines.pipeline import Pipeline, ProcessResult

from ..streams.series_memory import check_series_fit

_MIN_BATCH_COUNT = 50  # so that the progress bar advances
_MIN_BATCH_SIZE = 1000  # amortizes the overhead of a batch
_BYTES_PER_TICK = 256  # a lower bound on the working memory of a tick and its forecast


def create_progress(console: Console) -> Progress:
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def replay_file(file: BatchFile, pipeline: Pipeline, progress: Progress, label: str) -> Iterator[ProcessResult]:
    series_count = file.count_series()
    check_series_fit(measure_storage(pipeline.forecaster), series_count, FILE_HINT)
    task = progress.add_task(label, total=file.tick_count)
    batch_size = max(file.tick_count // _MIN_BATCH_COUNT, _MIN_BATCH_SIZE)
    for decoded in file:
        for start in range(0, len(decoded.ticks), batch_size):
            ticks = decoded.ticks[start : start + batch_size]
            require_memory(len(ticks) * _BYTES_PER_TICK, f"the state of {series_count:,} series")
            yield from pipeline.process_in_parts(ticks)
            progress.advance(task, len(ticks))
    yield from pipeline.finish_in_parts()
