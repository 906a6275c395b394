"""Running sums for each series and horizon, and the scores computed from them."""

import math

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, compiled, kernel
from ..state.columns import define_record

# The columns of a forecast row. The lower bounds start at BOUNDS, and the upper bounds follow.
ORIGIN, POINT, BOUNDS = range(3)

_ERROR_SUMS = define_record(squared=np.float64, absolute=np.float64, relative=np.float64)


def make_sums_dtype(level_count: int) -> np.dtype:
    return define_record(
        outcome_count=np.int64,
        nonzero_count=np.int64,
        mean=np.float64,  # of the outcomes
        variation=np.float64,  # sum of squared deviations from `mean`
        model=_ERROR_SUMS,
        naive=_ERROR_SUMS,
        directions=(np.int64, (2, 2)),  # [outcome rose, forecast rose], where both differ from the origin
        hits=(np.int64, (level_count,)),
        interval_scores=(np.float64, (level_count,)),
    )


@kernel
def _add_error(errors: Record, outcome: float, forecast: float) -> None:
    errors.squared += (outcome - forecast) ** 2
    errors.absolute += abs(outcome - forecast)
    errors.relative += abs((outcome - forecast) / outcome) if outcome else 0.0


@compiled
def accumulate_scores(rows: Array, outcomes: Array, matured: Array, levels: Array, sums: Array) -> Array:
    """Add the `matured` forecasts [tick, horizon, :] to `sums`. Return the loss differentials, or NaN."""
    differentials = np.empty(matured.shape[:2])
    for i, outcome in enumerate(outcomes):
        for k in range(matured.shape[1]):
            totals, origin, point = sums[rows[i], k], matured[i, k, ORIGIN], matured[i, k, POINT]
            differentials[i, k] = (point - origin) * ((outcome - origin) + (outcome - point))
            if math.isnan(point):
                continue
            totals.outcome_count += 1
            totals.nonzero_count += outcome != 0
            deviation = outcome - totals.mean
            totals.mean += deviation / totals.outcome_count
            totals.variation += deviation * (outcome - totals.mean)
            _add_error(totals.model, outcome, point)
            _add_error(totals.naive, outcome, origin)
            totals.directions[int(outcome > origin), int(point > origin)] += outcome != origin and point != origin
            for j, level in enumerate(levels):
                lower, upper = matured[i, k, BOUNDS + j], matured[i, k, BOUNDS + len(levels) + j]
                totals.hits[j] += lower <= outcome <= upper
                totals.interval_scores[j] += (
                    upper - lower + 2 / (1 - level) * max(lower - outcome, outcome - upper, 0.0)
                )
    return differentials


def compute_point_scores(sums: Array, forecast: str) -> dict[str, float]:
    errors, outcome_count = sums[forecast], sums["outcome_count"].sum()
    mse = _divide_or_nan(errors["squared"].sum(), outcome_count)
    is_comparable = (sums["naive"]["squared"] > 0) & (errors["squared"] > 0)
    ratios = errors["squared"][is_comparable] / sums["naive"]["squared"][is_comparable]
    return {
        "outcomes": outcome_count,
        "zeros": outcome_count - sums["nonzero_count"].sum(),
        "mse": mse,
        "rmse": math.sqrt(mse),
        "ratio": math.exp(_divide_or_nan(np.log(ratios).sum(), len(ratios)) / 2),
        "mae": _divide_or_nan(errors["absolute"].sum(), outcome_count),
        "mape": _divide_or_nan(errors["relative"].sum(), sums["nonzero_count"].sum()),
        "r2": 1 - _divide_or_nan(errors["squared"].sum(), sums["variation"].sum()),
    }


def compute_model_scores(sums: Array, levels: tuple[float, ...]) -> dict[str, float]:
    """Return the direction and interval scores, which are undefined for no-change."""
    directions, outcome_count = sums["directions"].sum(axis=0), sums["outcome_count"].sum()
    scores = {
        "ds": _divide_or_nan(directions.trace(), directions.sum()),
        "cp": _divide_or_nan(directions[1, 1], directions[1].sum()),
        "cd": _divide_or_nan(directions[0, 0], directions[0].sum()),
    }
    for j, level in enumerate(levels):
        scores[f"coverage_{level}"] = _divide_or_nan(sums["hits"][:, j].sum(), outcome_count)
        scores[f"interval_score_{level}"] = _divide_or_nan(sums["interval_scores"][:, j].sum(), outcome_count)
    return scores


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
