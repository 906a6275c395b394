"""The kind-specific requirements on `auto`."""

import numpy as np
import pytest
from arch.data import core_cpi, sp500, vix, wti

from tickcast.pipelines import Forecaster

from .series import assert_usable, compute_coverage, make_series, make_times, replay_series, simulate_garch_returns

LEVELS = [0.68, 0.95, 0.99]


def compute_error_ratio(batch, values, k=0, horizon=1, start=0):
    """Return the RMSE relative to the naive forecast's."""
    outcomes = values[start + horizon :]
    errors, changes = outcomes - batch.point[start:-horizon, k], outcomes - values[start:-horizon]
    return np.sqrt(np.mean(errors**2) / np.mean(changes**2))


def split_values_and_times(column):
    column = column.dropna()
    return column.to_numpy(float, copy=True), column.index.to_numpy()


def test_random_walks_show_no_false_skill():
    walks = [
        100 * np.exp(np.cumsum(0.01 * simulate_garch_returns(np.random.default_rng(seed), 1200))) for seed in range(12)
    ]
    forecaster = Forecaster(kind="price", horizons=(1, 5))
    with forecaster.refitting_inline():
        forecaster.update(
            np.repeat(list("abcdefghijkl"), 1200), np.tile(make_times("price", 1200), 12), np.ravel(walks)
        )
    scores = forecaster.scores(recent=False)
    assert (scores["rmse"] / scores["naive_rmse"]).mean(axis=0) == pytest.approx([1, 1], abs=0.005)


@pytest.mark.parametrize("family", ["gjr", "garch", "egarch", "figarch"])
def test_each_volatility_family_covers_real_prices(family):
    values, times = split_values_and_times(sp500.load()["Close"][-1500:])
    batch, _ = replay_series("price", values, times, horizons=(1, 5), volatility=family, model="arfima-garch")
    assert_usable(batch)
    assert compute_coverage(batch, values, start=300) == pytest.approx(LEVELS, abs=0.025)
    assert compute_coverage(batch, values, k=1, horizon=5, start=300) == pytest.approx(LEVELS, abs=0.05)


def test_a_fall_in_stocks_widens_the_interval_more_than_a_rise():
    values, times = split_values_and_times(sp500.load()["Close"][:2000])
    fall, rise = (replay_series("price", np.append(values[:-1], values[-2] * move), times)[0] for move in (0.97, 1.03))
    assert fall.volatility[-1] > 1.2 * rise.volatility[-1]


def test_vix_reverts_to_its_mean():
    values, times = split_values_and_times(vix.load()["vix"])
    batch, _ = replay_series("price", values, times, horizons=(20,))
    assert compute_error_ratio(batch, values, horizon=20, start=300) < 0.95


def test_a_price_passes_through_zero():
    values, times = split_values_and_times(wti.load()["DCOILWTICO"][-900:])
    values[600:603] = [-37.0, 0.0, 9.0]
    batch, _ = replay_series("price", values, times)
    assert_usable(batch)
    assert batch.volatility[600:610].max() < 100
    assert compute_coverage(batch, values, start=620)[1] > 0.9


def test_a_spread_centered_on_zero_is_covered():
    values = np.convolve(np.random.default_rng(0).normal(size=2100), 0.9 ** np.arange(100), "valid")
    batch, _ = replay_series("price", values)
    assert compute_coverage(batch, values, start=200) == pytest.approx(LEVELS, abs=0.03)


@pytest.fixture(scope="module")
def trading_days():
    """Thirty weekdays of minutes: a busy first half hour, wide nights, and a clock change after twenty."""
    generator, minutes = np.random.default_rng(0), np.arange(390)
    days = np.busday_offset("2024-02-12", np.arange(30)).astype("datetime64[m]")
    opens = np.where(np.arange(30) < 20, 870, 810)
    times = (days[:, None] + (opens[:, None] + minutes + 1).astype("timedelta64[m]")).ravel()
    sizes = np.tile(np.where(minutes < 30, 3.0, 1.0), 30)
    sizes[::390] = 14
    values = 500 * np.exp(np.cumsum(3e-4 * sizes * generator.normal(size=len(times))))
    return values, *replay_series("price", values, times)


def test_an_ordinary_open_neither_breaches_nor_counts_as_drift(trading_days):
    values, batch, forecaster = trading_days
    opens = np.arange(2, 30) * 390
    assert ((batch.lower[opens - 1, 0, 2] < values[opens]) & (values[opens] < batch.upper[opens - 1, 0, 2])).all()
    assert batch.membership[opens].mean() > 0.5
    assert forecaster.drift_events <= 1  # the first days cannot know the busy half hour


def test_volatility_follows_the_time_of_day(trading_days):
    values, batch, _ = trading_days
    by_minute = (batch.volatility / values).reshape(30, 390)[15:].mean(axis=0) / 3e-4
    assert by_minute[2:28].mean() == pytest.approx(3, rel=0.25)
    assert by_minute[45:380].mean() == pytest.approx(1, rel=0.15)


def test_a_seasonal_price_index():
    values = make_series("inflation", 240)
    batch, _ = replay_series("inflation", values, horizons=(1, 12))
    assert compute_error_ratio(batch, values, start=60) < 0.55
    assert compute_error_ratio(batch, values, k=1, horizon=12, start=60) < 0.3


def test_a_year_on_year_rate_drops_when_a_shock_leaves_the_year():
    monthly = np.random.default_rng(0).normal(0.2, 0.2, 132)
    monthly[120] = 4.0
    rates = np.convolve(monthly, np.ones(12), "valid")
    batch, _ = replay_series("inflation", rates)
    assert batch.point[-1, 0] - rates[-1] == pytest.approx(-3.8, abs=0.6)


def test_real_core_inflation_beats_no_change():
    index, times = split_values_and_times(core_cpi.load()["CPILFESL"])
    rates = 100 * (index[12:] / index[:-12] - 1)
    assert compute_error_ratio(replay_series("inflation", rates, times[12:])[0], rates, start=100) < 0.85


def test_intervals_from_a_few_dozen_points_cover():
    runs = [make_series("inflation", 40, seed) for seed in range(60)]
    covered = [compute_coverage(replay_series("inflation", values)[0], values, start=12) for values in runs]
    assert np.mean(covered, axis=0) == pytest.approx(LEVELS, abs=0.1)


def test_weekly_stocks_follow_their_trend_and_yearly_cycle():
    values = make_series("inventory", 600)
    batch, _ = replay_series("inventory", values, horizons=(1, 26))
    assert compute_error_ratio(batch, values, start=200) < 0.42
    assert compute_error_ratio(batch, values, k=1, horizon=26, start=200) < 0.2


def test_intermittent_demand_adds_up_and_is_never_negative():
    values = make_series("demand", 1000)
    values[::97] = -2  # more returns than sales
    batch, _ = replay_series("demand", values, horizons=(1, 7))
    assert (batch.lower >= 0).all()
    assert batch.point[:, 0].sum() == pytest.approx(values.clip(0).sum(), rel=0.08)
    assert (compute_coverage(batch, values.clip(0)) > np.array(LEVELS) - 0.01).all()
    assert batch.upper[100:, 0, 2].max() < 3 * values.max()


def test_a_demand_forecast_of_zero_does_not_rule_out_a_sale():
    values = make_series("demand", 1000)
    assert (compute_coverage(replay_series("demand", values, model="naive")[0], values) > np.array(LEVELS) - 0.02).all()


def test_busy_demand_follows_the_weekdays():
    values = np.random.default_rng(0).poisson(np.tile([20, 20, 20, 30, 60, 90, 10], 100)) * 1.0
    batch, _ = replay_series("demand", values)
    assert compute_error_ratio(batch, values, start=200) < 0.2
    assert compute_coverage(batch, values, start=200) == pytest.approx(LEVELS, abs=0.07)


def test_a_period_out_of_stock_is_not_zero_demand():
    values = np.append(np.random.default_rng(0).poisson(10, 100), np.zeros(20))
    batch = Forecaster(kind="demand").update(["a"] * 120, make_times("demand", 120), values, out_of_stock=values == 0)
    assert batch.seq[-1] == 120 and batch.value[-1] == 0
    assert batch.point[-1, 0] == pytest.approx(10, abs=1.5)
    assert batch.target[-1, 0] == make_times("demand", 121)[-1]


def test_a_forecast_is_scored_only_when_its_outcome_arrives():
    forecaster, values = Forecaster(kind="price", horizons=(1, 10)), make_series("price", 25)
    batch = forecaster.update(["a"] * 25, make_times("price", 25), values)
    scores = forecaster.scores(recent=False)
    assert scores["outcomes"].tolist() == [[24, 15]]
    assert scores["rmse"][0, 1] == pytest.approx(np.sqrt(np.mean((values[10:] - batch.point[:-10, 1]) ** 2)))
    assert scores["coverage"][0, 1] == pytest.approx(compute_coverage(batch, values, k=1, horizon=10))


@pytest.mark.parametrize(("step", "cycle", "closed", "mean"), [("D", 7, 1, 100), ("h", 24, 15, 20)])
def test_closed_periods_do_not_bias_the_intervals_of_open_ones(step, cycle, closed, mean):
    t = np.arange(2500)
    values = np.random.default_rng(0).poisson(mean * (t % cycle >= closed)) * 1.0
    batch, _ = replay_series("demand", values, times=np.datetime64("2024-01-07", step) + t)
    origins = np.flatnonzero(values[1501:] > 0) + 1500
    lower, upper, outcomes = batch.lower[origins, 0, 1], batch.upper[origins, 0, 1], values[origins + 1]
    assert np.median(lower) == pytest.approx(mean - 2 * mean**0.5, rel=0.15)
    assert np.mean((lower <= outcomes) & (outcomes <= upper)) == pytest.approx(0.95, abs=0.03)


def test_rare_restocking_jumps_are_covered():
    values = 200 - np.arange(2000) % 23 * 8 + np.random.default_rng(0).normal(size=2000)
    batch, _ = replay_series("inventory", values, make_times("price", 2000))
    assert compute_coverage(batch, values, start=500)[1:] == pytest.approx(LEVELS[1:], abs=0.015)


def test_smooth_demand_is_covered_far_ahead():
    values = 1000 + np.random.default_rng(0).normal(size=6000).cumsum()
    assert compute_coverage(replay_series("demand", values, horizons=(30,))[0], values, horizon=30) == pytest.approx(
        LEVELS, abs=0.07
    )
