import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cholesky, solve_triangular, toeplitz
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from tests.pipelines.models.linear.simulation import compute_noise_covariances
from tests.reference import figures, series
from tickcast.pipelines.models.linear import arfima, estimation, fractional, innovations


def parametrize_cases(name, predicate=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(predicate, figures(name))), ids=lambda case: case["input"])


def fit_arfima(x, long_memory, p, q):
    x = x - x.mean()
    return estimation.estimate_parameters(x, innovations.tabulate_innovations(x), np.ones(len(x)), long_memory, p, q)


def make_filter(x, d, ar=(), ma=()):
    parameters = np.zeros(1, arfima.PARAMETERS)[0]
    parameters["mean"], parameters["d"] = x.mean(), d
    parameters["ar"][: len(ar)], parameters["ma"][: len(ma)] = ar, ma
    fractional.fill_weights(d, parameters["weights"])
    return parameters, np.zeros(1, arfima.FILTER_STATE)[0]


@parametrize_cases("diffseries")
def test_the_fractional_filter_agrees_with_diffseries(case):
    x = series(case["input"])
    state = make_filter(x, case["d"])
    assert_allclose([arfima.filter_value(*state, value) for value in x][::10], case["every_10th"], atol=1e-4 * x.std())


@pytest.mark.parametrize("d", [-0.499, -0.2, 0.0, 0.31, 0.499])
def test_interpolated_innovations_are_those_of_the_exact_covariance(d):
    x = series("core_cpi_yoy")[:400] - 4
    root = cholesky(toeplitz(compute_noise_covariances(d, 400)), lower=True)
    errors = np.empty(400)
    innovations.interpolate_innovations(innovations.tabulate_innovations(x), d, errors, np.empty(400))
    assert_allclose(errors, solve_triangular(root, x, lower=True) * np.exp(np.log(np.diag(root)).mean()), atol=1e-3)


@parametrize_cases("fracdiff", lambda case: case["p"] == 0 and not case["d_at_bound"])
def test_d_agrees_with_fracdiff(case):
    assert fit_arfima(series(case["input"]), True, 0, 0).theta[0] == pytest.approx(case["d"], abs=0.005)


@parametrize_cases("arfima_exact", lambda case: case["p"] == 0)
def test_fractional_noise_agrees_with_the_exact_likelihood(case):
    fit = fit_arfima(series(case["input"]), True, 0, 0)
    assert fit.theta[0] == pytest.approx(case["d"], abs=1e-3)
    assert fit.log_likelihood == pytest.approx(case["loglik"], abs=1e-3)


def compute_exact_log_likelihood(x, d, ar, ma):
    noise, psi = compute_noise_covariances(d, len(x) + 3000), lfilter([1, ma], [1, -ar], np.eye(1, 3000)[0])
    covariances = np.convolve([*noise[2999:0:-1], *noise], np.correlate(psi, psi, "full"), "valid")[: len(x)]
    root = cholesky(toeplitz(covariances), lower=True)
    variance = np.mean(solve_triangular(root, x - x.mean(), lower=True) ** 2)
    return -len(x) / 2 * (np.log(2 * np.pi * variance) + 1) - np.log(np.diag(root)).sum()


@parametrize_cases("arfima_exact", lambda case: case["p"] == 1)
def test_an_arfima_1_d_1_lies_in_the_confidence_region_of_the_exact_fit(case):
    # The likelihood is approximate, and d trades off against AR, so the parameters themselves may differ.
    x = series(case["input"])
    assert compute_exact_log_likelihood(x, case["d"], *case["ar"], *case["ma"]) == pytest.approx(
        case["loglik"], abs=1e-4
    )
    d, ar, _, ma, _ = fit_arfima(x, True, 1, 1).theta
    assert 2 * (case["loglik"] - compute_exact_log_likelihood(x, d, ar, ma)) < 7.81  # chi-square, 3 degrees, 95%


@pytest.mark.parametrize(("ar", "ma"), [([0.6], []), ([], [-0.5]), ([0.7], [0.3]), ([0.5, -0.3], [0.4, 0.2])])
def test_arma_terms_and_their_errors_agree_with_statsmodels(ar, ma):
    x = lfilter([1, *ma], [1, *-np.array(ar)], np.random.default_rng(3).normal(size=1000))
    fit = fit_arfima(x, False, len(ar), len(ma))
    expected = ARIMA(x - x.mean(), order=(len(ar), 0, len(ma)), trend="n").fit(cov_type="oim")
    assert_allclose(fit.theta[fit.free], expected.params[:-1], atol=0.02)
    assert_allclose(estimation.compute_standard_errors(fit)[fit.free], expected.bse[:-1], rtol=0.1)


@parametrize_cases("arfima_forecast", lambda case: len(case["ma"]) <= arfima.MAX_ORDER)
def test_forecasts_at_stored_parameters_agree_with_forecast_arfima(case):
    x, points = series(case["input"]), np.empty(12)
    state = make_filter(x, case["d"], case["ar"], case["ma"])
    for value in x:
        arfima.filter_value(*state, value)
    arfima.forecast_levels(*state, 0.0, np.arange(1, 13), points)
    assert_allclose(points, case["mean"], atol=1e-3 * case["se"][0])
