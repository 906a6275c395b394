import math

import numba
import numpy as np
import pytest

from tickcast.pipelines.jit.simd import add_product, load_vector, store_vector, sum_lanes


@numba.njit
def evaluate_expression(left, right, weights, out):
    a, b = load_vector(left, 20), load_vector(right, 20)
    store_vector(out[0], max(min(a * b - 1, 0.5), b) / math.sqrt(2 + abs(a)))
    store_vector(out[1], add_product(a, right, weights, 7))
    store_vector(out[2], min(max(a * math.nan, -3.0), 3.0))
    return sum_lanes(a)


def test_vector_operations_match_numpy_and_write_only_their_width():
    generator = np.random.default_rng(0)
    left, right = generator.standard_normal((2, 20), np.float32)
    weights, out = generator.standard_normal((9, 20), np.float32), np.full((3, 21), 9, np.float32)
    assert evaluate_expression(left, right, weights, out) == pytest.approx(left.sum(), abs=1e-5)
    assert out[0, :20] == pytest.approx(np.maximum(np.minimum(left * right - 1, 0.5), right) / np.sqrt(2 + abs(left)))
    assert out[1, :20] == pytest.approx(left + right[:7] @ weights[:7], abs=1e-5)
    assert (out[2, :20] == -3).all()
    assert (out[:, 20] == 9).all()
