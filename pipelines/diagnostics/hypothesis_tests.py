"""Hypothesis tests on a window of values."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import chdtrc
from statsmodels.stats import diagnostic, stattools
from statsmodels.tsa.stattools import adfuller

from ..batches import Array

_LAG_COUNT = 12  # a year of months
_MIN_VALUES_PER_LAG = 5  # with fewer, the chi-squared approximation is poor
_MIN_SUM_OF_SQUARES = 1e-20  # keeps a ratio finite when both regressions fit exactly

# The 0-1 test's frequencies, in the range that Gottwald and Melbourne recommend to avoid resonances.
_ANGLES = np.linspace(np.pi / 5, 4 * np.pi / 5, 100)[:, None]


class TestResult(NamedTuple):
    statistic: float
    p_value: float


def run_adf_test(values: Array) -> TestResult:
    """The null hypothesis is a unit root, with a constant, a trend and the lags of R's adf.test."""
    lags = int((len(values) - 1) ** (1 / 3))
    result = adfuller(_standardize(values), maxlag=lags, regression="ct", autolag=None, result_object=True)
    return _make_result(result.statistic, result.pvalue)


def run_terasvirta_test(values: Array) -> TestResult:
    """The null hypothesis is a mean that is linear in the previous value, as in R's terasvirta.test."""
    x = _standardize(values)
    powers = np.vander(x[:-1], 4, increasing=True)
    linear, cubic = (
        np.sum((x[1:] - terms @ np.linalg.lstsq(terms, x[1:])[0]) ** 2) + _MIN_SUM_OF_SQUARES
        for terms in (powers[:, :2], powers)
    )
    statistic = max(len(x) * math.log(linear / cubic), 0.0)
    return _make_result(statistic, chdtrc(2, statistic))


def run_ljung_box_test(residuals: Array, arma_term_count: int) -> TestResult:
    """The null hypothesis is no autocorrelation."""
    return _make_result(
        *diagnostic.acorr_ljungbox(
            residuals, [min(2 * _LAG_COUNT, len(residuals) // _MIN_VALUES_PER_LAG)], model_df=arma_term_count
        ).iloc[0]
    )


def run_arch_lm_test(residuals: Array) -> TestResult:
    """Engle's test. The null hypothesis is a constant variance."""
    result = diagnostic.het_arch(
        _standardize(residuals), nlags=min(_LAG_COUNT, len(residuals) // _MIN_VALUES_PER_LAG), result_object=True
    )
    return _make_result(result.lm, result.lmpval)


def run_jarque_bera_test(residuals: Array) -> TestResult:
    """The null hypothesis is a normal distribution."""
    return _make_result(*stattools.jarque_bera(_standardize(residuals))[:2])


def _standardize(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _make_result(statistic: float, p_value: float) -> TestResult:
    return TestResult(float(statistic), float(p_value))


def compute_translation_variables(values: Array, angle: Array | float) -> Array:
    """Return p + i s, which is bounded for regular dynamics and diffuses otherwise."""
    return np.cumsum(values * np.exp(1j * angle * np.arange(1, len(values) + 1)), axis=-1)


def run_zero_one_test(values: Array) -> float:
    """Return K of the 0-1 test by Gottwald and Melbourne (2009), correlation method, for at least 30 values.

    K is near 0 for regular dynamics, and near 1 for chaos or noise.
    """
    n, lags = len(values), np.arange(1, len(values) // 10 + 1)
    translations = compute_translation_variables(values, _ANGLES)
    # |z[j + lag] - z[j]|^2 expands into two running sums and an autocorrelation.
    squares = np.cumsum(np.abs(translations) ** 2, axis=1)
    products = fft.ifft(np.abs(fft.fft(translations, fft.next_fast_len(n + len(lags)))) ** 2).real[:, lags]
    displacement = (squares[:, n - lags - 1] + squares[:, -1:] - squares[:, lags - 1] - 2 * products) / (n - lags)
    growth = displacement - values.mean() ** 2 * (1 - np.cos(lags * _ANGLES)) / (1 - np.cos(_ANGLES))
    return float(np.median(np.corrcoef(lags, growth)[0, 1:]))
