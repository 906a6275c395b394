"""Copying series from one partition's pipeline to another's."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from ..batches import Array, Ticks
from ..pipeline import Pipeline


def copy_series(source: Pipeline, target: Pipeline, names: Sequence[str], epoch_salt: int) -> Array:
    """Copy the models, observations, held ticks and open bars of `names`. Return their rows in `target`.

    Each copy starts a new epoch, which derives from `epoch_salt`. The pipelines must have the same stages.
    """
    series = np.array(names, object)
    forecaster = target.forecaster
    source_rows, rows = source.forecaster.table.get_or_create_rows(series), forecaster.table.get_or_create_rows(series)
    for key, columns in source.forecaster.table.columns.items():
        for name, column in vars(columns).items():
            getattr(forecaster.table.columns[key], name)[rows] = deepcopy(column[source_rows])
    forecaster.identity.state.identity["reset_count"][rows] = epoch_salt
    forecaster.window.state.head["seq"][rows] = 0
    forecaster.refits.records["version"][rows] = 0
    if target.timeline.line_log:  # the ids of sales lines stay with their partition
        seen_rows, latest_times = target.timeline.watermark.get_latest_times(rows)
        target.timeline.line_log.mark_ids_lost(seen_rows, latest_times)

    held = source.timeline.watermark.held
    if (is_copied := _match_series(held, names)).any():
        target.timeline.watermark.held = Ticks.join([held[is_copied], target.timeline.watermark.held])
    if source.timeline.bars and target.timeline.bars:
        open_bars = source.timeline.bars.open_bars.merge_ticks()
        target.timeline.bars.open_bars.add_ticks(open_bars[_match_series(open_bars, names)])
        if source.timeline.bars.first_bar.is_checked:  # the input began earlier than the target's first tick
            target.timeline.bars.first_bar.skip_check()
    return rows


def discard_pending_ticks(pipeline: Pipeline, names: Sequence[str]) -> None:
    """Drop the held ticks and open bars of `names`, which `copy_series` has given to another pipeline."""
    watermark, bars = pipeline.timeline.watermark, pipeline.timeline.bars
    for name in set(watermark.held.series.tolist()).intersection(names):
        watermark.withdraw_ticks(name)
    if bars:
        bars.open_bars.pop_bars(_match_series(bars.open_bars.merge_ticks(), names))


def _match_series(ticks: Ticks, names: Sequence[str]) -> Array:
    return np.fromiter(map(set(names).__contains__, ticks.series.tolist()), np.bool_, len(ticks))
