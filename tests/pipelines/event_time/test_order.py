"""Duplicates, late ticks, revisions, the gap limit and control records, without bars."""

import json

import numpy as np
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
from tickcast.pipelines.batches import DEGRADED
from tickcast.pipelines.pipeline import ProcessResult
from tickcast.pipelines.state.observations import WINDOW_LENGTH

WEEK = make_daily_rows("a", "2024-01-01", [1, 2, 3, 4, 5, 6, 7])


def test_only_a_repeated_id_makes_a_trade_a_duplicate():
    trade = ("a", "2024-01-01T10:00", 5)
    result = make_pipeline().process(make_ticks(*[trade] * 5, ("b", *trade[1:]), id=["1", "2", "1", None, None, "1"]))
    assert result.forecasts.seq.tolist() == [1, 2, 3, 4, 1]
    assert result.skipped == {"duplicate": 1}


def test_a_constant_id_makes_only_a_repeated_time_a_duplicate():
    rows = make_daily_rows("a", "2024-01-01", range(100))
    result = make_pipeline().process(make_ticks(*rows, *rows[-3:], id=["bitcoin"] * 103))
    assert (result.forecasts.value.tolist(), result.skipped) == (list(range(100)), {"duplicate": 3})


@pytest.mark.parametrize("every", [None, "1d"])
def test_unchanged_old_rows_of_a_new_vintage_are_skips(every):
    pipeline, rows = (
        make_pipeline("inflation", every=every),
        make_daily_rows("a", "2020-01-01", range(WINDOW_LENGTH + 200)),
    )
    pipeline.process(make_ticks(*rows))
    pipeline.finish()
    result = pipeline.process(make_ticks(*rows[:5], ("a", rows[5][1], -1), *rows[6:-1], ("a", rows[-1][1], -2)))
    assert (list_reasons(result), result.skipped) == (["too_old"], {"duplicate": len(rows) - 2})
    assert result.forecasts.value.tolist() == [-2]


@pytest.mark.parametrize("second_value", [5, 8])
def test_a_second_row_for_the_latest_demand_period_is_ambiguous(second_value):
    pipeline, rows = make_pipeline("demand"), make_daily_rows("a", "2024-01-01", [5] * 40)
    result = pipeline.process(make_ticks(*rows[:3], ("a", "2024-01-02", 6), *[("a", "2024-01-03", second_value)] * 2))
    assert (list_reasons(result), list(get_stored_values(pipeline, "a").values())) == (["ambiguous"] * 2, [5, 6, 5])
    assert all(setting in result.rejects[0].detail for setting in ("every =", "revise_latest ="))
    assert pipeline.forecaster.get_statuses().tolist() == [DEGRADED]
    assert (pipeline.process(make_ticks(*rows[3:])).forecasts.status == DEGRADED).tolist() == [True] * 30 + [False] * 7


def test_a_setting_an_id_or_a_resent_file_makes_a_second_row_a_revision():
    revision = ("a", "2024-01-07", 70)
    for pipeline, ticks in (
        (make_pipeline("demand", revise_latest=True), make_ticks(*WEEK, revision)),
        (make_pipeline("demand"), make_ticks(*WEEK, revision, id=list("12345677"))),
        (make_pipeline("demand"), make_ticks(*WEEK, *WEEK, *WEEK[:6], revision)),
    ):
        assert not pipeline.process(ticks).rejects
        assert list(get_stored_values(pipeline, "a").values()) == [1, 2, 3, 4, 5, 6, 70]


def test_an_earlier_trade_is_dead_lettered_as_a_tick():
    result = make_pipeline().process(make_ticks(*WEEK, ("a", "2024-01-03", 9)))
    assert list_reasons(result) == ["late"]
    assert json.loads(result.rejects[0].record) == {"series": "a", "time": "2024-01-03T00:00:00.000000Z", "value": 9}


def test_unusable_ticks_are_accounted_for_and_make_no_series():
    pipeline = make_pipeline()
    bad = ("a", "2024-01-01", np.nan), ("a", "NaT", 1), ("a", "2024-01-01", np.inf), make_heartbeat("2024-01-01")
    result = pipeline.process(make_ticks(*bad))
    assert (list_reasons(result), result.skipped) == (["time", "value"], {"missing": 1, "heartbeat": 1})
    assert pipeline.forecaster.series == []


def test_a_known_period_is_a_duplicate_or_a_revision():
    pipeline = make_pipeline("inventory")
    pipeline.process(make_ticks(*WEEK))
    result = pipeline.process(make_ticks(WEEK[2], WEEK[6], ("a", "2024-01-03", 30), ("a", "2024-01-07", 70), WEEK[6]))
    assert result.skipped == {"duplicate": 2}
    assert list_messages(result) == [("a", "2024-01-07", 7), ("a", "2024-01-07", 70), ("a", "2024-01-07", 7)]
    assert result.forecasts.revised.all()
    assert result.forecasts.seq.tolist() == [8, 9, 10]
    assert list(get_stored_values(pipeline, "a").values()) == [1, 2, 30, 4, 5, 6, 7]


def test_a_late_period_is_inserted_into_a_full_window():
    pipeline, rows = make_pipeline("inflation"), make_daily_rows("a", "2020-01-01", range(WINDOW_LENGTH + 10))
    result = pipeline.process(make_ticks(*rows[:500], *rows[501:], rows[500], ("a", "2020-01-02", 9)))
    assert list_reasons(result) == ["too_old"]
    assert list(get_stored_values(pipeline, "a").values()) == list(range(10, WINDOW_LENGTH + 10))


def test_a_far_future_tick_is_dead_lettered_when_the_series_continues():
    result = make_pipeline().process(make_ticks(*WEEK[:5], ("a", "2042-01-06", 9), *WEEK[5:]))
    assert (result.forecasts.value.tolist(), list_reasons(result)) == ([1, 2, 3, 4, 5, 6, 7], ["gap"])


@pytest.mark.parametrize(("kind", "first_reason"), [("price", "late"), ("inventory", "too_old")])
@pytest.mark.parametrize(("others", "year"), [([], 2042), (make_daily_rows("b", "2023-12-29", [1, 1, 1]), 2025)])
def test_a_series_whose_first_time_is_wrong_restarts(kind, first_reason, others, year):
    pipeline = make_pipeline(kind)
    pipeline.process(make_ticks(*others, ("a", f"{year}-01-01", 9)))
    result = pipeline.process(make_ticks(*WEEK))
    assert (result.forecasts.seq.tolist(), list_reasons(result)) == ([1, 2, 3, 4, 5, 6], [first_reason, "forgotten"])
    assert json.loads(result.rejects[1].record) == {
        "series": "a",
        "time": f"{year}-01-01T00:00:00.000000Z",
        "value": 9,
    }
    assert list(get_stored_values(pipeline, "a").values()) == [2, 3, 4, 5, 6, 7]
    # The wrong time has not moved the gap limit.
    assert list_reasons(pipeline.process(make_ticks(("a", "2024-12-08", 8), ("a", "2024-01-08", 8)))) == ["gap"]


def test_two_wrong_first_times_leave_the_gap_limit_in_force():
    mistyped = ("a", "2034-01-07", 8)
    result = make_pipeline().process(
        make_ticks(*make_daily_rows("a", "2042-01-01", [9, 9]), *WEEK[:6], mistyped, WEEK[6])
    )
    assert result.forecasts.value.tolist() == [9, 9, 2, 3, 4, 5, 6, 7]
    assert sorted(list_reasons(result)) == ["forgotten", "forgotten", "gap", "late"]


def test_a_wrong_second_time_is_rolled_back_under_any_batching():
    ticks = make_ticks(WEEK[0], ("a", "2025-01-02", 9), *WEEK[1:], WEEK[6], id=list("012345677"))
    pipeline = make_pipeline()
    for result in (
        make_pipeline().process(ticks),
        ProcessResult.join(pipeline.process(ticks[index : index + 1]) for index in range(9)),
    ):
        assert result.forecasts.value.tolist() == [1, 9, 2, 3, 4, 5, 6, 7]
        assert result.forecasts.epoch[1] != result.forecasts.epoch[2]
        assert (list_reasons(result), result.skipped) == (["forgotten"], {"duplicate": 1})


@pytest.mark.parametrize("rows", [WEEK[::-1], [WEEK[6], *WEEK[:6]]], ids=["newest first", "within the limit"])
def test_other_late_ticks_restart_nothing(rows):
    assert list_reasons(make_pipeline().process(make_ticks(*rows))) == ["late"] * 6


@pytest.mark.parametrize("confirming_series", ["a", "b"])
def test_a_jump_is_held_until_the_next_tick_confirms_it(confirming_series):
    pipeline = make_pipeline()
    assert len(pipeline.process(make_ticks(*WEEK, ("a", "2024-06-01", 8))).forecasts) == 7
    assert pipeline.process(make_ticks((confirming_series, "2024-06-02", 9))).forecasts.value.tolist() == [8, 9]


def test_the_end_of_the_input_releases_only_a_plausible_jump():
    for last, published in ("2024-06-01", 1), ("2042-01-01", 0):
        pipeline = make_pipeline()
        pipeline.process(make_ticks(*WEEK, ("a", last, 8)))
        result = pipeline.finish()
        assert (len(result.forecasts), len(result.rejects)) == (published, 1 - published)


def test_max_gap_sets_the_limit():
    assert list_reasons(make_pipeline(max_gap="2d").process(make_ticks(*WEEK[:2], WEEK[4], WEEK[2]))) == ["gap"]
    assert len(make_pipeline(max_gap="9000d").process(make_ticks(*WEEK, ("a", "2042-01-01", 1))).forecasts) == 8


def test_yearly_and_sparse_series_are_not_delayed():
    years = [("a", f"{year}-01-01", 1) for year in range(2000, 2005)]
    assert len(make_pipeline("inflation").process(make_ticks(*years)).forecasts) == 5
    busy = make_daily_rows("b", "2024-01-08", [1] * 500)
    assert len(make_pipeline().process(make_ticks(*WEEK, *busy, ("a", busy[-1][1], 1))).forecasts) == 508


def test_a_rescaled_series_matches_one_that_always_had_the_new_units():
    values = 100 + np.random.default_rng(0).normal(size=50).cumsum()
    old, new = make_daily_rows("a", "2024-01-01", values), make_daily_rows("a", "2024-01-01", values / 10)
    split = make_pipeline("inflation").process(make_ticks(*old[:30], make_rescale("a", 0.1), *new[28:]))
    assert split.skipped == {"rescale": 1, "duplicate": 2}
    np.testing.assert_allclose(
        split.forecasts.upper[30:], make_pipeline("inflation").process(make_ticks(*new)).forecasts.upper[30:]
    )


def test_a_reset_starts_a_new_epoch_at_any_time():
    forecasts = make_pipeline().process(make_ticks(*WEEK, make_reset("a"), *WEEK[:2])).forecasts
    assert forecasts.seq[-3:].tolist() == [7, 1, 2]
    assert forecasts.epoch[6] != forecasts.epoch[7] == forecasts.epoch[8]


def test_a_wrong_control_record_is_dead_lettered():
    result = make_pipeline().process(
        make_ticks(*WEEK, make_rescale("a", 0), make_rescale("a", np.nan), make_reset("typo"))
    )
    assert list_reasons(result) == ["control"] * 3
    assert json.loads(result.rejects[0].record) == {"series": "a", "control": "rescale", "factor": 0}


def test_ticks_under_the_threshold_are_counted():
    result = make_pipeline(threshold=0.3).process(make_ticks(*WEEK))
    assert (len(result.forecasts), result.skipped) == (3, {"under_threshold": 4})
