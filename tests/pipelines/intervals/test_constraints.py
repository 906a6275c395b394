"""The floor at zero, the growth of intervals with the horizon, and the bounds of a series with rare jumps."""

import numpy as np
import pytest

from ..series import KINDS, assert_usable, make_series, make_times, replay_series

LEVEL_KINDS = ("price", "inflation", "inventory")
MODELS = ("auto", "naive", "arfima-garch")


def simulate_depletion(length=120):
    """A level that falls steadily from 1,000 to 0, and stays there."""
    return np.maximum(1000 - np.cumsum(np.random.default_rng(0).normal(12, 4, length)), 0)


def simulate_index(length, growth, noise, seed=0):
    return 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(growth, noise, length)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", ["price", "inventory"])
def test_a_level_that_falls_to_zero_gets_no_negative_forecast(kind, model):
    batch, _ = replay_series(kind, simulate_depletion(), model=model, horizons=(1, 14))
    assert_usable(batch)
    assert batch.lower.min() == 0


@pytest.mark.parametrize("kind", LEVEL_KINDS)
def test_the_first_negative_value_removes_the_floor(kind):
    values = 100 + np.random.default_rng(0).normal(0, 1, 200).cumsum()
    values[150:] -= 140
    batch, _ = replay_series(kind, values, horizons=(1, 5))
    assert batch.lower[:150].min() >= 0
    assert batch.upper[150, 0, 0] < 0
    assert batch.point[-1, 0] == pytest.approx(values[-1], abs=5)


@pytest.mark.parametrize("outlier_factor", [1, 0, 1000])
@pytest.mark.parametrize(("growth", "noise"), [(0.04, 0.04), (-0.015, 0.02)], ids=["rising", "falling"])
def test_a_price_index_gets_no_negative_bound(growth, noise, outlier_factor):
    values = simulate_index(200, growth, noise)
    values[100:102] *= outlier_factor
    batch, _ = replay_series("inflation", values, horizons=(12, 24))
    assert_usable(batch)
    assert batch.lower.min() >= 0


def test_an_inflation_rate_that_nears_zero_gets_a_negative_bound():
    values = np.linspace(4, 0.3, 60) + np.random.default_rng(0).uniform(-0.25, 0.25, 60)
    batch, _ = replay_series("inflation", values, horizons=(12,))
    assert values.min() > 0 > batch.lower[-1, 0, 1]


def test_value_at_risk_and_shortfall_are_at_most_the_price():
    values = simulate_index(200, 0, 0.15)
    batch, _ = replay_series("price", values, risk_level=0.99, horizons=(1, 60))
    for name in ("value_at_risk", "expected_shortfall"):
        assert (batch.extra[name] / values[:, None]).max() == 1


def test_the_floor_does_not_lower_the_shortage_probability():
    batch, _ = replay_series("inventory", simulate_depletion(80), below=1, horizons=(14,))
    assert batch.point[-1, 0] == 0
    assert batch.extra["probability_below"][-1, 0] > 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", LEVEL_KINDS)
def test_the_intervals_of_a_trend_do_not_narrow_with_the_horizon(kind, seed):
    values = simulate_index(60, 0.003, 0.002, seed)
    batch, _ = replay_series(kind, values, times=make_times("inflation", 60), horizons=(1, 6, 12, 24))
    assert_usable(batch)
    is_unfloored = batch.lower.min(axis=(1, 2)) > 0
    assert is_unfloored[20:].all()
    assert np.diff(batch.upper - batch.lower, axis=1)[is_unfloored].min() > -1e-9
    assert np.diff(batch.width, axis=1).min() >= 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_horizon_of_1000_stays_bounded(kind):
    values = make_series(kind, 1200)
    batch, _ = replay_series(kind, values, times=make_times("price", 1200), horizons=(1, 1000))
    assert_usable(batch)
    maximum = np.maximum.accumulate(values)[100:]
    assert batch.lower.min() >= 0
    assert (batch.point[100:, 1] < 10 * maximum).all()
    assert (batch.upper[100:, 1, 1] < 100 * maximum).all()


@pytest.mark.parametrize("model", ["auto", "naive"])
def test_the_outer_interval_of_a_flat_rate_covers_a_typical_jump(model):
    values = np.repeat([5, 5.25, 5.5, 5.25, 5], 28).astype(float)
    batch, _ = replay_series("inflation", values, model=model)
    assert batch.lower[-1, 0, 2] < 4.75 and batch.upper[-1, 0, 2] > 5.25
