"""The protocol of a learner, and its training examples."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tickcast.pipelines.batches import Array

VALIDATION_FRACTION = 0.2  # the latest examples


class Examples(NamedTuple):
    """One series' standardized history, oldest first, in float32."""

    windows: Array  # [example, lag, feature]
    targets: Array  # [example, output], NaN where the outcome is not known yet

    @property
    def split_index(self) -> int:
        """The index of the first validation example. Validation drives early stopping and the grid search."""
        return len(self.targets) - max(int(VALIDATION_FRACTION * len(self.targets)), 1)

    def compute_validation_loss(self, predictions: Array | float) -> float:
        errors = predictions - self.targets[self.split_index :]
        return float(np.nansum(errors**2) / max(np.isfinite(errors).sum(), 1))


class Learner(Protocol):
    """Each series' model is one row of `size` numbers."""

    size: int
    fit_seconds: float  # estimated time of the first fit of one series

    def fit(self, examples: Sequence[Examples], start: Array | None = None, effort: float = 1.0) -> tuple[Array, Array]:
        """Return each series' weights and validation loss. A net resumes from `start`, for `effort` times its steps."""

    def predict(self, weights: Array, windows: Array) -> Array:
        """Map `windows` [series, window, lag, feature] to outputs [series, window, output]."""
