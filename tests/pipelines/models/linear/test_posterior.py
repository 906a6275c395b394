import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import toeplitz

from tests.pipelines.models.linear.simulation import compute_noise_covariances, simulate_arfima
from tickcast.pipelines.models.linear import estimation, innovations, posterior


def fit_and_refine(x, *orders):
    x, root_weights = x - x.mean(), np.ones(len(x))
    table = innovations.tabulate_innovations(x)
    fit = estimation.estimate_parameters(x, table, root_weights, *orders)
    return fit.theta, posterior.refine_parameters(fit, x, table, root_weights)


def estimate_d(series):
    return np.array([fit_and_refine(x, True, 1, 1) for x in series])[:, :, 0].T


@pytest.mark.parametrize(("d", "ar", "ma"), [(0.3, 0.5, 0.3), (0.3, 0.5, -0.3), (0.1, 0.2, 0.4), (0.45, 0.8, -0.4)])
def test_the_posterior_mean_of_d_has_a_lower_error_than_maximum_likelihood(d, ar, ma):
    maximum_likelihood, refined = np.sqrt(np.mean((estimate_d(simulate_arfima(d, ar, ma, 100, 400)) - d) ** 2, axis=1))
    assert refined < 0.7 * maximum_likelihood


@pytest.mark.parametrize(("ar", "ma"), [(0.5, 0.3), (-0.5, -0.3)])
def test_an_antipersistent_series_keeps_its_negative_d(ar, ma):
    _, refined = estimate_d(simulate_arfima(-0.3, ar, ma, 50, 1000))
    assert refined.max() < 0
    assert refined.mean() == pytest.approx(-0.3, abs=0.04)


@pytest.mark.parametrize("orders", [(True, 0, 0), (False, 1, 1)])
def test_maximum_likelihood_is_kept_without_both_d_and_arma_terms(orders):
    assert_array_equal(*fit_and_refine(simulate_arfima(0.2, 0.3, 0.0, 1, 200)[0], *orders))


@pytest.mark.parametrize("d", [-0.4, 0.0, 0.45])
def test_the_variance_of_the_mean_is_that_of_generalised_least_squares(d):
    information = np.linalg.inv(toeplitz(compute_noise_covariances(d, 50))).sum()
    assert posterior._compute_log_mean_variance(np.array([d, 0, 0, 0, 0]), 50) == pytest.approx(-np.log(information))
