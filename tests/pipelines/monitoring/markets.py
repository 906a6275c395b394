"""Simulated healthy series, with the heavy tails and volatility clusters of real prices."""

import numpy as np


def simulate_returns(rng, length, series_count):
    """GJR-GARCH returns [time, series], with a persistence of 0.90 to 0.99 and Student's t of 4 to 8 degrees."""
    degrees, persistence = rng.uniform(4, 8, series_count), rng.uniform(0.9, 0.99, series_count)
    alpha, gamma = rng.uniform(0.02, 0.07, series_count), rng.uniform(0, 0.08, series_count)
    shocks = rng.standard_t(degrees, (length, series_count)) * np.sqrt(1 - 2 / degrees)
    variance, beta = np.ones(series_count), persistence - alpha - gamma / 2
    for shock in shocks:
        shock *= np.sqrt(variance)
        variance = 1 - persistence + (alpha + gamma * (shock < 0)) * shock**2 + beta * variance
    return shocks * rng.uniform(0.002, 0.015, series_count)
