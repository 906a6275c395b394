"""The probability of falling below a level at any time within each horizon."""

import math

import numpy as np
from scipy.special import chdtri, ndtri

from ..batches import Array
from ..intervals.calibration import DEGREES_OF_FREEDOM
from ..jit.compilation import kernel
from ..settings import Settings
from ..state.columns import Columns
from .protocol import ForecastPaths

_PATH_COUNT = 2048  # a power of 2, as a Sobol sequence needs


class Shortage:
    snapshot_key = "Shortage"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        from scipy.stats.qmc import Sobol  # slow to load

        self._below = settings.below
        self._published_indices = np.searchsorted(horizons, settings.horizons)
        self._strides = np.diff(horizons, prepend=0)
        # All ticks share one set of quasi-random paths. A random scale per path gives Student's t tails.
        scales, *shocks = Sobol(len(horizons) + 1, rng=0).random(_PATH_COUNT).T
        self._shocks = np.ascontiguousarray(
            ndtri(shocks) * np.sqrt((DEGREES_OF_FREEDOM - 2) / chdtri(DEGREES_OF_FREEDOM, scales))
        )
        self.state = Columns()

    def update(self, observations: Array, paths: ForecastPaths) -> dict[str, Array]:
        below = self._below
        levels = [below.get(name, np.nan) for name in paths.series.tolist()] if isinstance(below, dict) else below
        probability = np.empty(paths.point.shape)
        _simulate_paths(
            np.array(levels, float) / paths.units,
            paths.point,
            paths.width,
            self._strides,
            self._shocks,
            np.empty((2, _PATH_COUNT)),
            probability,
        )
        return {"probability_below": probability[:, self._published_indices]}


@kernel
def _simulate_paths(
    levels: Array, point: Array, width: Array, strides: Array, shocks: Array, scratch: Array, probability: Array
) -> None:
    errors, has_crossed = scratch[0], scratch[1]
    for i, level in enumerate(levels):
        for path in range(_PATH_COUNT):
            errors[path] = has_crossed[path] = 0.0
        previous_width = 0.0
        for k in range(point.shape[1]):
            # Each step adds a one-step error. The rest of a horizon's variance is carried over from the previous one.
            innovation_scale = min(width[i, 0] * math.sqrt(strides[k]), width[i, k])
            crossing_count = 0.0
            persistence = (
                math.sqrt(max(width[i, k] ** 2 - innovation_scale**2, 0.0)) / previous_width
                if previous_width > 0
                else 0.0
            )
            for path in range(_PATH_COUNT):
                errors[path] = persistence * errors[path] + innovation_scale * shocks[k, path]
                has_crossed[path] = max(has_crossed[path], 1.0 if point[i, k] + errors[path] < level else 0.0)
                crossing_count += has_crossed[path]
            probability[i, k] = math.nan if math.isnan(level) else crossing_count / _PATH_COUNT
            previous_width = width[i, k]
