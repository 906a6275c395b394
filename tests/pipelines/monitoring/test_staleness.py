import numpy as np
import pytest

from tickcast.pipelines.batches import Ticks
from tickcast.pipelines.settings.event_rules import EventRules

from .monitored_pipeline import DAY, MINUTE, START, MonitoredPipeline, make_grid_ticks


def format_time(time):
    return f"{time.astype('datetime64[s]')}Z"


@pytest.mark.parametrize("unit", ["s", "m", "h", "D", "W"])
def test_a_series_is_stale_three_of_its_own_steps_after_its_tick_was_due(unit):
    times, values = START + np.arange(40) * np.timedelta64(1, unit), np.ones((40, 3))
    values[20:23, 0] = values[20:30, 1] = np.nan
    fired, resolved = MonitoredPipeline().process_ticks(make_grid_ticks(values, times)).list_events("stale")
    assert (fired.series, fired.severity, fired.time) == ("s1", "warning", format_time(times[23]))
    assert (resolved.state, resolved.id, resolved.time) == ("resolved", fired.id, format_time(times[30]))


def test_a_monthly_series_is_not_stale_beside_daily_ones_until_it_misses_months():
    days = START + np.arange(900) * DAY
    values = np.ones((900, 2))
    values[days != days.astype("datetime64[M]"), 1] = values[700:, 1] = np.nan
    ticks, monitored = make_grid_ticks(values, days), MonitoredPipeline(kind="inflation")
    assert not monitored.process_ticks(ticks[ticks.time < days[780]]).list_events("stale")
    assert [event.series for event in monitored.process_ticks(ticks[ticks.time >= days[780]]).list_events("stale")] == [
        "s1"
    ]


def test_nights_weekends_and_unannounced_holidays_make_nothing_stale():
    days = np.busday_offset("2024-01-01", [0, 1, 2, 3, 4, 5, 8, 9, 17, 18]).astype("datetime64[us]")
    times = (days[:, None] + (570 + np.arange(60)) * MINUTE).ravel()
    assert not MonitoredPipeline().process_ticks(make_grid_ticks(np.ones((len(times), 5)), times)).list_events("stale")


def test_irregular_trades_are_checked_against_their_own_gaps():
    rng, series_count = np.random.default_rng(0), 200
    rates = np.geomspace(1, 300, series_count)
    seconds = [rng.exponential(rate, int(20_000 / rate) + 200).cumsum() for rate in rates]
    seconds = [arrivals[arrivals < (10_000 if i == 100 else 20_000)] for i, arrivals in enumerate(seconds)]
    names = np.concatenate([np.full(len(arrivals), f"s{i}", object) for i, arrivals in enumerate(seconds)])
    times = START + (np.concatenate(seconds) * 1e6).astype("timedelta64[us]")
    fired = (
        MonitoredPipeline()
        .process_ticks(Ticks(names, times, np.ones(len(times)))[np.argsort(times)])
        .list_events("stale", state="firing")
    )
    assert "s100" in [event.series for event in fired]
    assert len(fired) <= len(times) / 20_000


@pytest.mark.parametrize(("step", "seconds"), [(MINUTE, 60), (DAY, 86_400)])
def test_a_stopped_feed_is_checked_by_the_wall_clock(step, seconds):
    monitored = MonitoredPipeline().process_ticks(make_grid_ticks(np.ones(20), START + np.arange(20) * step))
    assert not monitored.list_events(silence_seconds=3.9 * seconds)
    assert [event.type for event in monitored.list_events(silence_seconds=4.1 * seconds)] == ["stale"]


def test_a_series_that_stops_again_during_its_cooldown_is_reported_after_it():
    times, values = START + np.arange(80) * MINUTE, np.ones((80, 2))
    values[20:30, 1] = values[31:, 1] = np.nan
    events = (
        MonitoredPipeline(EventRules(cooldown=20))
        .process_ticks(make_grid_ticks(values, times))
        .list_events("stale", state="firing")
    )
    assert [event.time for event in events] == [format_time(times[23]), format_time(times[50])]


def test_ticks_under_the_threshold_keep_a_series_fresh():
    values = 100 + np.arange(400)[:, None] % 2 * np.ones(2)
    values[50:, 1] = 100
    assert not MonitoredPipeline(threshold=0.005).process_ticks(make_grid_ticks(values)).list_events("stale")


@pytest.mark.parametrize("days", [[7000], [0, 365]], ids=["first time", "second time"])
@pytest.mark.parametrize("index", [0, 30])
def test_a_series_dated_far_ahead_masks_no_stale_series(index, days):
    times, values = START + np.arange(40) * MINUTE, np.ones((40, 2))
    values[20:, 1] = np.nan
    ticks = make_grid_ticks(values, times)
    future_ticks = Ticks(np.full(len(days), "stray", object), START + np.array(days) * DAY, np.ones(len(days)))
    events = (
        MonitoredPipeline().process_ticks(Ticks.join([ticks[:index], future_ticks, ticks[index:]])).list_events("stale")
    )
    assert [(event.series, event.time) for event in events] == [("s1", format_time(times[23]))]
