"""Principal-component factor analysis of a model's inputs, and input screening based on it."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..batches import Array

_MIN_ROWS_PER_INPUT = 5  # the usual minimum sample size for factor analysis
_BARTLETT_SIGNIFICANCE = 0.05
_MIN_COMMUNALITY = 0.5  # below it, the factors do not represent an input
_INPUTS_PER_FACTOR = 2  # further ones are redundant

_EPSILON = 1e-12  # replaces the zero eigenvalue of collinear inputs


class Factors(NamedTuple):
    eigenvalues: Array  # of the correlation matrix, largest first
    loadings: Array  # [input, factor] after varimax, for the eigenvalues over 1
    kmo: float  # Kaiser-Meyer-Olkin sampling adequacy: under 0.5, factor analysis is unsuitable
    kmo_per_input: Array
    bartlett: float  # chi-square statistic of Bartlett's sphericity test
    bartlett_p: float

    @property
    def communalities(self) -> Array:
        """The fraction of each input's variance that the factors explain."""
        return (self.loadings**2).sum(axis=1)


def analyze_factors(inputs: Array) -> Factors:
    """Analyze `inputs` [observation, input]: finite, with at least two inputs, none of them constant."""
    n, input_count = inputs.shape
    correlation = np.corrcoef(inputs, rowvar=False)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    eigenvalues, vectors = np.maximum(eigenvalues[::-1], _EPSILON), vectors[:, ::-1]
    factor_count = max(int((eigenvalues > 1).sum()), 1)
    loadings = rotate_varimax(vectors[:, :factor_count] * np.sqrt(eigenvalues[:factor_count]))

    precision = (vectors / eigenvalues) @ vectors.T
    off_diagonal = 1 - np.eye(input_count)
    squared_correlations = (correlation**2 * off_diagonal).sum(axis=0)
    squared_partials = (precision**2 / np.outer(np.diag(precision), np.diag(precision)) * off_diagonal).sum(axis=0)
    total = np.maximum(squared_correlations + squared_partials, _EPSILON)
    bartlett = max(-(n - 1 - (2 * input_count + 5) / 6) * float(np.log(eigenvalues).sum()), 0.0)
    p_value = float(chdtrc(input_count * (input_count - 1) / 2, bartlett))
    return Factors(
        eigenvalues,
        loadings,
        float(squared_correlations.sum() / total.sum()),
        squared_correlations / total,
        bartlett,
        p_value,
    )


def rotate_varimax(loadings: Array) -> Array:
    """Rotate `loadings` with Kaiser normalization. Sort factors by variance, each signed to a positive sum."""
    from statsmodels.multivariate.factor_rotation import rotate_factors  # takes a second to load

    norms = np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), _EPSILON)
    with np.errstate(divide="ignore"):  # statsmodels takes the logarithm of a gradient that may be 0
        rotated = rotate_factors(loadings / norms, "varimax")[0] * norms
    rotated = rotated[:, np.argsort(-(rotated**2).sum(axis=0))]
    return rotated * np.where(rotated.sum(axis=0) < 0, -1, 1)


def screen_inputs(inputs: Array) -> Array:
    """Return a mask of the columns of `inputs` [observation, input] to keep. Rows with NaN are ignored.

    Each factor keeps its inputs with the highest loadings. An input with a low communality is kept too, since no factor
    represents it. Constant inputs are dropped. With too few rows, or if Bartlett's test finds no correlation, all other
    inputs are kept.
    """
    is_finite = np.isfinite(inputs)
    is_kept = np.max(inputs, 0, where=is_finite, initial=-np.inf) > np.min(inputs, 0, where=is_finite, initial=np.inf)
    complete_rows = inputs[is_finite[:, is_kept].all(axis=1)]
    if len(complete_rows) < _MIN_ROWS_PER_INPUT * max(int(is_kept.sum()), 1):
        return is_kept
    columns = np.flatnonzero(is_kept & (np.ptp(complete_rows, axis=0) > 0))
    if len(columns) < 2 or (factors := analyze_factors(complete_rows[:, columns])).bartlett_p > _BARTLETT_SIGNIFICANCE:
        return is_kept
    absolute_loadings = np.abs(factors.loadings)
    for factor in range(absolute_loadings.shape[1]):
        members = np.flatnonzero(
            (absolute_loadings.argmax(axis=1) == factor) & (factors.communalities >= _MIN_COMMUNALITY)
        )
        is_kept[
            columns[members[np.argsort(-absolute_loadings[members, factor], kind="stable")][_INPUTS_PER_FACTOR:]]
        ] = False
    return is_kept
