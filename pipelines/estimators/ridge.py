"""Online ridge regression with exponential forgetting. The shrinkage towards the prior does not decay."""

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import define_record


def make_ridge_dtype(feature_count: int) -> np.dtype:
    return define_record(
        gram=(np.float64, (feature_count * (feature_count + 1) // 2,)),  # packed lower triangle, row by row
        moment=(np.float64, (feature_count,)),  # features times the residuals under the prior coefficients
        shift=(np.float64, (feature_count,)),  # coefficients minus the prior
    )


@kernel
def _get_packed_index(row: int, column: int) -> int:
    return row * (row + 1) // 2 + column


@kernel
def add_example(state: Record, x: Array, prior_residual: float, weight: float, decay: float) -> None:
    for i in range(len(state.shift)):
        state.moment[i] = decay * state.moment[i] + weight * x[i] * prior_residual
        for j in range(i + 1):
            state.gram[_get_packed_index(i, j)] = decay * state.gram[_get_packed_index(i, j)] + weight * x[i] * x[j]


@kernel
def solve_coordinate(state: Record, i: int, penalty: float) -> float:
    """Return the optimal shift of coefficient `i`, given the others."""
    gradient = state.moment[i] - penalty * state.shift[i]
    for j in range(len(state.shift)):
        gradient -= state.gram[_get_packed_index(max(i, j), min(i, j))] * state.shift[j]
    return state.shift[i] + gradient / (state.gram[_get_packed_index(i, i)] + penalty)


@kernel
def update_coefficients(
    state: Record, x: Array, prior_residual: float, weight: float, decay: float, penalties: Array
) -> None:
    """Add one example, then run one Gauss-Seidel sweep, which suffices after a rank-one update."""
    add_example(state, x, prior_residual, weight, decay)
    for i in range(len(state.shift)):
        state.shift[i] = solve_coordinate(state, i, penalties[i])


@kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
