"""Online quantile tracking: a bound widens after each miss and narrows slightly after each hit."""

import math

from ..jit.compilation import kernel

_SQUARED_SCORE_PER_GAIN = 6  # the gain exceeds 1 from a miss score of about 2.4 standard errors
_MAX_GAIN = 12.0  # limits overshoot

_PRIOR_OUTCOMES = 150  # the weight of the initial distribution, in outcomes
_MIN_RATE = 0.002  # keeps a bound adaptive on a long series
_MISS_SCORE_WINDOW = 300  # outcomes


@kernel
def compute_quantile_step(is_miss: bool, tail_probability: float, outcome_count: float, horizon: int) -> float:
    """Return the change in a bound's logarithm. Outcomes overlap at a long `horizon`, so they count for less."""
    return (
        max(_MIN_RATE, 1 / (outcome_count + _PRIOR_OUTCOMES))
        * (is_miss - tail_probability)
        / math.sqrt(tail_probability * horizon)
    )


@kernel
def update_miss_score(miss_score: float, is_miss: bool, tail_probability: float, horizon: int) -> float:
    """Return the updated recent excess of misses, in standard errors under correct coverage."""
    return miss_score * (1 - 1 / _MISS_SCORE_WINDOW) + (is_miss - tail_probability) / math.sqrt(
        tail_probability * horizon * _MISS_SCORE_WINDOW / 2
    )


@kernel
def compute_gain(miss_score: float) -> float:
    """Return the step multiplier. It exceeds 1 if `miss_score` is significant, as on a series with rare jumps."""
    return min(max(miss_score**2 / _SQUARED_SCORE_PER_GAIN, 1.0), _MAX_GAIN)
