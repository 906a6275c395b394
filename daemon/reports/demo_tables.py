"""The terminal tables of `tickcast demo`: the latest forecasts, and the final scores."""

from collections.abc import Mapping

import msgspec
import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from tickcast.connectors.encoding.json_messages import Message
from tickcast.pipelines.partitions.queries import compute_total_scores
from tickcast.pipelines.partitions.state import PartitionState


def build_latest_table(sink_lines: list[list[bytes]]) -> Table:
    """Return a row per stream, from the last JSON message of each of `sink_lines`."""
    table = Table(
        "Series", "Time", "Value", "Next", "95% interval", "Status", box=box.SIMPLE_HEAD, collapse_padding=True
    )
    for lines in sink_lines:
        message = msgspec.json.decode(lines[-1], type=Message)
        forecast = message.forecasts[0]
        interval = f"{forecast.intervals[1].lower:.5g} to {forecast.intervals[1].upper:.5g}"
        cells = f"{message.value:.5g}", f"{forecast.point:.5g}", interval
        table.add_row(message.series, message.time[:10], *cells, message.status)
    return table


def build_score_table(states: Mapping[str, PartitionState]) -> Table:
    """Return a row per stream and horizon, pooled over all outcomes."""
    levels = next(iter(states.values())).settings.levels
    caption = "Ratio: RMSE over that of no-change, as a geometric mean of series. The % columns are coverage."
    table = Table("Stream", box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", collapse_padding=True)
    table.pad_edge = False  # to fit 80 columns
    table.show_edge = False
    for title in ("h", "Outcomes", "RMSE", "No-change", "Ratio", "MAE", *(f"{100 * level:g}%" for level in levels)):
        table.add_column(title, justify="right", overflow="fold")
    for name, state in states.items():
        all_scores = compute_total_scores(state)
        for horizon_index, horizon in enumerate(state.settings.horizons):
            has_outcomes = all_scores["outcomes"][:, horizon_index] > 0
            scores = {metric: column[has_outcomes, horizon_index] for metric, column in all_scores.items()}
            table.add_row(Text(name), str(horizon), f"{scores['outcomes'].sum():,.0f}", *_format_scores(scores))
    return table


def _format_scores(scores: dict[str, np.ndarray]) -> list[str]:
    if not len(scores["outcomes"]):
        return []

    def compute_pooled_mean(column: np.ndarray) -> np.ndarray:
        return np.average(column, axis=0, weights=scores["outcomes"])

    is_comparable = (scores["naive_rmse"] > 0) & (scores["rmse"] > 0)
    ratios = scores["rmse"][is_comparable] / scores["naive_rmse"][is_comparable]
    return [
        f"{np.sqrt(compute_pooled_mean(scores['rmse'] ** 2)):.5g}",
        f"{np.sqrt(compute_pooled_mean(scores['naive_rmse'] ** 2)):.5g}",
        f"{np.exp(np.log(ratios).mean()):.3f}" if len(ratios) else "-",
        f"{compute_pooled_mean(scores['mae']):.5g}",
        *(f"{coverage:.3f}" for coverage in compute_pooled_mean(scores["coverage"])),
    ]
