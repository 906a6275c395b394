import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.reference import figures, series
from tickcast.pipelines.estimators import ssa


def test_agrees_with_the_reference():
    expected, decomposition = figures("ssa"), ssa.decompose_series(series("wti_weekly"))
    groups = decomposition.reconstruct([[0], [1, 2, 3], [4, 5, 6, 7, 8, 9]])
    assert_allclose(decomposition.singular_values, expected["singular_values"], rtol=1e-9)
    assert_allclose(ssa.compute_w_correlations(decomposition.components, 10), expected["wcor"], atol=1e-8)
    assert_allclose(ssa.compute_w_correlations(groups, 10), expected["wcor_groups"], atol=1e-8)
    assert_allclose(groups[:, ::100], expected["every_100th"], atol=1e-8)


def test_grouping_separates_a_trend_a_cycle_and_noise():
    t = np.arange(600)
    cycle = 3 * np.sin(2 * np.pi * t / 12)
    decomposition = ssa.decompose_series(50 + t / 100 + cycle + np.random.default_rng(0).normal(0, 0.3, len(t)), 24)
    groups = ssa.group_components(decomposition)
    assert groups == [[0], [1, 2], list(range(3, 24))]
    assert np.std(decomposition.reconstruct(groups)[1] - cycle) < 0.15


@pytest.mark.parametrize("values", [np.zeros(40), np.full(40, 7.0), np.arange(40.0), series("wti_weekly")])
def test_three_groups_always_sum_to_the_series(values):
    decomposition = ssa.decompose_series(values)
    groups = decomposition.reconstruct(ssa.group_components(decomposition))
    assert len(groups) == 3
    assert_allclose(groups.sum(axis=0), values, atol=1e-9)


def test_a_window_over_half_the_series_length_is_rejected():
    with pytest.raises(ValueError, match="half of the 12 values"):
        ssa.decompose_series(np.arange(12.0), 10)
