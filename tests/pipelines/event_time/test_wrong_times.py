"""Recovery from short runs of wrong times."""

import numpy as np
import pytest

from tests.pipelines.event_time.feeds import get_stored_values, list_reasons, make_daily_rows, make_pipeline, make_ticks
from tests.pipelines.event_time.test_properties import STREAMS, restart_pipeline, run_in_batches

DAY = np.timedelta64(1, "D")
DAILY_STREAMS = [(kind, every and "1d") for kind, every in STREAMS]


def shift_times(rows, start, length, offset):
    return [(name, time + offset * (start <= i < start + length), value) for i, (name, time, value) in enumerate(rows)]


@pytest.mark.parametrize("years", [1, 18, -10])
@pytest.mark.parametrize(("start", "length"), [(0, 1), (0, 2), (0, 5), (1, 2), (4, 9), (70, 2), (70, 3), (70, 40)])
@pytest.mark.parametrize(("kind", "every"), DAILY_STREAMS)
def test_a_series_recovers_from_a_run_of_mistyped_years(kind, every, start, length, years):
    rows = shift_times(make_daily_rows("a", "2024-01-01", range(1, 141)), start, length, years * 365 * DAY)
    pipeline = make_pipeline(kind, every=every)
    pipeline.process(make_ticks(*rows[:130]))
    result = pipeline.process(make_ticks(*rows[130:]))
    assert (len(result.forecasts), result.rejects, result.forecasts.revised.any()) == (10, [], False)
    observations = get_stored_values(pipeline, "a")
    assert max(observations) == str(rows[-2 if every else -1][1])
    assert len(observations) <= len(rows)
    if start == 70:
        assert {*range(1, start + 1), *range(start + length + 1, 140)} <= set(observations.values())


@pytest.mark.parametrize("every", [None, "1m"])
def test_a_price_recovers_from_a_wrong_day(every):
    minutes = np.datetime64("2024-01-01T10:00") + np.arange(60) * np.timedelta64(1, "m")
    rows = shift_times([("a", time, value) for value, time in enumerate(minutes)], 20, 3, 3 * DAY)
    pipeline = make_pipeline(every=every)
    result = pipeline.process(make_ticks(*rows))
    pipeline.finish()
    assert sorted(list_reasons(result)) == ["forgotten"] * 3 + ["late"] * 3
    assert list(get_stored_values(pipeline, "a").values()) == [*range(20), *range(26, 60)]


def test_a_rollback_forecasts_as_if_the_wrong_ticks_had_never_come():
    rows, settings = make_daily_rows("a", "2024-01-01", np.random.default_rng(0).normal(100, 1, 100)), {"model": "auto"}
    pipeline = make_pipeline(**settings)
    before = pipeline.process(make_ticks(*rows[:80], *make_daily_rows("a", "2042-03-21", [500, 600]))).forecasts
    after = restart_pipeline(pipeline, settings).process(make_ticks(*rows[80:])).forecasts
    expected = make_pipeline(**settings).process(make_ticks(*rows)).forecasts
    np.testing.assert_allclose(after.upper, expected.upper[80:])
    assert (after.seq[0], after.epoch[0] != before.epoch[0]) == (1, True)


@pytest.mark.parametrize(("kind", "every"), DAILY_STREAMS)
def test_batches_and_restarts_do_not_change_a_recovery(kind, every):
    rows = shift_times(make_daily_rows("a", "2024-01-01", range(1, 41)), 3, 6, 3650 * DAY)
    ticks = make_ticks(*[(series, *row[1:]) for row in shift_times(rows, 25, 3, 365 * DAY) for series in "ab"])
    expected = run_in_batches(ticks, [], kind=kind, every=every)
    result = run_in_batches(ticks, np.arange(0, len(ticks), 3), restart=True, kind=kind, every=every)
    for column in "series", "time", "value", "seq", "epoch", "point":
        np.testing.assert_array_equal(getattr(result.forecasts, column), getattr(expected.forecasts, column))
    assert sorted(result.rejects) == sorted(expected.rejects)


def test_a_backfill_of_an_outage_rolls_nothing_back():
    pipeline, rows = make_pipeline("inventory"), make_daily_rows("a", "2024-01-01", range(100))
    assert not pipeline.process(make_ticks(*rows[:30], *rows[90:], *rows[30:90])).rejects
    assert list(get_stored_values(pipeline, "a").values()) == list(range(100))


def test_bars_continue_after_a_real_gap_of_a_year():
    rows = *make_daily_rows("a", "2022-01-01", [1] * 100), *make_daily_rows("a", "2024-01-01", [2] * 100)
    result = run_in_batches(make_ticks(*rows), [], kind="inventory", every="1d")
    assert (len(result.forecasts), result.rejects) == (200, [])


def make_rows(weekmask, count):
    return [("a", day, i + 1) for i, day in enumerate(np.busday_offset("2024-01-01", range(count), weekmask=weekmask))]


@pytest.mark.parametrize(("length", "days"), [(2, 31), (3, 30), (9, 61), (5, 274)])
@pytest.mark.parametrize("weekmask", ["1111111", "1111100"])
@pytest.mark.parametrize("every", [None, "1d"])
@pytest.mark.parametrize("kind", ["inventory", "demand"])
def test_a_series_recovers_from_a_run_of_mistyped_months(kind, every, weekmask, length, days):
    for start in range(20, 25):
        rows = shift_times(make_rows(weekmask, start + length + 6), start, length, days * DAY)
        pipeline = make_pipeline(kind, every=every)
        assert set(list_reasons(pipeline.process(make_ticks(*rows[:-2])))) - {"gap"} == {"forgotten"}
        result = pipeline.process(make_ticks(*rows[-2:]))
        assert (result.rejects, result.forecasts.revised.any()) == ([], False)
        pipeline.finish()
        observations = {day: value for day, value in get_stored_values(pipeline, "a").items() if value}
        assert observations == {str(day): value for _, day, value in rows[:start] + rows[start + length :]}


@pytest.mark.parametrize("weekmask", ["1111111", "1111100"])
@pytest.mark.parametrize("live_count", [2, 3, 6])
@pytest.mark.parametrize("every", [None, "1d"])
def test_a_backfill_after_a_few_live_ticks_rolls_nothing_back(every, live_count, weekmask):
    for start in range(20, 25):
        pipeline, rows = make_pipeline("inventory", every=every), make_rows(weekmask, 50 + live_count)
        assert not pipeline.process(make_ticks(*rows[:start], *rows[50:], *rows[start:50])).rejects
        pipeline.finish()
        assert list(get_stored_values(pipeline, "a").values()) == list(range(1, len(rows) + 1))
