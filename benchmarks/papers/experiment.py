"""What the papers' scripts share: reading the data, running a model through it, and printing a comparison."""

import argparse
import os
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from rich.console import Console

from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.read_options import ReadOptions
from tickcast.daemon.reports.text_table import TextTable, format_number, format_p_value
from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import Forecasts, Ticks
from tickcast.pipelines.evaluation.evaluator import Evaluator

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as the command does; torch has not been loaded yet


class Trial(NamedTuple):
    evaluator: Evaluator
    forecasts: Forecasts


def parse_data_directory(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIRECTORY", help="holds the files named above")
    return parser.parse_args().data_directory


def read_series(path: Path, since: datetime, before: datetime) -> pl.DataFrame:
    """One series as `time`, `value` and whichever of `open`, `high` and `low` the file has."""
    ticks = Ticks.join([part.ticks for part in BatchFile(path, ReadOptions())])
    bars = {name: ticks.extra[name] for name in ("open", "high", "low") if name in ticks.extra}
    table = pl.DataFrame({"time": ticks.time, "value": ticks.value} | bars)
    return table.filter(pl.col("time").is_between(since, before, "left"))


def run_trial(table: pl.DataFrame, test_start: int, walk_forward: bool = False, **settings: Any) -> Trial:
    """Score from the row `test_start`. Fit once before it, as the papers do, or refit inline if `walk_forward`."""
    forecaster = Forecaster(**settings)
    evaluator = Evaluator(forecaster, table["time"][test_start])

    def update_forecaster(part: pl.DataFrame) -> Forecasts:
        inputs = part.drop("time", "value").to_dict()
        return forecaster.update(["series"] * len(part), part["time"], part["value"], inputs=inputs)

    split = test_start - max(forecaster.settings.horizons)  # the fit precedes the first forecast that is scored
    with forecaster.refitting_inline() if walk_forward else nullcontext():
        training = update_forecaster(table[:split])
        forecaster.refit()
        return Trial(evaluator, Forecasts.join([training, update_forecaster(table[split:])]))


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    TextTable(title, header, rows).print(Console(width=120))


def print_comparison(title: str, trials: Mapping[str, Trial], horizon_index: int = 0) -> None:
    """Print the point scores of `trials` at `horizon_index`."""
    scores = {name: trial.evaluator.compute_scores(horizon_index) for name, trial in trials.items()}
    naive = next(iter(trials.values())).evaluator.compute_scores(horizon_index, "naive")
    rows = [
        [
            name,
            *(format_number(model_scores[key]) for key in ("rmse", "mae")),
            format_number(model_scores["mape"], ".2%"),
            *(format_number(model_scores.get(key), ".1%") for key in ("ds", "cp", "cd")),
            format_number(model_scores.get("dm"), "+.2f"),
            format_p_value(model_scores.get("dm_p")),
        ]
        for name, model_scores in ({"no-change": naive} | scores).items()
    ]
    print_table(
        f"{title}: {naive['outcomes']} outcomes", ["", "RMSE", "MAE", "MAPE", "DS", "CP", "CD", "DM", "p"], rows
    )
