"""Point estimates on a window: the GPH estimate of long memory, and the Box-Cox power."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from ..batches import Array

_MAX_BOX_COX_POWER = 30.0  # a series that stays near 1, as a growth factor does, can need a power beyond 10
_MIN_RELATIVE_POWER = 1e-20  # of the sum of squares; a smaller periodogram ordinate is rounding error
_MIN_FREQUENCY_COUNT = 3  # leaves the regression one degree of freedom


class GphEstimate(NamedTuple):
    d: float
    standard_error: float
    frequencies: int


def compute_log_periodogram(values: Array) -> tuple[Array, Array]:
    """Return log(4 sin^2(w / 2)) and the log periodogram, at the lowest sqrt(n) frequencies w, if they have power."""
    n, centered = len(values), values - values.mean()
    cycles = np.arange(1, math.isqrt(n) + 1)
    power = np.abs(np.fft.rfft(centered)[cycles]) ** 2
    has_power = power > _MIN_RELATIVE_POWER * (centered @ centered)
    return 2 * np.log(2 * np.sin(np.pi * cycles[has_power] / n)), np.log(power[has_power] / (2 * np.pi * n))


def estimate_gph(values: Array) -> GphEstimate | None:
    """Return the estimate of long memory by Geweke and Porter-Hudak (1983), as R's fdGPH computes it."""
    x, y = compute_log_periodogram(values)
    if len(x) < _MIN_FREQUENCY_COUNT:
        return None
    x = x - x.mean()
    return GphEstimate(float(-(x @ y) / (x @ x)), math.pi / math.sqrt(6 * x @ x), len(x))


class BoxCox(NamedTuple):
    power: float
    p_value: float  # of the likelihood ratio against a power of 1, which changes nothing
    values: Array  # transformed, and rescaled to about the size of the input's changes


def fit_box_cox(values: Array) -> BoxCox:
    geometric_mean = stats.gmean(values)
    relative_values = values / geometric_mean  # large values to a negative power would round to one number

    def compute_loss(power: float) -> float:
        return -stats.boxcox_llf(power, relative_values)

    optimum = optimize.minimize_scalar(compute_loss, bounds=(-_MAX_BOX_COX_POWER, _MAX_BOX_COX_POWER))
    p_value = special.chdtrc(1, np.maximum(2 * (compute_loss(1.0) - optimum.fun), 0))
    return BoxCox(float(optimum.x), float(p_value), geometric_mean * special.boxcox(relative_values, optimum.x))
