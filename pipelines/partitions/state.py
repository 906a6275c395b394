"""All state of one input partition, behind the interface through which the daemon changes it."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any, Literal

import msgspec
import numpy as np

from ..batches import DEGRADED, TIME, Array, Ticks
from ..monitoring.monitor import Monitor
from ..pipeline import Pipeline, ProcessResult
from ..settings import Settings
from ..settings.durations import parse_step
from ..settings.event_rules import EventRules
from . import serialization
from .history import History
from .placement import Placement, SeriesCopy
from .rebuild import restart_numbering
from .refit_queue import RefitQueue
from .seeding import Seeder
from .series_registry import NO_LIMITS, SeriesLimits, SeriesRegistry
from .series_transfer import copy_series, discard_pending_ticks
from .stored_state import Members

__all__ = ["BarMismatchError", "PartitionState", "ProcessResult", "warm_up"]

_BAR_SETTINGS = ("every", "kind", "timezone")
# No model depends on the time rules, and weights are compared by their content, not by their path.
_MODEL_INDEPENDENT_SETTINGS = ("grace", "max_gap", "revise_latest", "weights")
# With other values, the dashboard would show the stored forecasts under the wrong level or horizon.
_FORECAST_HISTORY_SETTINGS = ("levels", "horizons", "lead_time", "below")


class BarMismatchError(Exception):
    """The stored observations were aggregated with other bar settings."""


class PartitionState:
    """`pipeline` and `monitor` are for this package only. Other packages read through the query modules."""

    def __init__(
        self,
        settings: Settings,
        event_rules: EventRules,
        limits: SeriesLimits = NO_LIMITS,
        history: History | None = None,
        before_expiry: Callable[[int], None] = lambda series_count: None,
    ) -> None:
        self.settings = settings
        self.pipeline = Pipeline(settings)
        self.monitor = Monitor(self.pipeline.forecaster, event_rules)
        self.refit_queue = RefitQueue(self.pipeline.forecaster)
        self._table = self.pipeline.forecaster.table
        self._registry = SeriesRegistry(self.pipeline, limits, before_expiry)
        self._placement = Placement(self.pipeline)
        self._seeder = Seeder(history, self.pipeline, self.monitor)
        self._change_count = 0

    @property
    def revision(self) -> object:
        """A value that changes whenever the state does."""
        return self._change_count, self.refit_queue.finished_job_count, self.monitor.notice_count

    @property
    def series_count(self) -> int:
        return len(self._table)

    @property
    def series_names(self) -> frozenset[str]:
        """The same object for as long as the partition holds the same series."""
        return self._registry.get_names()

    @property
    def batch_count(self) -> int:
        """The number of processed batches that held a tick."""
        return self.monitor.batch_count

    @property
    def drift_event_count(self) -> int:
        return self.pipeline.forecaster.drift_events

    # Ticks. Every iterator must be exhausted.

    def process_ticks(self, ticks: Ticks) -> Iterator[ProcessResult]:
        self._change_count += 1
        for part in self._seeder.split_batch(ticks):
            results = chain(self._seeder.seed_series(part.series), self._registry.process_ticks(part))
            yield from map(self._mark_split_series, results)

    def seed_series(self, names: Iterable[str]) -> Iterator[ProcessResult]:
        for result in self._seeder.seed_series(names):
            self._change_count += 1
            yield result

    def finish_input(self) -> Iterator[ProcessResult]:
        self._change_count += 1
        return self.pipeline.finish_in_parts()

    def find_new_series(self, ticks: Ticks) -> dict[str, int]:
        """Return the series in `ticks` that would be admitted as new, each with the time of its first record."""
        return self._registry.find_new_series(ticks)

    # Alarms.

    def sweep_alarms(self, idle_seconds: float) -> None:
        """Check for stale series and failed refits. No tick has arrived for `idle_seconds`."""
        self.monitor.sweep_alarms(idle_seconds)

    def drain_notices(self) -> list[tuple[str, tuple[Any, ...]]]:
        """Return the alarm changes since the last call, each as a series' name and the fields of a NOTICE."""
        return self.monitor.drain_notices()

    # Series that move between partitions.

    @property
    def split_series(self) -> frozenset[str]:
        """The series that also arrive on another partition."""
        return self.monitor.split_series

    def set_split_series(self, names: Set[str]) -> None:
        if names != self.monitor.split_series:
            self._change_count += 1
            self.monitor.split_series = frozenset(names)

    def record_arrivals(self, first_times: Mapping[str, int], partition_count: int) -> None:
        self._placement.record_arrivals(first_times, partition_count)

    def filter_names(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that the partition holds."""
        return [name for name in names if name in self._table.row_by_name]

    def describe_copies(self, names: Iterable[str]) -> dict[str, SeriesCopy]:
        """Names that the partition does not hold are omitted."""
        return self._placement.describe_copies(self.filter_names(names))

    def adopt_series(
        self,
        origin: PartitionState,
        copies: Mapping[str, SeriesCopy],
        first_times: Mapping[str, int],
        partition_count: int,
        epoch_salt: int,
    ) -> None:
        """Copy the series in `copies` from `origin`. Each starts an epoch that derives from `epoch_salt`."""
        self._change_count += 1
        rows = copy_series(origin.pipeline, self.pipeline, list(copies), epoch_salt=epoch_salt)
        self.monitor.clear_alarms(rows)
        self._seeder.seeded_names.update(origin._seeder.seeded_names.intersection(copies))
        for name, copy in copies.items():
            self._placement.record_move(name, copy, first_times[name], partition_count)

    def retire_series(self, names: Set[str], adopted: Set[str]) -> Iterator[ProcessResult]:
        """Remove `names` and renumber the rows. Open bars are published, except those of the `adopted` series."""
        self._change_count += 1
        discard_pending_ticks(self.pipeline, list(adopted))
        yield from map(self._mark_split_series, self.pipeline.end_series(sorted(names - adopted)))
        self._registry.release_rows(self._table.get_or_create_rows(np.array(sorted(names), object)))
        self.set_split_series(self.split_series - names)

    # Snapshots.

    def start_epoch(self, origin: str) -> None:
        """Restart every series' `seq` at 1, in an epoch that derives from `origin`. The models are kept."""
        restart_numbering(self.pipeline.forecaster, zlib.crc32(f"{origin}/{self.settings.bar_step}".encode()))

    def export_state(self) -> dict[str, Array]:
        return {
            **serialization.export_pipeline(self.pipeline),
            "roster": self._registry.export_state(),
            **self._seeder.export_state(),
            "monitor": self.monitor.staleness.export_state(),
        }

    def restore_state(
        self, stored_settings: dict[str, Any], arrays: dict[str, Array]
    ) -> Literal["snapshot", "rebuilt"]:
        """Fill a new state from `export_state`'s `arrays`, and return where its models came from.

        Raise BarMismatchError or StateMismatchError if `arrays` cannot be used.
        """
        if _get_bar_definition(stored_settings) != _get_bar_definition(msgspec.to_builtins(self.settings)):
            values = ", ".join(f"{key} = {stored_settings.get(key) or 'unset'}" for key in _BAR_SETTINGS)
            raise BarMismatchError(f"the stored observations were made with {values}, and other bars cannot follow")
        members = Members(arrays)
        is_rebuilt = serialization.restore_pipeline(self.pipeline, members, self._has_same_models(stored_settings))
        self._registry.restore_state(members["roster"])
        self.monitor.staleness.restore_state(members["monitor"])
        self._seeder.restore_state(members)
        encode = msgspec.json.encode  # so that a stored list equals a tuple
        if any(
            encode(stored_settings.get(key)) != encode(getattr(self.settings, key))
            for key in _FORECAST_HISTORY_SETTINGS
        ):
            self.monitor.forecast_history.state.clear_rows(np.arange(self.series_count))
        return "rebuilt" if is_rebuilt else "snapshot"

    def _has_same_models(self, stored_settings: dict[str, Any]) -> bool:
        independent = {key: getattr(self.settings, key) for key in _MODEL_INDEPENDENT_SETTINGS}
        try:
            return msgspec.convert(stored_settings | independent, Settings) == self.settings
        except msgspec.ValidationError:
            return False

    def _mark_split_series(self, result: ProcessResult) -> ProcessResult:
        if split_series := self.split_series:
            is_split = np.fromiter(map(split_series.__contains__, result.forecasts.series.tolist()), np.bool_)
            result.forecasts.status[is_split] = DEGRADED
        return result


def warm_up(settings: Settings) -> None:
    """Compile the kernels on a few synthetic ticks, so that no real tick waits for the compiler."""
    times = np.array(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-02"], TIME)  # the last one is late
    ticks = Ticks(np.full(4, "a", object), times, np.arange(1.0, 5), {"id": np.array(list("1234"), object)})
    state = PartitionState(settings, EventRules())
    state.pipeline.process(ticks)
    state.pipeline.finish()
    state.sweep_alarms(idle_seconds=0.0)


def _get_bar_definition(settings: dict[str, Any]) -> object:
    """Return the settings that determine which ticks form one observation."""
    return (parse_step(settings["every"]), settings["kind"], settings["timezone"]) if settings["every"] else None
