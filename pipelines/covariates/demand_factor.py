"""The factor by which planned covariates multiply demand. The experts learn from demand divided by it.

The factor is log-linear. Its coefficients come from a small model of their own: exponential smoothing of a level and
a season, applied alike to demand and to each covariate. Regressing the one's innovations on the others' separates
the covariates' effects from level and season, whatever the experts do.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..estimators.sparse_regression import (
    COEFFICIENTS,
    REGRESSION_SUMS,
    Regression,
    get_matrix_shape,
    learn_example,
    predict_response,
)
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record
from ..state.observations import MAX_SEASON_SLOTS, WINDOW_LENGTH, get_season_slot
from .closures import CONFIRMED_EVIDENCE, SALE_COUNTS, SUSPECTED_EVIDENCE, count_period, find_closure
from .tracker import Readings

_TERM_COUNT = 2  # per covariate: its value, and for a continuous one its squared deviation from its mean
_DECAY = 0.998
_MIN_PERSISTENCE = 1.0  # autocorrelated residuals show a pattern that this model lacks, and that a covariate may mimic
_MAX_LOG_FACTOR = math.log(50)
_INITIAL_LEVEL_RATE, _MIN_LEVEL_RATE, _MAX_LEVEL_RATE = 0.1, 0.02, 0.8
_RATE_STEP = 0.02  # by which autocorrelated innovations move the level's rate
_SEASONAL_RATE = 0.06
_SEASONAL_PRIOR_COUNT = 1.0  # visits with no seasonal effect that each slot starts with
_MEAN_RATE = 0.02
_MIN_MEAN_DEMAND = 1e-150  # a long run of zeros would otherwise underflow it
_MAX_RATIO = 30.0  # of demand to its expectation, in an update of the level or the season
_MIN_SECANT_LENGTH = 1e-4  # relative; a shorter secant is the tangent, with more rounding error
_MAX_RESIDUAL = 5.0  # standard deviations
_MAX_LOG_RATIO = 5.0  # between the expectation and mean demand, so that neither can run away from the other

_BASELINE = define_record(
    count=np.int64,  # open periods since the first sale
    mean_demand=np.float64,
    mean_factor=np.float64,
    level_rate=np.float64,
    previous_residual=np.float64,
    adjusted_value=np.float64,  # the latest
)


class Factors(NamedTuple):
    observations: Array  # with demand divided by its factor, and imputed during a closure
    scored_observations: Array  # the same, but not `is_observed` during a closure
    factors: Array  # [tick, horizon]
    own_factors: Array  # [tick, horizon, planned covariate], whose product is `factors`


class DemandFactor:
    snapshot_key = "DemandFactor"

    def __init__(self, planned_count: int) -> None:
        term_count = _TERM_COUNT * planned_count
        self._scratch = np.zeros(planned_count), np.zeros(term_count), np.zeros(term_count)
        # In `levels` and `seasons`, index 0 smooths the logarithm of demand and the others the terms.
        self.state = Columns(
            baselines=_BASELINE,
            regression_sums=REGRESSION_SUMS,
            regression_matrices=(np.float64, get_matrix_shape(term_count)),
            levels=(np.float64, (1 + term_count,)),
            seasons=(np.float64, (MAX_SEASON_SLOTS, 1 + term_count)),
            visit_counts=(np.int32, (MAX_SEASON_SLOTS,)),
            term_means=(np.float64, (term_count,)),
            sale_counts=(SALE_COUNTS, (planned_count, 2)),
            adjusted_values=(np.float64, (WINDOW_LENGTH,)),  # aligned with the window's values
        )

    def plan_calls(self, calls: CallPlan, observations: Array, readings: Readings) -> Factors:
        targets, state = readings.targets, self.state
        outputs = Factors(
            observations=np.zeros_like(observations),
            scored_observations=np.zeros_like(observations),
            factors=np.empty(targets.shape[:2]),
            own_factors=np.empty(targets.shape),
        )
        regressions = state.regression_sums, state.regression_matrices
        smoothing = state.baselines, *regressions, state.levels, state.seasons, state.visit_counts
        columns = *smoothing, state.term_means, state.sale_counts, state.adjusted_values
        calls.add(_update_factors, observations, readings.planned, targets, *columns, *self._scratch, *outputs)
        return outputs


@kernel
def _write_terms(covariates: Array, values: Array, terms: Array) -> None:
    for c, value in enumerate(values):
        terms[_TERM_COUNT * c] = value if covariates[c].count else 0.0
        terms[_TERM_COUNT * c + 1] = (value - covariates[c].mean) ** 2 if covariates[c].is_continuous else 0.0


@kernel
def _initialise_constant_terms(covariates: Array, terms: Array, levels: Array, term_means: Array) -> None:
    """A covariate's first value is not a change, unless it is 1: a flag that was missing was off."""
    for j, term in enumerate(terms):
        if covariates[j // _TERM_COUNT].minimum == covariates[j // _TERM_COUNT].maximum != 1:
            levels[1 + j] = term_means[j] = term


@kernel
def _clip_log_factor(log_factor: float) -> float:
    return min(max(log_factor, -_MAX_LOG_FACTOR), _MAX_LOG_FACTOR)


@kernel
def _compute_factor(coefficients: Array, terms: Array, term_means: Array, own_factors: Array) -> float:
    """Return the factor at `terms`, relative to their means, and write each covariate's part to `own_factors`."""
    total = 0.0
    for c in range(len(own_factors)):
        log_factor = 0.0
        for j in range(_TERM_COUNT * c, _TERM_COUNT * (c + 1)):
            log_factor += coefficients[j] * (terms[j] - term_means[j])
        own_factors[c] = math.exp(_clip_log_factor(log_factor))
        total += log_factor
    return math.exp(_clip_log_factor(total))


@kernel
def _compute_expectation(baseline: Record, log_demand: float) -> float:
    log_ratio = min(max(log_demand - math.log(baseline.mean_demand), -_MAX_LOG_RATIO), _MAX_LOG_RATIO)
    return baseline.mean_demand * math.exp(log_ratio)


@kernel
def _regress_demand(
    baseline: Record, regression: Regression, innovations: Array, demand: float, log_baseline: float
) -> None:
    """Take a Gauss-Newton step on the Poisson quasi-likelihood, which allows zeros and any unit."""
    effect = _clip_log_factor(predict_response(regression, innovations))
    expected = slope = _compute_expectation(baseline, log_baseline + effect)
    if demand > 0 and abs(demand / expected - 1) > _MIN_SECANT_LENGTH:  # the tangent would misjudge a large effect
        slope = (demand - expected) / math.log(demand / expected)
    weight, residual = slope / baseline.mean_demand, (demand - expected) / slope
    if regression.sums.residual_variance > 0:
        deviation, leverage = math.sqrt(regression.sums.residual_variance / weight), 0.0
        for j, innovation in enumerate(innovations):
            if innovation:
                leverage += innovation**2 / (regression.matrix[j, j] + innovation**2)
        limit = _MAX_RESIDUAL * (deviation + leverage)  # a rare value of a covariate may have any effect
        residual = min(max(residual, -limit), limit)
        standardised = min(max(residual / deviation, -2.0), 2.0)
        level_rate = baseline.level_rate + _RATE_STEP * baseline.level_rate * standardised * baseline.previous_residual
        baseline.level_rate = min(max(level_rate, _MIN_LEVEL_RATE), _MAX_LEVEL_RATE)
        baseline.previous_residual = standardised
    learn_example(regression, innovations, effect + residual, weight, _DECAY, _MIN_PERSISTENCE)


@kernel
def _smooth_components(components: Array, rate: float, innovations: Array, effect: float, ratio: float) -> None:
    components[0] += rate * effect + math.log1p(rate * (ratio - 1))
    for j, innovation in enumerate(innovations):
        components[1 + j] += rate * innovation


@kernel
def _learn_demand(
    baseline: Record,
    regression: Regression,
    levels: Array,
    season: Array,
    seasonal_rate: float,
    terms: Array,
    innovations: Array,
    demand: float,
) -> None:
    if baseline.count == 1:
        baseline.level_rate = _INITIAL_LEVEL_RATE
        levels[0] = math.log(demand)
        for j, term in enumerate(terms):
            levels[1 + j] = term
        return
    for j, term in enumerate(terms):
        innovations[j] = term - levels[1 + j] - season[1 + j]
    log_baseline = levels[0] + season[0]
    _regress_demand(baseline, regression, innovations, demand, log_baseline)
    effect = _clip_log_factor(predict_response(regression, innovations))
    expected = _compute_expectation(baseline, log_baseline + effect)
    levels[0] += math.log(expected) - log_baseline - effect  # 0, unless the expectation was clipped
    ratio, level_rate = min(demand / expected, _MAX_RATIO), max(baseline.level_rate, 1 / baseline.count)
    _smooth_components(levels, level_rate, innovations, effect, ratio)
    _smooth_components(season, seasonal_rate * (1 - level_rate), innovations, effect, ratio)


@kernel
def _impute_demand(baseline: Record, regression: Regression, levels: Array, season: Array, term_means: Array) -> float:
    """Return the demand expected in an open period whose covariates are at their means."""
    log_demand = levels[0] + season[0]
    for j, term_mean in enumerate(term_means):
        log_demand += regression.matrix[COEFFICIENTS, j] * (term_mean - levels[1 + j] - season[1 + j])
    return _compute_expectation(baseline, log_demand)


@kernel
def _update_factors(
    observations: Array,
    planned: Array,
    targets: Array,
    baselines: Array,
    regression_sums: Array,
    regression_matrices: Array,
    all_levels: Array,
    seasons: Array,
    visit_counts: Array,
    all_term_means: Array,
    all_sale_counts: Array,
    adjusted_values: Array,
    values: Array,
    terms: Array,
    innovations: Array,
    adjusted: Array,
    scored: Array,
    factors: Array,
    own_factors: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        row, slot = observation.row, get_season_slot(observation, observation.phase)
        baseline, levels, season = baselines[row], all_levels[row], seasons[row, slot]
        regression = Regression(regression_sums[row], regression_matrices[row])
        term_means, sale_counts, is_closed = all_term_means[row], all_sale_counts[row], False
        if observation.is_observed:
            demand, factor = max(observation.value, 0.0), 1.0
            for c in range(len(values)):
                values[c] = planned[i, c].value if planned[i, c].count else math.nan
            if baseline.count or demand > 0:
                count_period(sale_counts, values, demand > 0)
                min_evidence = CONFIRMED_EVIDENCE if demand > 0 else SUSPECTED_EVIDENCE
                is_closed = find_closure(sale_counts, values, min_evidence) >= 0
                if not is_closed:
                    baseline.count += 1
                    baseline.mean_demand += max(_MEAN_RATE, 1 / baseline.count) * (demand - baseline.mean_demand)
                    baseline.mean_demand = max(baseline.mean_demand, _MIN_MEAN_DEMAND)
                    visit_counts[row, slot] += 1
                    seasonal_rate = max(_SEASONAL_RATE, 1 / (visit_counts[row, slot] + _SEASONAL_PRIOR_COUNT))
                    seasonal_rate *= observation.season_length > 0
                    _write_terms(planned[i], values, terms)
                    _initialise_constant_terms(planned[i], terms, levels, term_means)
                    _learn_demand(baseline, regression, levels, season, seasonal_rate, terms, innovations, demand)
                    for j, term in enumerate(terms):
                        term_means[j] += max(1 - _DECAY, 1 / baseline.count) * (term - term_means[j])
                    factor = _compute_factor(regression.matrix[COEFFICIENTS], terms, term_means, own_factors[i, 0])
                rate = max(_MEAN_RATE, 1 / baseline.count)
                baseline.mean_factor += rate * ((0.0 if is_closed else factor) - baseline.mean_factor)
            baseline.adjusted_value = observation.value / factor
            if is_closed:
                baseline.adjusted_value = _impute_demand(baseline, regression, levels, season, term_means)
            adjusted_values[row, (observation.count - 1) % WINDOW_LENGTH] = baseline.adjusted_value
        adjusted[i] = observation
        adjusted[i].value = baseline.adjusted_value
        adjusted[i].is_idle &= not is_closed
        scored[i] = adjusted[i]
        scored[i].is_observed &= not is_closed
        for k in range(targets.shape[1]):
            if math.isnan(targets[i, k, 0]):  # beyond the plan
                factors[i, k] = baseline.mean_factor if baseline.count else 1.0
                for c in range(len(values)):
                    own_factors[i, k, c] = 1.0
                continue
            _write_terms(planned[i], targets[i, k], terms)
            factors[i, k] = _compute_factor(regression.matrix[COEFFICIENTS], terms, term_means, own_factors[i, k])
            closure = find_closure(sale_counts, targets[i, k], CONFIRMED_EVIDENCE)
            if closure >= 0:
                factors[i, k] = own_factors[i, k, closure] = 0.0
