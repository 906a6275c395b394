"""The box-constrained Newton step that maximizes the ARFIMA and GARCH likelihoods."""

import numpy as np

from ..batches import Array
from ..jit.compilation import compiled, kernel

_RELATIVE_DAMPING = 1e-7  # added to the diagonal, so that unidentified parameters do not move
_ABSOLUTE_DAMPING = 1e-12


@kernel
def diagonalize_system(system: Array) -> None:
    """Run Gauss-Jordan in place on an augmented positive definite matrix. LAPACK is slower at this size."""
    row_count, column_count = system.shape
    for i in range(row_count):
        for row in range(row_count):
            if row != i:
                factor = system[row, i] / system[i, i]
                for j in range(i, column_count):
                    system[row, j] -= factor * system[i, j]


@compiled
def compute_bounded_direction(x: Array, gradient: Array, curvature: Array, low: Array, high: Array) -> Array:
    """Return Newton's ascent direction, with 0 for each parameter whose bound is active."""
    size = len(x)
    system = np.zeros((size, size + 1))
    for i in range(size):
        if (x[i] <= low[i] and gradient[i] <= 0) or (x[i] >= high[i] and gradient[i] >= 0):
            system[i, i] = 1.0
            continue
        for j in range(size):
            system[i, j] = curvature[i, j]
        system[i, i] += _RELATIVE_DAMPING * curvature[i, i] + _ABSOLUTE_DAMPING
        system[i, size] = gradient[i]
    diagonalize_system(system)
    direction = np.empty(size)
    for i in range(size):
        direction[i] = system[i, size] / system[i, i]
    return direction


@compiled
def take_bounded_step(x: Array, direction: Array, length: float, low: Array, high: Array) -> Array:
    """Return `x + length * direction`, clipped to [`low`, `high`]."""
    result = np.empty(len(x))
    for i in range(len(x)):
        result[i] = min(max(x[i] + length * direction[i], low[i]), high[i])
    return result
