"""Value at risk and expected shortfall of a long position, and the tests of Kupiec and Christoffersen."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, stdtrit, xlogy

from ..batches import Array
from ..intervals.calibration import DEGREES_OF_FREEDOM, Calibration
from ..jit.call_plan import CallPlan
from ..jit.compilation import kernel
from ..settings import Settings
from ..state.columns import define_record
from ..state.observations import compute_pending_offsets, get_pending_slot
from .protocol import ForecastPaths

_MAX_DEPTH_RATIO = 3  # limits the influence of one breach to this multiple of the prior
_MIN_DEPTH_RATE = 0.01  # keeps the shortfall adaptive on a long series

_PRIOR_BREACHES = 10  # the weight of the initial ratio of shortfall to value at risk, in breaches

_TAIL = define_record(breaches=np.int64, depth=np.float64)  # depth: mean of loss over VaR, minus the prior
_BREACH_COUNTS = define_record(
    breached=np.int64, transitions=(np.int64, (2, 2))
)  # of one-step breaches: [previous, this]


class TailRisk:
    snapshot_key = "TailRisk"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        level = settings.risk_level or 0.0
        self._calibration = Calibration((2 * level - 1,), horizons)
        self._offsets = compute_pending_offsets(horizons)
        self._published_indices = np.searchsorted(horizons, settings.horizons)
        self._prior_depth = _compute_student_depth(level)
        self.state = self._calibration.state
        self.state.add(
            bounds=(np.float64, (self._offsets[-1], 2)), tails=(_TAIL, (len(horizons),)), breach_counts=_BREACH_COUNTS
        )

    def update(self, observations: Array, paths: ForecastPaths) -> dict[str, Array]:
        bound = self._calibration.plan_calls(calls := CallPlan(), observations, paths.point, paths.spread)[1][..., 0]
        calls.run()
        tail_mean, state = np.empty(bound.shape), self.state
        _update_batch(
            observations,
            paths.point,
            bound,
            self._offsets,
            self._prior_depth,
            state.bounds,
            state.tails,
            state.breach_counts,
            tail_mean,
        )
        assert paths.floor is not None
        values, floor, units = observations["value"][:, None], paths.floor[:, None], paths.units[:, None]
        return {
            name: (values - np.maximum(level[:, self._published_indices], floor)) * units
            for name, level in (("value_at_risk", bound), ("expected_shortfall", tail_mean))
        }


def _compute_student_depth(level: float) -> float:
    """Return the ratio of expected shortfall to value at risk at `level`, for Student's t."""
    t, nu = stdtrit(DEGREES_OF_FREEDOM, level), DEGREES_OF_FREEDOM
    density = (
        math.exp(gammaln((nu + 1) / 2) - gammaln(nu / 2))
        / math.sqrt(nu * math.pi)
        * (1 + t * t / nu) ** (-(nu + 1) / 2)
    )
    return (nu + t * t) / (nu - 1) * density / (1 - level) / t


@kernel
def _update_batch(
    observations: Array,
    point: Array,
    bound: Array,
    offsets: Array,
    prior_depth: float,
    pending: Array,
    tails: Array,
    all_breach_counts: Array,
    tail_mean: Array,
) -> None:
    for i in range(len(observations)):
        observation = observations[i]
        for k in range(len(offsets) - 1):
            pending_forecast = pending[observation.row, get_pending_slot(observation, offsets, k)]
            tail = tails[observation.row, k]
            if observation.is_observed and observation.count > offsets[k + 1] - offsets[k]:
                breached = observation.value < pending_forecast[1]
                if breached and pending_forecast[1] < pending_forecast[0]:
                    tail.breaches += 1
                    depth = (
                        min(
                            (pending_forecast[0] - observation.value) / (pending_forecast[0] - pending_forecast[1]),
                            _MAX_DEPTH_RATIO * prior_depth,
                        )
                        - prior_depth
                    )
                    tail.depth += max(_MIN_DEPTH_RATE, 1 / (tail.breaches + _PRIOR_BREACHES)) * (depth - tail.depth)
                if k == 0:
                    breach_counts = all_breach_counts[observation.row]
                    breach_counts.transitions[breach_counts.breached, int(breached)] += 1
                    breach_counts.breached = breached
            pending_forecast[0], pending_forecast[1] = point[i, k], bound[i, k]
            tail_mean[i, k] = point[i, k] - (prior_depth + tail.depth) * (point[i, k] - bound[i, k])


class BreachTests(NamedTuple):
    outcomes: int
    breaches: int
    kupiec_p: float  # null hypothesis: the breach rate equals 1 - level
    christoffersen_p: float  # null hypothesis: breaches are independent


def run_breach_tests(transitions: Array, level: float) -> BreachTests:
    """Run both likelihood-ratio tests on `transitions` [previous breached, current breached], a table of counts."""
    non_breaches, breaches = transitions.sum(axis=0)
    if not non_breaches + breaches:
        return BreachTests(0, 0, math.nan, math.nan)
    pooled = _compute_max_log_likelihood(transitions.sum(axis=0))
    kupiec = 2 * (pooled - non_breaches * math.log(level) - breaches * math.log(1 - level))
    christoffersen = 2 * (
        _compute_max_log_likelihood(transitions[0]) + _compute_max_log_likelihood(transitions[1]) - pooled
    )
    return BreachTests(
        int(non_breaches + breaches), int(breaches), *(chdtrc(1, max(x, 0)) for x in (kupiec, christoffersen))
    )


def _compute_max_log_likelihood(counts: Array) -> float:
    return xlogy(counts, counts / max(counts.sum(), 1)).sum()
