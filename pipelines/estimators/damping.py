"""Damped trends."""

import numpy as np

from ..batches import Array


def sum_damped_steps(horizons: Array, dampings: tuple[float, ...]) -> Array:
    """Return [horizon, damping]: the steps of a trend that a forecast adds, when each step damps it once more."""
    damping = np.array(dampings)
    return damping * (1 - damping ** horizons[:, None]) / (1 - damping)
