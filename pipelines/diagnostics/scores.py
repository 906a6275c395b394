"""Scoring each published forecast when its outcome arrives: model and naive error, coverage and membership."""

import math

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..jit.compilation import kernel
from ..state.columns import Columns
from ..state.observations import compute_pending_offsets, get_pending_slot, prefetch_pending

_RECENT_WINDOW = 250  # the effective window of the recent scores, in outcomes: about a year of trading days
MIN_OUTCOME_COUNT = 10  # with fewer, a skill score is too noisy to display

# Indices in a row of `sums`. The hit counts of the levels start at HITS.
OUTCOMES, SQUARED, NAIVE_SQUARED, ABSOLUTE, NAIVE_ABSOLUTE, HITS = range(6)
# Indices in a pending forecast. The lower and upper bounds of the levels start at _BOUNDS.
_ORIGIN, _POINT, _WIDTH, _BOUNDS = range(4)


class Scores:
    snapshot_key = "Scores"

    def __init__(self, horizons: Array, level_count: int) -> None:
        self._offsets = compute_pending_offsets(horizons)
        self.state = Columns(
            pending=(np.float64, (self._offsets[-1], _BOUNDS + 2 * level_count)),
            sums=(np.float64, (len(horizons), 2, HITS + level_count)),  # recent, and since the start
        )

    def plan_calls(
        self, calls: CallPlan, observations: Array, point: Array, width: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        """Return each value's error in widths of the previous one-step forecast, and its membership there."""
        residuals, membership = np.empty(len(observations)), np.empty(len(observations))
        state = self.state
        calls.add(
            _update_scores,
            observations,
            point,
            width,
            lower,
            upper,
            self._offsets,
            state.pending,
            state.sums,
            residuals,
            membership,
        )
        return residuals, membership

    def compute_scores(self, rows: Array, units: Array, recent: bool) -> dict[str, Array]:
        sums = self.state.sums[rows, :, 0 if recent else 1]
        means = sums / sums[..., OUTCOMES, None]
        return {
            "outcomes": sums[..., OUTCOMES],
            "rmse": np.sqrt(means[..., SQUARED]) * units[:, None],
            "naive_rmse": np.sqrt(means[..., NAIVE_SQUARED]) * units[:, None],
            "mae": means[..., ABSOLUTE] * units[:, None],
            "naive_mae": means[..., NAIVE_ABSOLUTE] * units[:, None],
            "coverage": means[..., HITS:],
        }


@kernel
def _add_outcome(outcome: float, forecast: Array, sums: Array, decay: float) -> None:
    error, naive_error = outcome - forecast[_POINT], outcome - forecast[_ORIGIN]
    for j, term in enumerate((1.0, error**2, naive_error**2, abs(error), abs(naive_error))):
        sums[j] = decay * sums[j] + term
    for j in range(len(sums) - HITS):
        is_covered = (forecast[_BOUNDS + 2 * j] <= outcome) & (outcome <= forecast[_BOUNDS + 2 * j + 1])
        sums[HITS + j] = decay * sums[HITS + j] + is_covered


@kernel
def _update_scores(
    observations: Array,
    point: Array,
    width: Array,
    lower: Array,
    upper: Array,
    offsets: Array,
    pending: Array,
    sums: Array,
    residuals: Array,
    membership: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        prefetch_pending(pending, observations, i + 1, offsets)
        residuals[i] = membership[i] = math.nan
        for k in range(len(offsets) - 1):
            forecast = pending[observation.row, get_pending_slot(observation, offsets, k)]
            if observation.is_observed and observation.count > offsets[k + 1] - offsets[k]:
                _add_outcome(observation.value, forecast, sums[observation.row, k, 0], 1 - 1 / _RECENT_WINDOW)
                _add_outcome(observation.value, forecast, sums[observation.row, k, 1], 1.0)
                if k == 0:
                    residual = (
                        (observation.value - forecast[_POINT]) / forecast[_WIDTH]
                        if observation.value != forecast[_POINT]
                        else 0.0
                    )
                    membership[i] = math.exp(-(residual**2) / 2)
                    residuals[i] = residual if forecast[_WIDTH] > 0 else math.nan
            forecast[_ORIGIN] = observation.value
            forecast[_POINT] = point[i, k]
            forecast[_WIDTH] = width[i, k]
            for j in range(lower.shape[2]):
                forecast[_BOUNDS + 2 * j] = lower[i, k, j]
                forecast[_BOUNDS + 2 * j + 1] = upper[i, k, j]
