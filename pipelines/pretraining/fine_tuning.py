"""Warm-starting the whole network on a user's series, with early stopping on the latest part of each."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..models.neural.training import get_device
from ..models.pretrained.architecture import ResidualNetwork
from ..models.pretrained.examples import Examples
from ..models.pretrained.training import Schedule, Scores, TrainingSet, score_network, train_network

SCHEDULE = Schedule(step_count=600, batch_size=128, learning_rate=1e-3, weight_decay=0.0)
HELD_OUT_SHARE = 0.2  # of each series
MIN_HELD_OUT_COUNT = 50  # outcomes at the first horizon
_MIN_GAIN = 0.005  # the best of twenty checkpoints gains a little by chance
_WARM_UP_COUNT = 8  # unscored steps that set the GRU's state before a series' held-out part


class InsufficientDataError(ValueError):
    """The held-out part cannot score the network."""


class FineTuningResult(NamedTuple):
    weights: dict[str, Array]
    step: int  # after which `weights` were taken; 0 for the starting weights
    scores: Scores
    starting_scores: Scores
    held_out_count: int


def split_examples(examples: Examples, horizons: Array) -> tuple[Examples, Examples]:
    """Return the training and the held-out examples. No training target lies in the held-out part of its series."""
    ends = np.flatnonzero(examples.remaining == 0)
    lengths = np.diff(ends, prepend=-1)
    # The observations of the training part that follow each one; negative in the held-out part.
    remaining = examples.remaining - np.repeat((HELD_OUT_SHARE * lengths).astype(np.int32), lengths)
    training = examples._replace(remaining=remaining, weight=examples.weight * (remaining[:, None] >= horizons))
    held_out = examples._replace(weight=examples.weight * (remaining[:, None] <= 0))
    is_training, is_held_out = remaining >= 0, remaining <= _WARM_UP_COUNT
    return (
        Examples(*(column[is_training] for column in training)),
        Examples(*(column[is_held_out] for column in held_out)),
    )


def fine_tune_network(
    weights: dict[str, Array], examples: Examples, horizons: Array, schedule: Schedule, report: Callable[[int], None]
) -> FineTuningResult:
    """Return the checkpoint with the best held-out scores, or `weights` if none beats them. `report` gets the step."""
    training, held_out = split_examples(examples, horizons)
    held_out_count = int(np.count_nonzero(held_out.weight[:, 0]))
    if held_out_count < MIN_HELD_OUT_COUNT:
        raise InsufficientDataError(
            f"the latest {HELD_OUT_SHARE:.0%} of the series hold {held_out_count} outcomes to validate on, and "
            f"{MIN_HELD_OUT_COUNT} are required; give more or longer series, whose values change"
        )
    network = ResidualNetwork().to(get_device())
    network.import_weights(weights)
    starting_scores = score_network(network, held_out)
    if not all(0 < score < math.inf for score in starting_scores):
        raise InsufficientDataError("the series are too short or constant at their ends; give longer series")
    best = FineTuningResult(weights, 0, starting_scores, starting_scores, held_out_count)
    best_ratio = 1 - _MIN_GAIN

    def evaluate_checkpoint(step: int, loss: float) -> None:
        nonlocal best, best_ratio
        scores = score_network(network, held_out)
        ratio = math.sqrt(scores.rmse / starting_scores.rmse * scores.interval / starting_scores.interval)
        if ratio < best_ratio:
            best, best_ratio = best._replace(weights=network.export_weights(), step=step, scores=scores), ratio
        report(step)

    train_network(network, TrainingSet([training], np.ones(1), get_device()), schedule, evaluate_checkpoint)
    return best
