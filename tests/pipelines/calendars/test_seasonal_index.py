from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from tests.pipelines.event_time.feeds import format_time, make_pipeline
from tickcast.pipelines.batches import TIME
from tickcast.pipelines.calendars.bar_grid import BarGrid
from tickcast.pipelines.calendars.dates import get_first_day, get_month, get_weekday
from tickcast.pipelines.calendars.time_zones import load_zone_table, to_local, to_utc
from tickcast.pipelines.settings.durations import DAY, HOUR
from tickcast.pipelines.settings.time import TimeSettings

NEW_YORK = "America/New_York"
ZONES = ["UTC", NEW_YORK, "Europe/London", "Asia/Kolkata", "America/Sao_Paulo", "Australia/Lord_Howe"]


def parse_local_times(index, zone="UTC"):
    return pd.DatetimeIndex(index).tz_localize(zone).tz_convert(None).to_numpy(TIME)


def compute_targets(times, **settings):
    forecaster = make_pipeline(**settings).forecaster
    return forecaster.update(np.full(len(times), "a"), times, np.ones(len(times))).target


def make_session_times(days, *hours, step="30min"):
    spans = [pd.date_range(f"{day} {start}", f"{day} {end}", freq=step) for day in days for start, end in hours]
    return np.concatenate(spans)


def test_calendar_arithmetic_agrees_with_numpy():
    days = np.arange("1600-01-01", "2400-01-01", 13, "datetime64[D]")
    for day, month in zip(days.astype(int), days.astype("datetime64[M]"), strict=True):
        assert get_month(day * DAY) == get_month(day * DAY + DAY - 1) == month.astype(int)
        assert get_first_day(month.astype(int)) == month.astype("datetime64[D]").astype(int)
    assert [get_weekday(day * DAY) for day in days.astype(int)[:50]] == [day.weekday() for day in days[:50].tolist()]


@pytest.mark.parametrize("name", ZONES)
def test_local_time_agrees_with_zoneinfo(name):
    table, zone = load_zone_table(name), ZoneInfo(name)
    near_changes = (table[0, 1:, None] + np.arange(-4, 5) * HOUR // 2).ravel()
    for time in [0, *near_changes.tolist()]:
        utc_time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=time)
        wall_time = utc_time.astimezone(zone).replace(fold=0)
        local = to_local(table, time)
        assert np.datetime64(local, "us") == np.datetime64(wall_time.replace(tzinfo=None))
        assert to_utc(table, local) == round(wall_time.timestamp()) * 10**6


@pytest.mark.parametrize("every", ["7m", "1h", "90m", "2h", "4h", "1d", "1w", "1mo", "1q"])
@pytest.mark.parametrize("zone", ZONES)
def test_every_time_lies_within_its_bar(zone, every):
    grid = BarGrid(TimeSettings(timezone=zone, every=every))
    times = np.arange("2017-01-01", "2018-01-01", 10, "datetime64[m]").astype(TIME).view(np.int64)
    times = np.random.default_rng(0).permutation(times)
    bars = grid.find_bars(times)
    assert ((grid.get_start_times(bars) <= times) & (times < grid.get_start_times(bars + 1))).all()


@pytest.mark.parametrize("zone", ["UTC", NEW_YORK, "Asia/Tokyo"])
@pytest.mark.parametrize("step", ["D", "B", "W-FRI", "MS", "ME", "BME", "BMS", "QS", "QE", "YE", "4h"])
def test_target_times_equal_the_next_observed_times(step, zone):
    times = parse_local_times(pd.date_range("2023-01-02", periods=60 if step[0] in "QY" else 480, freq=step), zone)
    targets, warm_up_count = compute_targets(times, timezone=zone, horizons=(1, 5)), 45
    np.testing.assert_array_equal(targets[warm_up_count:-1, 0], times[warm_up_count + 1 :])
    np.testing.assert_array_equal(targets[warm_up_count:-5, 1], times[warm_up_count + 5 :])


def test_the_thirtieth_differs_from_month_end_and_the_first_target_is_unknown():
    ends = compute_targets(parse_local_times(["2024-01-31", "2024-02-29"]))[:, 0]
    assert list(map(format_time, ends)) == ["NaT", "2024-03-31"]
    assert format_time(compute_targets(parse_local_times(["2024-03-30", "2024-04-30"]))[-1, 0]) == "2024-05-30"


def test_a_target_beyond_four_digit_years_is_unknown():
    targets = compute_targets(parse_local_times(["2000-01-01", "2020-01-01"]), horizons=(1, 1000))[-1]
    assert list(map(format_time, targets)) == ["2040-01-01", "NaT"]


def test_hourly_targets_run_through_both_clock_changes():
    times = parse_local_times(pd.date_range("2024-01-06", "2024-12-01", freq="h"))
    targets = compute_targets(times, timezone=NEW_YORK, horizons=(1, 48))
    np.testing.assert_array_equal(targets[200:-1, 0], times[201:])
    np.testing.assert_array_equal(targets[200:-48, 1], times[248:])


def test_intraday_targets_skip_nights_and_weekends():
    times = parse_local_times(
        make_session_times(pd.bdate_range("2024-03-04", "2024-03-19").date, ("09:30", "16:00")), NEW_YORK
    )
    targets = compute_targets(times, timezone=NEW_YORK, horizons=(1, 30))
    np.testing.assert_array_equal(targets[15:-1, 0], times[16:])
    np.testing.assert_array_equal(targets[15:-30, 1], times[45:])


def test_a_calendar_skips_holidays():
    days = parse_local_times(["2024-03-26", "2024-03-27", "2024-03-28"], NEW_YORK)
    assert (
        compute_targets(days, timezone=NEW_YORK, calendar="XNYS")[-1, 0]
        == parse_local_times(["2024-04-01"], NEW_YORK)[0]
    )
    assert compute_targets(days, timezone=NEW_YORK)[-1, 0] == parse_local_times(["2024-03-29"], NEW_YORK)[0]


def test_a_calendar_has_short_days_and_lunch_breaks():
    thanksgiving = [("2024-11-27", "15:30"), ("2024-11-29", "12:30"), ("2024-12-02", "15:30")]
    times = parse_local_times(
        np.concatenate([make_session_times([day], ("09:30", last)) for day, last in thanksgiving]), NEW_YORK
    )
    np.testing.assert_array_equal(compute_targets(times, calendar="XNYS", horizons=(9,))[1:-9, 0], times[10:])
    times = parse_local_times(
        make_session_times(["2024-03-01", "2024-03-04"], ("09:30", "11:00"), ("13:00", "14:30")), "Asia/Shanghai"
    )
    np.testing.assert_array_equal(compute_targets(times, calendar="XSHG")[1:-1, 0], times[2:])


def test_extended_hours_keep_their_own_hours_and_the_calendars_days():
    times = parse_local_times(
        make_session_times(["2024-03-27", "2024-03-28", "2024-04-01"], ("04:00", "19:30")), NEW_YORK
    )
    np.testing.assert_array_equal(compute_targets(times, timezone=NEW_YORK, calendar="XNYS")[33:-1, 0], times[34:])


def test_the_season_follows_local_time():
    times = parse_local_times(
        pd.date_range("2024-03-01", "2024-03-20", freq="D"), "Europe/Berlin"
    )  # 23:00 the day before, in UTC
    forecaster = make_pipeline(timezone="Europe/Berlin").forecaster
    forecaster.update(np.full(len(times), "a"), times, np.ones(len(times)))
    last = forecaster.seasonal_index.assign_seasonal_index(forecaster.window.read_observations(np.array([0])))[-1]
    assert (last["season_length"], last["interval"], last["closed_weekdays"]) == (7, DAY, 0)
    assert last["phase"] == pytest.approx(2.5 / 7)  # a Wednesday


@pytest.mark.parametrize(
    "settings",
    [
        {"timezone": "Mars/Olympus"},
        {"timezone": ""},
        {"every": "1 fortnight"},
        {"every": "0m"},
        {"every": "2y"},
        {"grace": "5s"},
        {"grace": "soon", "every": "1m"},
        {"max_gap": "0s"},
        {"calendar": "Narnia"},
        {"season": 0},
    ],
)
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))}: "):
        TimeSettings(**settings)
