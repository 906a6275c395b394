"""Training the whole network, from scratch or from earlier weights."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tickcast.pipelines.batches import Array

from .architecture import ResidualNetwork
from .examples import Examples
from .layout import COUNT_INPUT, MEDIAN
from .optimizer import MuonOptimizer

SEQUENCE_LENGTH = 24
_SCORED_STEPS = slice(5, None, 3)  # earlier steps only set the GRU's state, and neighbours would repeat each other
_MEDIAN_WEIGHT = 0.2  # the median anchors the other quantiles, but is not itself published
_GRADIENT_LIMIT = 0.5
_WARM_UP_SHARE = 0.03
_EVALUATION_LENGTH = 256


class Schedule(NamedTuple):
    step_count: int
    batch_size: int = 256  # sequences
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    seed: int = 0


class Scores(NamedTuple):
    """Relative to no change, as geometric means over the horizons."""

    rmse: float
    interval: float  # the summed pinball loss of the 68, 95 and 99% bounds, over the mean absolute error
    ensemble_rmse: float


class TrainingSet:
    """Groups of examples on one device. Each group is sampled with its share of the probability."""

    def __init__(self, groups: Sequence[Examples], shares: Array, device: torch.device) -> None:
        self.columns = Examples(
            *(torch.cat([torch.from_numpy(part).to(device) for part in column]) for column in zip(*groups, strict=True))
        )
        # A sequence may run into the next series. Its targets are masked from there on.
        lengths = torch.tensor([len(group.target) for group in groups], device=device)
        self._lengths = lengths
        self._starts = lengths.cumsum(0) - lengths
        self._shares = torch.tensor(shares, device=device, dtype=torch.float32)

    def sample_batch(self, batch_size: int) -> Examples:
        device = self._shares.device
        groups = torch.multinomial(self._shares, batch_size, replacement=True)
        starts = (
            self._starts[groups]
            + (torch.rand(batch_size, device=device, dtype=torch.float64) * self._lengths[groups]).long()
        )
        steps = torch.arange(SEQUENCE_LENGTH, device=device)
        indices = (starts[:, None] + steps).clamp(max=len(self.columns.target) - 1)
        scored_indices = indices[:, _SCORED_STEPS]
        recurrent, *others = self.columns
        batch = Examples(
            recurrent[indices],
            *(column.index_select(0, scored_indices.flatten()).unflatten(0, scored_indices.shape) for column in others),
        )
        is_scored = steps[_SCORED_STEPS] <= self.columns.remaining[indices[:, :1]]
        return batch._replace(weight=batch.weight * is_scored[..., None])


def _predict(network: ResidualNetwork, batch: Examples, steps: slice) -> tuple[Tensor, Tensor]:
    """Return the errors of the point, and each quantile's pinball loss."""
    point, quantiles = network(batch.recurrent.float(), batch.context.float(), batch.head.float(), steps)
    floor = batch.floor[..., None]
    # Below the floor a little gradient remains, or a quantile there could never return.
    quantiles = torch.maximum(quantiles, quantiles + 0.98 * (floor - quantiles))
    excess = batch.target[..., None] - quantiles
    return batch.target - torch.maximum(point, batch.floor + 0.1 * (point - batch.floor)), excess * (
        network.levels - (excess < 0).float()
    )


def compute_loss(network: ResidualNetwork, batch: Examples) -> Tensor:
    errors, pinball = _predict(network, batch, _SCORED_STEPS)
    limit = batch.huber_limit.float()
    point_loss = limit.square() * (
        (1 + (batch.weight * (errors + batch.point_target - batch.target) / limit).square()).sqrt() - 1
    )
    interval_loss = batch.weight * (pinball.sum(-1) - (1 - _MEDIAN_WEIGHT) * pinball[..., MEDIAN])
    return (point_loss + interval_loss).sum() / (batch.weight > 0).sum().clamp(min=1)


def train_network(
    network: ResidualNetwork, examples: TrainingSet, schedule: Schedule, report: Callable[[int, float], None]
) -> None:
    """Call `report` with the step and the recent loss, twenty times."""
    torch.manual_seed(schedule.seed)
    optimizer = MuonOptimizer(network.parameters(), schedule.weight_decay)
    losses = []
    for step in range(1, schedule.step_count + 1):
        progress = step / (schedule.step_count + 1)
        loss = compute_loss(network, examples.sample_batch(schedule.batch_size))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _GRADIENT_LIMIT)
        optimizer.apply_gradients(schedule.learning_rate * min(progress / _WARM_UP_SHARE, 1 - progress))
        losses.append(loss.detach())
        if step % math.ceil(schedule.step_count / 20) == 0:
            report(step, torch.stack(losses).mean().item())
            losses.clear()


@torch.no_grad()
def score_network(network: ResidualNetwork, examples: Examples, min_count: int = 24) -> Scores:
    """Score the forecasts that were made from at least `min_count` observations."""
    device, padding = network.output.weight.device, -len(examples.target) % _EVALUATION_LENGTH
    columns = (torch.from_numpy(column).to(device) for column in examples)
    batch = Examples(
        *(
            torch.cat([each, each.new_zeros(padding, *each.shape[1:])]).unflatten(0, (-1, _EVALUATION_LENGTH))
            for each in columns
        )
    )
    errors, pinball = _predict(network, batch, slice(None))
    is_scored = (batch.weight > 0) & (batch.context[..., COUNT_INPUT, None] < 8 / (min_count + 2))
    scale, naive = batch.report_scale * is_scored, batch.naive_error * is_scored

    def compare(losses: Tensor, naive_losses: Tensor) -> float:
        return (losses.sum((0, 1)) / naive_losses.sum((0, 1))).log().nanmean().exp().item()

    return Scores(
        rmse=math.sqrt(compare((errors * scale).square(), naive.square())),
        interval=compare((pinball.sum(-1) - pinball[..., MEDIAN]) * scale, naive.abs()),
        ensemble_rmse=math.sqrt(compare((batch.target * scale).square(), naive.square())),
    )
