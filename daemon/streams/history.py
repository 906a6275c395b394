"""Reading a stream's `history` file."""

from pathlib import Path

from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import Reject, Ticks
from tickcast.pipelines.partitions.history import History
from tickcast.pipelines.settings import Settings


class HistoryFile(History):
    def __init__(self, path: Path, read_options: ReadOptions, settings: Settings) -> None:
        file = BatchFile.open_history(path, read_options)
        if settings.needs_totals:
            file.refuse_repeated_times('set every = "{every}"')
        parts = list(file)
        self.summary = file.format_summary()
        self.rejects: list[Reject] = [reject for part in parts for reject in part.rejects]
        super().__init__(Ticks.join([part.ticks for part in parts]))
