"""Singular spectrum analysis: embed, decompose, group by w-correlation, and average the diagonals.

Each reconstructed value depends on later values, so a forecast may only use a decomposition of its own past.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..batches import Array

DEFAULT_WINDOW = 10
GROUPS = ("trend", "seasonal", "noise")


class Decomposition(NamedTuple):
    """Components are sorted by descending singular value, and sum to the series."""

    singular_values: Array  # [component]
    vectors: Array  # [component, lag], oldest lag first
    components: Array  # [component, time]

    def reconstruct(self, groups: list[list[int]]) -> Array:
        """Return the sum of each group's components, as [group, time]."""
        return np.array([self.components[group].sum(axis=0) for group in groups])


def decompose_series(values: Array, window: int = DEFAULT_WINDOW) -> Decomposition:
    """Split `values` into `window` components, without centering or scaling."""
    if not 2 <= window <= (len(values) + 1) // 2:
        raise ValueError(f"an SSA window must be from 2 to half of the {len(values)} values, not {window}")
    scores, singular_values, vectors = np.linalg.svd(sliding_window_view(values, window), full_matrices=False)
    sums = np.array([np.convolve(*pair) for pair in zip((scores * singular_values).T, vectors, strict=True)])
    return Decomposition(singular_values, vectors, sums / _compute_diagonal_lengths(len(values), window))


def compute_w_correlations(series: Array, window: int) -> Array:
    """Return the weighted correlations of the rows of `series`. Well separated rows have 0."""
    products = (series * _compute_diagonal_lengths(series.shape[1], window)) @ series.T
    norms = np.sqrt(np.diag(products))
    scale = np.outer(norms, norms)
    return np.divide(products, scale, out=np.eye(len(series)), where=scale > 0)


def group_components(decomposition: Decomposition) -> list[list[int]]:
    """Cluster the components into GROUPS by w-correlation. The group with the leading component is first."""
    from scipy.cluster.hierarchy import cut_tree, linkage  # slow to load

    window = len(decomposition.components)
    distances = 1 - np.abs(compute_w_correlations(decomposition.components, window))[np.triu_indices(window, 1)]
    labels = cut_tree(linkage(np.maximum(distances, 0), "average"), n_clusters=len(GROUPS))[:, 0]
    return sorted(np.flatnonzero(labels == label).tolist() for label in np.unique(labels))


def _compute_diagonal_lengths(n: int, window: int) -> Array:
    return np.minimum(np.minimum(np.arange(1, n + 1), np.arange(n, 0, -1)), window)
