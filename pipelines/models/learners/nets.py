"""A neural net as a learner: minibatches, early stopping, and chunks of series that fit in device memory."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.learners import GPU_SPEEDUP, Hyperparameters

from ..neural import training
from ..neural.architectures import Architecture
from .protocol import Examples

_SECONDS_PER_STEP = 5e-4  # cost model of a CPU fit, for sizing jobs
_SECONDS_PER_PRODUCT = 1.5e-9
_LOSS_TOLERANCE = 1e-5  # relative rounding error of a float32 loss
_FLOATS_PER_TARGET = 3  # the target, its mask and its error
_FLOATS_PER_WEIGHT = 8  # with the gradient, Adam's moments, the best copy and temporaries

_VALIDATION_INTERVAL = 10  # steps between evaluations of the validation loss
_FINAL_RATE_FRACTION = 0.05  # of the initial learning rate
_WARM_RATE_FRACTION = 0.25  # of a cold start's learning rate
_FLOATS_PER_UNIT = 24  # that the backward pass keeps for each lag of each window


class Net:
    def __init__(self, hyperparameters: Hyperparameters, feature_count: int, output_count: int) -> None:
        self._hyperparameters = hyperparameters
        self._architecture = Architecture(hyperparameters, feature_count, output_count)
        self.size = self._architecture.size
        product_count = (
            hyperparameters.steps
            * hyperparameters.batch
            * self.size
            * (1 if hyperparameters.method == "bpn" else hyperparameters.lags)
        )
        self.fit_seconds = (_SECONDS_PER_STEP * hyperparameters.steps + _SECONDS_PER_PRODUCT * product_count) / (
            GPU_SPEEDUP if torch.cuda.is_available() else 1
        )

    def fit(self, examples: Sequence[Examples], start: Array | None = None, effort: float = 1.0) -> tuple[Array, Array]:
        if start is None:
            initial_weights = np.tile(self._architecture.initialize_weights(), (len(examples), 1))
            return self._train_chunks(examples, initial_weights, self._build_schedule(effort))
        weights, loss = self._train_chunks(
            examples, start, [_WARM_RATE_FRACTION * rate for rate in self._build_schedule(effort)]
        )
        # Restart cold if the warm weights do no better than predicting 0.
        if diverged := [
            i
            for i, series_examples in enumerate(examples)
            if not loss[i] <= series_examples.compute_validation_loss(0.0) * (1 + _LOSS_TOLERANCE)
        ]:
            weights[diverged], loss[diverged] = self.fit([examples[i] for i in diverged], None, effort)
        return weights, loss

    def predict(self, weights: Array, windows: Array) -> Array:
        with torch.inference_mode():
            return self._architecture.forward(torch.from_numpy(weights), torch.from_numpy(windows)).numpy()

    def _build_schedule(self, effort: float) -> list[float]:
        step_count = math.ceil(effort * self._hyperparameters.steps)
        return (
            self._hyperparameters.learning_rate
            * np.interp(range(step_count), [step_count / 2, step_count], [1, _FINAL_RATE_FRACTION])
        ).tolist()

    def _train_chunks(self, examples: Sequence[Examples], start: Array, rates: list[float]) -> training.TrainingResult:
        hyperparameters = self._hyperparameters
        longest = max(examples, key=lambda series_examples: len(series_examples.targets))
        # Validation windows count half, since they keep no gradients.
        window_count = hyperparameters.batch + (len(longest.targets) - longest.split_index) // 2
        activations = (
            _FLOATS_PER_UNIT
            * window_count
            * hyperparameters.lags
            * hyperparameters.layers
            * self._architecture.head_inputs
        )
        float_count = (
            longest.windows.size
            + _FLOATS_PER_TARGET * longest.targets.size
            + activations
            + _FLOATS_PER_WEIGHT * self.size
        )
        return training.concatenate_results(
            [
                training.run_adam(
                    start[chunk], self._make_loss_function(examples[chunk], len(rates)), rates, hyperparameters.patience
                )
                for chunk in training.split_chunks(len(examples), 4 * float_count)
            ]
        )

    def _make_loss_function(self, examples: Sequence[Examples], step_count: int) -> training.LossFunction:
        hyperparameters = self._hyperparameters
        forward = self._architecture.forward
        device = training.get_device()
        training_set = _pad_examples(
            [
                Examples(
                    series_examples.windows[: series_examples.split_index],
                    series_examples.targets[: series_examples.split_index],
                )
                for series_examples in examples
            ]
        )
        validation_set = _pad_examples(
            [
                Examples(
                    series_examples.windows[series_examples.split_index :],
                    series_examples.targets[series_examples.split_index :],
                )
                for series_examples in examples
            ]
        )
        lengths = torch.tensor(
            [[series_examples.split_index] for series_examples in examples], device=device, dtype=torch.float64
        )
        series = torch.arange(len(examples), device=device)[:, None]
        # All series share one CPU random stream, so results depend on neither the chunk nor the device.
        random = np.random.default_rng(hyperparameters.seed)

        def compute_loss(
            weights: Tensor, windows: Tensor, targets: Tensor, is_known: Tensor, dropout_mask: Tensor | None = None
        ) -> Tensor:
            squared = (forward(weights, windows, dropout_mask) - targets).square() * is_known
            return squared.sum((1, 2)) / is_known.sum((1, 2)).clamp(min=1)

        def compute_losses(weights: Tensor, step: int) -> tuple[Tensor, Tensor | None]:
            sample_indices = (torch.from_numpy(random.random(hyperparameters.batch)).to(device) * lengths).long()
            dropout_mask = None
            if hyperparameters.dropout:
                is_kept = (
                    random.random((hyperparameters.layers, hyperparameters.batch, self._architecture.head_inputs))
                    >= hyperparameters.dropout
                )
                dropout_mask = torch.from_numpy(is_kept).to(device) / (1 - hyperparameters.dropout)
            windows, targets, is_known = (part[series, sample_indices] for part in training_set)
            is_validated = step % min(_VALIDATION_INTERVAL, hyperparameters.patience) == 0 or step == step_count
            return compute_loss(weights, windows, targets, is_known, dropout_mask), compute_loss(
                weights.detach(), *validation_set
            ) if is_validated else None

        return compute_losses


def _pad_examples(examples: list[Examples]) -> tuple[Tensor, Tensor, Tensor]:
    """Return windows, targets and a mask of known targets on the device, padded to the longest series."""
    size = len(examples), max(len(series_examples.targets) for series_examples in examples)
    windows = np.zeros(size + examples[0].windows.shape[1:], np.float32)
    targets = np.full(size + examples[0].targets.shape[1:], np.nan, np.float32)
    for i, series_examples in enumerate(examples):
        windows[i, : len(series_examples.targets)], targets[i, : len(series_examples.targets)] = series_examples
    target_tensor = torch.from_numpy(targets).to(training.get_device())
    return torch.from_numpy(windows).to(training.get_device()), target_tensor.nan_to_num(), target_tensor.isfinite()
