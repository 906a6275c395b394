import numpy as np

from tickcast.pipelines.estimators.sparse_regression import (
    COEFFICIENTS,
    REGRESSION_SUMS,
    Regression,
    get_matrix_shape,
    learn_example,
)


def fit_coefficients(features, responses):
    regression = Regression(np.zeros(1, REGRESSION_SUMS)[0], np.zeros(get_matrix_shape(features.shape[1])))
    for example, response in zip(features, responses, strict=True):
        learn_example(regression, example, response, 1.0, 1.0, 0.0)
    return regression.matrix[COEFFICIENTS]


def test_relevant_features_get_their_least_squares_coefficients_and_the_others_zero():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(500, 6)) * [1e-6, 1e6, 1, 1, 1, 0]
    responses = features[:, :2] @ [2e6, -1e-6] + generator.normal(size=500)
    coefficients = fit_coefficients(features, responses)
    np.testing.assert_allclose(coefficients[:2], np.linalg.lstsq(features[:, :2], responses)[0], rtol=0.01)
    assert not coefficients[2:].any()


def test_a_repeated_feature_is_counted_once():
    generator = np.random.default_rng(1)
    feature = generator.normal(size=300)
    coefficients = fit_coefficients(np.c_[feature, feature, feature], 3 * feature + generator.normal(size=300))
    np.testing.assert_allclose(coefficients.sum(), 3, atol=0.15)
