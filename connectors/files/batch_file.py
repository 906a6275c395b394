"""Reading a finished file, and counting its rejected rows."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from msgspec.structs import replace

from tickcast.pipelines.batches import Array, Reject

from ..decoding.errors import NoDataError, UnknownFieldError
from ..decoding.formats import get_default_series_name, open_contents, prefix_errors
from ..decoding.ordering import SortedTicks, limit_memory
from ..decoding.summary import describe_ticks
from ..encoding.local_times import format_zoned_time
from ..protocols import ConnectorError, Decoded
from ..read_options import Fields, ReadOptions

_MIN_GAP_COUNT = 3  # fewer gaps fit weeks or months by chance
_MONTH_DAYS = 30.44

_MAX_KEPT_REJECTS = 1000  # more than any command prints
_MONTH_TOLERANCE = 0.1  # of a month; February is 0.08 short


class BatchFile:
    """Iterating yields the file's ticks in time order, in batches. The first batch also has the rejects and skips.

    The path `-` is standard input. A file without any tick is an error.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.dropped_counts = RejectCounts()
        parts = []
        self._timezone = options.timezone
        is_stdin = str(path) == "-"
        self.name = "stdin" if is_stdin else get_default_series_name(path)
        with prefix_errors("stdin" if is_stdin else path), ExitStack() as exit_stack:
            file = sys.stdin.buffer if is_stdin else exit_stack.enter_context(path.open("rb"))
            contents = open_contents(file, options, self.name, exit_stack)
            for decoded in limit_memory(contents.batches, contents.batch_count):
                parts.append(decoded.ticks)
                self.dropped_counts.add(decoded.rejects, decoded.skipped)
            self._ticks = SortedTicks(parts)
            self._layout_description = contents.description
            self.tick_count = len(self._ticks)
            if not self.tick_count:
                raise self._explain_empty_file()

    @classmethod
    def open_history(cls, path: Path, options: ReadOptions) -> Self:
        """Open a stream's history. If `options.fields` match only the live feed, read the file without them."""
        try:
            return cls(path, options)
        except UnknownFieldError as error:
            try:
                return cls(path, replace(options, fields=Fields(series_name=options.fields.series_name)))
            except ConnectorError:
                raise error from None

    def __iter__(self) -> Iterator[Decoded]:
        batches = self._ticks.iterate_batches()
        yield Decoded(next(batches), self.dropped_counts.first_rejects, dict(self.dropped_counts.skipped))
        yield from map(Decoded, batches)

    def count_series(self) -> int:
        return len(set(self._ticks.unsorted.series))

    def refuse_repeated_times(self, hint: str) -> None:
        """Raise ConnectorError if a series has two rows for one time, which in demand without bars are not added up.

        `hint` says how the caller sets the bar length, with the placeholder `{every}`.
        """
        ticks = self._ticks.unsorted
        if "action" in ticks.extra:
            ticks = ticks[ticks.is_tick]
        names, times = np.fromiter(map(hash, ticks.series), np.int64, len(ticks)), ticks.time.view(np.int64)
        order = np.lexsort((times, names))
        if len(repeats := order[1:][(np.diff(names[order]) == 0) & (np.diff(times[order]) == 0)]):
            time, series = format_zoned_time(ticks.time[repeats[0]], self._timezone), ticks.series[repeats[0]]
            hint = hint.format(every=_suggest_bar_length(ticks.time))
            raise ConnectorError(
                f"{self.name} has more than one row for {series!r} at {time}. If these are sales lines, {hint} to add "
                "them up; if another column tells the rows apart, add it to fields.series"
            )

    def format_summary(self) -> str:
        """Return a one-line summary of the ticks, the inferred layout and the dropped rows."""
        parts = (
            describe_ticks(self._ticks.unsorted, self._timezone),
            self._layout_description,
            str(self.dropped_counts),
        )
        return "Read " + "; ".join(filter(None, parts))

    def _explain_empty_file(self) -> ConnectorError:
        if not self.dropped_counts.first_rejects:
            return NoDataError(
                "the file holds no values" + (f" ({self.dropped_counts})" if self.dropped_counts.skipped else "")
            )
        first_reject = self.dropped_counts.first_rejects[0]
        error_type = UnknownFieldError if first_reject.reason.startswith("no_") else ConnectorError
        return error_type(f"no row can be read; line {first_reject.position}: {first_reject.detail}")


def _suggest_bar_length(times: Array) -> str:
    """Return the `every` that fits the dates: daily bars would fill the days between monthly rows with zeros."""
    gap_days = np.round(np.diff(np.unique(times)) / np.timedelta64(1, "D"))
    if len(gap_days) < _MIN_GAP_COUNT or gap_days.min() < 7:
        return "1d"
    if not (gap_days % 7).any():
        return "1w"
    gap_months = gap_days / _MONTH_DAYS
    return "1mo" if np.allclose(gap_months, np.round(gap_months), rtol=0, atol=_MONTH_TOLERANCE) else "1d"


@dataclass
class RejectCounts:
    """Counts of an input's skipped and rejected records, in bounded memory."""

    skipped: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    first_rejects: list[Reject] = field(default_factory=list)

    def add(self, rejects: list[Reject], skipped: Mapping[str, int]) -> None:
        self.skipped.update(skipped)
        self.rejected.update(reject.reason for reject in rejects)
        self.first_rejects += rejects[: _MAX_KEPT_REJECTS - len(self.first_rejects)]

    def __str__(self) -> str:
        return "; ".join(
            f"{verb} " + ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
            for verb, counts in (("skipped", self.skipped), ("rejected", self.rejected))
            if counts
        )
