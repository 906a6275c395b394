"""Read-only copies of a partition's state, for the API, the events and the memory check."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..batches import STATUSES, TIME, Array
from ..diagnostics import scores
from ..forecaster import Forecaster
from .state import PartitionState

_SCORE_NAMES = ("outcomes", "rmse", "naive_rmse", "mae", "naive_mae", "coverage")


class SeriesOverview(NamedTuple):
    """A row for each series. The methods do the arithmetic, so that it can run on another thread than the copy."""

    names: list[str]
    statuses: Array  # indices in STATUSES
    columns: dict[str, Array]  # those of `Monitor.get_overview`
    score_sums: Array  # recent, at the first horizon

    @property
    def outcome_counts(self) -> Array:
        return self.score_sums[:, scores.OUTCOMES]

    def compute_skill(self) -> Array:
        """Return 1 - RMSE / naive RMSE, or NaN for a series with too few outcomes."""
        with np.errstate(divide="ignore", invalid="ignore"):
            skill = 1 - np.sqrt(self.score_sums[:, scores.SQUARED] / self.score_sums[:, scores.NAIVE_SQUARED])
        return np.where(np.isfinite(skill) & (self.outcome_counts >= scores.MIN_OUTCOME_COUNT), skill, np.nan)

    def compute_coverage(self) -> Array:
        """Return the fraction of outcomes inside each interval, as [series, level]."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.score_sums[:, scores.HITS :] / self.outcome_counts[:, None]


class StorageLayout(NamedTuple):
    series_count: int
    capacity: int  # the rows that are allocated in every column
    row_sizes: list[int]  # in bytes, by column


def copy_overview(state: PartitionState) -> SeriesOverview:
    forecaster = state.pipeline.forecaster
    horizon_index = forecaster.horizons.searchsorted(state.settings.horizons[0])
    return SeriesOverview(
        names=forecaster.table.names,
        statuses=state.monitor.get_statuses(),
        columns=state.monitor.get_overview(),
        score_sums=forecaster.table.columns["Scores"].sums[: state.series_count, horizon_index, 0].copy(),
    )


def copy_series_detail(state: PartitionState, name: str) -> dict[str, Any] | None:
    """Return the API's description of series `name`, or None if the partition has no forecast of it.

    The `time` of `past` and `forecasts` is a TIME array, and `firing` lists a severity for each event type.
    """
    monitor, forecaster = state.monitor, state.pipeline.forecaster
    row = forecaster.table.row_by_name.get(name)
    if row is None or not len(past_entries := monitor.forecast_history.get_past_forecasts(row)):
        return None
    rows = np.array([row])
    diagnostics = {key: column[0].tolist() for key, column in forecaster.diagnostics(rows).items()}
    weight_keys = [key for key in diagnostics if key.startswith("weight_")]
    fit_record = forecaster.refits.records[row]
    overview = monitor.get_overview(rows)
    unit = forecaster.units(rows)[0]
    latest_entries = get_latest_forecasts(state, row)
    past_values = (_read_past_values(forecaster, past_entries, row) * unit).tolist()
    return {
        "levels": state.settings.levels,
        "horizons": state.settings.horizons,
        "status": STATUSES[monitor.get_statuses()[row]],
        "observations": int(overview["observations"][0]),
        "value": past_values[-1],
        "drift": float(overview["drift"][0]),
        "firing": overview["firing"][0].tolist(),
        # Each recent observation, with the one-step forecast that was made from it.
        "past": {
            **_copy_forecasts(past_entries, unit),
            "value": past_values,
            "refitted": [False, *(np.diff(past_entries["version"]) != 0).tolist()],
        },
        "forecasts": _copy_forecasts(latest_entries, unit),
        "weights": {key.removeprefix("weight_"): diagnostics.pop(key) for key in weight_keys},
        "scores": {key: diagnostics.pop(key) for key in _SCORE_NAMES},
        "refits": {
            "version": int(fit_record["version"]),
            "observations_since_fit": int(forecaster.window.counts[row] - fit_record["count_at_fit"]),
            "observations_since_attempt": int(forecaster.window.counts[row] - fit_record["count_at_attempt"]),
            "wanted_by_drift": bool(fit_record["has_drifted"]),
        },
        "diagnostics": diagnostics,
    }


def get_latest_forecasts(state: PartitionState, row: int) -> Array:
    """Return an entry for each horizon in the settings, omitting those that only a risk output needs."""
    horizon_indices = state.pipeline.forecaster.horizons.searchsorted(state.settings.horizons)
    return state.monitor.forecast_history.get_latest_forecasts(row)[horizon_indices]


def compute_total_scores(state: PartitionState) -> dict[str, Array]:
    """Return `Forecaster.scores` over all outcomes."""
    return state.pipeline.forecaster.scores(recent=False)


def list_firing_alarms(state: PartitionState, limit: int) -> list[tuple[str, tuple[Any, ...]]]:
    """Return the latest `limit` firing alarms of each severity, in the format of `PartitionState.drain_notices`."""
    return state.monitor.list_firing(limit)


def count_firing_alarms(state: PartitionState, event_type: int) -> int:
    return state.monitor.count_firing(event_type)


def measure_storage(holder: PartitionState | Forecaster) -> StorageLayout:
    table = (holder if isinstance(holder, Forecaster) else holder.pipeline.forecaster).table
    arrays = [array for columns in table.columns.values() for array in vars(columns).values()]
    row_sizes = [array.itemsize * math.prod(array.shape[1:]) for array in arrays]
    return StorageLayout(series_count=len(table), capacity=min(map(len, arrays)), row_sizes=row_sizes)


def _read_past_values(forecaster: Forecaster, entries: Array, row: int) -> Array:
    if forecaster.settings.traits.is_traded:  # trades may share a time, and are never revised
        return forecaster.window.get_values(np.array([row]))[0][-len(entries) :]
    return forecaster.window.lookup_values(np.full(len(entries), row), entries["time"].copy())


def _copy_forecasts(entries: Array, unit: float) -> dict[str, Any]:
    values = {field: (entries[field].T * unit).tolist() for field in ("point", "width", "lower", "upper")}
    return {"time": entries["time"].astype(TIME), **values}
