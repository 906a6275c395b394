"""Edge-case series. `auto` must give plausible forecasts on each, for every kind."""

import numpy as np
import pytest

from tickcast.pipelines import Forecaster

from . import series
from .series import KINDS, assert_usable, compute_coverage, make_series, make_times, simulate_garch_returns

pytestmark = pytest.mark.parametrize("kind", KINDS)


def replay_and_validate(kind, values, **settings):
    batch, _ = series.replay_series(kind, np.asarray(values, float), **settings)
    assert_usable(batch)
    assert kind != "demand" or (batch.lower >= 0).all()
    return batch


def compute_interval_widths(batch, level=1):
    return (batch.upper - batch.lower)[..., level]


def test_a_constant_and_then_a_step(kind):
    batch = replay_and_validate(kind, [50] * 200 + [60] * 60)
    assert batch.point[199, 0] == pytest.approx(50, abs=0.5)
    assert compute_interval_widths(batch)[199, 0] < 5
    assert compute_interval_widths(batch)[200, 0] > compute_interval_widths(batch)[199, 0]
    assert (batch.point[200:] > 45).all() and (batch.point[200:] < 70).all()
    assert batch.point[-1, 0] == pytest.approx(60, abs=0.5)


def test_an_exact_ramp(kind):
    batch = replay_and_validate(kind, np.arange(1, 101), horizons=(1, 5))
    assert batch.point[-1] == pytest.approx([101, 105], abs=0.3)
    assert batch.lower[-1, 0, 1] <= 101 <= batch.upper[-1, 0, 1]


def test_one_sale_among_zeros(kind):
    batch = replay_and_validate(kind, [0] * 70 + [4] + [0] * 68)
    assert np.abs(batch.point).max() <= 6
    assert abs(batch.point[-1, 0]) < 0.2
    assert batch.lower[-1, 0, 1] <= 0 <= batch.upper[-1, 0, 1]
    assert compute_interval_widths(batch, 2).max() < 60


def test_a_one_point_series_among_typical_ones(kind):
    forecaster, times = Forecaster(kind=kind), make_times(kind, 100)
    forecaster.update(["healthy"] * 99, times[:99], make_series(kind, 99))
    batch = forecaster.update(["lone", "healthy"], [times[99]] * 2, [7.0, make_series(kind, 100)[-1]])
    assert forecaster.refit().fitted == 1
    assert_usable(batch)
    assert batch.point[0, 0] == pytest.approx(7, rel=0.05)
    assert batch.lower[0, 0, 1] < 7 < batch.upper[0, 0, 1]


@pytest.mark.parametrize(("level", "noise"), [(0.006, 1e-5), (1e9, 1e-3)])
def test_noise_around_an_extreme_level(kind, level, noise):
    values = level + np.random.default_rng(0).normal(0, noise, 700)
    batch = replay_and_validate(kind, values)
    assert np.abs(batch.point[300:] - level).max() < 3 * noise
    assert 2.5 * noise < np.median(compute_interval_widths(batch)[-100:]) < 7 * noise
    assert compute_coverage(batch, values, start=300)[1] > 0.9


def test_the_same_returns_at_any_scale(kind):
    walk = 100 + np.cumsum(simulate_garch_returns(np.random.default_rng(1), 400))
    unscaled = replay_and_validate(kind, walk)
    for factor in (1e-4, 1e4):
        assert replay_and_validate(kind, factor * walk).upper / factor == pytest.approx(unscaled.upper, rel=1e-5)


def test_a_single_outlier(kind):
    values = make_series(kind, 500)
    clean = replay_and_validate(kind, values)
    values[400] = 1000 * values.max()
    batch = replay_and_validate(kind, values)
    after_outlier = slice(405, 500)
    assert (np.abs(batch.point - clean.point)[after_outlier] < 1.5 * clean.width[after_outlier]).all()
    assert (compute_interval_widths(batch)[after_outlier] < 4 * compute_interval_widths(clean)[after_outlier]).all()
    assert compute_interval_widths(batch)[-20:].mean() < 1.5 * compute_interval_widths(clean)[-20:].mean()


def test_twenty_misses_in_a_row(kind):
    forecaster, times, values = Forecaster(kind=kind), make_times(kind, 900), make_series(kind, 900)
    batch = before = forecaster.update(["a"] * 300, times[:300], values[:300])
    for t in range(300, 320):
        value = batch.upper[-1, 0, 0] + 0.05 * compute_interval_widths(batch)[-1, 0]
        batch = forecaster.update(["a"], [times[t]], [value])
        assert_usable(batch)
    assert compute_interval_widths(batch)[0, 0] > compute_interval_widths(before)[-1, 0]
    remaining_values = values[320:]
    if kind != "demand":  # continue from where the misses ended
        remaining_values = (
            remaining_values * value / values[319] if kind == "price" else remaining_values - values[319] + value
        )
    after = forecaster.update(["a"] * 580, times[320:], remaining_values)
    assert_usable(after)
    assert compute_coverage(after, remaining_values)[1] > 0.9
    assert compute_coverage(after, remaining_values, start=380)[0] < (0.97 if kind == "demand" else 0.85)


def test_a_smooth_trending_index_two_years_out(kind):
    t = np.arange(324)
    values = 100 * np.exp(0.003 * t + np.cumsum(np.random.default_rng(2).normal(0, 2e-4, len(t))))
    batch = replay_and_validate(kind, values[:300], times=make_times("inflation", 300), horizons=(1, 24))
    rise = values[-1] - values[299]
    assert batch.point[-1, 1] == pytest.approx(values[-1], abs=0.25 * rise)
    assert batch.lower[-1, 1, 2] < values[-1] < batch.upper[-1, 1, 2]
    assert compute_interval_widths(batch)[-1, 1] < 1.5 * rise


def test_a_far_variance_forecast_with_persistence_near_one(kind):
    returns = simulate_garch_returns(np.random.default_rng(3), 1500, persistence=0.9995, reaction=0.1)
    batch = replay_and_validate(kind, 1000 + np.cumsum(returns), horizons=(1, 250))
    growth = (batch.width[:, 1] / batch.width[:, 0])[500:]
    assert growth.min() > 0.5 and growth.max() < 6 * 250**0.5
    assert 0.4 < np.median(growth) / 250**0.5 < 2.5


def test_a_tenfold_jump_in_volatility(kind):
    covered = []
    for seed in range(10):
        changes = np.random.default_rng(seed).normal(0, 1, 800) * np.repeat([1, 10], [600, 200])
        changes[600] = 10
        values = 10_000 + np.cumsum(changes)
        batch = replay_and_validate(kind, values)
        assert compute_interval_widths(batch)[600, 0] > 1.2 * compute_interval_widths(batch)[599, 0]
        covered.append(compute_coverage(batch, values, start=700))
    assert np.mean(covered, axis=0) == pytest.approx([0.68, 0.95, 0.99], abs=0.06)


def test_a_long_constant_run_and_then_the_earlier_volatility(kind):
    changes = np.random.default_rng(4).normal(0, 1, 900)
    values = 1000 + np.cumsum(np.concatenate([changes[:500], np.zeros(12_000), changes[500:]]))
    batch, forecaster = series.replay_series(kind, values, times=make_times("price", len(values)))
    assert 0.3 < batch.width[-380:, 0].min() <= batch.width[-380:, 0].max() < 3
    assert compute_coverage(batch, values, start=len(values) - 380)[1] == pytest.approx(0.95, abs=0.04)
    assert forecaster.drift_events <= 1
