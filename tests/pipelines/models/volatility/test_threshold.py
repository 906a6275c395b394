import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.pipelines.series import assert_usable, make_series, make_times, replay_series
from tickcast.pipelines import Forecaster
from tickcast.pipelines.estimators import rolling_quantile
from tickcast.pipelines.models.volatility.threshold import QUANTILE_WINDOW

VALUES = make_series("price", 1000)
RETURNS = np.abs(np.diff(np.log(VALUES)))


def test_a_fixed_threshold_measures_each_return_from_the_previous_raw_tick():
    batch, forecaster = replay_series("price", VALUES, threshold=0.009)
    assert batch.index.tolist() == [0, *(np.flatnonzero(RETURNS >= 0.009) + 1)]
    assert batch.seq.tolist() == list(range(1, len(batch) + 1))
    assert np.isnat(batch.target).all()
    assert forecaster.diagnostics()["change_variance"][0] == pytest.approx(np.diff(VALUES).var())
    assert_usable(batch)


def test_the_rolling_quantile_uses_only_past_returns():
    batch, _ = replay_series("price", VALUES, threshold_quantile=0.8)
    expected_indices = [t + 1 for t in range(1, 999) if RETURNS[t] >= np.quantile(RETURNS[:t][-QUANTILE_WINDOW:], 0.8)]
    assert batch.index.tolist() == [0, 1, *expected_indices]


def test_prices_that_are_not_positive_use_scaled_differences():
    batch = Forecaster(kind="price", threshold=0.05).update(
        ["a"] * 6, make_times("price", 6), [10, -37, -37.5, 0, 0, 9]
    )
    assert batch.index.tolist() == [0, 1, 3, 5]


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=40), st.floats(0, 1))
def test_the_rolling_quantile_matches_numpy(values, quantile_level):
    ring_buffer, sorted_values = np.zeros((2, 7))
    for count, value in enumerate(values):
        rolling_quantile.insert_value(ring_buffer, sorted_values, count, float(value))
    assert rolling_quantile.compute_quantile(sorted_values, len(values), quantile_level) == pytest.approx(
        np.quantile(values[-7:], quantile_level)
    )
