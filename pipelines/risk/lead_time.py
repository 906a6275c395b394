"""Quantiles of the total demand over a lead time.

The total has its own hurdle distribution: zero in every period, or a size around the summed
forecasts. Its shape and its quantiles are learned from the observed totals.
"""

import math

import numpy as np

from ..batches import Array
from ..estimators.occurrence import mix_averages
from ..intervals import hurdle
from ..jit.compilation import Record, kernel
from ..settings import Settings
from ..state.columns import Columns, define_record
from .protocol import ForecastPaths

_PROBABILITY_SHAPE = 3.0  # of the gamma distribution of the sale rate; a lower value makes runs of zeros likelier
_SLOPE_PRIOR_DIVISOR = 10  # the prior slope of 1 has weight periods * mean_forecast**2 over this

_EFFECTIVE_WINDOW = 500  # periods

# The inflation of a normal score. Chosen for coverage on simulated counts and on retail and spare parts sales.
_SAMPLING_INFLATION = 0.7  # over the number of non-overlapping totals
_PRIOR_TOTALS = 2
_DISPERSION_INFLATION = 0.2  # per unit of relative standard deviation
_MAX_DISPERSION = 0.8
_INFLATION_ONSET = 50  # totals; until then, the wide prior of the size distribution allows for the uncertainty
_MIN_UPPER_ADJUSTMENT = -0.1  # standard deviations; misses come in runs, so a long run of hits is weak evidence

# The long-run mean of the summed forecast, and the sums of a regression of actual on forecast deviations from it.
_DEVIATIONS = define_record(mean_forecast=np.float64, sum_squares=np.float64, sum_products=np.float64)
_STATE = define_record(sales=hurdle.SALES, sizes=hurdle.SIZES, deviations=_DEVIATIONS, total=np.float64)
_PENDING_FORECAST = define_record(
    total=np.float64,
    probability=np.float64,
    size=np.float64,
    mean_forecast=np.float64,
    deviation=np.float64,
    bias=np.float64,  # the size distribution's mean at the origin
)


class LeadTimeDemand:
    snapshot_key = "LeadTimeDemand"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        periods = settings.lead_time or 1
        self._quantile_levels = np.array(settings.service_levels)
        # The weight of each tracked horizon in the sum, with the horizons between them interpolated linearly.
        self._horizon_weights = np.array(
            [np.interp(range(1, periods + 1), horizons, unit).sum() for unit in np.eye(len(horizons))]
        )
        self.state = Columns(
            demand=_STATE,
            pending=(_PENDING_FORECAST, (periods,)),
            adjustments=(np.float64, (len(self._quantile_levels),)),
        )

    def update(self, observations: Array, paths: ForecastPaths) -> dict[str, Array]:
        quantiles = np.empty((len(observations), len(self._quantile_levels)))
        state = self.state
        _update_batch(
            observations,
            paths.point @ self._horizon_weights,
            self._quantile_levels,
            state.demand,
            state.pending,
            state.adjustments,
            quantiles,
        )
        return {
            f"lead_time_demand:{quantile_level}": quantiles[:, j] * paths.units
            for j, quantile_level in enumerate(self._quantile_levels)
        }


@kernel
def _compute_any_sale_probability(probability: float, periods: int) -> float:
    """Return the probability of any sale in `periods`, allowing for uncertainty in the per-period `probability`."""
    return (
        1
        - (1 - probability)
        * (1 + (periods - 1) * probability / (_PROBABILITY_SHAPE * (1 - probability) + 1e-9)) ** -_PROBABILITY_SHAPE
    )


@kernel
def _learn_deviation(state: Record, pending_forecast: Record, actual_total: float) -> None:
    state.sum_squares += pending_forecast.deviation**2 - state.sum_squares / _EFFECTIVE_WINDOW
    state.sum_products += (
        pending_forecast.deviation * (actual_total - pending_forecast.mean_forecast)
        - state.sum_products / _EFFECTIVE_WINDOW
    )


@kernel
def _estimate_shrinkage(state: Record, periods: int) -> float:
    """Return the shrinkage of a forecast deviation, in [0, 1]. Forecast noise is the same in each summed period."""
    prior = periods * state.mean_forecast**2 / _SLOPE_PRIOR_DIVISOR
    return min(max((state.sum_products + prior) / (state.sum_squares + prior), 0.0), 1.0) if prior > 0 else 1.0


@kernel
def _compute_inflation(sizes: Record, periods: int) -> float:
    """Return the relative excess of a score over the normal one, for the estimation error and the skew of totals."""
    sampling = _SAMPLING_INFLATION / (sizes.sales / periods + _PRIOR_TOTALS)
    dispersion = _DISPERSION_INFLATION * min(sizes.deviation, _MAX_DISPERSION)
    return (1 - math.exp(-((sizes.sales / _INFLATION_ONSET) ** 2))) * (sampling + dispersion)


@kernel
def _compute_quantile(
    sizes: Record, pending_forecast: Record, quantile_level: float, adjustment: float, inflation: float
) -> float:
    """As in the expansion of Student's t, `inflation` widens the outer quantiles most."""
    z = hurdle.compute_normal_score(pending_forecast.probability, quantile_level) + adjustment
    if math.isfinite(z):
        z *= 1 + inflation * (1 + z * z / 4)
    return hurdle.convert_score(sizes, pending_forecast.size, z)


@kernel
def _learn_total(
    sizes: Record,
    adjustments: Array,
    pending_forecast: Record,
    actual_total: float,
    quantile_levels: Array,
    observation_count: int,
    periods: int,
) -> None:
    inflation = _compute_inflation(sizes, periods)
    for j, quantile_level in enumerate(quantile_levels):
        bound = _compute_quantile(sizes, pending_forecast, quantile_level, adjustments[j], inflation)
        if bound > 0:
            adjustment = hurdle.update_adjustment(
                adjustments[j], actual_total > bound, quantile_level, observation_count, periods
            )
            adjustments[j] = max(adjustment, _MIN_UPPER_ADJUSTMENT) if quantile_level > 0.5 else adjustment
    if actual_total > 0:
        ratio = actual_total / pending_forecast.size
        hurdle.update_size_distribution(sizes, ratio, pending_forecast.bias, periods, periods > 1)


@kernel
def _update_batch(
    observations: Array,
    means: Array,
    quantile_levels: Array,
    states: Array,
    pending: Array,
    all_adjustments: Array,
    out: Array,
) -> None:
    periods = pending.shape[1]
    for i in range(len(observations)):
        observation = observations[i]
        state = states[observation.row]
        pending_forecast = pending[observation.row, observation.count % periods]
        adjustments = all_adjustments[observation.row]
        if observation.is_observed:
            hurdle.observe_demand(state.sales, observation.value)
            state.total += max(observation.value, 0.0)
            state.deviations.mean_forecast += (means[i] - state.deviations.mean_forecast) / min(
                observation.count, _EFFECTIVE_WINDOW
            )
            if observation.count > periods and pending_forecast.size > 0:
                actual_total = state.total - pending_forecast.total
                _learn_deviation(state.deviations, pending_forecast, actual_total)
                _learn_total(
                    state.sizes,
                    adjustments,
                    pending_forecast,
                    actual_total,
                    quantile_levels,
                    observation.count,
                    periods,
                )
        rate = _compute_any_sale_probability(mix_averages(state.sales.occurrence.rates), periods)
        pending_forecast.total = state.total
        pending_forecast.probability = _compute_any_sale_probability(
            hurdle.estimate_sale_probability(state.sales), periods
        )
        pending_forecast.mean_forecast = state.deviations.mean_forecast
        pending_forecast.deviation = means[i] - state.deviations.mean_forecast
        pending_forecast.size = hurdle.estimate_sale_size(
            state.sales,
            pending_forecast.mean_forecast
            + _estimate_shrinkage(state.deviations, periods) * pending_forecast.deviation,
            rate,
        )
        pending_forecast.bias = state.sizes.mean
        highest, inflation = 0.0, _compute_inflation(state.sizes, periods)
        for j, quantile_level in enumerate(quantile_levels):
            amount = _compute_quantile(state.sizes, pending_forecast, quantile_level, adjustments[j], inflation)
            out[i, j] = highest = max(highest, hurdle.round_to_lots(state.sales, amount))
