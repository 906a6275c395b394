import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickcast.pipelines.batches import TIME, Ticks
from tickcast.pipelines.partitions.placement import SeriesCopy
from tickcast.pipelines.partitions.series_transfer import copy_series
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings


@pytest.mark.parametrize(("kind", "every"), [("price", None), ("price", "1h"), ("demand", "1h")])
def test_a_copied_series_forecasts_as_the_original_does_in_a_new_epoch(kind, every):
    settings = Settings(kind=kind, every=every)
    times = (np.datetime64("2024-01-01", "m") + 25 * np.arange(300)).astype(TIME).repeat(2)
    values = 100 + np.random.default_rng(1).normal(size=600).cumsum()
    ticks = Ticks(np.array(["other", "moved"] * 300, object), times, values)
    source, target = Pipeline(settings), Pipeline(settings)
    source.process(ticks[:402])
    source.forecaster.refit()
    copy_series(source, target, ["moved"], epoch_salt=7)
    expected, actual = (pipeline.process(ticks[403::2]).forecasts for pipeline in (source, target))
    expected = expected[expected.series == "moved"]
    for field in ("time", "value", "point", "lower", "upper", "status"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
    assert actual.seq.tolist() == list(range(1, len(actual) + 1))
    assert not set(actual.epoch) & set(expected.epoch)


def test_sales_revise_the_zeros_that_the_old_partition_filled_after_the_move():
    def make_sales(name, hours):
        times = (np.datetime64("2024-01-01T00", "h") + np.array(hours)).astype(TIME)
        return Ticks(np.full(len(times), name, object), times, np.ones(len(times)))

    settings = Settings(kind="demand", model="naive", every="1d", grace="0s", max_gap="30d")
    source, target = Pipeline(settings), Pipeline(settings)
    source.process(Ticks.join([make_sales("moved", range(60)), make_sales("other", range(60, 100))]))
    rows = copy_series(source, target, ["moved"], epoch_salt=7)
    target.process(make_sales("moved", range(60, 122)))
    assert target.forecaster.window.get_values(rows)[0].tolist() == [24] * 5


small_integers = st.integers(0, 3)
copies = st.builds(
    lambda first, length, move_count, has_moved_twice: SeriesCopy(
        first_time=first,
        last_time=first + length,
        seq=0,
        move_count=move_count,
        has_moved_twice=has_moved_twice,
        partition_count=2,
    ),
    *(small_integers, small_integers, small_integers, st.booleans()),
)


@given(copies, copies)
def test_exactly_one_relation_holds_between_two_copies(first, second):
    relations = [first.has_moved_to(second), second.has_moved_to(first), first.is_split_with(second)]
    assert sum(relations) == 1
