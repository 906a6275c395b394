"""Running mean, variance, skewness and kurtosis (Pébay, 2008): exact at first, then exponentially weighted."""

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record

EFFECTIVE_WINDOW = 1000  # values after which older ones decay

MOMENTS = define_record(
    weight=np.float64,
    squared_weight=np.float64,
    mean=np.float64,
    m2=np.float64,  # sums of powers of the deviation from the mean
    m3=np.float64,
    m4=np.float64,
)

_CHANGES = define_record(ticks=np.int64, value=np.float64, moments=MOMENTS)


@kernel
def add_value(state: Record, x: float) -> float:
    """Add `x` to the moments. Return the decay factor that was applied to earlier values."""
    decay = 1.0 if state.weight < EFFECTIVE_WINDOW - 0.5 else 1 - 1 / EFFECTIVE_WINDOW
    previous_weight = state.weight * decay
    m2 = state.m2 * decay
    m3 = state.m3 * decay
    n = previous_weight + 1
    shift = (x - state.mean) / n
    term = shift * shift * n * previous_weight
    state.m4 = state.m4 * decay + term * shift**2 * (n * n - 3 * n + 3) + 6 * shift**2 * m2 - 4 * shift * m3
    state.m3 = m3 + term * shift * (n - 2) - 3 * shift * m2
    state.m2 = m2 + term
    state.mean += shift
    state.weight = n
    state.squared_weight = state.squared_weight * decay**2 + 1
    return decay


def compute_effective_size(moments: Array) -> Array:
    """Return Kish's effective sample size of the weighted values."""
    return moments["weight"] ** 2 / moments["squared_weight"]


def describe_moments(moments: Array) -> dict[str, Array]:
    variance = moments["m2"] / moments["weight"]
    return {
        "mean": moments["mean"],
        "variance": variance,
        "skewness": moments["m3"] / moments["weight"] / variance**1.5,
        "kurtosis": moments["m4"] / moments["weight"] / variance**2,
    }


class ChangeMoments:
    """Moments of the tick-to-tick changes, including ticks that the volatility threshold filters out."""

    snapshot_key = "ChangeMoments"

    def __init__(self) -> None:
        self.state = Columns(changes=_CHANGES)

    def update(self, rows: Array, values: Array) -> None:
        _update_batch(rows, values, self.state.changes)

    def compute_diagnostics(self, rows: Array, units: Array) -> dict[str, Array]:
        changes = self.state.changes[rows]
        changes["moments"]["mean"] *= units
        for power in (2, 3, 4):
            changes["moments"][f"m{power}"] *= units**power
        return {"ticks": changes["ticks"]} | {
            f"change_{name}": x for name, x in describe_moments(changes["moments"]).items()
        }


@kernel
def _update_batch(rows: Array, values: Array, states: Array) -> None:
    for i, row in enumerate(rows):
        state = states[row]
        if state.ticks > 0:
            add_value(state.moments, values[i] - state.value)
        state.ticks += 1
        state.value = values[i]
