"""Fitting each series' adapter: a change to the biases of the output layer's gates, for each horizon.

The point is linear in those biases, so the fit is a ridge regression of the network's errors on the candidates. It is
solved for many series and horizons in one pass, and validated walk-forward over blocks of time. Candidates are made of
past outcomes, so validating on an earlier block would leak.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tickcast.pipelines.batches import Array

from ..neural import training
from .examples import Examples
from .layout import CANDIDATE_COUNT, MAX_ADAPTER_INPUT, OFFSETS

_BLOCK_COUNT = 5
_PENALTIES = (50.0, 300.0)  # in observations of one-step errors; validation picks one
_OVERLAP_EXPONENT = 0.6  # overlapping errors repeat their evidence, so the penalty grows with the horizon
_WARM_SHARE = 0.3  # of the previous adapter, towards which the new one is shrunk
_WARM_UP_COUNT = 16  # forecasts of a replay that rest on too little to learn from
_MAX_RESIDUAL = 3.0  # root mean squares; a larger one is down-weighted
_HALF_LIFE = 500  # observations
_MIN_GAIN = 0.005  # share of the squared error that an adapter must remove from later blocks
_STANDARD_ERRORS = 1.5  # taken off that gain
_BYTES_PER_SOLVE = 8 * 6 * _BLOCK_COUNT * (CANDIDATE_COUNT + 1) ** 2  # of working memory, per series and horizon


class Regressions(NamedTuple):
    """Arrays [series, horizon, observation, ...]. A weight of 0 marks padding or an unknown outcome."""

    offsets: Array
    residuals: Array
    weights: Array


def collect_regressions(examples: Examples, points: Array) -> Regressions:
    """`points` are the network's, for each observation and horizon of `examples`."""
    ends = np.flatnonzero(examples.remaining == 0) + 1
    starts = np.concatenate([[0], ends[:-1]])
    indices = starts[:, None] + np.arange(_WARM_UP_COUNT, (ends - starts).max())
    is_present, indices = indices < ends[:, None], np.minimum(indices, ends[:, None] - 1)
    offsets = examples.head[:, :, OFFSETS].astype(np.float32).clip(-MAX_ADAPTER_INPUT, MAX_ADAPTER_INPUT)
    columns = offsets[indices], (examples.target - points)[indices], examples.weight[indices] * is_present[..., None]
    return Regressions(*(column.swapaxes(1, 2) for column in columns))


def fit_adapters(groups: Iterable[Regressions], previous: Array, horizons: Array) -> Array:
    """Return adapters [series, horizon, candidate], warm-started from `previous`. One that does not help is 0."""
    device, adapters = training.get_device(), []
    chunk_size = training.split_chunks(1, _BYTES_PER_SOLVE * len(horizons))[0].stop
    solved_count = 0
    for sums in _concatenate_chunks((_sum_blocks(group, device) for group in groups), chunk_size):
        start = torch.tensor(previous[solved_count : solved_count + len(sums)], device=device)
        adapters.append(_solve_adapters(sums, start, torch.tensor(horizons, device=device)).cpu().numpy())
        solved_count += len(sums)
    return np.concatenate(adapters)


def _concatenate_chunks(tensors: Iterable[Tensor], min_length: int) -> Iterator[Tensor]:
    chunk: list[Tensor] = []
    for tensor in tensors:
        chunk.append(tensor)
        if sum(map(len, chunk)) >= min_length:
            yield torch.cat(chunk)
            chunk = []
    if chunk:
        yield torch.cat(chunk)


def _sum_blocks(regressions: Regressions, device: torch.device) -> Tensor:
    """Return the weighted Gram matrix [series, horizon, block, :, :] of the candidates, the residual and a constant."""
    offsets, residuals, weights = (torch.from_numpy(array).to(device) for array in regressions)
    is_scored = weights > 0
    count = is_scored.sum(-1, keepdim=True).clamp(min=1)
    size = ((weights * residuals).square().sum(-1, keepdim=True) / count).sqrt().clamp(min=1e-6)
    ordinal = is_scored.cumsum(-1)
    recency = 0.5 ** ((count - ordinal) / _HALF_LIFE / 2) * is_scored
    row_weights = torch.minimum(weights, _MAX_RESIDUAL * size / residuals.abs()) * recency
    rows = torch.cat([offsets * row_weights[..., None], torch.stack([residuals * row_weights, recency], -1)], -1)
    blocks = ((ordinal - 1) * _BLOCK_COUNT // count)[..., None]
    return torch.stack([(rows * (blocks == block)).mT @ rows for block in range(_BLOCK_COUNT)], 2).double()


def _solve_adapters(sums: Tensor, previous: Tensor, horizons: Tensor) -> Tensor:
    grams, crosses = sums[..., :-2, :-2], sums[..., :-2, -2]
    gram, square, count = grams.sum(2), sums[..., -2, -2].sum(2), sums[..., -1, -1].sum(2).clamp(min=1)
    # Each candidate is penalised in units of its own size.
    sizes = (gram.diagonal(dim1=-2, dim2=-1) + square[..., None]) / count[..., None] + 1e-9
    unit_penalty = sizes * horizons[:, None] ** _OVERLAP_EXPONENT
    best_gain, best_penalty = _MIN_GAIN * square, torch.zeros_like(square)
    for penalty in _PENALTIES:
        system = grams.cumsum(2)[:, :, :-1] + torch.diag_embed(penalty * unit_penalty)[:, :, None]
        earlier = torch.linalg.solve(system, crosses.cumsum(2)[:, :, :-1, :, None])
        gains = (earlier * (2 * crosses[:, :, 1:, :, None] - grams[:, :, 1:] @ earlier)).sum((-2, -1))
        gain = gains.sum(-1) - _STANDARD_ERRORS * (_BLOCK_COUNT - 1) ** 0.5 * gains.std(-1)
        best_penalty = torch.where(gain > best_gain, penalty, best_penalty)
        best_gain = torch.maximum(gain, best_gain)
    penalties = best_penalty.clamp(min=1)[..., None] * unit_penalty
    right_side = crosses.sum(2) + _WARM_SHARE * penalties * previous
    adapters = torch.linalg.solve(gram + torch.diag_embed(penalties), right_side[..., None])[..., 0]
    return (adapters * (best_penalty > 0)[..., None]).float()
