import numpy as np
from numpy.testing import assert_allclose

from tests.reference import figures
from tickcast.pipelines.estimators import factors


def test_agrees_with_psych():
    expected = figures("factor")
    # The analysis depends only on the correlations, so any sample with exactly these correlations works.
    noise = np.random.default_rng(0).normal(size=(expected["n"], 8))
    result = factors.analyze_factors(
        np.linalg.qr(noise - noise.mean(axis=0))[0] @ np.linalg.cholesky(expected["correlation"]).T
    )
    assert_allclose(result.eigenvalues, expected["eigenvalues"], atol=1e-8)
    assert_allclose(result.kmo, expected["kmo"], atol=1e-8)
    assert_allclose(result.kmo_per_input, expected["kmo_per_variable"], atol=1e-8)
    assert_allclose(result.bartlett, expected["bartlett"]["chisq"], rtol=1e-8)
    assert_allclose(result.loadings, expected["loadings_varimax_converged"], atol=1e-4)
    assert_allclose(result.communalities, expected["communalities"], atol=1e-8)


def test_screening_keeps_the_highest_loading_inputs_of_each_factor():
    random = np.random.default_rng(1)
    noise = random.normal(size=(500, 6)) * [0.1, 0.9, 0.1, 0.9, 0.1, 0.1]
    inputs = np.column_stack([random.normal(size=(500, 2))[:, [0, 0, 0, 1, 1, 1]] + noise, np.ones(500)])
    inputs[:20, 0] = np.nan
    assert factors.screen_inputs(inputs).tolist() == [True, False, True, False, True, True, False]


def test_screening_handles_independent_duplicate_missing_and_short_inputs():
    inputs = np.random.default_rng(2).normal(size=(200, 4))
    assert factors.screen_inputs(inputs).all()
    assert factors.screen_inputs(inputs[:, [0, 0, 0, 0]]).sum() == 2
    assert factors.screen_inputs(inputs[:5, [0, 0, 0]]).all()
    assert factors.screen_inputs(np.column_stack([inputs[:, 0], np.full(200, np.nan)])).tolist() == [True, False]
    assert not factors.screen_inputs(inputs[:0]).any()
