from itertools import accumulate, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.partitions.series_registry import SeriesLimits, SeriesRegistry
from tickcast.pipelines.pipeline import Pipeline, ProcessResult
from tickcast.pipelines.settings import Settings

MINUTE_US = 60 * 10**6
YEAR_MINUTES = 365 * 24 * 60


def run_registry(pairs, cuts=(), max_series=100):
    """`pairs` are (series, minute). Series expire after 8 minutes."""
    names, minutes = zip(*pairs, strict=True)
    ticks = Ticks(np.array(names, object), (np.array(minutes) * MINUTE_US).view(TIME), np.ones(len(pairs)))
    pipeline = Pipeline(Settings(kind="price", model="naive"))
    registry = SeriesRegistry(pipeline, SeriesLimits(max_series, expire_after_us=8 * MINUTE_US), lambda count: None)
    boundaries = [0, *sorted(cuts), len(pairs)]
    result = ProcessResult.join(
        part for start, stop in pairwise(boundaries) for part in registry.process_ticks(ticks[start:stop])
    )
    forecasts = result.forecasts
    identities = list(zip(forecasts.series, forecasts.epoch.tolist(), forecasts.seq.tolist(), strict=True))
    return identities, sorted(reject.record for reject in result.rejects), sorted(pipeline.forecaster.series)


def make_active_pairs(first, last):
    return [(name, minute) for minute in range(first, last) for name in "ab"]


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 3)), min_size=1, max_size=60),
    st.sets(st.integers(0, 60)),
)
def test_batches_change_nothing(steps, cuts):
    pairs = list(zip([name for name, _ in steps], accumulate(gap for _, gap in steps), strict=True))
    unbatched = run_registry(pairs, max_series=3)
    assert run_registry(pairs, {min(cut, len(pairs)) for cut in cuts}, max_series=3) == unbatched
    assert len(unbatched[2]) <= 3


def test_an_idle_series_expires_and_returns_in_a_new_epoch():
    assert "c" in run_registry([("c", 0), *make_active_pairs(0, 8)])[2]
    assert "c" not in run_registry([("c", 0), *make_active_pairs(0, 11)])[2]
    first, second = (
        identity for identity in run_registry([("c", 0), *make_active_pairs(0, 11), ("c", 11)])[0] if identity[0] == "c"
    )
    assert (first[2], second[2]) == (1, 1)
    assert first[1] != second[1]


def test_one_series_with_an_outlier_clock_expires_no_other():
    assert run_registry(
        [*make_active_pairs(0, 3), *(("outlier", 10**5 * n) for n in range(1, 20)), *make_active_pairs(3, 4)]
    )[2] == ["a", "b", "outlier"]


def test_a_pause_of_the_whole_feed_expires_nothing():
    assert run_registry([("c", 0), *make_active_pairs(0, 2), *make_active_pairs(5000, 5002)])[2] == ["a", "b", "c"]


def make_mistyped_pairs(first, last, years):
    return [(name, years * YEAR_MINUTES + minute) for minute in range(first, last) for name in "xy"]


@pytest.mark.parametrize("years", [1, 18, -10])
def test_a_shared_mistyped_year_expires_no_other_series(years):
    pairs = [*make_active_pairs(0, 3), *make_mistyped_pairs(3, 40, years)]
    assert run_registry(pairs)[2] == ["a", "b", "x", "y"]


@pytest.mark.parametrize(("start", "length", "end"), [(3, 2, 20), (0, 2, 90), (3, 80, 90)])
def test_expiry_continues_after_a_shared_mistyped_year(start, length, end):
    pairs = [
        *make_active_pairs(0, start),
        *make_mistyped_pairs(0, length, 1),
        ("c", start),
        *make_active_pairs(start, end),
    ]
    result = run_registry(pairs)
    assert {"a", "b", "c"}.intersection(result[2]) == {"a", "b"}
    assert run_registry(pairs, range(0, len(pairs), 7)) == result


def test_expiry_continues_after_a_real_pause_of_years():
    assert run_registry([*make_active_pairs(0, 3), *make_mistyped_pairs(0, 80, 2)])[2] == ["x", "y"]
