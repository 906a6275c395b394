"""Read-only aggregates over a stream's partitions, and samples of a few series, for its gauges."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..batches import STATUSES, Array
from ..diagnostics.scores import MIN_OUTCOME_COUNT
from ..settings.event_rules import DRIFT, WARNING
from .queries import get_latest_forecasts
from .state import PartitionState

_MAX_SAMPLED_HORIZONS = 8  # the first ones; bounds the number of samples per series


class SeriesSelection(NamedTuple):
    names: tuple[str, ...] = ()
    worst_count: int = 0  # by skill, and as many by drift


class Sample(NamedTuple):
    gauge: str
    labels: tuple[object, ...]  # besides the stream and the series
    value: float


@dataclass
class StreamSummary:
    status_counts: dict[str, int]
    drifting_count: int
    live_net_ratio: float | None = None  # None if there are no series
    outcome_counts: dict[int, float] = field(default_factory=dict)  # by horizon
    median_skills: dict[int, float] = field(default_factory=dict)  # by horizon
    coverages: dict[tuple[int, float], float] = field(default_factory=dict)  # by (horizon, level)
    samples: dict[str, list[Sample]] = field(default_factory=dict)  # by series


def summarize_partitions(states: Sequence[PartitionState], selection: SeriesSelection) -> StreamSummary:
    statuses = np.concatenate([np.zeros(0, int), *(state.monitor.get_statuses() for state in states)])
    summary = StreamSummary(
        status_counts={status: int((statuses == code).sum()) for code, status in enumerate(STATUSES)},
        drifting_count=sum(state.monitor.count_firing(DRIFT, WARNING) for state in states),
    )
    if len(statuses):
        live_net_count = sum(state.pipeline.forecaster.count_live_nets() for state in states)
        summary.live_net_ratio = live_net_count / len(statuses)
        summary.samples = _sample_series(states, _add_scores(summary, states), selection)
    return summary


def _add_scores(summary: StreamSummary, states: Sequence[PartitionState]) -> Array:
    """Return each series' skill at the first horizon, or NaN where it has too few outcomes."""
    settings = states[0].settings
    reports = [state.pipeline.forecaster.scores() for state in states]
    scores = {name: np.concatenate([report[name] for report in reports]) for name in reports[0]}
    outcome_counts = scores["outcomes"]
    has_varied = scores["naive_rmse"] > 0
    skill = 1 - scores["rmse"] / np.where(has_varied, scores["naive_rmse"], np.nan)
    for index, horizon in enumerate(settings.horizons):
        counts = outcome_counts[:, index]
        summary.outcome_counts[horizon] = counts.sum()
        if (is_scored := counts > 0).any():
            coverages = np.average(scores["coverage"][is_scored, index], axis=0, weights=counts[is_scored])
            for level, coverage in zip(settings.levels, coverages, strict=True):
                summary.coverages[horizon, level] = coverage
        if has_varied[:, index].any():
            summary.median_skills[horizon] = np.median(skill[has_varied[:, index], index])
    return np.where(outcome_counts[:, 0] >= MIN_OUTCOME_COUNT, skill[:, 0], np.nan)


def _sample_series(
    states: Sequence[PartitionState], skill: Array, selection: SeriesSelection
) -> dict[str, list[Sample]]:
    """`skill` is concatenated over `states`."""
    overviews = [state.monitor.get_overview() for state in states]
    drift_ratios = np.concatenate([overview["drift"] for overview in overviews])
    severities = np.concatenate([overview["firing"][:, DRIFT] for overview in overviews])
    # Series with a drift event rank first, and then by how far their errors have grown or shrunk.
    drift_scores = severities + np.tanh(np.abs(np.log(drift_ratios)))
    worst_indices = np.union1d(
        _find_lowest(skill, selection.worst_count), _find_lowest(-drift_scores, selection.worst_count)
    )
    samples = {}
    offset = 0
    for state, overview in zip(states, overviews, strict=True):
        forecaster = state.pipeline.forecaster
        table = forecaster.table
        name_by_row = {table.row_by_name[name]: name for name in selection.names if name in table.row_by_name}
        worst_rows = worst_indices[(offset <= worst_indices) & (worst_indices < offset + len(table))] - offset
        if len(worst_rows):
            all_names = table.names
            name_by_row |= {row: all_names[row] for row in worst_rows.tolist()}
        rows = np.array([row for row in name_by_row if overview["observations"][row]], np.int64)
        columns = {
            "value": overview["value"][rows],
            "drift_ratio": overview["drift"][rows],
            "skill_ratio": skill[offset + rows],
        }
        if "d" in (report := forecaster.ensemble.compute_diagnostics(rows, slice(None))):
            columns["integration_order"] = report["d"]
        for index, (row, unit) in enumerate(zip(rows.tolist(), forecaster.units(rows).tolist(), strict=True)):
            unlabelled = [Sample(gauge, (), float(column[index])) for gauge, column in columns.items()]
            samples[name_by_row[row]] = [*unlabelled, *_sample_forecast(state, row, unit)]
        offset += len(table)
    return samples


def _find_lowest(values: Array, count: int) -> Array:
    """Return the indices of the `count` lowest finite `values`."""
    indices = np.flatnonzero(np.isfinite(values))
    return indices[np.argpartition(values[indices], count)[:count]] if count < len(indices) else indices


def _sample_forecast(state: PartitionState, row: int, unit: float) -> Iterator[Sample]:
    one_step_entry = state.monitor.forecast_history.get_latest_forecasts(row)[0]
    yield Sample("volatility", (), float(one_step_entry["width"]) * unit)
    horizons = state.settings.horizons[:_MAX_SAMPLED_HORIZONS]
    for horizon, entry in zip(horizons, get_latest_forecasts(state, row), strict=False):
        yield Sample("forecast", (horizon,), float(entry["point"]) * unit)
        for side in ("lower", "upper"):
            for level, bound in zip(state.settings.levels, entry[side].tolist(), strict=True):
                yield Sample(f"{side}_bound", (horizon, level), bound * unit)
