import numpy as np
import pytest
from arch import arch_model
from arch.data import nasdaq, sp500, wti
from numpy.testing import assert_allclose

from tests.pipelines.series import assert_usable, make_series, replay_series, simulate_garch_returns
from tests.reference import figures, series
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.models.linear.fractional import fill_weights
from tickcast.pipelines.models.volatility import fitting, garch, likelihood

FGARCH = pytest.mark.parametrize("case", [case for case in figures("garch") if case["formula"] == "~garch(1,1)"])
RETURNS = series("sp500_returns")[-1000:] / np.sqrt(np.mean(series("sp500_returns")[-1000:] ** 2))


def forecast_variances(errors, step_count, family, **terms):
    """Return the variance forecasts for `step_count` steps after `errors`, from the parameters `terms`."""
    parameters, filter_state = np.zeros(1, garch.PARAMETERS)[0], np.zeros(1, garch.FILTER_STATE)[0]
    for name, value in (terms | {"family": family, "scale": 1}).items():
        parameters[name] = value
    fill_weights(parameters["gamma"], parameters["weights"])
    garch.refilter_errors(parameters, filter_state, errors)
    path = []
    for _ in range(step_count):
        path.append(filter_state["variance"])
        garch.project_variance(parameters, filter_state)
    return np.array(path)


def load_fgarch_errors(case):
    return series(case["input"])[-case["last_n"] :] - case["coef"]["mu"]


@FGARCH
def test_the_fit_agrees_with_fgarch(case):
    coef = case["coef"]
    (omega, alpha, _, beta, nu), log_likelihood = likelihood.fit_garch(
        load_fgarch_errors(case), False, case["dist"] == "std"
    )
    assert_allclose([omega, alpha, beta], [coef["omega"], coef["alpha1"], coef["beta1"]], atol=0.01)
    assert nu == pytest.approx(coef.get("shape", nu), abs=0.2)
    # fGarch allows a persistence above 1.
    assert log_likelihood == pytest.approx(case["loglik"], abs=1e-3 if coef["alpha1"] + coef["beta1"] < 1 else 0.5)


@FGARCH
def test_forecasts_at_stored_parameters_agree_with_fgarch(case):
    coef = case["coef"]
    path = forecast_variances(
        load_fgarch_errors(case), 10, garch.GJR, omega=coef["omega"], alpha=coef["alpha1"], beta=coef["beta1"]
    )
    assert_allclose(np.sqrt(path), case["sigma"], atol=1e-6)


@pytest.mark.parametrize("leverage", [False, True])
def test_the_likelihood_is_as_high_as_arch_reaches_on_real_windows(leverage):
    differences = []
    for prices in (sp500.load()["Close"], nasdaq.load()["Close"], wti.load()["DCOILWTICO"].dropna()):
        returns = np.diff(np.log(prices.to_numpy()))
        for start in range(0, len(returns) - 1000, 150):
            errors = returns[start : start + 1000] / np.sqrt(np.mean(returns[start : start + 1000] ** 2))
            reference = arch_model(errors, mean="Zero", o=int(leverage), dist="t").fit(disp="off", backcast=1.0)
            differences.append(likelihood.fit_garch(errors, leverage)[1] - reference.loglikelihood)
    assert len(differences) >= 100
    assert np.mean(np.array(differences) >= -0.01) >= 0.99
    assert abs(np.median(differences)) < 1e-3


@pytest.mark.parametrize(
    ("family", "process", "terms", "step_count"),
    [
        (garch.GJR, {"o": 1}, {"omega": 0.03, "alpha": 0.02, "gamma": 0.2, "beta": 0.85}, 10),
        (garch.EGARCH, {"vol": "EGARCH", "o": 1}, {"omega": -0.01, "alpha": 0.2, "gamma": -0.15, "beta": 0.94}, 1),
        (garch.FIGARCH, {"vol": "FIGARCH"}, {"omega": 0.04, "alpha": 0.1, "gamma": 0.5, "beta": 0.4}, 10),
        (
            garch.SECOND_ORDER,
            {"p": 2, "q": 2},
            {"omega": 0.05, "alpha": 0.1, "alpha2": 0.08, "beta": 0.3, "beta2": 0.45},
            10,
        ),
    ],
)
def test_the_recursions_agree_with_arch(family, process, terms, step_count):
    reference = arch_model(RETURNS, mean="Zero", **process).fix(list(terms.values())).forecast(horizon=step_count)
    assert_allclose(forecast_variances(RETURNS, step_count, family, **terms), reference.variance.iloc[-1], rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "process"), [("egarch", {"vol": "EGARCH", "o": 1}), ("figarch", {"vol": "FIGARCH"})]
)
def test_stored_arch_parameters_reproduce_the_arch_forecast(family, process):
    fit, filter_state = (
        fitting.fit_windows([3 * RETURNS], family, information_criteria.make_rule())[0],
        np.zeros(1, garch.FILTER_STATE)[0],
    )
    garch.refilter_errors(fit, filter_state, 3 * RETURNS)
    reference = arch_model(RETURNS, mean="Zero", dist="t", **process).fit(disp="off").forecast().variance.iloc[-1, 0]
    assert filter_state["variance"] * fit["scale"] ** 2 == pytest.approx(9 * reference, rel=2e-3)


@pytest.mark.parametrize("family", ["gjr", "garch"])
def test_arch_is_the_fallback_when_the_compiled_fit_fails(family, monkeypatch):
    fast = fitting.fit_windows([RETURNS], family, information_criteria.make_rule())[0]
    monkeypatch.setattr(likelihood, "fit_garch", lambda *_, **__: (np.zeros(5), np.nan))
    fallback = fitting.fit_windows([RETURNS], family, information_criteria.make_rule())[0]
    for name in ("omega", "alpha", "gamma", "beta"):
        assert fallback[name] == pytest.approx(fast[name], abs=0.01)


def test_order_selection_distinguishes_constant_variance_arch_and_garch():
    random = np.random.default_rng(0)
    samples = (
        random.standard_t(8, 1500),
        simulate_garch_returns(random, 1500, 0.4, 0.4),
        simulate_garch_returns(random, 1500),
    )
    tables = [
        fitting.build_order_table(errors / errors.std(), information_criteria.make_rule("bic", 0.05))
        for errors in samples
    ]
    assert [table[0].name for table in tables] == ["constant", "GARCH(1,0)", "GARCH(1,1)"]


def test_selected_orders_run_online():
    batch, _ = replay_series(
        "price", make_series("price", 260), model="arfima-garch", volatility="garch-pq", horizons=(1, 5)
    )
    assert_usable(batch)
    assert batch.status[-1] == 1


def test_only_the_model_with_garch_follows_a_burst_of_volatility():
    changes = simulate_garch_returns(np.random.default_rng(0), 900)
    changes[-6:] = [6, -6, 6, -6, 6, -6]
    constant, clustered = (
        replay_series("inventory", 100 + changes.cumsum(), model=model)[0].volatility
        for model in ("arfima", "arfima-garch")
    )
    assert constant[-1] / constant[-7] < 1.5  # calibration alone
    assert clustered[-1] / clustered[-7] > 2
