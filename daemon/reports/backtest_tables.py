"""A backtest's tables: the scores of each model, and the tests of one-step value at risk."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tickcast.pipelines.evaluation.evaluator import Evaluator
from tickcast.pipelines.forecaster import Forecaster
from tickcast.pipelines.risk.value_at_risk import run_breach_tests

from .text_table import TextTable, format_number, format_p_value

_Scores = Mapping[str, Mapping[str, float]]  # by model and score

_RISK_HEADER = ["Model", "Outcomes", "Breaches", "Expected", "Kupiec p", "Christoffersen p"]


class _Metric(NamedTuple):
    label: str
    key: str
    format: Callable[[float | None], str] = format_number
    direction: int = -1  # -1 if lower is better, 1 if higher is better, and 0 if the metric is not ranked


def _format_percent(fraction: float | None) -> str:
    return format_number(fraction, ".1%")


def _format_fixed(value: float | None) -> str:
    return format_number(value, ".4f" if value is not None and abs(value) < 1000 else ".3g")


def _list_metrics(levels: tuple[float, ...]) -> list[_Metric]:
    return [
        _Metric("MSE", "mse"),
        _Metric("RMSE", "rmse"),
        _Metric("RMSE ratio", "ratio", _format_fixed),
        _Metric("MAE", "mae"),
        _Metric("MAPE %", "mape", lambda fraction: format_number(fraction and 100 * fraction)),
        _Metric("R²", "r2", _format_fixed, direction=1),
        _Metric("DS, all moves", "ds", _format_percent, direction=1),
        _Metric("CP, rises", "cp", _format_percent, direction=0),
        _Metric("CD, falls", "cd", _format_percent, direction=0),
        *(_Metric(f"Coverage {100 * level:g}%", f"coverage_{level}", _format_percent, direction=0) for level in levels),
        *(_Metric(f"Interval score {100 * level:g}%", f"interval_score_{level}") for level in levels),
        _Metric("Diebold-Mariano", "dm", lambda statistic: format_number(statistic, "+.2f"), direction=0),
        _Metric("its p-value", "dm_p", format_p_value, direction=0),
    ]


LEGEND = (
    "RMSE ratio: over that of no-change, as a geometric mean of series. "
    "Diebold-Mariano above 0: smaller squared errors than no-change."
)


def build_score_tables(evaluators: Mapping[str, Evaluator], width: float = math.inf) -> Iterator[TextTable]:
    """Yield a table per horizon, or several if its models do not fit in `width` characters."""
    first_evaluator = next(iter(evaluators.values()))
    metrics = _list_metrics(first_evaluator.settings.levels)
    for horizon_index, horizon in enumerate(first_evaluator.settings.horizons):
        scores = {"no-change": first_evaluator.compute_scores(horizon_index, "naive")} | {
            name: evaluator.compute_scores(horizon_index) for name, evaluator in evaluators.items()
        }
        outcome_count, zero_count = (scores["no-change"][key] for key in ("outcomes", "zeros"))
        title = f"{horizon} step{'s' * (horizon > 1)} ahead, {outcome_count:,} outcome{'s' * int(outcome_count != 1)}"
        note = f"MAPE leaves out {zero_count:,} outcomes of 0." if zero_count else ""
        table_models: list[str] = []
        for model in evaluators:
            if table_models and _build_score_table(title, note, metrics, scores, [*table_models, model]).width > width:
                yield _build_score_table(title, note, metrics, scores, table_models)
                table_models = []
            table_models.append(model)
        yield _build_score_table(title, note, metrics, scores, table_models)


def _build_score_table(title: str, note: str, metrics: list[_Metric], scores: _Scores, models: list[str]) -> TextTable:
    names = ["no-change", *models]
    cells = [[metric.label, *(metric.format(scores[name].get(metric.key)) for name in names)] for metric in metrics]
    best = {
        (row_index, 1 + names.index(name))
        for row_index, metric in enumerate(metrics)
        for name in _find_best_models(metric, scores)
        if name in names
    }
    return TextTable(title, ["", *names], cells, note, highlighted_cells=best)


def _find_best_models(metric: _Metric, scores: _Scores) -> list[str]:
    """Return the models with the best score, or none if all are tied."""
    signed_scores = {
        name: metric.direction * model_scores[metric.key]
        for name, model_scores in scores.items()
        if math.isfinite(model_scores.get(metric.key, math.nan))
    }
    best_models = [name for name, score in signed_scores.items() if score == max(signed_scores.values())]
    return best_models if len(best_models) < len(signed_scores) else []


def build_risk_table(forecasters: Mapping[str, Forecaster], level: float) -> TextTable:
    """Return a row of breach tests per model, pooled over its series."""
    rows = []
    for name, forecaster in forecasters.items():
        tests = run_breach_tests(forecaster.diagnostics()["breach_transitions"].sum(axis=0), level)
        counts = f"{tests.outcomes:,}", f"{tests.breaches:,}", f"{tests.outcomes * (1 - level):,.1f}"
        rows.append([name, *counts, format_p_value(tests.kupiec_p), format_p_value(tests.christoffersen_p)])
    return TextTable(f"One-step value at risk, {100 * level:g}%", _RISK_HEADER, rows)
