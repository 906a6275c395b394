"""Columns as they grow and are trimmed, and the window's times."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickcast.pipelines.partitions.trimming import restore_trimmed, trim_trailing_zeros
from tickcast.pipelines.settings.durations import DAY, YEAR
from tickcast.pipelines.state.columns import Columns
from tickcast.pipelines.state.observations import OBSERVATION, WINDOW_LENGTH
from tickcast.pipelines.state.window import Window

ROW = np.zeros(1, np.int64)


@pytest.mark.parametrize("has_view", [False, True])
def test_growth_keeps_rows_even_while_a_view_exists(has_view):
    state, views, rows = Columns(ring_buffer=(np.float64, (WINDOW_LENGTH,)), objects=object), [], 0
    for capacity in (1, 200, 300, 5000):
        state.grow(capacity)
        assert state.ring_buffer.shape == (capacity, WINDOW_LENGTH)
        assert state.ring_buffer[:, -1].tolist() == state.objects.tolist() == [*range(rows), *[0] * (capacity - rows)]
        rows = capacity
        state.ring_buffer[:, -1] = state.objects[:] = np.arange(rows)
        views += [state.ring_buffer[:, -1]] * has_view
    assert all(view.tolist() == list(range(len(view))) for view in views)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux resizes a mapping")
def test_a_large_column_grows_within_its_mapping():
    state = Columns(ring_buffer=(np.float64, (WINDOW_LENGTH,)))
    state.grow(200)
    mapping = state.ring_buffer.base.obj
    state.grow(5000)
    assert state.ring_buffer.base.obj is mapping


def test_trimming_keeps_every_bit_and_drops_the_zeros_that_end_a_row():
    column = np.zeros((5, 2, 150))
    column[1], column[2, 0, 3], column[3, 0, :40:3], column[4, 1, -1] = np.nan, -0.0, 1.1, 2.2
    words, lengths = trim_trailing_zeros(column)
    assert lengths.tolist() == [0, 600, 8, 80, 600]
    restore_trimmed(copy := np.zeros_like(column), words, lengths)
    assert copy.tobytes() == column.tobytes()
    with pytest.raises(ValueError, match="do not match"):
        restore_trimmed(copy, words[1:], lengths)


def make_window(times):
    window, size = Window(), len(times)
    window.state.grow(1)
    window.append(
        ROW.repeat(size), times, np.arange(size, dtype=float), np.ones(size, bool), np.zeros(size, OBSERVATION)
    )
    return window


@given(st.lists(st.integers(-9000 * YEAR, 9000 * YEAR), min_size=2, max_size=20, unique=True))
def test_the_window_stores_any_time_exactly(times):
    inserted_times, other_times = np.array(times[:1]), np.sort(times[1:])
    window = make_window(other_times)
    window.replace_values(ROW, inserted_times, np.array([-1.0]))
    assert window.read_observations(ROW)["time"].tolist() == sorted(times)
    assert (window.get_earliest_times(ROW)[0], window.get_latest(ROW)[0][0]) == (min(times), max(times))
    assert window.lookup_values(ROW.repeat(len(other_times)), other_times).tolist() == list(range(len(other_times)))


def test_times_whole_seconds_apart_write_no_remainders():
    times = np.arange(WINDOW_LENGTH + 5) * 31 * DAY - 50 * YEAR + 123
    window = make_window(times)
    assert window.read_observations(ROW)["time"].tolist() == times[5:].tolist()
    assert not window.state.remainders.any()
