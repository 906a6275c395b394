"""Distinguishing a series that moved to another partition from one that is split over several."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..batches import NAT, Array
from ..pipeline import Pipeline
from ..state.columns import Columns, define_record

ARRIVAL = define_record(
    is_dated=np.bool_,  # `first_time` is set
    has_moved_twice=np.bool_,  # with no partition added in between
    first_time=np.int64,  # the event time at which the series arrived on this partition
    move_count=np.int64,
    partition_count=np.int64,  # of the topic at the arrival; 0 if unknown
)


class SeriesCopy(NamedTuple):
    """One partition's summary of a series. Times are event times in microseconds."""

    first_time: int
    last_time: int
    seq: int
    move_count: int
    has_moved_twice: bool
    partition_count: int

    def has_moved_to(self, other: SeriesCopy) -> bool:
        """Return whether this copy's ticks ended before those of `other` began."""
        is_older = (self.last_time, self.move_count) < (other.last_time, other.move_count)
        return is_older and self.last_time <= other.first_time and not other.has_moved_twice

    def is_split_with(self, other: SeriesCopy) -> bool:
        return not (self.has_moved_to(other) or other.has_moved_to(self))


class Placement:
    """When, and after how many moves, each series arrived on a partition."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._table = pipeline.forecaster.table
        self._state = self._table.attach_columns("Placement", Columns(arrivals=ARRIVAL), kept_on_restart=True)

    def record_arrivals(self, first_times: Mapping[str, int], partition_count: int) -> None:
        """Names in `first_times` that have no row, or that were adopted, are skipped."""
        for name, first_time in first_times.items():
            row = self._table.row_by_name.get(name)
            if row is not None and not self._state.arrivals["is_dated"][row]:
                self._write_arrival(
                    row,
                    is_dated=True,
                    has_moved_twice=False,
                    first_time=first_time,
                    move_count=0,
                    partition_count=partition_count,
                )

    def record_move(self, name: str, source: SeriesCopy, first_time: int, partition_count: int) -> None:
        self._write_arrival(
            self._table.row_by_name[name],
            is_dated=True,
            has_moved_twice=source.move_count > 0 and source.partition_count == partition_count,
            first_time=max(first_time, source.last_time),
            move_count=source.move_count + 1,
            partition_count=partition_count,
        )

    def describe_copies(self, names: Sequence[str]) -> dict[str, SeriesCopy]:
        """A series with no recorded arrival is dated by its latest tick at the first call."""
        rows = self._table.get_or_create_rows(np.array(names, object))
        arrivals = self._state.arrivals
        last_times = self._get_last_times(rows)
        is_undated = ~arrivals["is_dated"][rows] & (last_times != NAT)
        arrivals["first_time"][rows[is_undated]] = last_times[is_undated]
        arrivals["is_dated"][rows[is_undated]] = True
        row_arrivals = arrivals[rows]
        first_times = np.where(row_arrivals["is_dated"], row_arrivals["first_time"], NAT)
        columns = (
            first_times,
            np.maximum(first_times, last_times),  # the first tick may still be held by the gap limit
            self._pipeline.forecaster.window.state.head["seq"][rows],
            row_arrivals["move_count"],
            row_arrivals["has_moved_twice"],
            row_arrivals["partition_count"],
        )
        copies = map(SeriesCopy, *(column.tolist() for column in columns), strict=True)
        return dict(zip(names, copies, strict=True))

    def _write_arrival(self, row: int, **fields: int) -> None:
        for name, value in fields.items():
            self._state.arrivals[name][row] = value

    def _get_last_times(self, rows: Array) -> Array:
        seen_rows, seen_times = self._pipeline.timeline.watermark.get_latest_times(rows)
        last_times = np.full(len(rows), NAT)
        last_times[np.isin(rows, seen_rows)] = seen_times
        return last_times
