"""Weighting the ensemble, the network and the adapted network by their out-of-sample losses, then calibrating."""

import math

import numpy as np
from scipy.special import stdtrit

from ..batches import Array
from ..estimators.occurrence import is_discontinued
from ..estimators.quantile_tracking import compute_gain, compute_quantile_step, update_miss_score
from ..jit.call_plan import CallPlan
from ..jit.compilation import Record, kernel
from ..models.pretrained.layout import MEDIAN, QUANTILE_LEVELS
from ..settings import Settings
from ..settings.durations import DAY
from ..state.columns import Columns, define_record
from ..state.observations import compute_pending_offsets, get_pending_slot, prefetch_pending
from . import hurdle
from .calibration import DEGREES_OF_FREEDOM

# Columns of a pending forecast, in units of its scale and relative to the ensemble's point. Bounds follow: for each
# level and side, the ensemble's, the network's and the published one.
_NETWORK, _ADAPTED, _POINT, _WIDTH, _BOUNDS = range(5)
_ENSEMBLE_BOUND, _NETWORK_BOUND, _PUBLISHED_BOUND = range(3)
_BOUND_SOURCE_COUNT = 3
_BASE, _SCALE = range(2)  # columns of a pending forecast's origin
_MAX_ERROR = 8.0  # scales
_MAX_OUTCOME = 1e6  # scales; keeps squared errors finite
_WARM_UP_COUNT = 3  # observations whose forecasts rest on too little to learn from

# Log odds before any outcome, and their change per unit of loss saved. Chosen on series held out of pretraining.
_NETWORK_LOG_ODDS = 1.5  # against the ensemble
_ADAPTER_LOG_ODDS = -0.5  # against the network
_POINT_LEARNING_RATE = 0.2
_INTERVAL_LOG_ODDS = 2.0
_INTERVAL_LEARNING_RATE = 0.3
_LOSS_DECAY = 0.996
_TAIL_TRANSFER = 0.7  # share of a bound's tail that it gives up for each standard error of the other's excess misses
_MIN_TAIL_SHARE = 0.3  # that it keeps
_OWN_MISS_WEIGHT = 3  # of its own excess misses, which cancel the transfer
_MAX_WIDTH_FACTOR = 4.0  # of the network's width over the ensemble's
_WIDTH_WEIGHTS = (0.16, 0.12, 0.035)  # of the 68, 95 and 99% ranges, in an estimate of the standard deviation

# Limits on what one outcome can change.
_MAX_POINT_GAIN, _MAX_INTERVAL_GAIN = 5.0, 3.0
_MAX_LOSS_RATIO = 9  # of the published point's squared error to the unit in which gains are measured
_MIN_LOSS_UNIT = 0.1  # squared scales
_MAX_VARIANCE_RATIO = 25.0  # of a squared error to the squared width
_MIN_VARIANCE_RATE, _VARIANCE_PRIOR_COUNT = 0.003, 100
_MIN_STRETCH, _MAX_STRETCH = -0.99, 100.0  # at -1 a bound would stay on the median

_FAR_HORIZON = 60  # beyond it pretraining has few examples, except of intraday cycles
_TIE_TOLERANCE = 1e-5  # relative; covers the rounding of a pending bound to single precision

# The ensemble's forecast is published unchanged where the network's inputs are unlike those of its training.
_MAX_SHOCK = 100.0  # scales; a larger error, from an outlier or the end of a constant run, saturates the inputs
_SHOCK_DECAY = 0.92  # that of the slowest input that is not clipped
_MAX_WIDTH_RATIO = 3.0  # of an intraday width to its mean; the network has no input for a session break
_MEAN_WIDTH_RATE = 0.02
_MAX_INTERMITTENT_RATE = 0.85  # share of periods with a sale
_MAX_TOTAL_RATIO = 1.5
_TOTAL_DECAY = 0.98
_MIN_DEMAND_BOUND = 0.05  # scales; a smaller bound of continuous demand is published as 0

_RULES = define_record(is_demand=np.bool_)
_LEVEL = define_record(
    tail=np.float64,
    knot=np.int64,  # the inner of the two quantiles that the lower bound lies between, or beyond
    share=np.float64,  # of the way to the outer one
)
_HORIZON = define_record(
    count=np.int64,
    # Recent sums of one forecast's loss less another's. Positive favours the network, or its adapter.
    network_gain=np.float64,
    adapter_gain=np.float64,
    interval_gain=np.float64,
    excess_variance=np.float64,  # the errors' mean square in widths, less 1
    network_weight=np.float64,
    adapter_weight=np.float64,
    ensemble_loss=np.float64,
    network_loss=np.float64,
    mean_ensemble_width=np.float64,
    ensemble_total=np.float64,  # decayed sums of demand forecasts
    network_total=np.float64,
)
_SIDE = define_record(stretch=np.float64, evidence=np.float64)  # stretch: the factor on a bound's distance, less 1


class Blend:
    snapshot_key = "Blend"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._offsets = compute_pending_offsets(horizons)
        self._rules = np.zeros(1, _RULES)
        self._rules["is_demand"] = settings.traits.is_flow
        self._levels = _locate_levels(settings.levels)
        self.state = Columns(
            origins=(np.float64, (self._offsets[-1], 2)),  # each pending forecast's base and scale
            pending=(np.float32, (self._offsets[-1], _BOUNDS + 2 * _BOUND_SOURCE_COUNT * len(settings.levels))),
            horizons=(_HORIZON, (len(horizons),)),
            sides=(_SIDE, (len(horizons), len(settings.levels), 2)),
            sales=hurdle.SALES,
            shocks=np.float64,  # the largest recent error at the shortest horizon, in scales, decayed
        )

    def plan_calls(
        self,
        calls: CallPlan,
        observations: Array,
        point: Array,
        width: Array,
        lower: Array,
        upper: Array,
        corrections: Array,
    ) -> None:
        """Overwrite the ensemble's `point`, `width`, `lower` and `upper` with the blend's."""
        state = self.state
        columns = state.origins, state.pending, state.horizons, state.sides, state.sales, state.shocks
        calls.add(
            _update_batch,
            observations,
            corrections,
            self._rules,
            self._levels,
            self._offsets,
            *columns,
            point,
            width,
            lower,
            upper,
        )

    def compute_diagnostics(self, rows: Array, horizons: slice | Array) -> dict[str, Array]:
        states = self.state.horizons[rows][:, horizons]
        return {
            "network_weight": states["network_weight"],
            "adapter_weight": states["adapter_weight"],
            "network_skill": 1 - np.sqrt(states["network_loss"] / states["ensemble_loss"]),
        }


def _locate_levels(levels: tuple[float, ...]) -> Array:
    """Bounds are interpolated between the network's quantiles, on the scale on which Student's t is linear."""
    located, knots = np.zeros(len(levels), _LEVEL), -stdtrit(DEGREES_OF_FREEDOM, QUANTILE_LEVELS[MEDIAN::-1])
    located["tail"] = (1 - np.array(levels)) / 2
    scores = -stdtrit(DEGREES_OF_FREEDOM, located["tail"])
    inner = np.clip(np.searchsorted(knots, scores) - 1, 0, MEDIAN - 1)
    located["knot"] = inner
    located["share"] = (scores - knots[inner]) / np.diff(knots)[inner]
    return located


@kernel
def _compute_weight(log_odds: float) -> float:
    """A sigmoid with the logistic function's slope at 0, and no exponential."""
    odds = max(1 + abs(log_odds) / 4, 1.0) ** 4
    return odds / (1 + odds) if log_odds > 0 else 1 / (1 + odds)


@kernel
def _learn_outcome(
    state: Record,
    sides: Array,
    matured: Array,
    outcome: float,
    levels: Array,
    horizon: int,
    calibrates: bool,
) -> None:
    state.count += 1
    evidence = 1 / math.sqrt(horizon)  # overlapping errors repeat their evidence
    ensemble, network, adapted = outcome**2, (outcome - matured[_NETWORK]) ** 2, (outcome - matured[_ADAPTED]) ** 2
    own = (outcome - matured[_POINT]) ** 2
    per_loss = 1 / max(matured[_WIDTH] ** 2, own / _MAX_LOSS_RATIO, _MIN_LOSS_UNIT)
    state.network_gain = _LOSS_DECAY * state.network_gain + evidence * min(
        max((ensemble - network) * per_loss, -_MAX_POINT_GAIN), _MAX_POINT_GAIN
    )
    state.adapter_gain = _LOSS_DECAY * state.adapter_gain + evidence * min(
        max((network - adapted) * per_loss, -_MAX_POINT_GAIN), _MAX_POINT_GAIN
    )
    state.ensemble_loss = _LOSS_DECAY * state.ensemble_loss + min(ensemble, _MAX_ERROR**2)
    state.network_loss = _LOSS_DECAY * state.network_loss + min(network, _MAX_ERROR**2)
    if not calibrates:
        return
    if matured[_WIDTH] > 0:
        state.excess_variance += max(_MIN_VARIANCE_RATE, 1 / (state.count + _VARIANCE_PRIOR_COUNT)) * (
            min(own / matured[_WIDTH] ** 2, _MAX_VARIANCE_RATIO) - 1 - state.excess_variance
        )
    gain = 0.0
    for j in range(len(levels)):
        tail = levels[j].tail
        for side in range(2):
            sign, first = 2 * side - 1, _BOUNDS + _BOUND_SOURCE_COUNT * (2 * j + side)
            for source in range(2):
                excess = sign * (outcome - matured[first + source])
                gain += (1 - 2 * source) * max(-tail * excess, (1 - tail) * excess)
            if not math.isnan(matured[first + _PUBLISHED_BOUND]):
                tracked, excess = sides[j, side], sign * (outcome - matured[first + _PUBLISHED_BOUND])
                # Demand often equals a bound. Every second tie counts as a miss, so rounding errors decide none.
                missed = state.count % 2 == 0 if abs(excess) <= _TIE_TOLERANCE * abs(outcome) else excess > 0
                # Where rare jumps keep one side missing too often, the other makes up the interval's coverage.
                opposite = sides[j, 1 - side]
                excess_misses = max(opposite.evidence - 1 - _OWN_MISS_WEIGHT * max(tracked.evidence, 0.0), 0.0)
                target = tail * max(1 - _TAIL_TRANSFER * excess_misses, _MIN_TAIL_SHARE)
                move = compute_quantile_step(missed, target, state.count, horizon) * compute_gain(tracked.evidence)
                stretch = tracked.stretch + min(move, 1.0) * (1 + tracked.stretch)
                tracked.stretch = min(max(stretch, _MIN_STRETCH), _MAX_STRETCH)
                tracked.evidence = update_miss_score(tracked.evidence, missed, tail, horizon)
    state.interval_gain = _LOSS_DECAY * state.interval_gain + evidence * min(
        max(gain, -_MAX_INTERVAL_GAIN), _MAX_INTERVAL_GAIN
    )


@kernel
def _round_to_lots(sales: Record, amount: float, scale: float) -> float:
    """A quantile of demand is an amount that could be sold."""
    if sales.lot_size == 0 or sales.has_partial_lots:
        return amount if amount > min(sales.lot_size / 2, _MIN_DEMAND_BOUND * scale) else 0.0
    return sales.lot_size * max(np.rint(amount / sales.lot_size), 0.0)


@kernel
def _correct_demand(state: Record, sales: Record, observation: Record, ensemble: float, network: float) -> float:
    """Return the `network`'s forecast of demand, moved towards the `ensemble`'s where its training biases it."""
    if observation.is_observed:
        state.ensemble_total = _TOTAL_DECAY * state.ensemble_total + ensemble
        state.network_total = _TOTAL_DECAY * state.network_total + network
    if is_discontinued(sales.occurrence, observation):
        return min(network, ensemble)  # the network hedges against a relaunch
    if sales.occurrence.rates[-1] < _MAX_INTERMITTENT_RATE and state.network_total > 0:
        # Its Huber loss discounts rare bulk orders, so its forecasts would add up to too little.
        return network * min(max(state.ensemble_total / state.network_total, 1.0), _MAX_TOTAL_RATIO)
    return network


@kernel
def _detect_session_break(state: Record, observation: Record, width: float) -> bool:
    """Update the mean of the ensemble's widths, and return whether `width` is far above it."""
    state.mean_ensemble_width += max(_MEAN_WIDTH_RATE, 1 / max(observation.count, 1)) * (
        width - state.mean_ensemble_width
    )
    return observation.interval < DAY and width > _MAX_WIDTH_RATIO * state.mean_ensemble_width


@kernel
def _update_batch(
    observations: Array,
    corrections: Array,
    all_rules: Array,
    levels: Array,
    ring_offsets: Array,
    origins: Array,
    pending: Array,
    horizons: Array,
    all_sides: Array,
    all_sales: Array,
    shocks: Array,
    points: Array,
    widths: Array,
    lower: Array,
    upper: Array,
) -> None:
    rules = all_rules[0]
    for i in range(len(observations)):
        observation, sales = observations[i], all_sales[observations[i].row]
        prefetch_pending(pending, observations, i + 1, ring_offsets)
        if rules.is_demand and observation.is_observed:
            hurdle.observe_demand(sales, observation.value)
        if observation.is_observed:
            shocks[observation.row] *= _SHOCK_DECAY
        for k in range(len(ring_offsets) - 1):
            horizon, slot = ring_offsets[k + 1] - ring_offsets[k], get_pending_slot(observation, ring_offsets, k)
            state, sides, correction = horizons[observation.row, k], all_sides[observation.row, k], corrections[i, k]
            origin, forecast = origins[observation.row, slot], pending[observation.row, slot]
            if observation.is_observed and origin[_SCALE] > 0 and observation.count > horizon + _WARM_UP_COUNT:
                outcome = min(max((observation.value - origin[_BASE]) / origin[_SCALE], -_MAX_OUTCOME), _MAX_OUTCOME)
                if k == 0:
                    shocks[observation.row] = max(shocks[observation.row], abs(outcome))
                if not math.isnan(forecast[_WIDTH]):
                    calibrates = not observation.is_idle or (rules.is_demand and observation.value == 0)
                    _learn_outcome(state, sides, forecast, outcome, levels, horizon, calibrates)
            base, scale = correction.base, correction.scale
            origin[_BASE] = base
            origin[_SCALE] = scale
            is_break = not rules.is_demand and _detect_session_break(state, observation, widths[i, k])
            if scale == 0 or observation.count < 2 or is_break or shocks[observation.row] > _MAX_SHOCK:
                forecast[_WIDTH] = math.nan
                continue
            per_scale, quantiles = 1 / scale, correction.quantiles
            floor = -base * per_scale if rules.is_demand else -math.inf
            forecast[_NETWORK] = max(correction.point, floor)
            forecast[_ADAPTED] = max(correction.adapted, floor)
            if rules.is_demand:
                demand = _correct_demand(state, sales, observation, base, max(base + scale * correction.point, 0.0))
                forecast[_NETWORK] = (demand - base) * per_scale
                forecast[_ADAPTED] = max(forecast[_NETWORK] + correction.adapted - correction.point, floor)
            state.network_weight = _compute_weight(_NETWORK_LOG_ODDS + _POINT_LEARNING_RATE * state.network_gain)
            state.adapter_weight = _compute_weight(_ADAPTER_LOG_ODDS + _POINT_LEARNING_RATE * state.adapter_gain)
            adjustment = state.adapter_weight * (forecast[_ADAPTED] - forecast[_NETWORK])
            forecast[_POINT] = state.network_weight * forecast[_NETWORK] + adjustment
            points[i, k] = point = max(base + scale * forecast[_POINT], 0.0 if rules.is_demand else -math.inf)

            weight = _compute_weight(_INTERVAL_LOG_ODDS + _INTERVAL_LEARNING_RATE * state.interval_gain)
            if horizon > _FAR_HORIZON and not 0 < observation.interval < DAY:
                weight *= (_FAR_HORIZON / horizon) ** 2
            network_width = (
                _WIDTH_WEIGHTS[0] * (quantiles[MEDIAN + 1] - quantiles[MEDIAN - 1])
                + _WIDTH_WEIGHTS[1] * (quantiles[MEDIAN + 2] - quantiles[MEDIAN - 2])
                + _WIDTH_WEIGHTS[2] * (quantiles[-1] - quantiles[0])
            )
            shrinkage = min(_MAX_WIDTH_FACTOR * max(widths[i, k] * per_scale, 1.0) / network_width, 1.0)
            forecast[_WIDTH] = weight * shrinkage * network_width + (1 - weight) * widths[i, k] * per_scale
            widths[i, k] = scale * forecast[_WIDTH] * math.sqrt(1 + weight * state.excess_variance)
            median = quantiles[MEDIAN] + adjustment
            for side, bounds in enumerate((lower, upper)):
                sign, inner = 2 * side - 1, point
                for j in range(len(levels)):
                    near = MEDIAN + sign * levels[j].knot
                    first = _BOUNDS + _BOUND_SOURCE_COUNT * (2 * j + side)
                    network = (
                        quantiles[near] + levels[j].share * (quantiles[near + sign] - quantiles[near]) + adjustment
                    )
                    network = median + shrinkage * (network - median)
                    forecast[first + _ENSEMBLE_BOUND] = ensemble = (bounds[i, k, j] - base) * per_scale
                    forecast[first + _NETWORK_BOUND] = network = max(network, floor)
                    blended = ensemble + weight * (network - ensemble)
                    blended += sides[j, side].stretch * sign * abs(blended - max(median, floor))
                    bound = base + scale * blended
                    if rules.is_demand:
                        bound = _round_to_lots(sales, bound, scale)
                    is_held = sign * (bound - inner) <= 0 or (rules.is_demand and bound == 0)
                    bounds[i, k, j] = inner = max(bound, inner) if side else min(bound, inner)
                    forecast[first + _PUBLISHED_BOUND] = (
                        math.nan if is_held and rules.is_demand else (inner - base) / scale
                    )
