import json

import numpy as np
import pytest
from scipy import stats

from tickcast.connectors.encoding.json_messages import encode_forecasts
from tickcast.pipelines import Forecaster
from tickcast.pipelines.risk.value_at_risk import run_breach_tests

from ..series import make_series, make_times, replay_series


def test_value_at_risk_has_its_nominal_breach_rate_and_shortfall_is_the_mean_breach():
    values = make_series("price", 8000)
    batch, forecaster = replay_series("price", values, risk_level=0.975, horizons=(1, 5))
    risk, shortfall = (batch.extra[name][:-1, 0] for name in ("value_at_risk", "expected_shortfall"))
    losses = -np.diff(values)
    breached = losses > risk
    assert (losses[breached] / shortfall[breached]).mean() == pytest.approx(1, abs=0.08)
    results = run_breach_tests(forecaster.diagnostics()["breach_transitions"][0], 0.975)
    assert (results.outcomes, results.breaches) == (7999, breached.sum())
    assert results.kupiec_p > 0.05 and results.christoffersen_p > 0.05


def test_the_breach_tests_are_likelihood_ratios():
    transitions = np.array([[960, 15], [15, 10]])
    results = run_breach_tests(transitions, 0.99)
    assert results.kupiec_p == pytest.approx(stats.power_divergence([975, 25], [990, 10], lambda_=0).pvalue)
    assert results.christoffersen_p == pytest.approx(stats.chi2_contingency(transitions, False, 0).pvalue)
    assert run_breach_tests(np.array([[100, 0], [0, 0]]), 0.99).christoffersen_p == 1


def test_shortage_probability_is_calibrated_and_covers_every_step_of_the_horizon():
    values = np.convolve(np.random.default_rng(0).normal(size=6100), 0.95 ** np.arange(100), "valid") + 100
    batch, _ = replay_series("inventory", values, below=97, horizons=(1, 10))
    probability = batch.extra["probability_below"][:-10]
    is_below = np.lib.stride_tricks.sliding_window_view(values[1:], 10) < 97
    assert (probability[:, 1] >= probability[:, 0]).all()
    for k, outcomes in enumerate((is_below[:, 0], is_below.any(axis=1))):
        for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 1.01)):
            in_bin = (low <= probability[:, k]) & (probability[:, k] < high)
            assert outcomes[in_bin].mean() == pytest.approx(probability[in_bin, k].mean(), abs=0.06)


def test_shortage_levels_can_differ_by_series():
    forecaster = Forecaster(kind="inventory", below={"a": 1e6, "b": 1})
    probability = forecaster.update(list("abc"), make_times("inventory", 1).repeat(3), [500] * 3).extra[
        "probability_below"
    ]
    assert probability[:, 0] == pytest.approx([1, 0, np.nan], abs=0.01, nan_ok=True)


@pytest.mark.parametrize(("probability", "size", "periods"), [(0.1, 3, 7), (0.4, 2, 20), (1, 30, 7)])
def test_lead_time_quantiles_are_those_of_the_sum(probability, size, periods):
    random = np.random.default_rng(0)
    values = random.poisson(size, 4000) * (random.random(4000) < probability) * 1.0
    batch, _ = replay_series("demand", values, lead_time=periods, service_levels=(0.5, 0.95))
    sums = np.convolve(values[1:], np.ones(periods), "valid")
    for level in (0.5, 0.95):
        quantile = batch.extra[f"lead_time_demand:{level}"][:-periods]
        assert (sums < quantile).mean() - 0.04 <= level <= (sums <= quantile).mean() + 0.03
    assert np.median(quantile) == pytest.approx(np.quantile(sums, 0.95), rel=0.3)
    assert np.median(quantile) < periods * np.quantile(values, 0.95)


@pytest.mark.parametrize(
    ("kind", "settings", "expected_forecast_keys", "expected_message_keys"),
    [
        ("price", {}, set(), set()),
        ("price", {"risk_level": 0.99}, {"value_at_risk", "expected_shortfall"}, set()),
        ("inventory", {"below": 900}, {"probability_below"}, set()),
        ("demand", {"lead_time": 3}, set(), {"lead_time_demand"}),
    ],
)
def test_messages_contain_only_the_requested_outputs(kind, settings, expected_forecast_keys, expected_message_keys):
    batch, forecaster = replay_series(kind, make_series(kind, 20), horizons=(2, 4), **settings)
    message = json.loads(encode_forecasts(batch, "s", "auto", (2, 4), forecaster.settings.levels)[-1])
    assert message["forecasts"][1].keys() - {"h", "time", "point", "fuzzy", "intervals"} == expected_forecast_keys
    assert message.keys() & {"lead_time_demand"} == expected_message_keys
    for name in expected_forecast_keys:
        assert message["forecasts"][1][name] == batch.extra[name][-1, 1]
    if expected_message_keys:
        assert message["lead_time_demand"][2] == {"level": 0.95, "quantity": batch.extra["lead_time_demand:0.95"][-1]}
