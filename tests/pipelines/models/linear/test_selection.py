import numpy as np
import pytest
from scipy.signal import lfilter

from tests.pipelines.models.linear.simulation import simulate_arfima
from tests.pipelines.series import replay_series
from tickcast.pipelines import Forecaster
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.models.linear import arfima, selection


def select_parameters(levels, *rule):
    parameters = np.zeros(1, arfima.PARAMETERS)[0]
    selection.select_model(levels, parameters, information_criteria.make_rule(*rule))
    return parameters


def count_terms(parameters):
    return np.count_nonzero([parameters["d"], *parameters["ar"], *parameters["ma"]])


RANDOM_WALKS = np.random.default_rng(0).normal(size=(60, 400)).cumsum(axis=1)


def test_stricter_rules_give_a_random_walk_fewer_terms():
    aic, hq, bic, tested = (
        sum(count_terms(select_parameters(walk, *rule)) for walk in RANDOM_WALKS)
        for rule in (["aic"], ["hq"], ["bic"], ["aic", 0.001])
    )
    assert aic > hq > bic
    assert tested < aic


def test_the_fit_and_the_table_both_find_an_ar2():
    x = 10 + lfilter([1], [1, -0.5, 0.4], np.random.default_rng(1).normal(size=1000))
    parameters, (table, residuals) = (
        select_parameters(x),
        selection.build_order_table(x, information_criteria.make_rule("bic", 0.05)),
    )
    assert (parameters["integrated"], count_terms(parameters)) == (False, 2)
    assert parameters["ar"] == pytest.approx([0.5, -0.4], abs=0.07)
    assert (table[0].name, len(table)) == ("ARIMA(2,0,0)", 36)
    assert residuals.std() == pytest.approx(1, abs=0.05)


def test_a_refit_refines_d_beside_arma_terms():
    d = np.array([fit["d"] for fit in map(select_parameters, simulate_arfima(-0.2, 0.5, 0.5, 60, 1000)) if fit["d"]])
    assert len(d) > 30
    assert np.sqrt(np.mean((d + 0.2) ** 2)) < 0.1  # maximum likelihood's is about 0.15


def test_the_criteria_follow_their_formulas():
    candidate = information_criteria.Candidate("", {}, {}, log_likelihood=-100.0, parameter_count=3, n=162)
    assert [candidate.compute_score(k) for k in range(3)] == pytest.approx(
        [206, 200 + 3 * np.log(162), 200 + 6 * np.log(np.log(162))]
    )


def test_the_online_fit_uses_the_selection_settings():
    walk = next(
        walk
        for walk in RANDOM_WALKS
        if select_parameters(walk, "aic")["d"] and not count_terms(select_parameters(walk, "aic", 1e-6))
    )
    d = [
        replay_series("inventory", walk, model="arfima", criterion="aic", significance=level)[1].diagnostics()["d"][0]
        for level in (None, 1e-6)
    ]
    assert d[0] != 1
    assert d[1] == 1


def test_a_significance_outside_0_to_1_is_rejected():
    with pytest.raises(Exception, match="significance: give a level"):
        Forecaster(kind="price", significance=5)
