import numpy as np

from tests.pipelines.event_time.feeds import (
    get_stored_values,
    list_messages,
    list_reasons,
    make_daily_rows,
    make_heartbeat,
    make_pipeline,
    make_rescale,
    make_ticks,
)

DAYS = make_daily_rows("a", "2024-01-01", [1, 2, 3, 4, 5, 6])


def test_history_publishes_its_last_forecast_and_skips_covered_live_ticks():
    pipeline = make_pipeline()
    assert list_messages(pipeline.seed(make_ticks(*DAYS[3::-1]))) == [("a", "2024-01-04", 4)]
    result = pipeline.process(make_ticks(DAYS[1], make_rescale("a", 2, "2024-01-02"), *DAYS[2:]))
    assert (result.forecasts.seq.tolist(), result.skipped, result.rejects) == ([5, 6], {"in_history": 4}, [])


def test_ids_decide_among_trades_at_historys_last_time():
    pipeline = make_pipeline()
    pipeline.seed(make_ticks(*DAYS[:2], id=["1", "2"]))
    assert len(pipeline.process(make_ticks(DAYS[1], DAYS[1], id=["2", "3"])).forecasts) == 1


def test_a_period_of_the_history_can_be_revised():
    pipeline = make_pipeline("inflation")
    pipeline.seed(make_ticks(*DAYS[:4]))
    result = pipeline.process(make_ticks(DAYS[2], ("a", "2024-01-04", 9)))
    assert (list_messages(result), result.skipped) == ([("a", "2024-01-04", 9)], {"duplicate": 1})


def test_a_far_future_row_of_history_skips_no_live_tick():
    pipeline = make_pipeline()
    assert list_reasons(pipeline.seed(make_ticks(*DAYS[:4], ("a", "2042-01-01", 1)))) == ["gap"]
    assert len(pipeline.process(make_ticks(*DAYS[4:])).forecasts) == 2


def test_the_last_bar_of_history_stays_open_in_the_live_feed():
    sales = [("a", f"2024-01-0{day}T{hour}:00", 1) for day in (1, 2, 3) for hour in (10, 14, 18)]
    pipeline = make_pipeline("demand", every="1d")
    assert list_messages(pipeline.seed(make_ticks(*sales[:5]))) == [("a", "2024-01-01", 3)]
    assert list_messages(pipeline.process(make_ticks(*sales[1:]))) == [("a", "2024-01-02", 3)]


def test_a_history_of_totals_covers_its_whole_last_bar():
    pipeline = make_pipeline("demand", every="1d")
    assert list_messages(pipeline.seed(make_ticks(*DAYS[:2]))) == [("a", "2024-01-02", 2)]
    pipeline.process(make_ticks(("a", "2024-01-02T15:00", 2), make_heartbeat("2024-01-04T01:00")))
    assert list(get_stored_values(pipeline, "a").values()) == [1, 2, 0]


def test_history_keeps_its_own_time_and_the_unseen_stretch_is_not_zero():
    pipeline = make_pipeline("demand", every="1d")
    pipeline.process(make_ticks(*make_daily_rows("b", "2024-02-01", [1, 1]), make_heartbeat("2024-02-03T01:00")))
    pipeline.seed(make_ticks(*DAYS[:2]), until=np.datetime64("2024-01-04T12:00"))
    pipeline.process(make_ticks(make_heartbeat("2024-02-04T01:00")))
    assert get_stored_values(pipeline, "a") == {"2024-01-01": 1, "2024-01-02": 2, "2024-01-03": 0, "2024-02-03": 0}
    assert list(get_stored_values(pipeline, "b").values()) == [1, 1, 0]
