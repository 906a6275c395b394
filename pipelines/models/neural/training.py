"""Batched training of many series' nets. Seeds, scaling and early stopping are independent per series."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tickcast.pipelines.batches import Array

_MEAN_RATE = 0.2  # Adam's 1 - beta1 and 1 - beta2: high, since a fit has few steps
_SQUARE_RATE = 0.02
_EPSILON = 1e-3  # large, so that rounding noise is not amplified


Shapes = dict[str, tuple[int, ...]]

# Maps weights [series, weight] and the step to each series' training loss and, if due, its validation loss.
LossFunction = Callable[[Tensor, int], tuple[Tensor, Tensor | None]]

_CPU_CHUNK_BYTES = 2**26  # a larger chunk no longer fits in the CPU cache


class TrainingResult(NamedTuple):
    weights: Array  # [series, weight], at the best validation loss
    loss: Array  # [series]


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def split_chunks(series_count: int, bytes_per_series: int) -> list[slice]:
    """Split the series into chunks that fit in half of the free GPU memory, which other workers share."""
    available_bytes = _CPU_CHUNK_BYTES
    if get_device().type == "cuda":
        available_bytes = (
            torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        ) // 2
    size = max(available_bytes // bytes_per_series, 1)
    return [slice(start, start + size) for start in range(0, series_count, size)]


def unpack_weights(weights: Tensor, shapes: Shapes) -> dict[str, Tensor]:
    """Split `weights` [series, weight] into named tensors of the given `shapes`."""
    parts = weights.split([math.prod(shape) for shape in shapes.values()], 1)
    return {name: part.unflatten(1, shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def run_adam(
    start: Array, compute_losses: LossFunction, rates: Sequence[float], patience: float = math.inf
) -> TrainingResult:
    """Take one Adam step at each of `rates`. A series stops early after `patience` steps without improvement."""
    weights = torch.tensor(start, device=get_device(), requires_grad=True)
    best_weights = weights.detach().clone()
    mean = torch.zeros_like(weights)
    square = torch.zeros_like(weights)
    best_loss = weights.new_full((len(start),), torch.inf)
    best_step = weights.new_zeros(len(start))
    for step in range(len(rates) + 1):
        training_loss, validation_loss = compute_losses(weights, step)
        with torch.no_grad():
            if validation_loss is not None:
                is_running = step - best_step <= patience
                if not is_running.any():
                    break
                is_better = is_running & (validation_loss < best_loss)
                best_weights = torch.where(is_better[:, None], weights, best_weights)
                best_loss = torch.where(is_better, validation_loss, best_loss)
                best_step = best_step.masked_fill(is_better, step)
        if step < len(rates):
            (gradient,) = torch.autograd.grad(training_loss.sum(), weights)
            weights.data -= rates[step] * _compute_adam_direction(gradient, mean, square, step + 1)
    return TrainingResult(best_weights.cpu().numpy(), best_loss.cpu().numpy())


def concatenate_results(parts: Sequence[TrainingResult]) -> TrainingResult:
    return TrainingResult(*map(np.concatenate, zip(*parts, strict=True)))


def _compute_adam_direction(gradient: Tensor, mean: Tensor, square: Tensor, step: int) -> Tensor:
    # Implemented here because torch.optim takes seconds to import.
    mean.lerp_(gradient, _MEAN_RATE)
    square.lerp_(gradient.square(), _SQUARE_RATE)
    return mean / (1 - (1 - _MEAN_RATE) ** step) / ((square / (1 - (1 - _SQUARE_RATE) ** step)).sqrt() + _EPSILON)
