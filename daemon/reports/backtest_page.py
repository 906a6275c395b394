"""The HTML report of a backtest: scores, cumulative loss differentials against no-change, and fan charts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from tickcast.connectors.encoding.local_times import format_local_time
from tickcast.pipelines.evaluation.evaluator import Evaluator, Fan
from tickcast.pipelines.evaluation.metrics import BOUNDS, POINT
from tickcast.pipelines.settings import Settings

from .backtest_tables import LEGEND, build_score_tables
from .html_page import ACCENT_COLOR, DANGER_COLOR, MUTED_COLOR, TEXT_COLOR, Section, write_page
from .text_table import TextTable

_MODEL_COLORS = (ACCENT_COLOR, "#e08a00", "#12794b", DANGER_COLOR, "#8a4fd3", "#0f9fb5", "#8c6239", TEXT_COLOR)
_LINE_STYLES = ("-", "--", ":")  # distinguish models that share a color
_MAX_TINT = 0.42  # of the narrowest interval; 0 is white
_TINT_RANGE = 0.32  # how much lighter the widest interval is
_TIME_LABEL_COUNT = 6


def write_report(
    path: Path,
    *,
    title: str,
    description: str,
    evaluators: Mapping[str, Evaluator],
    series: Sequence[str],
    value_at_risk: TextTable | None,
) -> None:
    first_evaluator = next(iter(evaluators.values()))
    timezone = first_evaluator.settings.timezone
    scores = Section(
        "Scores", f"{LEGEND} The best of a row is in blue.", list(build_score_tables(evaluators)), timezone=timezone
    )
    _draw_loss_differentials(scores, evaluators)
    sections = [scores]
    if value_at_risk:
        caption = "Over the whole file. Kupiec tests the number of breaches, and Christoffersen their independence."
        sections.append(Section("Value at risk", caption, [value_at_risk]))
    for row in sorted(first_evaluator.fans.by_row):
        caption = f"Series {row + 1} of {len(series):,}. " * (len(series) > 1)
        horizon = first_evaluator.settings.horizons[0]
        caption += f"The latest values in their {horizon}-step intervals, and then the last forecast."
        sections.append(Section(series[row], caption))
        for model, evaluator in evaluators.items():
            with sections[-1].add_chart(model, is_wide=True) as figure:
                _draw_fan(figure.subplots(), evaluator.fans.by_row[row], evaluator.settings)
    write_page(path, "backtest", title, f"{description} Times are in {timezone}.", sections)


def _draw_loss_differentials(section: Section, evaluators: Mapping[str, Evaluator]) -> None:
    horizon = next(iter(evaluators.values())).settings.horizons[0]
    with section.add_chart(f"Squared error saved over no-change so far, {horizon} ahead", is_wide=True) as figure:
        axes = figure.subplots()
        axes.axhline(0, color=MUTED_COLOR, linewidth=0.8)
        for index, (model, evaluator) in enumerate(evaluators.items()):
            times, differentials = evaluator.loss_differentials.sum_by_period(0)
            line_style = _LINE_STYLES[index // len(_MODEL_COLORS) % len(_LINE_STYLES)]
            axes.plot(
                times, differentials.cumsum(), line_style, color=_MODEL_COLORS[index % len(_MODEL_COLORS)], label=model
            )
        figure.legend(loc="outside upper right", ncols=8)


def _draw_fan(axes: Axes, fan: Fan, settings: Settings) -> None:
    """The x axis counts observations, since trades can share a time and a target time may be unknown."""
    past_steps, levels = np.arange(1 - len(fan.times), 1), settings.levels
    future_steps = np.array([0, *settings.horizons])
    future_forecasts = np.vstack([np.full(fan.latest_forecasts.shape[1], fan.outcomes[-1]), fan.latest_forecasts])
    for x, forecasts, is_labeled in (
        (past_steps, fan.matured_forecasts, True),
        (future_steps, future_forecasts, False),
    ):
        for level_index, level in reversed(list(enumerate(levels))):
            lower, upper = forecasts[:, BOUNDS + level_index], forecasts[:, BOUNDS + len(levels) + level_index]
            tint = _MAX_TINT - _TINT_RANGE * level_index / max(len(levels) - 1, 1)
            color = 1 + tint * (np.array(to_rgb(ACCENT_COLOR)) - 1)
            axes.fill_between(x, lower, upper, color=tuple(color), linewidth=0, label=f"{100 * level:g}%" * is_labeled)
        axes.plot(x, forecasts[:, POINT], color=ACCENT_COLOR, label="forecast" * is_labeled)
    axes.plot(past_steps, fan.outcomes, ".-", color=TEXT_COLOR, linewidth=0.8, markersize=3, label="value")
    is_outside = (fan.outcomes < fan.matured_forecasts[:, BOUNDS + len(levels) - 1]) | (
        fan.outcomes > fan.matured_forecasts[:, -1]
    )
    if is_outside.any():
        axes.plot(
            past_steps[is_outside], fan.outcomes[is_outside], "o", color=DANGER_COLOR, markersize=4, label="outside"
        )
    axes.axvline(0, color=MUTED_COLOR, linewidth=0.8, linestyle=":")
    ticks = past_steps[:: -max(len(past_steps) // _TIME_LABEL_COUNT, 1)]
    axes.set_xticks(
        ticks, [format_local_time(time, settings.timezone).replace(" ", "\n") for time in fan.times[ticks - 1]]
    )
    axes.figure.legend(loc="outside upper right", ncols=8, reverse=True)
