"""The alarms and forecast history of one forecaster. Their state is in its table, and so in snapshots."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..batches import DEGRADED, NAT, Array
from ..forecaster import Forecaster
from ..jit.compilation import kernel
from ..settings.event_rules import INFO, NONE, REFIT, WARNING, EventRules
from ..state.columns import Columns
from ..state.protocols import ForecastBatchView
from .alarms import ALARM, NOTICE, fill_notice, set_severity
from .anomalies import WARM_UP_COUNT, AnomalyDetector
from .forecast_history import ForecastHistory
from .staleness import Staleness


class Monitor:
    def __init__(self, forecaster: Forecaster, rules: EventRules) -> None:
        self.forecaster = forecaster
        self._rules = rules
        self._table = forecaster.table
        settings = forecaster.settings
        self.forecast_history = ForecastHistory(len(forecaster.horizons), len(settings.levels))
        self.staleness = Staleness(rules)
        self._anomalies = AnomalyDetector(rules, settings.levels[-1])
        self._table.attach_stage(self.forecast_history, kept_on_rebuild=True, depends_on_settings=True)
        self._table.attach_stage(self.staleness, kept_on_rebuild=True)
        self._table.attach_stage(self._anomalies, kept_on_rebuild=True)
        self._refit_alarms = self._table.attach_columns("RefitAlarms", Columns(alarms=ALARM))
        self._has_threshold = settings.is_filtered
        self.split_series: frozenset[str] = frozenset()  # those that also arrive on another partition
        self._is_muted = False
        self._deferred_arrivals: list[list[Array]] | None = None
        self._notices: list[tuple[str, tuple[Any, ...]]] = []
        self.batch_count = 0  # of nonempty batches
        self.notice_count = 0
        forecaster.observer = self

    def observe_batch(self, batch: ForecastBatchView) -> None:
        observations = batch.observations
        if not self._has_threshold:
            targets = batch.target[:, 0].view(np.int64)
            arrivals = batch.series, observations["row"], observations["time"], targets, observations["interval"]
            if self._deferred_arrivals is None:
                self._record_arrivals(*arrivals)
            else:
                self._deferred_arrivals.append([column.copy() for column in (batch.index, *arrivals)])
        self.forecast_history.update(batch)
        self._queue_notices(self._anomalies.update(batch, self._is_muted), batch.series)

    @contextmanager
    def expect_reordering(self) -> Iterator[None]:
        """Defer only the staleness check, to which a series that waits for a fit would seem overdue."""
        parts: list[list[Array]] = []
        self._deferred_arrivals = parts
        try:
            yield
        finally:
            self._deferred_arrivals = None
        if parts:
            indices, *columns = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(indices)
            self._record_arrivals(*(column[order] for column in columns))

    def observe_unfiltered(self, series: Array, rows: Array, times: Array) -> None:
        self._record_arrivals(
            series, rows, times.view(np.int64), np.full(len(rows), NAT), np.zeros(len(rows), np.int64)
        )

    def clear_rows(self, rows: Array) -> None:
        """Resolve the events of `rows`, which are about to be cleared."""
        if not self._is_muted:
            self._queue_notices(self.staleness.sweep_rows(rows, silence_seconds=0.0))
        notices = self._make_firing_notices(rows)
        notices["time"] = np.maximum(self._anomalies.state.detectors["time"][notices["index"]], notices["since"])
        notices["seq"] = 0
        notices["resolved"] = True
        notices["forgotten"] = True
        self._queue_notices(notices)

    def list_firing(self, limit: int) -> list[tuple[str, tuple[Any, ...]]]:
        """Return the latest `limit` firing alarms of each severity, as notices without a measure."""
        notices = np.sort(self._make_firing_notices(np.arange(len(self._table))), order="since")
        latest = np.concatenate([notices[notices["severity"] == severity][-limit:] for severity in (INFO, WARNING)])
        return self._name_notices(latest, self._table.names)

    def clear_alarms(self, rows: Array) -> None:
        """Clear `rows` copied from another partition, which resolves their events and had its own event time."""
        self.staleness.state.clear_rows(rows)
        for alarms in self._get_alarms():
            alarms[rows] = 0

    @contextmanager
    def mute_alarms(self) -> Iterator[None]:
        """Update statistics but raise no alarm, as for history."""
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def sweep_alarms(self, silence_seconds: float = 0.0) -> None:
        """Check for stale series and failed refits. No tick has arrived for `silence_seconds`."""
        self._queue_notices(self.staleness.sweep_rows(np.arange(len(self._table)), silence_seconds))
        fits, detectors = self.forecaster.refits.records, self._anomalies.state.detectors
        notices = np.empty(len(fits), NOTICE)
        notice_count = _check_fits(fits, detectors, self._refit_alarms.alarms, self._rules.cooldown, notices)
        self._queue_notices(notices[:notice_count])

    def drain_notices(self) -> list[tuple[str, tuple[Any, ...]]]:
        """Return the transitions since the last call, each as a series name and the fields of a NOTICE."""
        notices = self._notices
        self._notices = []
        return notices

    def get_statuses(self) -> Array:
        """Return each row's status in the forecaster, or DEGRADED for a split series."""
        statuses, row_by_name = self.forecaster.get_statuses(), self._table.row_by_name
        statuses[[row_by_name[name] for name in self.split_series if name in row_by_name]] = DEGRADED
        return statuses

    def count_firing(self, event_type: int, min_severity: int = INFO) -> int:
        return int(np.count_nonzero(self._get_alarms()[event_type]["severity"][: len(self._table)] >= min_severity))

    def get_overview(self, rows: Array | None = None) -> dict[str, Array]:
        """Return copies by row. `drift` is the recent over the baseline error, and `firing` is [series, type]."""
        selection = slice(len(self._table)) if rows is None else rows
        detectors, units = self._anomalies.state.detectors[selection], self.forecaster.units(selection)
        observation_counts = detectors["observation_count"].copy()
        return {
            "observations": observation_counts,
            "time": detectors["time"].copy(),
            "value": detectors["value"] * units,
            "next": detectors["point"] * units,
            "drift": np.where(
                observation_counts > WARM_UP_COUNT,
                np.exp(detectors["recent_log_error"] - detectors["baseline_log_error"]),
                np.nan,
            ),
            "firing": np.column_stack([alarms["severity"][selection] for alarms in self._get_alarms()]),
        }

    def _get_alarms(self) -> list[Array]:
        """Return the alarm columns, indexed by event type."""
        return [
            *self._anomalies.state.detectors["alarms"].T,
            self.staleness.state.arrivals["alarm"],
            self._refit_alarms.alarms,
        ]

    def _make_firing_notices(self, rows: Array) -> Array:
        by_type = []
        for event_type, alarms in enumerate(self._get_alarms()):
            firing = rows[alarms["severity"][rows] != NONE]
            notices = np.zeros(len(firing), NOTICE)
            for field in ("severity", "since", "since_seq"):
                notices[field] = alarms[field][firing]
            notices["index"] = firing
            notices["type"] = event_type
            notices["measure"] = np.nan
            notices["limit"] = np.nan
            notices["time"] = notices["since"]
            notices["seq"] = notices["since_seq"]
            by_type.append(notices)
        return np.concatenate(by_type, dtype=NOTICE)

    def _record_arrivals(self, series: Array, rows: Array, times: Array, targets: Array, intervals: Array) -> None:
        self.batch_count += len(rows) > 0
        # Copies have one layout, so the kernel is compiled once.
        notices = self.staleness.record_ticks(
            rows.copy(), times.copy(), targets.copy(), intervals.copy(), self._is_muted
        )
        self._queue_notices(notices, series)

    def _queue_notices(self, notices: Array, series: Array | None = None) -> None:
        """`notices` index into `series`, or without it into the table's rows."""
        if len(notices):
            self.notice_count += len(notices)
            self._notices += self._name_notices(notices, self._table.names if series is None else series)

    @staticmethod
    def _name_notices(notices: Array, names: Array | list[str]) -> list[tuple[str, tuple[Any, ...]]]:
        return [(str(names[fields[0]]), fields) for fields in notices.tolist()]


@kernel
def _check_fits(fits: Array, detectors: Array, alarms: Array, cooldown: int, notices: Array) -> int:
    notice_count = 0
    for row in range(len(fits)):
        severity = WARNING if fits[row].status == DEGRADED else NONE
        if severity != alarms[row].severity:
            detector = detectors[row]
            notice = fill_notice(notices[notice_count], row, REFIT, detector.time, 0, math.nan, math.nan)
            notice_count += set_severity(alarms[row], severity, detector.observation_count, cooldown, notice)
    return notice_count
