"""A copy of a series with its outlying changes clipped, for models to learn from.

The clipped excess counts as a level shift. If the next tick reverts it, the excess is canceled as an outlier.
"""

import math

import numpy as np

from ..jit.compilation import Record, kernel
from ..state.columns import define_record

WINSORIZER_STATE = define_record(
    has_value=np.bool_,
    change_count=np.int64,
    last_value=np.float64,  # the latest observation
    level=np.float64,  # the winsorized series, which starts at 0
    scale=np.float64,  # running RMS of the nonzero changes
    excess=np.float64,  # the part of the latest change that was clipped
    reverted_excess=np.float64,  # the previous excess, if the latest change reverted it
)

_SCALE_WINDOW = 50  # changes
_MIN_CHANGE_COUNT = 5  # nonzero changes before `scale` is reliable enough to clip by


@kernel
def winsorize_change(state: Record, value: float, max_scales: float) -> float:
    """Return the first difference of `value`, clipped to ±`max_scales` times the running RMS `state.scale`."""
    change = value - state.last_value if state.has_value else 0.0
    state.has_value = True
    state.last_value = value
    state.reverted_excess = state.excess if abs(change + state.excess) < abs(change) else 0.0
    change += state.reverted_excess
    bound = max_scales * state.scale if state.change_count >= _MIN_CHANGE_COUNT else math.inf
    clipped = min(max(change, -bound), bound)
    state.excess = change - clipped
    state.level += clipped
    if clipped != 0:
        state.change_count += 1
        state.scale = math.sqrt(state.scale**2 + (clipped**2 - state.scale**2) / min(state.change_count, _SCALE_WINDOW))
    return clipped
