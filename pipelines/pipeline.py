"""The processing of a batch of ticks: the event-time rules, then the forecaster."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from .batches import MAX_VALUE, NAT, NO_TICKS, RESCALE, RESET, TIME, Array, Forecasts, Reject, Ticks
from .event_time.reject_log import RejectLog
from .event_time.sequencer import Sequencer
from .event_time.tick_filter import TickFilter
from .event_time.timeline import Batches, Timeline
from .forecaster import Forecaster
from .settings import Settings


@dataclass(frozen=True)
class ProcessResult:
    forecasts: Forecasts  # their `index` does not refer to the pipeline's input
    rejects: list[Reject] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # ticks that need no forecast, by reason

    @classmethod
    def join(cls, results: Iterable[ProcessResult]) -> ProcessResult:
        parts = list(results)
        if len(parts) == 1:
            return parts[0]
        forecasts = Forecasts.join([part.forecasts for part in parts])
        skipped = sum((Counter(part.skipped) for part in parts), Counter[str]())
        return cls(forecasts, [reject for part in parts for reject in part.rejects], dict(skipped))


class Pipeline:
    """The state of one input partition. Results do not depend on how the ticks are batched."""

    def __init__(self, settings: Settings) -> None:
        self.forecaster = Forecaster(settings)
        self._table = self.forecaster.table
        self._reject_log = RejectLog()
        self._tick_filter = TickFilter(settings, self._table, self._reject_log)
        self._sequencer = Sequencer(self.forecaster, self._reject_log)
        self._live_timeline = self._create_timeline()
        self._no_forecasts = self._sequencer.process_ticks(NO_TICKS, np.zeros(0, np.int64))

    @property
    def timeline(self) -> Timeline:
        """The live feed's event time, held ticks and open bars."""
        return self._live_timeline

    def process(self, ticks: Ticks) -> ProcessResult:
        return ProcessResult.join(self.process_in_parts(ticks))

    def process_in_parts(self, ticks: Ticks) -> Iterator[ProcessResult]:
        """Like `process`, in bounded memory: one tick may close millions of bars. Exhaust the iterator."""
        return self._forecast_batches(self._route_ticks(ticks, self._live_timeline))

    def finish(self) -> ProcessResult:
        """Release the held ticks and close the open bars, at the end of the input."""
        return ProcessResult.join(self.finish_in_parts())

    def finish_in_parts(self) -> Iterator[ProcessResult]:
        return self._forecast_batches(self._live_timeline.finish())

    def end_series(self, names: Iterable[str]) -> Iterator[ProcessResult]:
        """Publish the open bars of the series `names`, which get no further tick."""
        return self._forecast_batches(batch for name in names for batch in self._live_timeline.end_series(name))

    def seed(self, history: Ticks, until: np.datetime64 | None = None) -> ProcessResult:
        """Learn from `history` with inline refits, and return only each series' last forecast.

        If `history` has only some series of a larger one, `until` is the end time of the larger one.
        """
        result = ProcessResult(self._no_forecasts)
        with self.forecaster.refitting_inline(nets=False):
            for part in self._forecast_batches(
                self._route_history(history, NAT if until is None else _to_microseconds(until))
            ):
                result = ProcessResult.join([result, part])
                last_indices = {name: i for i, name in enumerate(result.forecasts.series.tolist())}
                latest = result.forecasts[np.array(sorted(last_indices.values()), int)]
                result = ProcessResult(latest, result.rejects, result.skipped)
        return result

    def export(self) -> dict[str, Array]:
        """Return the state that is outside the series table, as arrays."""
        return self._live_timeline.export_state()

    def restore(self, arrays: dict[str, Array]) -> None:
        """Load the result of `export` into a new pipeline with the same settings."""
        self._live_timeline.restore_state(arrays)

    def _create_timeline(self, history_rows: Array | None = None) -> Timeline:
        settings = self.forecaster.settings
        return Timeline(
            settings, self._table, self._reject_log, self._tick_filter, self._sequencer.roll_back, history_rows
        )

    def _forecast_batches(self, batches: Batches) -> Iterator[ProcessResult]:
        """Yield at least one result."""
        result = None
        for ticks, rows in batches:
            result = ProcessResult(self._sequencer.process_ticks(ticks, rows), *self._reject_log.drain_rejects())
            yield result
        rejects, skipped = self._reject_log.drain_rejects()
        if result is None or rejects or skipped:
            yield ProcessResult(self._no_forecasts, rejects, skipped)

    def _route_ticks(self, ticks: Ticks, timeline: Timeline) -> Batches:
        """As a generator, this applies a control record only after all earlier ticks were processed."""
        if "action" in ticks.extra:
            start = 0
            for index in np.flatnonzero(np.isin(ticks.extra["action"], (RESCALE, RESET))).tolist():
                if index > start:
                    yield from timeline.add_ticks(*self._tick_filter.filter_ticks(ticks[start:index]))
                yield from self._apply_control_record(ticks[index : index + 1], timeline)
                start = index + 1
            ticks = ticks[start:]
        yield from timeline.add_ticks(*self._tick_filter.filter_ticks(ticks))

    def _apply_control_record(self, record: Ticks, timeline: Timeline) -> Batches:
        series, factor = record.series[0], float(record.value[0])
        if series not in self._table.row_by_name:
            self._reject_log.reject_ticks(record, "control", "its series has had no tick")
            return
        rows = self._table.get_or_create_rows(record.series)
        # A record dated at history's last tick may follow that tick.
        if (
            not np.isnat(record.time[0])
            and self._tick_filter.mark_in_history(rows, record.time + np.timedelta64(1, "us"))[0]
        ):
            self._reject_log.count_skips("in_history", 1)
        elif record.extra["action"][0] == RESET:
            yield from timeline.end_series(series)
            self.forecaster.reset(record.series)
            self._reject_log.count_skips("reset", 1)
        elif 1 / MAX_VALUE <= factor * self.forecaster.units(rows)[0] <= MAX_VALUE:
            timeline.rescale_series(series, factor)
            self.forecaster.rescale(record.series, factor)
            self._sequencer.invalidate_latest_value(rows)
            self._reject_log.count_skips("rescale", 1)
        else:
            self._reject_log.reject_ticks(
                record, "control", "its factor must be above 0, as 0.5 is for a two-for-one split"
            )

    def _route_history(self, history: Ticks, end_time: int) -> Batches:
        """History has its own event time, since the live feed may be far ahead or behind."""
        history = history[np.argsort(history.time, kind="stable")]
        data_ticks = history[history.is_tick]
        tick_rows, times, settings = (
            self._table.get_or_create_rows(data_ticks.series),
            data_ticks.time.view(np.int64),
            self.forecaster.settings,
        )
        rows = unfinished_rows = np.unique(tick_rows)
        timeline = self._create_timeline(history_rows=rows)
        if timeline.bars:  # a series whose times are all bar starts has whole bars
            unfinished_rows = np.unique(
                tick_rows[timeline.bars.grid.get_start_times(timeline.bars.grid.find_bars(times)) != times]
            )
        yield from self._route_ticks(history, timeline)
        yield from timeline.finish_history(end_time, unfinished_rows, self._live_timeline)

        rows, end_times = timeline.watermark.get_latest_times(rows)
        if timeline.bars:
            bar_ends = timeline.bars.grid.get_start_times(timeline.bars.grid.find_bars(end_times) + 1) - 1
            end_times = np.where(np.isin(rows, unfinished_rows), end_times, bar_ends)
        elif settings.traits.is_revisable:  # a stored period may still be revised
            end_times = self.forecaster.window.get_earliest_times(rows) - 1
            self._sequencer.allow_resend(rows)
        self._tick_filter.set_history_end(rows, end_times)


def _to_microseconds(time: np.datetime64) -> int:
    return int(time.astype(TIME).astype(np.int64))
