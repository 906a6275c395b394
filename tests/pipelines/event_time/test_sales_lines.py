"""Sales lines with ids that are sent again or corrected."""

import numpy as np
import pytest

from tests.pipelines.event_time.feeds import (
    get_stored_values,
    list_reasons,
    make_daily_rows,
    make_heartbeat,
    make_pipeline,
    make_rescale,
    make_reset,
    make_ticks,
)
from tests.pipelines.event_time.test_properties import restart_pipeline
from tickcast.pipelines.event_time import line_log

SETTINGS = {"kind": "demand", "every": "1d"}
LINES = make_daily_rows("a", "2024-01-01", [1, 2, 3, 4])
IDS = list("wxyz")


def get_totals(pipeline, series="a"):
    pipeline.process(make_ticks(make_heartbeat("2024-01-05T01:00")))
    return list(get_stored_values(pipeline, series).values())


@pytest.mark.parametrize("seed", range(5))
def test_the_last_version_of_each_line_counts_under_any_batching_and_restarts(seed):
    random, rows, ids, latest = np.random.default_rng(seed), [], [], {}
    for day in range(20):
        for _ in range(15):
            is_known = day > 0 and random.random() < 0.4
            key = list(latest)[random.integers(len(latest))] if is_known else (random.choice(["a", "b"]), str(len(ids)))
            line_day, value = latest.get(key, (day, 5))
            if is_known and random.random() < 0.5:
                line_day, value = random.choice([line_day, random.integers(day + 1)]), random.integers(9)
            latest[key] = line_day, value
            rows.append((str(key[0]), np.datetime64("2024-01-01T10:00") + np.timedelta64(line_day, "D"), value))
            ids.append(key[1])
    pipeline, ticks = make_pipeline(**SETTINGS), make_ticks(*rows, id=ids)
    for indices in np.split(np.arange(len(rows)), np.sort(random.integers(len(rows), size=8))):
        assert set(list_reasons(pipeline.process(ticks[indices]))) <= {"replaced"}
        pipeline = restart_pipeline(pipeline, SETTINGS)
    pipeline.finish()
    for series in "ab":
        days, values = np.array([version for key, version in latest.items() if key[0] == series]).T
        assert list(get_stored_values(pipeline, series).values()) == np.bincount(days, values, 20).tolist()


def test_lines_sent_again_are_skips_and_a_correction_is_one_revision():
    pipeline = make_pipeline(**SETTINGS)
    pipeline.process(make_ticks(*LINES, id=IDS))
    result = pipeline.process(make_ticks(LINES[0], ("a", "2024-01-02", 9), *LINES[2:], id=IDS))
    assert (result.skipped, result.forecasts.revised.tolist()) == ({"duplicate": 3}, [True])
    assert get_totals(pipeline) == [1, 9, 3, 4]


def test_a_constant_id_and_an_id_of_several_series_lose_no_line():
    pipeline, rows = make_pipeline(**SETTINGS), [(series, *row[1:]) for row in LINES for series in "ab"]
    assert not pipeline.process(make_ticks(*rows, *rows, id=["shop"] * 16)).rejects
    assert get_totals(pipeline) == get_totals(pipeline, "b") == [1, 2, 3, 4]


def test_a_line_from_before_the_kept_ids_is_not_added(monkeypatch):
    monkeypatch.setattr(line_log, "MAX_LINES", 2)
    pipeline = make_pipeline(**SETTINGS)
    pipeline.process(make_ticks(*LINES, id=IDS))
    result = restart_pipeline(pipeline, SETTINGS).process(make_ticks(*LINES, id=IDS))
    assert (list_reasons(result), result.skipped, len(result.forecasts)) == (["too_old"] * 2, {"duplicate": 2}, 0)


def test_ids_follow_a_rescale_and_end_with_a_reset():
    pipeline = make_pipeline(**SETTINGS)
    pipeline.process(make_ticks(*LINES, make_rescale("a", 10), id=[*IDS, None]))
    assert pipeline.process(make_ticks(("a", "2024-01-02", 20), id=["x"])).skipped == {"duplicate": 1}
    pipeline.process(make_ticks(make_reset("a"), LINES[3], id=[None, "z"]))
    assert get_totals(pipeline) == [4]


def test_a_line_of_the_history_can_be_corrected():
    pipeline = make_pipeline(**SETTINGS)
    pipeline.seed(make_ticks(*LINES, id=IDS))
    result = pipeline.process(make_ticks(LINES[0], ("a", "2024-01-02", 9), LINES[2], id=["w", "x", "other"]))
    assert (result.skipped, get_totals(pipeline)) == ({"duplicate": 1, "in_history": 1}, [1, 9, 3, 4])
