"""The hurdle distribution of demand: no sale, or a sale whose size is log-normal around the forecast size."""

import math

import numpy as np
from scipy.special import ndtri

from ..estimators.occurrence import OCCURRENCE, count_period, mix_averages
from ..estimators.quantile_tracking import compute_quantile_step
from ..jit.compilation import Record, kernel
from ..state.columns import define_record

_SIZE_RATE = 0.1  # smoothing rate of the mean sale size
_LOT_TOLERANCE = 1e-14  # relative rounding error of a multiple of the lot size
_PRIOR_PERIODS = 0.8  # the weight of the prior sale probability
_PRIOR_PROBABILITY = 0.7
_MAX_INNOVATION = 2.5  # limits the influence of one sale on the size distribution
_MEAN_RATE = 0.03  # smoothing rates of the size distribution at horizon 1
_VARIANCE_RATE = 0.04
_MIN_MEAN = -1.5  # a lower mean would persist after the forecast has recovered
_PRIOR_DECAY_SALES = 25  # sales over which the size prior vanishes
_MAX_LOG_RATIO = 3.0  # limits a quantile to about 20 times the forecast size
_MAX_ROOT_RATIO = 4.0  # limits the quantile of a sum to 16 times its forecast
_ADJUSTMENT_GAIN = 4  # converts a quantile step to standard deviations
_MAX_ADJUSTMENT = 1.5  # standard deviations; ties can keep a quantile from ever converging

_NORMAL_QUANTILES = ndtri((np.arange(4000) + 0.5) / 4000)
_PRIOR_VARIANCE = 0.3  # of the logarithm of a sale's size
_PRIOR_SALES = 5  # the weight of that prior, in sales

SALES = define_record(
    occurrence=OCCURRENCE,
    mean_size=np.float64,  # moving average of the sale sizes
    lot_size=np.float64,  # the smallest sale
    has_partial_lots=np.bool_,  # some sale was not a multiple of `lot_size`
)

# Moments of log(sale / forecast size). A sum is less skewed, so it uses a square-root transform instead.
SIZES = define_record(
    summed=np.bool_, sales=np.int64, mean=np.float64, variance=np.float64, bias=np.float64, deviation=np.float64
)


@kernel
def observe_demand(state: Record, demand: float) -> None:
    count_period(state.occurrence, demand > 0)
    if demand > 0:
        state.mean_size += max(_SIZE_RATE, 1 / state.occurrence.sales) * (demand - state.mean_size)
        smaller = min(state.lot_size or demand, demand)
        larger = max(state.lot_size, demand)
        lot_count = larger / smaller
        state.has_partial_lots = abs(lot_count - np.rint(lot_count)) > _LOT_TOLERANCE * lot_count or (
            state.has_partial_lots and demand >= state.lot_size
        )
        state.lot_size = smaller


@kernel
def estimate_sale_probability(state: Record) -> float:
    prior_weight = _PRIOR_PERIODS / (state.occurrence.periods + 1)
    return (1 - prior_weight) * mix_averages(state.occurrence.rates) + prior_weight * _PRIOR_PROBABILITY


@kernel
def estimate_sale_size(state: Record, mean: float, probability: float) -> float:
    """Return the sale size that the forecast `mean` implies. A `mean` of 0 must not rule out a sale."""
    return mean / probability if mean > 0 and probability > 0 else state.mean_size


@kernel
def update_size_distribution(state: Record, ratio: float, expected_mean: float, horizon: int, is_summed: bool) -> None:
    """Add the `ratio` of a sale or sum to its forecast size. `expected_mean` is `state.mean` at the origin."""
    state.sales += 1
    state.summed = is_summed
    innovation = min(
        max((2 * (math.sqrt(ratio) - 1) if state.summed else math.log(ratio)) - state.mean, -_MAX_INNOVATION),
        _MAX_INNOVATION,
    )
    error = state.mean + innovation - expected_mean  # the current mean has seen overlapping outcomes
    initial_rate = 1 / (1 + (state.sales - 1) / math.sqrt(horizon))  # discounts the poor first long-horizon forecasts
    state.mean = max(state.mean + max(_MEAN_RATE / horizon, initial_rate) * innovation, _MIN_MEAN)
    state.variance += max(_VARIANCE_RATE / horizon, initial_rate) * (error**2 - state.variance)
    # The prior weight must reach 0, or it would dominate a series with nearly constant sales.
    prior_weight = _PRIOR_SALES / (state.sales + _PRIOR_SALES) * math.exp(-((state.sales / _PRIOR_DECAY_SALES) ** 2))
    state.bias = (1 - prior_weight) * state.mean - prior_weight * _PRIOR_VARIANCE / 2
    state.deviation = math.sqrt((1 - prior_weight) * state.variance + prior_weight * _PRIOR_VARIANCE)


@kernel
def compute_normal_score(probability: float, quantile_level: float) -> float:
    """Return the standard normal score of the size at `quantile_level`, or -inf if that quantile is no sale."""
    conditional_level = (quantile_level - 1 + probability) / probability
    if conditional_level <= 0:
        return -math.inf
    return _NORMAL_QUANTILES[min(int(conditional_level * len(_NORMAL_QUANTILES)), len(_NORMAL_QUANTILES) - 1)]


@kernel
def convert_score(state: Record, size: float, z: float) -> float:
    """Return the demand that lies `z` standard deviations from the mean of the transformed size."""
    if z == -math.inf:
        return 0.0
    transformed = state.bias + z * (state.deviation if state.sales else math.sqrt(_PRIOR_VARIANCE))
    if state.summed:
        return size * min(max(1 + transformed / 2, 0.0), _MAX_ROOT_RATIO) ** 2
    return size * math.exp(min(transformed, _MAX_LOG_RATIO))


@kernel
def compute_quantile(state: Record, probability: float, size: float, quantile_level: float, adjustment: float) -> float:
    """Return the demand at `quantile_level`. `adjustment` shifts it, in standard deviations of the log size."""
    return convert_score(state, size, compute_normal_score(probability, quantile_level) + adjustment)


@kernel
def update_adjustment(
    adjustment: float, is_above: bool, quantile_level: float, outcome_count: int, horizon: int
) -> float:
    """Return the `adjustment` of a quantile after one outcome."""
    quantile_step = (
        compute_quantile_step(is_above, 1 - quantile_level, outcome_count, horizon)
        if quantile_level > 0.5
        else -compute_quantile_step(not is_above, quantile_level, outcome_count, horizon)
    )
    return min(max(adjustment + _ADJUSTMENT_GAIN * quantile_step, -_MAX_ADJUSTMENT), _MAX_ADJUSTMENT)


@kernel
def round_to_lots(state: Record, amount: float) -> float:
    """Round a positive `amount` to the nearest positive multiple of the lot size, if the series has one."""
    if amount == 0 or state.lot_size == 0 or state.has_partial_lots:
        return amount
    return state.lot_size * max(np.rint(amount / state.lot_size), 1.0)
