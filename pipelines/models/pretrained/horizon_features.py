"""The network's inputs for one horizon: the size of the ensemble's errors, and each candidate's recent skill."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.jit.simd import load_vector, store_vector, sum_lanes
from tickcast.pipelines.state.columns import define_record

from .inference import clip_inputs
from .layout import CANDIDATE_COUNT, MAX_INPUT, OFFSETS, PLAIN_CANDIDATE_COUNT, SKILLS, TYPICAL_ERROR

# Rows of a horizon's candidate statistics.
_ABSOLUTE_ERRORS, _SQUARE_SUMS, _COEFFICIENTS = range(3)
CANDIDATE_STATISTICS = (3, CANDIDATE_COUNT)
COMBINATION = PLAIN_CANDIDATE_COUNT - 1  # the candidate that is an online regression on the others

_FAST_RATE, _SLOW_RATE = 0.05, 0.008
_SKILL_RATE = 0.04
_SQUARE_DECAY = 0.994
_MAX_ERROR = 8.0  # scales
_MAX_SCALE_RATIO = 6.0
_MIN_ERROR_COUNT = 4  # outcomes before their variances limit the scale
_MAX_FAST_RATIO, _MAX_SLOW_RATIO = 25, 100  # of one squared error to each variance
_SKILL_FLOOR = 0.05  # scales; keeps a skill finite where every error is 0
# The online regression. Its step size starts high and decays to the minimum.
_MIN_STEP_SIZE, _STEP_SIZE_GAIN, _STEP_SIZE_DELAY = 0.03, 4, 30
_MAX_RESIDUAL = 3.0  # scales
_SQUARE_FLOOR, _NORM_FLOOR = 0.2, 12  # added to divisors, so that small offsets cause no large step
MIN_SCALE = 1e-30  # the network abstains below it
_COEFFICIENT_DECAY = 0.9995
_TINY = 1e-15  # keeps decaying sums out of the subnormal range, where some processors are slow
_CALENDAR_CANDIDATE_COUNT = 4  # the last candidates, which for daily data hold single calendar effects
_TRUSTED_SKILL, _DISTRUSTED_SKILL = 0.8, 1.5  # at 1.5 and 2.2 times the ensemble's error
_DISTRUSTED_LIMIT = 2.0  # scales

ERROR_SUMMARY = define_record(
    count=np.int64,
    fast_variance=np.float64,
    slow_variance=np.float64,
    absolute=np.float64,  # this and the next three are in units of each forecast's scale
    bias=np.float64,
    latest=np.float64,
    skew=np.float64,
)


@kernel
def choose_scale(errors: Record, width: float) -> float:
    """The unit of a horizon's inputs and outputs: the ensemble's `width`, kept near the size of its recent errors."""
    if errors.count < _MIN_ERROR_COUNT or errors.slow_variance < MIN_SCALE**2:  # the latter after a long constant run
        return width
    deviation = math.sqrt(errors.fast_variance)
    return min(
        max(width, deviation / _MAX_SCALE_RATIO), max(deviation, math.sqrt(errors.slow_variance)) * _MAX_SCALE_RATIO
    )


@kernel
def learn_outcome(errors: Record, statistics: Array, offsets: Array, error: float, scale: float) -> None:
    """Score a forecast whose candidates had `offsets`, and whose ensemble missed by `error`."""
    errors.count += 1
    first_rate = 1 / (errors.count + 1)
    if errors.count == 1:
        errors.fast_variance = scale**2
        errors.slow_variance = scale**2
        errors.absolute = TYPICAL_ERROR
    # Each variance bounds its own growth, so that a bad print is soon forgotten.
    fast, slow, least = errors.fast_variance, errors.slow_variance, scale**2 / _MAX_SCALE_RATIO**2
    errors.fast_variance += max(_FAST_RATE, first_rate) * (min(error**2, _MAX_FAST_RATIO * max(fast, least)) - fast)
    errors.slow_variance += max(_SLOW_RATE, first_rate) * (min(error**2, _MAX_SLOW_RATIO * max(slow, least)) - slow)
    errors.latest = outcome = min(max(error / scale, -_MAX_ERROR), _MAX_ERROR)
    skill_rate = max(_SKILL_RATE, first_rate)
    errors.absolute += skill_rate * (abs(outcome) - errors.absolute)
    errors.bias += skill_rate * (outcome - errors.bias)
    errors.skew += max(_SLOW_RATE, first_rate) * (outcome * abs(outcome) - errors.skew)

    offset = min(max(load_vector(offsets, CANDIDATE_COUNT), -_MAX_ERROR), _MAX_ERROR)
    absolute = load_vector(statistics[_ABSOLUTE_ERRORS], CANDIDATE_COUNT) + (
        TYPICAL_ERROR if errors.count == 1 else 0.0
    )
    store_vector(statistics[_ABSOLUTE_ERRORS], absolute + skill_rate * (abs(outcome - offset) - absolute))
    square_sums = _SQUARE_DECAY * load_vector(statistics[_SQUARE_SUMS], CANDIDATE_COUNT) + offset * offset
    store_vector(statistics[_SQUARE_SUMS], square_sums + _TINY)

    # Normalised least mean squares, with each candidate in units of its own size.
    coefficients = load_vector(statistics[_COEFFICIENTS], CANDIDATE_COUNT)
    direction = offset / (square_sums * max(1 - _SQUARE_DECAY, first_rate) + _SQUARE_FLOOR)
    residual = min(max(outcome - sum_lanes(coefficients * offset), -_MAX_RESIDUAL), _MAX_RESIDUAL)
    step_size = _MIN_STEP_SIZE + _STEP_SIZE_GAIN / (errors.count + _STEP_SIZE_DELAY)
    gain = step_size * residual / (sum_lanes(direction * offset) + _NORM_FLOOR)
    store_vector(statistics[_COEFFICIENTS], _COEFFICIENT_DECAY * coefficients + gain * direction + _TINY)
    statistics[_COEFFICIENTS, COMBINATION] = 0.0


@kernel
def write_skills(errors: Record, statistics: Array, head: Array) -> None:
    """Clip the offsets in `head`, add their online combination, and write each one's skill."""
    offset = clip_inputs(load_vector(head[OFFSETS], CANDIDATE_COUNT))
    store_vector(head[OFFSETS], offset)
    combination = sum_lanes(load_vector(statistics[_COEFFICIENTS], CANDIDATE_COUNT) * offset)
    head[OFFSETS, COMBINATION] = min(max(combination, -MAX_INPUT), MAX_INPUT)
    absolute = load_vector(statistics[_ABSOLUTE_ERRORS], CANDIDATE_COUNT)
    store_vector(head[SKILLS], 4 * (absolute - errors.absolute) / (absolute + (errors.absolute + _SKILL_FLOOR)))


@kernel
def limit_calendar_candidates(head: Array) -> None:
    """Clip the offsets of calendar candidates that have been far worse than the ensemble.

    A stock-out in an earlier year makes them wild for months, and even a small gate would pass that on.
    """
    offsets = head[OFFSETS][-_CALENDAR_CANDIDATE_COUNT:]
    skills = load_vector(head[SKILLS][-_CALENDAR_CANDIDATE_COUNT:], _CALENDAR_CANDIDATE_COUNT)
    trust = min(max((_DISTRUSTED_SKILL - skills) / (_DISTRUSTED_SKILL - _TRUSTED_SKILL), 0.0), 1.0)
    limits = _DISTRUSTED_LIMIT + MAX_INPUT * trust * trust
    store_vector(offsets, min(max(load_vector(offsets, _CALENDAR_CANDIDATE_COUNT), 0 - limits), limits))


@kernel
def write_scalars(
    errors: Record,
    horizon: int,
    point: float,
    width: float,
    spread: float,
    per_scale: float,
    one_step_scale: float,
    scalars: Array,
) -> None:
    """The factors bring each input to about unit size. The pretrained weights depend on them and on the order."""
    root = math.sqrt(horizon)
    scalars[0] = 1 / horizon
    scalars[1] = min(root, 20.0) / 3
    scalars[2] = point * per_scale / 2
    scalars[3] = 2 * (width * per_scale - 1)
    scalars[4] = 2 * (spread * per_scale - 1)
    scalars[5] = 2 * (one_step_scale * root * per_scale - 1) / math.sqrt(root)
    known = errors.count > 0
    scalars[6] = 2 * (math.sqrt(errors.fast_variance) * per_scale - 1) * known
    scalars[7] = 2 * (math.sqrt(errors.slow_variance) * per_scale - 1) * known
    scalars[8] = 3 * (errors.absolute - TYPICAL_ERROR) * known
    scalars[9] = 3 * errors.bias
    scalars[10] = 3 * errors.skew
    scalars[11] = 2 / math.sqrt(errors.count / horizon + 1)
