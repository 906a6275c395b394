import numpy as np
import pandas as pd
import pytest

from tests.pipelines.event_time.feeds import (
    get_stored_values,
    list_messages,
    list_reasons,
    make_daily_rows,
    make_heartbeat,
    make_pipeline,
    make_rescale,
    make_reset,
    make_ticks,
)
from tests.pipelines.event_time.test_properties import run_in_batches
from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.calendars.bar_grid import BarGrid
from tickcast.pipelines.event_time.open_bars import OpenBars
from tickcast.pipelines.event_time.zero_fill import CHUNK_SIZE
from tickcast.pipelines.pipeline import ProcessResult


def process_and_finish(pipeline, *rows, **extra):
    return ProcessResult.join([pipeline.process(make_ticks(*rows, **extra)), pipeline.finish()])


def test_a_bar_keeps_its_ticks_columns():
    forecaster = make_pipeline(every="1m").forecaster
    bars = OpenBars(forecaster.settings.traits, BarGrid(forecaster.settings), forecaster.table)
    make_time = "2024-01-01T10:00:{}".format
    bars.add_ticks(
        make_ticks(("a", make_time(20), 5), ("a", make_time(50), 4), volume=[1, np.nan], **{"covariate:x": [7, np.nan]})
    )
    bars.merge_ticks()
    bars.add_ticks(
        make_ticks(
            ("a", make_time(10), 3),
            ("a", make_time(30), 8),
            volume=[2.0, 4],
            high=[np.nan, 9],
            out_of_stock=[True, False],
        )
    )
    bar = bars.pop_bars(np.arange(len(bars.merge_ticks())))
    assert (bar.time.tolist(), bar.value.tolist()) == ([pd.Timestamp(make_time("00"))], [4])
    assert {name: column.item() for name, column in bar.extra.items()} == {
        "open": 3,
        "high": 9,
        "low": 3,
        "volume": 7,
        "realized_variance": pytest.approx(
            np.log(4 / 5) ** 2 + np.log(9 / 8) ** 2 / 2  # the late ticks add a range, but no return
        ),
        "out_of_stock": True,
        "covariate:x": 7,
    }


def test_a_bar_takes_ticks_until_its_grace_ends_and_any_series_closes_it():
    pipeline, make_time = make_pipeline(every="1m", grace="10s"), "2024-01-01T10:{}".format
    assert not pipeline.process(
        make_ticks(("a", make_time("00:30"), 1), ("b", make_time("01:09"), 5), ("a", make_time("00:59"), 2))
    ).forecasts
    result = pipeline.process(make_ticks(("b", make_time("01:10"), 6), ("a", make_time("00:59"), 3)))
    assert (list_messages(result), list_reasons(result)) == ([("a", make_time("00"), 2)], ["late"])
    assert list_messages(pipeline.finish()) == [("b", make_time("01"), 6)]


def test_days_are_local_across_a_clock_change():
    hours = [("a", hour, 1) for hour in np.arange("2024-03-09T05", "2024-03-12T04", dtype="datetime64[h]")]
    result = process_and_finish(make_pipeline("demand", every="1d", timezone="America/New_York"), *hours)
    assert list_messages(result) == [
        ("a", "2024-03-09T05:00", 24),
        ("a", "2024-03-10T05:00", 23),
        ("a", "2024-03-11T04:00", 24),
    ]


def test_months_and_quarters():
    days = make_daily_rows("a", "2024-01-01", [1] * 182)
    assert process_and_finish(make_pipeline("demand", every="1mo"), *days).forecasts.value.tolist() == [
        31,
        29,
        31,
        30,
        31,
        30,
    ]
    quarters = process_and_finish(
        make_pipeline("inventory", every="1q"), *make_daily_rows("a", "2024-01-01", range(182))
    )
    assert list_messages(quarters) == [("a", "2024-01-01", 90), ("a", "2024-04-01", 181)]
    assert quarters.forecasts.target[0, 0] == np.datetime64("2024-04-01")


def test_a_heartbeat_fills_empty_demand_but_not_other_kinds():
    rows = ("a", "2024-01-01T10:00", 3), make_heartbeat("2024-01-04T01:00")
    pipeline = make_pipeline("demand", every="1d")
    assert pipeline.process(make_ticks(*rows)).forecasts.value.tolist() == [3, 0, 0]
    assert (pipeline.forecaster.series, len(pipeline.finish().forecasts)) == (["a"], 0)
    assert make_pipeline("inventory", every="1d").process(make_ticks(*rows)).forecasts.value.tolist() == [3]


def test_a_calendars_closed_days_are_not_filled():
    sales = ("a", "2024-03-27T12:00", 3), ("a", "2024-03-30T12:00", 1), ("a", "2024-04-02T12:00", 4)
    result = process_and_finish(make_pipeline("demand", every="1d", calendar="XNYS"), *sales)
    assert [time[5:] for _, time, _ in list_messages(result)] == ["03-27", "03-28", "03-30", "04-01", "04-02"]


def test_late_demand_revises_its_bar_even_before_the_series_began():
    pipeline = make_pipeline("demand", every="1d")
    pipeline.process(make_ticks(*make_daily_rows("a", "2024-01-03", [1, 1, 1]), make_heartbeat("2024-01-06T01:00")))
    result = pipeline.process(make_ticks(("a", "2024-01-04T09:00", 5), ("a", "2024-01-01", 2), ("b", "2024-01-04", 7)))
    assert result.forecasts.revised.tolist() == [True, True, True, False, False]
    assert list(get_stored_values(pipeline, "a").values()) == [2, 0, 1, 6, 1]
    assert get_stored_values(pipeline, "b") == {"2024-01-04": 7, "2024-01-05": 0}
    assert list_reasons(pipeline.process(make_ticks(("c", "1970-01-01", 1)))) == ["too_old"]


def test_late_demand_does_not_turn_a_stockout_into_an_observation():
    pipeline, sales = make_pipeline("demand", every="1d"), make_daily_rows("a", "2024-01-01", [4, 1, 5, 6])
    result = process_and_finish(pipeline, *sales, sales[1], out_of_stock=[False, True, False, False, False])
    assert (len(result.forecasts), result.skipped) == (4, {"out_of_stock": 1})
    assert list(get_stored_values(pipeline, "a").values()) == [4, 5, 6]


def test_a_far_future_tick_closes_no_bar_at_any_position():
    sales = make_daily_rows("a", "2024-01-01", [1, 2, 3, 4])
    for future_row in ("b", "2042-01-01", 9), make_heartbeat("2042-01-01"):
        for index in range(5):
            result = process_and_finish(make_pipeline("demand", every="1d"), *sales[:index], future_row, *sales[index:])
            assert (result.forecasts.value.tolist(), list_reasons(result)) == ([1, 2, 3, 4], ["gap"])


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Tokyo"])
@pytest.mark.parametrize(("grace", "closed_count"), [(None, 9), ("4h", 9), ("2d", 7)])
def test_a_date_only_tick_closes_every_earlier_day(timezone, grace, closed_count):
    midnights = pd.date_range("2024-01-01", periods=10, tz=timezone).tz_convert(None).to_numpy()
    pipeline = make_pipeline("demand", every="1d", timezone=timezone, grace=grace)
    result = pipeline.process(make_ticks(*[("a", time, 10) for time in midnights]))
    assert result.forecasts.value.tolist() == [10] * closed_count


def test_a_midnight_among_times_of_day_keeps_the_grace():
    rows = ("a", "2024-01-01T22:00", 1), ("a", "2024-01-02T00:00", 1), ("a", "2024-01-01T23:00", 1)
    assert not make_pipeline("demand", every="1d", grace="4h").process(make_ticks(*rows)).forecasts


@pytest.mark.parametrize(
    ("every", "frequency", "last", "is_finished"),
    [
        ("1w", "D", "2024-07-29", False),
        ("1w", "D", "2024-08-03", False),
        ("1w", "D", "2024-08-04", True),
        ("1w", "B", "2024-08-02", True),
        ("1w", "W-MON", "2024-07-29", True),
        ("1mo", "D", "2024-06-12", False),
        ("1mo", "D", "2024-02-29", True),
        ("1mo", "MS", "2024-07-01", True),
        ("1d", "h", "2024-01-09T11:00", False),
    ],
)
def test_only_a_finished_last_bar_of_demand_is_learned(every, frequency, last, is_finished):
    pipeline, times = make_pipeline("demand", every=every), pd.date_range("2024-01-01", last, freq=frequency).to_numpy()
    result = process_and_finish(pipeline, *[("a", time, 1) for time in times])
    assert (result.forecasts.value.sum() == len(times)) == is_finished
    assert result.skipped == ({} if is_finished else {"unfinished_bar": 1})


@pytest.mark.parametrize(
    ("every", "frequency", "first", "is_finished"),
    [
        ("1w", "D", "2024-01-07", False),
        ("1w", "D", "2024-01-02", False),
        ("1w", "B", "2024-01-05", False),
        ("1w", "B", "2024-01-03", False),
        ("1w", "D", "2024-01-01", True),
        ("1w", "W-SUN", "2024-01-07", True),
        ("1mo", "D", "2024-01-12", False),
        ("1mo", "W-MON", "2024-01-15", False),
        ("1mo", "W-SUN", "2024-01-07", True),
        ("1mo", "B", "2023-12-01", True),
        ("1mo", "ME", "2024-01-31", True),
        ("1d", "h", "2024-03-28T15:00", False),
    ],
)
def test_only_a_finished_first_bar_of_demand_is_learned(every, frequency, first, is_finished):
    times = pd.date_range(first, "2024-03-31T23:00", freq=frequency).to_numpy()
    ticks = make_ticks(*[(series, time, 1) for time in times for series in "ab"])
    expected = run_in_batches(ticks, [], kind="demand", every=every)
    assert (expected.forecasts.time[0] <= times[0]) == is_finished
    assert expected.skipped == ({} if is_finished else {"unfinished_bar": 2})
    result = run_in_batches(ticks, [1, 2, 3, 9, 40], restart=True, kind="demand", every=every)
    assert (list_messages(result), result.skipped) == (list_messages(expected), expected.skipped)


def test_the_first_bar_of_sparse_sales_is_learned():
    sales = [("a", time, 1) for time in ("2024-01-04T15:10", "2024-01-06T11:45", "2024-01-08T09:30")]
    assert make_pipeline("demand", every="1w").process(make_ticks(*sales)).forecasts.value.tolist() == [2]


def test_a_backfill_completes_a_withheld_first_bar():
    pipeline, days = make_pipeline("demand", every="1w"), make_daily_rows("a", "2024-01-01", [1] * 15)
    pipeline.process(make_ticks(("b", "2024-01-07", 5), *days[6:], ("a", "2024-01-07", 10)))
    assert (get_stored_values(pipeline, "a"), get_stored_values(pipeline, "b")) == (
        {"2024-01-08": 7},
        {"2024-01-08": 0},
    )
    pipeline.process(make_ticks(*days[:6]))
    assert get_stored_values(pipeline, "a") == {"2024-01-01": 17, "2024-01-08": 7}
    assert get_stored_values(pipeline, "b") == {"2024-01-01": 5, "2024-01-08": 0}


def test_an_unfinished_bar_continues_when_the_input_grows():
    pipeline, days = make_pipeline("demand", every="1w"), make_daily_rows("a", "2024-01-01", [1] * 21)
    assert process_and_finish(pipeline, *days[:15]).forecasts.value.tolist() == [7, 7]
    assert list_messages(process_and_finish(pipeline, *days[15:])) == [("a", "2024-01-15", 7)]


@pytest.mark.parametrize(("value", "learned"), [(40, [40, 0, 0]), (0, [0, 0, 0]), (-1, [])])
def test_an_out_of_stock_flag_holds_until_a_sale_or_a_cleared_flag(value, learned):
    pipeline = make_pipeline("demand", every="1d")
    rows = (
        *make_daily_rows("a", "2024-01-01", [50, 50, 3]),
        ("a", "2024-01-10", value),
        make_heartbeat("2024-01-13T01:00"),
    )
    result = process_and_finish(pipeline, *rows, out_of_stock=[False, False, True, False, False])
    assert (len(result.forecasts), list(get_stored_values(pipeline, "a").values())) == (12, [50, 50, *learned])


def test_a_late_sale_ends_a_held_flag():
    pipeline = make_pipeline("demand", every="1d")
    rows = *make_daily_rows("a", "2024-01-01", [50, 3]), make_heartbeat("2024-01-06T01:00"), ("a", "2024-01-05", 9)
    process_and_finish(
        pipeline, *rows, make_heartbeat("2024-01-07T01:00"), out_of_stock=[False, True, False, False, False]
    )
    assert get_stored_values(pipeline, "a") == {"2024-01-01": 50, "2024-01-05": 9, "2024-01-06": 0}


def test_the_last_sale_of_a_sparse_series_is_kept():
    sales = [("a", day, 1) for day in ("2024-01-01", "2024-02-20", "2024-03-15", "2024-05-10")]
    result = process_and_finish(make_pipeline("demand", every="1d"), *sales)
    assert (len(result.forecasts), result.forecasts.value.sum(), result.rejects) == (131, 4, [])


def test_a_tick_that_is_only_early_waits_for_its_bar():
    sales = make_daily_rows("a", "2024-01-01", [1] * 9)
    result = process_and_finish(make_pipeline("demand", every="1d"), *sales[:2], ("a", "2024-01-08", 5), *sales[2:])
    assert (result.forecasts.value.tolist(), result.rejects) == ([1] * 7 + [6, 1], [])


def test_open_bars_are_rescaled_and_a_reset_closes_them():
    make_time = "2024-01-01T10:00:{}".format
    rows = (
        ("a", make_time(10), 100),
        ("a", make_time(20), 104),
        make_rescale("a", 0.5),
        make_reset("a"),
        ("a", make_time(30), 7),
    )
    forecasts = process_and_finish(make_pipeline(every="1m"), *rows).forecasts
    assert (forecasts.value.tolist(), forecasts.seq.tolist()) == ([52, 7], [1, 1])


def test_a_long_gap_is_filled_in_bounded_parts():
    pipeline, names = make_pipeline("demand", every="1h"), np.array([f"p{n}" for n in range(500)], object)
    pipeline.process(Ticks(names, np.full(500, "2024-01-01", TIME), np.ones(500)))
    sizes = [len(part.forecasts) for part in pipeline.process_in_parts(make_ticks(make_heartbeat("2024-01-21T00:01")))]
    assert sum(sizes) == 500 * 20 * 24
    assert max(sizes) <= 2 * CHUNK_SIZE


def test_a_gap_past_the_limit_is_missing_and_not_zero():
    sales = [("a", time, 1) for time in ("2024-01-01", "2024-02-01T00:00:10", "2024-02-01T00:02")]
    result = process_and_finish(make_pipeline("demand", every="1m"), *sales)
    assert (result.forecasts.value.tolist(), result.skipped) == ([1, 1, 0, 1], {"unfilled_gap": 1})


def test_a_late_stock_level_revises_its_bar_only_if_it_is_the_latest():
    pipeline, make_time = make_pipeline("inventory", every="1h"), "2024-01-01T{}".format
    pipeline.process(
        make_ticks(("a", make_time("10:10"), 5), ("a", make_time("10:40"), 3), ("a", make_time("11:10"), 9))
    )
    result = pipeline.process(
        make_ticks(("a", make_time("10:20"), 4), ("a", make_time("10:50"), 2), ("a", make_time("10:45"), 7))
    )
    assert (list_messages(result), result.skipped) == ([("a", make_time("10:00"), 2)], {"superseded": 2})
