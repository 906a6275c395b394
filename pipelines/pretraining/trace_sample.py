"""A sample of bounded size from the traces of a replay: the latest observations of each series."""

from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from ..batches import Array
from ..models.pretrained.network import Trace

_MIN_LENGTH = 200  # observations; whole series are dropped before any is cut shorter
_COMPACTION_FACTOR = 1.25  # times the limit, at which the buffered traces are cut back to it
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples, modulo 1, are spread evenly for any range of rows


class TraceSample:
    def __init__(self, observation_limit: int) -> None:
        self._observation_limit = observation_limit
        self._traces: list[Trace] = []
        self._buffered_count = 0
        self._row_share = 1.0  # rows whose hash is below this are sampled
        self.offered_count = 0  # observations

    def add_traces(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            is_observed = trace.observations["is_observed"]  # a revision or a stockout is no outcome
            self.offered_count += int(is_observed.sum())
            self._traces.append(_select(trace, is_observed & (_hash_rows(trace.observations["row"]) < self._row_share)))
            self._buffered_count += len(self._traces[-1].observations)
            if self._buffered_count > _COMPACTION_FACTOR * self._observation_limit:
                self._compact()

    def build_trace(self) -> Trace:
        """Return the sample, series by series. After a reset or a rollback, a series continues in a new row."""
        self._compact()
        trace = _select(self._traces[0], np.argsort(self._traces[0].observations["row"], kind="stable"))
        rows, counts = trace.observations["row"], trace.observations["count"]
        rows[:] = np.cumsum((np.diff(rows, prepend=-1) > 0) | (np.diff(counts, prepend=0) < 0)) - 1
        return trace

    def _compact(self) -> None:
        trace = Trace(*map(np.concatenate, zip(*self._traces, strict=True)))
        self._traces.clear()
        rows = trace.observations["row"]
        lengths = np.bincount(rows)
        hashes = _hash_rows(np.arange(len(lengths)))
        by_hash = np.argsort(hashes)
        fitting_count = bisect_right(np.minimum(lengths, _MIN_LENGTH)[by_hash].cumsum(), self._observation_limit)
        if max(fitting_count, 1) < len(lengths):
            self._row_share = hashes[by_hash[max(fitting_count, 1)]]
        sampled_lengths = lengths * (hashes < self._row_share)
        max_length = bisect_right(
            range(1, self._observation_limit + 1),
            self._observation_limit,
            key=lambda length: np.minimum(sampled_lengths, length).sum(),
        )
        order = np.argsort(rows, kind="stable")
        later_counts = lengths.cumsum()[rows[order]] - 1 - np.arange(len(rows))
        kept_indices = order[later_counts < np.minimum(sampled_lengths, max_length)[rows[order]]]
        self._traces.append(_select(trace, kept_indices))
        self._buffered_count = len(kept_indices)


def _hash_rows(rows: Array) -> Array:
    return rows * _GOLDEN_RATIO % 1


def _select(trace: Trace, selection: Array) -> Trace:
    return Trace(*(column[selection] for column in trace))
