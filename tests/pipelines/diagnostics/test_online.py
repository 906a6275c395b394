import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.tsa.stattools import acf

from tickcast.pipelines import Forecaster
from tickcast.pipelines.diagnostics.residuals import ResidualTests
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.state.observations import OBSERVATION

from ..series import KINDS, make_series, make_times, replay_series, simulate_garch_returns


def test_moments_of_changes_agree_with_scipy():
    values = make_series("price", 800)
    report, changes = replay_series("price", values)[1].diagnostics(), np.diff(values)
    assert report["change_mean"][0] == pytest.approx(changes.mean())
    assert report["change_variance"][0] == pytest.approx(changes.var())
    assert report["change_skewness"][0] == pytest.approx(stats.skew(changes))
    assert report["change_kurtosis"][0] == pytest.approx(stats.kurtosis(changes, fisher=False))


def test_old_changes_decay():
    changes = np.random.default_rng(0).normal(size=12_000) * np.repeat([10, 1], [2000, 10_000])
    report = replay_series("inventory", np.cumsum(changes), model="naive")[1].diagnostics()
    assert report["change_variance"][0] == pytest.approx(1, abs=0.1)


def test_residual_tests_agree_with_statsmodels():
    residuals = np.convolve(simulate_garch_returns(np.random.default_rng(1), 901), [1, 0.2], "valid")
    tests = ResidualTests()
    tests.state.grow(1)
    tests.plan_calls(calls := CallPlan(), np.zeros(len(residuals), OBSERVATION), residuals)
    calls.run()
    report = tests.compute_diagnostics(np.array([0]))
    assert report["autocorrelation"][0] == pytest.approx(acf(residuals, nlags=10)[1:], abs=1e-3)
    assert report["ljung_box"][0] == pytest.approx(acorr_ljungbox(residuals, [10])["lb_stat"].item(), rel=0.02)
    assert report["arch_effect"][0] == pytest.approx(acorr_ljungbox(residuals**2, [10])["lb_stat"].item(), rel=0.05)
    assert report["jarque_bera"][0] == pytest.approx(stats.jarque_bera(residuals).statistic)
    assert report["jarque_bera_p"][0] == pytest.approx(stats.jarque_bera(residuals).pvalue)


def test_membership_grades_the_value_in_the_previous_fuzzy_forecast():
    values = make_series("price", 50)
    batch, _ = replay_series("price", values)
    distance = (values[1:] - batch.point[:-1, 0]) / batch.width[:-1, 0]
    assert batch.membership[1:] == pytest.approx(np.exp(-(distance**2) / 2))


def test_volatility_is_the_standard_deviation_of_the_next_error():
    values = 1e4 + np.cumsum(np.random.default_rng(0).normal(0, 3, 3000))
    assert replay_series("price", values)[0].volatility[1000:].mean() == pytest.approx(3, rel=0.05)


def count_drift_events(kind, columns):
    """Return the event count of each series."""
    forecaster, (count, length) = Forecaster(kind=kind), np.shape(columns)
    forecaster.update(
        np.arange(count).astype(str).repeat(length), np.tile(make_times(kind, length), count), np.ravel(columns)
    )
    return forecaster.diagnostics()["drift_events"]


@pytest.mark.parametrize("factor", [0.2, 4, 50])
def test_one_shift_in_volatility_makes_one_drift_event(factor):
    changes = np.random.default_rng(0).normal(size=(20, 1500)) * np.repeat([1, factor], [600, 900])
    assert count_drift_events("inventory", changes.cumsum(axis=1)).tolist() == [1] * 20


@pytest.mark.parametrize("shift_index", [1000, 1060, 1100, 5000])
def test_a_shift_is_detected_around_and_after_a_truncation_of_the_detector_inputs(shift_index):
    changes = np.random.default_rng(0).normal(size=(20, shift_index + 300)) * np.repeat([1, 4], [shift_index, 300])
    assert count_drift_events("inventory", changes.cumsum(axis=1)).tolist() == [1] * 20


def test_a_new_trend_in_a_price_is_drift():
    changes = np.random.default_rng(0).normal(size=(20, 1000)) + np.repeat([0, 3], [800, 200])
    events = count_drift_events("price", 1e5 + changes.cumsum(axis=1))
    assert events.max() == 1 and events.mean() >= 0.9  # the model may adapt before ADWIN fires


@pytest.mark.parametrize("kind", KINDS)
def test_typical_series_rarely_drift(kind):
    assert count_drift_events(kind, [make_series(kind, 300, seed) for seed in range(100)]).mean() < 0.1


def test_a_single_outlier_is_not_drift():
    values = 1e3 + np.random.default_rng(0).normal(size=(20, 800)).cumsum(axis=1)
    values[:, 500] *= 100
    assert not count_drift_events("price", values).any()
