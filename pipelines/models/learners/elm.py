"""The extreme learning machine: random sigmoid units, and output weights by ridge regression."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.learners import Hyperparameters

from .protocol import Examples

_BASE_FIT_SECONDS = 0.01  # cost model of one output's fit, for sizing jobs
_SECONDS_PER_SQUARED_UNIT = 2e-6

_PENALTIES = 10.0 ** np.arange(2, -9, -1)  # per example; the validation loss selects one


class Elm:
    def __init__(self, hyperparameters: Hyperparameters, feature_count: int, output_count: int) -> None:
        random = np.random.default_rng(hyperparameters.seed)
        input_count = hyperparameters.lags * feature_count
        self._input_weights = random.normal(0, input_count ** (-0.5), (input_count, hyperparameters.units))
        self._bias = random.normal(size=hyperparameters.units)
        self._shape = hyperparameters.units + 1, output_count
        self.size = (hyperparameters.units + 1) * output_count
        self.fit_seconds = output_count * (_BASE_FIT_SECONDS + _SECONDS_PER_SQUARED_UNIT * hyperparameters.units**2)

    def fit(self, examples: Sequence[Examples], start: Array | None = None, effort: float = 1.0) -> tuple[Array, Array]:
        weights = np.empty((len(examples), self.size), np.float32)
        losses = np.empty(len(examples))
        for i, series_examples in enumerate(examples):
            hidden = self._compute_hidden(series_examples.windows)
            targets = series_examples.targets
            split_index = series_examples.split_index
            validation_losses = [
                series_examples.compute_validation_loss(hidden[split_index:] @ head)
                for head in _solve_ridges(hidden[:split_index], targets[:split_index])
            ]
            weights[i] = _solve_ridges(hidden, targets)[np.argmin(validation_losses)].ravel()
            losses[i] = min(validation_losses)
        return weights, losses

    def predict(self, weights: Array, windows: Array) -> Array:
        return self._compute_hidden(windows) @ weights.reshape(-1, *self._shape)

    def _compute_hidden(self, windows: Array) -> Array:
        """Return the hidden activations and a constant. They are centered, so the penalty shrinks towards no change."""
        units = expit(windows.reshape(*windows.shape[:-2], -1) @ self._input_weights + self._bias) - expit(self._bias)
        return np.concatenate([units, np.ones((*units.shape[:-1], 1))], -1)


def _solve_ridges(hidden: Array, targets: Array) -> Array:
    """Return weights [penalty, unit, output]. Each output is fitted on the examples whose target is known."""
    penalties, heads = _PENALTIES[:, None, None] * np.eye(hidden.shape[1]), []
    for column, is_known in zip(targets.T, np.isfinite(targets.T), strict=True):
        units = hidden[is_known]
        heads.append(np.linalg.solve(units.T @ units + max(len(units), 1) * penalties, units.T @ column[is_known]))
    return np.stack(heads, -1)
