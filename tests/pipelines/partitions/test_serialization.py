from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickcast.pipelines.batches import OK, RESCALE, TIME, Ticks
from tickcast.pipelines.partitions import serialization
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.columns import Columns
from tickcast.pipelines.state.series_table import SeriesTable

NAMES = ["a", "b\n\x00", "é"]


def make_ticks(length, shift_index=None):
    """Return hourly ticks of three interleaved series."""
    generator = np.random.default_rng(0)
    noise = generator.standard_normal((length, 3))
    noise[shift_index or length :] *= 6
    times = np.repeat(np.datetime64("2024-01-01T00") + np.arange(length), 3).astype(TIME)
    return Ticks(np.array(NAMES * length, object), times, np.abs(200 + noise.cumsum(0)).ravel())


def copy_through_snapshot(pipeline, settings=None):
    copy = Pipeline(settings or pipeline.forecaster.settings)
    return copy, serialization.restore_pipeline(
        copy, serialization.export_pipeline(pipeline), same_settings=settings is None
    )


@pytest.mark.parametrize(
    "settings",
    [
        Settings(kind="price", horizons=(1, 5)),
        Settings(kind="price", threshold_quantile=0.3),
        Settings(kind="inventory", every="2h"),
        Settings(kind="demand", every="2h"),
    ],
)
def test_a_restored_pipeline_continues_identically(settings):
    ticks, first = make_ticks(900, shift_index=560), Pipeline(settings)
    first.forecaster.identity.origin[...] = 7
    first.process(ticks[:1501])
    first.forecaster.refit()
    second, is_rebuilt = copy_through_snapshot(first)
    assert not is_rebuilt
    before = first.forecaster.drift_events
    expected, actual = (pipeline.process(ticks[1501:]).forecasts for pipeline in (first, second))
    for column in fields(expected):
        np.testing.assert_equal(getattr(actual, column.name), getattr(expected, column.name), column.name)
    assert second.forecaster.drift_events == first.forecaster.drift_events - before
    np.testing.assert_equal(serialization.export_pipeline(second), serialization.export_pipeline(first))


def test_exported_arrays_are_plain_small_and_unchanged_by_later_ticks():
    ticks, pipeline = make_ticks(10), Pipeline(Settings(kind="price"))
    pipeline.process(ticks[:15])
    arrays = serialization.export_pipeline(pipeline)
    before = {name: array.tobytes() for name, array in arrays.items()}
    pipeline.process(ticks[15:])
    assert not any(array.dtype.hasobject for array in arrays.values())
    assert {name: array.tobytes() for name, array in arrays.items()} == before
    assert sum(array.nbytes for name, array in arrays.items() if "/Window/" in name) < 3 * 1000


def test_other_settings_rebuild_the_models_and_keep_numbering_units_and_open_bars():
    ticks, first = make_ticks(2400), Pipeline(Settings(kind="price", model="naive", every="2h"))
    first.process(ticks[:6900])
    split = Ticks(ticks.series[:1], ticks.time[6899:6900], np.array([0.5]), {"action": np.array([RESCALE], np.int8)})
    first.process(split)
    second, is_rebuilt = copy_through_snapshot(
        first, Settings(kind="price", model="arfima-garch", every="2h", horizons=(1, 3))
    )
    later_ticks = ticks[6900:]
    later_ticks.value[later_ticks.series == "a"] *= 0.5
    expected, actual = (pipeline.process(later_ticks).forecasts for pipeline in (first, second))
    assert is_rebuilt
    for name in ("series", "epoch", "seq", "time", "value"):
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name), name)
    assert (actual.status == OK).all()
    assert ((actual.version > actual.seq.min() - 1024) & (actual.version < actual.seq)).all()
    np.testing.assert_allclose(actual.point[:, 0], actual.value, atol=3)
    assert 0.5 < np.median(actual.width[:, 0] / expected.width[:, 0]) < 2


def test_a_missing_model_stage_is_rebuilt_and_logged(caplog):
    first, second = (Pipeline(Settings(kind="price", model="naive")) for _ in range(2))
    first.process(make_ticks(50))
    arrays = {name: array for name, array in serialization.export_pipeline(first).items() if "/Scores/" not in name}
    assert serialization.restore_pipeline(second, arrays, same_settings=True)
    assert "table/Scores/" in caplog.records[-1].cause
    assert second.process(make_ticks(51)[150:]).forecasts.seq.tolist() == [51] * 3


@given(st.lists(st.tuples(st.sets(st.integers(0, 20)), st.sets(st.integers(0, 20))), max_size=6))
def test_removed_rows_are_zeroed_for_reuse_and_other_series_keep_their_state(rounds):
    table, expected = SeriesTable(), set()
    state = table.attach_columns("test", Columns(number=np.int64))
    for added, removed in rounds:
        new = sorted(added - expected)
        rows = table.get_or_create_rows(np.array(list(map(str, new)), object))
        assert not state.number[rows].any()
        state.number[rows] = np.add(new, 1)
        table.remove_rows(
            np.array([table.row_by_name[str(number)] for number in removed & (expected | added)], np.int64)
        )
        expected = (expected | added) - removed
        assert sorted(map(int, table.names)) == sorted(expected)
        assert state.number[: len(table)].tolist() == [int(name) + 1 for name in table.names]
