import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.stattools import pacf

from tests.pipelines.series import make_series, make_times, replay_series, simulate_garch_returns
from tests.reference import figures, series
from tickcast.pipelines.batches import OK
from tickcast.pipelines.diagnostics import hypothesis_tests
from tickcast.pipelines.diagnostics.analysis import AnalysisOptions, analyze_window
from tickcast.pipelines.diagnostics.estimates import estimate_gph, fit_box_cox

WITHOUT_GARCH = AnalysisOptions(garch=False)


def parametrize_cases(name, **filters):
    cases = [case for case in figures(name) if filters.items() <= case.items()]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["input"])


@parametrize_cases("gph")
def test_gph_agrees_with_fdgph(case):
    assert_allclose(estimate_gph(series(case["input"])), [case["d"], case["sd_as"], case["m"]], atol=1e-9)


@parametrize_cases("adf")
def test_adf_agrees_with_tseries(case):
    assert hypothesis_tests.run_adf_test(series(case["input"])).statistic == pytest.approx(case["statistic"], abs=1e-8)


@parametrize_cases("terasvirta", lag=1, type="Chisq")
def test_terasvirta_agrees_with_tseries(case):
    statistic, p_value = hypothesis_tests.run_terasvirta_test(series(case["input"]))
    assert p_value == pytest.approx(case["p_value"], abs=1e-10)
    assert case["degenerate"] or statistic == pytest.approx(case["statistic"], rel=1e-8)


@parametrize_cases("chaos01")
def test_the_0_1_test_agrees_with_the_formula(case):
    assert hypothesis_tests.run_zero_one_test(series(case["input"])[: case["first_n"]]) == pytest.approx(
        case["K"], abs=1e-8
    )


@parametrize_cases("boxcox", frequency=None)
def test_box_cox_agrees_with_forecast(case):
    assert fit_box_cox(series(case["input"])).power == pytest.approx(case["loglik"], abs=0.05)


def test_partial_autocorrelations_agree_with_statsmodels():
    assert_allclose(
        analyze_window(series("core_cpi_yoy"), WITHOUT_GARCH).pacf, pacf(series("core_cpi_yoy"), 40, "ldb")[1:]
    )


def test_each_test_rejects_only_the_series_that_violate_its_null():
    def find_rejecting_tests(values):
        return {name for name, result in analyze_window(values, WITHOUT_GARCH).tests.items() if result.p_value < 0.01}

    generator = np.random.default_rng(4)
    noise = generator.normal(size=1000)
    assert find_rejecting_tests(noise.cumsum()) == set()
    assert find_rejecting_tests(noise) == {"adf"}
    assert find_rejecting_tests(noise + 0.6 * np.roll(noise, 12)) >= {"ljung_box"}
    assert find_rejecting_tests(simulate_garch_returns(generator, 1000)) >= {"arch_lm", "jarque_bera"}


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_results_are_scale_invariant(factor):
    actual, expected = (
        analyze_window(series("wti_weekly")[:400] * scale, WITHOUT_GARCH._replace(transform=True))
        for scale in (factor, 1)
    )
    assert_allclose(list(actual.tests.values()), list(expected.tests.values()), rtol=1e-3, atol=1e-6)
    assert actual.arma_orders[0].name == expected.arma_orders[0].name
    assert actual.zero_one == pytest.approx(expected.zero_one, abs=1e-4)


def test_enabled_window_tests_run_with_each_refit():
    values = make_series("price", 50)
    batch, forecaster = replay_series("price", values, model="arfima", window_tests=True)
    forecaster.update(["late"], make_times("price", 1), [1.0])
    forecaster.refit()
    report, expected = forecaster.diagnostics(), analyze_window(values, WITHOUT_GARCH)
    assert report["window_observations"].tolist() == [50, 0]
    assert_allclose(report["window_gph_d"], [expected.gph.d, np.nan])
    assert_allclose(report["window_adf_p"], [expected.tests["adf"].p_value, np.nan])
    baseline_batch, baseline_forecaster = replay_series("price", values, model="arfima")
    assert_allclose(batch.upper, baseline_batch.upper, rtol=0)
    assert "window_gph_d" not in baseline_forecaster.diagnostics()


def test_a_window_that_cannot_be_tested_does_not_degrade_its_series():
    batch, forecaster = replay_series("price", np.full(50, 3.0), window_tests=True)
    assert batch.status[-1] == OK
    assert np.isnan(forecaster.diagnostics()["window_adf"]).all()
