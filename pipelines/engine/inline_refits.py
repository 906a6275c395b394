"""Forecasting for replays, which pauses to refit each series at fixed observation counts."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..batches import Array, Forecasts
from ..jit.compilation import compiled
from ..state.protocols import Observer
from .input_batch import InputBatch
from .stages import StageChain


class InlineRefits(NamedTuple):
    compute_due_counts: Callable[[Array], Array]  # for these rows, the observation count at which each is refitted
    refit_rows: Callable[[Array], object]  # returns when these distinct rows' fits are installed
    lazy: bool = False  # a due series is refitted only when it has another tick to forecast


def forecast_and_refit(
    chain: StageChain, ticks: InputBatch, observer: Observer | None, refits: InlineRefits
) -> Forecasts:
    def refit_due_rows(rows: Array) -> None:
        if (is_due := chain.window.counts[rows] >= refits.compute_due_counts(rows)).any():
            refits.refit_rows(np.unique(rows[is_due]))

    parts: list[Forecasts] = []
    capacity = np.empty(len(chain.refits.records), np.int64)
    with ExitStack() as exit_stack:
        while True:
            refit_due_rows(ticks.rows)
            due_counts = refits.compute_due_counts(ticks.rows)
            capacity[ticks.rows] = np.maximum(due_counts - chain.window.counts[ticks.rows], 1)
            is_admitted = _admit_ticks(ticks.rows, ticks.is_observed, capacity)
            is_last_part = is_admitted.all()
            if observer and not (is_last_part or parts):
                exit_stack.enter_context(observer.expect_reordering())
            part = ticks if is_last_part else ticks[is_admitted]
            parts.append(chain.forecast_batch(part, observer))
            if not refits.lazy:
                refit_due_rows(part.rows)
            if is_last_part:
                break
            ticks = ticks[~is_admitted]
    if len(parts) == 1:
        return parts[0]
    forecasts = Forecasts.join(parts)
    return forecasts[np.argsort(forecasts.index)]


@compiled
def _admit_ticks(rows: Array, is_observed: Array, capacity: Array) -> Array:
    """Return the mask of each row's ticks up to its `capacity[row]`-th observation. Decrements `capacity`."""
    is_admitted = np.empty(len(rows), np.bool_)
    for i, row in enumerate(rows):
        is_admitted[i] = capacity[row] > 0
        capacity[row] -= is_observed[i]
    return is_admitted
