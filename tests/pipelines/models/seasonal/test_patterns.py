"""Patterns that the default model must learn, each measured against the true mean."""

import holidays
import numpy as np
import pandas as pd
import pytest

from tests.pipelines.series import assert_usable, replay_series
from tickcast.pipelines import Forecaster


def make_index(frequency, length, start="2019-01-01"):
    return pd.date_range(start, periods=length, freq=frequency)


def compute_errors(kind, index, mean, horizon, noise=0.04, **settings):
    """Return each forecast's absolute distance from the true `mean`, by target time."""
    mean = np.asarray(mean, float)
    values = mean * (1 + np.random.default_rng(0).normal(0, noise, len(mean)))
    batch, _ = replay_series(kind, values, index.to_numpy(), horizons=(horizon,), **settings)
    assert_usable(batch)
    return pd.Series(np.abs(batch.point[:-horizon, 0] - mean[horizon:]), index[horizon:])


@pytest.mark.parametrize("kind", ["price", "inventory", "demand"])
@pytest.mark.parametrize("frequency", ["h", "15min"])
def test_the_daily_and_weekly_cycles_of_intraday_data(kind, frequency):
    per_day = len(pd.date_range("2019-01-01", "2019-01-02", freq=frequency)) - 1
    index = make_index(frequency, 42 * per_day)
    mean = (100 + 50 * np.sin(index.hour * np.pi / 12)) * np.where(index.day_of_week > 4, 0.5, 1)
    assert compute_errors(kind, index, mean, per_day)["2019-02-01":].mean() < 4  # the deviation of the noise


@pytest.mark.parametrize(("frequency", "season"), [("D", 10), ("h", 30), ("W", 4), ("MS", 5)])
def test_season_is_honoured_for_prices(frequency, season):
    index = make_index(frequency, 20 * season)
    mean = 100 + 30 * (np.arange(len(index)) % season < 2)
    assert compute_errors("price", index, mean, 3, noise=0.01, season=season)[-5 * season :].mean() < 1.5


def test_a_multiplicative_season_with_growth():
    index = make_index("MS", 96)
    mean = 100 * 1.015 ** np.arange(96) * (1 + 0.4 * np.sin(index.month * np.pi / 6))
    assert (compute_errors("demand", index, mean, 12, noise=0.02) / mean[12:])[-24:].mean() < 0.08  # 5 months of growth


def test_month_ends():
    index = make_index("D", 500)
    errors = compute_errors("demand", index, np.where(index.is_month_end, 300, 100), 7)["2020":]
    assert errors[errors.index.is_month_end].mean() < 40


def test_a_yearly_peak_and_closure_without_the_holidays_setting():
    index = make_index("D", 1461)
    mean = np.select([(index.month == 12) & (index.day == 25), (index.month == 12) & (index.day > 14)], [0, 250], 100)
    errors = compute_errors("demand", index, mean, 14)
    assert errors["2022-12-16":"2022-12-23"].mean() < 40
    assert errors["2022-12-25"] < 75


def test_moving_holidays():
    index = make_index("D", 1200)
    closures = list(holidays.country_holidays("TR", years=range(2019, 2023)))
    is_closed = index.isin(pd.to_datetime(closures))
    with_setting, without = (
        compute_errors("demand", index, np.where(is_closed, 10, 100), 7, holidays=region)[is_closed[7:]]["2021":].mean()
        for region in ("TR", None)
    )
    assert with_setting < 25 and with_setting < without / 2


@pytest.mark.parametrize(("region", "cause"), [("XX", "is unknown"), ("DE-XX", "has no subdivision")])
def test_an_unknown_holiday_region_is_refused(region, cause):
    with pytest.raises(ValueError, match=f"holidays: .*{cause}"):
        Forecaster(kind="demand", holidays=region)


@pytest.mark.parametrize(
    ("before", "after", "spike", "limit"),
    [(100, 100, 10_000, 5), (100, 300, 300, 15), (100, 0, 0, 2), (0, 100, 100, 8)],
)
def test_demand_after_a_spike_a_level_shift_a_discontinuation_and_a_relaunch(before, after, spike, limit):
    mean = np.r_[np.full(200, 100), np.full(100, before), spike, np.full(70, after)]
    assert compute_errors("demand", make_index("D", len(mean)), mean, 7)[-28:].mean() < limit


def test_missing_days_do_not_shift_the_weekly_cycle():
    index = make_index("D", 400)
    index = index[np.random.default_rng(1).random(400) > 0.03]
    mean = np.where(index.day_of_week == 4, 200, 100)
    errors = compute_errors("demand", index, mean, 1)[np.diff(index.to_numpy()) == np.timedelta64(1, "D")]
    assert errors[-150:].mean() < 4
