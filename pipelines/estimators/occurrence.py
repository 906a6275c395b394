"""The rate at which demand occurs, as a mixture of three exponential moving averages."""

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import define_record

_UNLISTED_PERIOD_WEIGHT = 0.4  # of a period before the first sale, when the product may not have been on sale

# A mixture of three smoothing rates approximates power-law memory.
_RATES = (0.2, 0.08, 0.01)
_MIXTURE_WEIGHTS = (0.33, 0.4, 0.27)
_MIN_REGULAR_RATE = 0.3  # share of periods with a sale
_NEGLIGIBLE_RATE = 1e-4  # the medium rate reaches this before a regular product's slow rate falls below the above

OCCURRENCE = define_record(periods=np.float64, sales=np.int64, rates=(np.float64, (3,)))


@kernel
def update_averages(averages: Array, value: float, period_count: float) -> None:
    for j, rate in enumerate(_RATES):
        averages[j] += max(rate, 1 / max(period_count, 1.0)) * (value - averages[j])


@kernel
def mix_averages(averages: Array) -> float:
    return _MIXTURE_WEIGHTS[0] * averages[0] + _MIXTURE_WEIGHTS[1] * averages[1] + _MIXTURE_WEIGHTS[2] * averages[2]


@kernel
def count_period(state: Record, has_sale: bool) -> None:
    state.sales += has_sale
    state.periods += 1.0 if state.sales else _UNLISTED_PERIOD_WEIGHT
    update_averages(state.rates, has_sale, state.periods)


@kernel
def is_discontinued(state: Record, observation: Record) -> bool:
    """Whether the current run of zeros is too long to be chance."""
    is_idle = observation.is_idle and observation.value == 0
    return is_idle and (state.rates[2] > _MIN_REGULAR_RATE or state.rates[1] < _NEGLIGIBLE_RATE)
