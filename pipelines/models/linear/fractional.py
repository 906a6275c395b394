"""The fractional difference (1 - B)^d in constant work and memory.

Its weight at lag k is -sin(pi d) / pi times the integral over s > 0 of exp(-s k) (e^s - 1)^d. The
trapezoid rule on log s turns that into a sum of a few geometric decays, so a bank of decaying sums
replaces the whole history. The decay rates do not depend on d.
"""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import kernel

BANK_SIZE = 24
_SPACING = 0.66  # step of the trapezoid rule in log s
_MAX_LOG_RATE = 2.6  # its first node; faster decays are negligible beyond lag 1
_DECAY_RATES = np.exp(_MAX_LOG_RATE - _SPACING * np.arange(BANK_SIZE))
_DECAYS = np.exp(-_DECAY_RATES)
_DECAYS[0] = 0.0  # the first sum holds lag 1 alone, whose weight is known exactly


@kernel
def fill_weights(d: float, weights: Array) -> None:
    """Write the bank's weights for -1 < d < 1."""
    total = 0.0
    for j in range(1, BANK_SIZE):
        rate = _DECAY_RATES[j]
        weights[j] = -math.sin(math.pi * d) / math.pi * _SPACING * rate * math.expm1(rate) ** d * _DECAYS[j]
        if j == BANK_SIZE - 1:  # the slower terms form a geometric series
            weights[j] /= 1 - math.exp(-_SPACING * (1 + d))
        total += weights[j]
    weights[0] = -d - total


@kernel
def sum_lagged_terms(bank: Array, weights: Array) -> float:
    """Return (1 - B)^d x - x, for the next x to be pushed."""
    total = 0.0
    for j in range(BANK_SIZE):
        total += weights[j] * bank[j]
    return total


@kernel
def push_value(bank: Array, x: float) -> None:
    for j in range(BANK_SIZE):
        bank[j] = _DECAYS[j] * bank[j] + x


@kernel
def push_and_sum(bank: Array, weights: Array, x: float) -> float:
    """Fuse `push_value` and `sum_lagged_terms`. A constant loop length would be unrolled, not vectorized."""
    total = 0.0
    for j in range(len(bank)):
        decayed_sum = bank[j] = _DECAYS[j] * bank[j] + x
        total += weights[j] * decayed_sum
    return total
