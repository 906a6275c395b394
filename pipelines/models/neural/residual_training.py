"""The recurrent net on ARFIMA's residuals in torch, and its training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings.models import Cell

from . import training
from .recurrent import run_gated_layer
from .residual_inference import GATE_WIDTH, UNITS, WEIGHTS

COLD_STEPS = 30  # Adam steps; few, so that a refit of thousands of series stays cheap
WARM_STEPS = 8
_SEQUENCE_LENGTH = 16  # of the sequences that a window is cut into
_BURN_IN = 2  # steps of each sequence that only set the state
_MAX_SEQUENCES = 40  # per series; bounds the cost of a step
_VALIDATION_FRACTION = 0.25  # the latest residuals, which select the best step and decide whether the net is live
_LEARNING_RATE = 0.03
_MIN_LIKELIHOOD_RATIO = 6.0  # likelihood-ratio statistic against predicting 0, from which a net is live
_BYTES_PER_SERIES = 4 * 6 * _MAX_SEQUENCES * _SEQUENCE_LENGTH * GATE_WIDTH  # training memory
_INITIAL_DEVIATIONS = {"input": 1.0, "bias": 0.7, "recurrent": 0.5 / UNITS**0.5}  # diverse units, stable recurrence
_SHAPES = {name: WEIGHTS[name].shape for name in WEIGHTS.names or ()}


def predict_residuals(cell: Cell, weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
    """Run `inputs` [series, sequence, step] from a zero state, and predict each one's successor."""
    states = run_gated_layer(
        cell, inputs.mT[..., None], weights["input"][:, None], weights["bias"], weights["recurrent"]
    )
    return (states * weights["head"][:, None, None]).sum(-1).mT


def initialize_weights(cell: Cell, seed: int = 0) -> Array:
    """Return the weights of a cold start. The head is 0, so the net's correction is 0."""
    weights, random = np.zeros((), WEIGHTS), np.random.default_rng(seed)
    for name, deviation in _INITIAL_DEVIATIONS.items():
        weights[name] = random.normal(0, deviation, weights[name].shape)
    if cell == "gru":  # the compiled step also reads the entries that a GRU does not use
        weights["input"][2 * UNITS : 3 * UNITS] = weights["recurrent"][:, 3 * UNITS :] = 0
    return weights


def train_weights(cell: Cell, start: Array, residuals: Sequence[Array], step_count: int) -> tuple[Array, Array]:
    """Train each series' net from `start`. Return the weights with the best validation loss, and which are live."""
    parts = [
        _train_chunk(cell, start[chunk], residuals[chunk], step_count)
        for chunk in training.split_chunks(len(start), _BYTES_PER_SERIES)
    ]
    weights, is_live = map(np.concatenate, zip(*parts, strict=True))
    return weights, is_live


def _train_chunk(cell: Cell, start: Array, residuals: Sequence[Array], step_count: int) -> tuple[Array, Array]:
    sequences = (torch.from_numpy(part).to(training.get_device()) for part in _build_sequences(residuals))
    inputs, targets, training_mask, validation_mask = sequences

    def compute_losses(weights: Tensor, step: int) -> tuple[Tensor, Tensor]:
        squared = (predict_residuals(cell, training.unpack_weights(weights, _SHAPES), inputs) - targets).square()
        return (squared * training_mask).sum((1, 2)) / training_mask.sum((1, 2)), (squared * validation_mask).sum(
            (1, 2)
        )

    flat_weights = np.ascontiguousarray(start).view(np.float32).reshape(len(start), -1)
    weights, loss = training.run_adam(flat_weights, compute_losses, [_LEARNING_RATE] * step_count)
    validation_count, baseline_loss = (
        part.sum((1, 2)).cpu().numpy() for part in (validation_mask, targets.square() * validation_mask)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return weights.view(WEIGHTS)[:, 0], validation_count * np.log(baseline_loss / loss) > _MIN_LIKELIHOOD_RATIO


def _build_sequences(residuals: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
    """Return inputs, targets, the training mask and the validation mask, each [series, sequence, step]."""
    scored_length = _SEQUENCE_LENGTH - _BURN_IN
    lengths = np.array([min(len(series) - 1 - _BURN_IN, _MAX_SEQUENCES * scored_length) for series in residuals])
    sequence_count = -(-lengths.max() // scored_length)
    padded = np.zeros((len(residuals), sequence_count * scored_length + _BURN_IN + 1), np.float32)
    for row, series in zip(padded, residuals, strict=True):
        latest = series[-len(row) :]
        row[len(row) - len(latest) :] = latest
    indices = scored_length * np.arange(sequence_count)[:, None] + np.arange(_SEQUENCE_LENGTH)
    age = padded.shape[1] - 2 - indices  # of each target; the latest is 0
    is_usable = (age < lengths[:, None, None]) & (np.arange(_SEQUENCE_LENGTH) >= _BURN_IN)
    is_recent = age < _VALIDATION_FRACTION * lengths[:, None, None]
    return (
        padded[:, indices],
        padded[:, indices + 1],
        np.float32(is_usable & ~is_recent),
        np.float32(is_usable & is_recent),
    )  # type: ignore[return-value]
