"""Seeding a partition's series from the stream's history, each at its first tick on the partition."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..batches import NAT, TIME, Array, Ticks
from ..monitoring.monitor import Monitor
from ..pipeline import Pipeline, ProcessResult
from ..state.observations import WINDOW_LENGTH
from .history import History
from .stored_state import pack_json, unpack_json

_MAX_ZERO_BAR_COUNT = WINDOW_LENGTH // 2  # well within the age up to which a closed bar takes a tick


class Seeder:
    def __init__(self, history: History | None, pipeline: Pipeline, monitor: Monitor) -> None:
        self._history = history
        self._pipeline = pipeline
        self._monitor = monitor
        self._live_since = NAT  # the time of the partition's first tick
        self.seeded_names: set[str] = set()  # kept after a series is removed, so that it is seeded only once

    def split_batch(self, ticks: Ticks) -> Iterator[Ticks]:
        """With bars, split before each unseeded series' first tick, so that its `seq` does not depend on batching."""
        if self._live_since == NAT and len(ticks):
            self._live_since = int(ticks.time.view(np.int64)[0])
        start = 0
        if self._pipeline.timeline.bars and (unseeded := self._find_unseeded(ticks.series)):
            for index, name in enumerate(ticks.series.tolist()):
                if name in unseeded:
                    unseeded.remove(name)
                    if index > start:
                        yield ticks[start:index]
                    start = index
        yield ticks[start:] if start else ticks

    def seed_series(self, series: Iterable[str]) -> Iterator[ProcessResult]:
        """Process the history of each of `series` once, unless the series already has a row."""
        if not (self._history and (unseeded := self._find_unseeded(series))):
            return
        self.seeded_names |= unseeded
        if names := sorted(name for name in unseeded if name not in self._pipeline.forecaster.table.row_by_name):
            with self._monitor.mute_alarms():
                result = self._pipeline.seed(self._history.select_ticks(names), self._history.end_time)
            yield result
            if len(times := self._find_zero_bars()):
                zeros = np.zeros(len(times) * len(names))
                ticks = Ticks(np.tile(np.array(names, object), len(times)), times.repeat(len(names)).view(TIME), zeros)
                yield from self._pipeline.process_in_parts(ticks)

    def export_state(self) -> dict[str, Array]:
        return {"seeded": pack_json(sorted(self.seeded_names)), "live_since": np.array(self._live_since)}

    def restore_state(self, arrays: dict[str, Array]) -> None:
        self.seeded_names = set(unpack_json(arrays["seeded"]))
        self._live_since = int(arrays["live_since"])

    def _find_unseeded(self, series: Iterable[str]) -> set[str]:
        return self._history.filter_names(series) - self.seeded_names if self._history else set()

    def _find_zero_bars(self) -> Array:
        """Return the starts of the demand bars in which the live feed has run without a sale of a new series."""
        timeline, is_flow = self._pipeline.timeline, self._pipeline.forecaster.settings.traits.is_flow
        if not (is_flow and timeline.bars) or NAT in (self._live_since, timeline.watermark.event_time):
            return np.zeros(0, np.int64)
        grid = timeline.bars.grid
        stop = grid.find_bar(timeline.watermark.event_time)
        return grid.get_start_times(
            grid.filter_trading_bars(np.arange(max(grid.find_bar(self._live_since), stop - _MAX_ZERO_BAR_COUNT), stop))
        )
