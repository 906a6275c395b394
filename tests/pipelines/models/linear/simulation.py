"""Gaussian ARFIMA series from their exact covariances."""

import numpy as np
from scipy.linalg import cholesky, toeplitz
from scipy.signal import lfilter
from scipy.special import gamma


def compute_noise_covariances(d, count):
    """Return the autocovariances of fractional noise with unit innovations, from lag 0."""
    lags = np.arange(1, count)
    return gamma(1 - 2 * d) / gamma(1 - d) ** 2 * np.cumprod([1, *((lags - 1 + d) / (lags - d))])


def simulate_arfima(d, ar, ma, count, length, burn_in=50):
    root = cholesky(toeplitz(compute_noise_covariances(d, length + burn_in)))
    noise = np.random.default_rng(5).normal(size=(count, length + burn_in)) @ root
    return lfilter([1, ma], [1, -ar], noise)[:, burn_in:]
