"""The variance of the log price within one bar, from its open, high, low and close."""

import math

from tickcast.pipelines.jit.compilation import kernel

_BODY_WEIGHT = 2 * math.log(2) - 1


@kernel
def compute_log_return(start: float, end: float) -> float:
    """Return NaN unless both prices are positive and finite."""
    return math.log(end / start) if 0 < start < math.inf and 0 < end < math.inf else math.nan


@kernel
def estimate_bar_variance(open_price: float, high: float, low: float, close: float) -> float:
    """Garman and Klass's (1980) estimator. NaN if a price is missing or not positive, or if `high` < `low`.

    A range that excludes `open_price` or `close`, as after rounding or a closing auction, is extended to them.
    """
    if not compute_log_return(low, high) >= 0:
        return math.nan
    log_range = compute_log_return(min(low, open_price, close), max(high, open_price, close))
    return log_range**2 / 2 - _BODY_WEIGHT * compute_log_return(open_price, close) ** 2
