"""Training examples, made from what the network read and the outcomes that followed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tickcast.pipelines.batches import Array

from .network import Trace

type Column = Any  # an array, or during training a tensor

_MAX_TARGET = 60.0  # scales
# Beyond this many usual errors the point's loss is linear. Demand is skewed, so a low limit would bias it downwards.
_FLOW_HUBER_LIMIT = 10.0
_HUBER_LIMIT = 4.0


class Examples(NamedTuple):
    """Observations, series by series. From `head` on, the second axis is the horizon."""

    recurrent: Column
    context: Column
    head: Column
    target: Column  # the outcome less the ensemble's point, in scales
    point_target: Column  # the same, moved towards no change where the outcome is known to be mostly noise
    weight: Column  # the scale over the usual scale; 0 without an outcome
    floor: Column  # below which no forecast is published, in the units of `target`
    huber_limit: Column
    naive_error: Column  # in the series' root mean square changes, for reports
    report_scale: Column  # the scale in those units
    remaining: Column  # observations that follow in the same series


def convert_traces(
    traces: Sequence[Trace], horizons: Array, is_flow: bool = False, signal_share: float = 1.0
) -> Examples:
    """Join `traces` with their outcomes. The point is trained on `signal_share` of each change."""
    observations, tick_inputs, head, corrections = (np.concatenate(column) for column in zip(*traces, strict=True))
    order = np.argsort(observations["row"], kind="stable")
    rows, values, tick_inputs, corrections = (
        observations["row"][order],
        observations["value"][order],
        tick_inputs[order],
        corrections[order],
    )
    index, lengths = np.arange(len(rows)), np.bincount(rows)
    remaining = np.cumsum(lengths)[rows] - 1 - index
    outcomes = values[np.minimum(index[:, None] + horizons, len(values) - 1)]
    squared_changes = np.where(remaining > 0, (outcomes[:, 0] - values) ** 2, 0.0)
    units = np.sqrt(np.bincount(rows, squared_changes) / np.maximum(lengths, 1))[rows, None]
    base, scale = corrections["base"], corrections["scale"]
    is_scored = (remaining[:, None] >= horizons) & (scale > 0) & (units > 0)

    def divide(numerator: Array, denominator: Array) -> Array:
        return (
            np.divide(numerator, denominator, out=np.zeros(scale.shape), where=is_scored)
            .clip(-1e6, 1e6)
            .astype(np.float32)
        )

    return Examples(
        recurrent=tick_inputs["recurrent"].astype(np.float16),
        context=tick_inputs["context"].astype(np.float16),
        head=head.astype(np.float16)[order],
        target=divide(outcomes - base, scale).clip(-_MAX_TARGET, _MAX_TARGET),
        point_target=divide(outcomes - (1 - signal_share) * (outcomes - values[:, None]) - base, scale).clip(
            -_MAX_TARGET, _MAX_TARGET
        ),
        weight=divide(scale, corrections["usual_scale"]),
        floor=divide(-base, scale) if is_flow else np.full(scale.shape, -1e6, np.float32),
        huber_limit=np.full(scale.shape, _FLOW_HUBER_LIMIT if is_flow else _HUBER_LIMIT, np.float16),
        naive_error=divide(outcomes - values[:, None], units),
        report_scale=divide(scale, units),
        remaining=remaining.astype(np.int32),
    )
