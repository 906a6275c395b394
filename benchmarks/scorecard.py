"""Score the default model walk-forward on the tasks of a scorecard, beside the stored scores of its peers.

    python -m benchmarks.scorecard DIRECTORY [TASK ...] [--ablations] [--experts] [--weights FILE]

DIRECTORY holds two files. tasks.toml has a table for each task:

    files      long `series,time,value` CSV files, relative to DIRECTORY
    series     the series to use; by default every `every`-th, in the order of their names
    keep       the number of latest rows that are replayed of each series; by default all
    columns    further columns to pass along, of which `planned` are known in advance
    kind, horizons
    scored     the number of scored origins: the latest whose outcomes all exist, `stride` rows apart

peers.json maps each task and peer to its `rmse` and `interval`. Both are relative to the no-change forecast. Series are
pooled, each in units of its changes before the first scored origin, and horizons are pooled by geometric mean.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
import json
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from scipy.stats import gmean

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import Array, Forecasts
from tickcast.pipelines.settings.experts import get_auto_priors
from tickcast.pipelines.settings.kinds import Kind

LEVELS = np.array([0.68, 0.95, 0.99])
UNIT_CHANGE_COUNT = 500  # changes whose root mean square is a series' unit
STANDARD_ERRORS = 3  # by which coverage may differ from its level
MIN_DEMAND_TOTAL = 0.85  # of the forecasts over the sales


class Task(msgspec.Struct):
    files: list[str]
    kind: Kind
    horizons: list[int]
    scored: int
    stride: int = 1
    series: list[str] = []
    every: int = 1
    keep: int | None = None
    columns: list[str] = []
    planned: list[str] = []


class TaskScores(NamedTuple):
    rmse: float
    interval: float  # each level's interval score times (1 - level) / 2, summed, over no-change's mean absolute error
    total: float  # the sum of the forecasts over that of the outcomes
    coverage: Array  # [horizon, level]


def load_rows(directory: Path, task: Task) -> pl.DataFrame:
    numeric_columns = ["value", *task.columns]
    rows = pl.concat(
        pl.read_csv(directory / name, infer_schema=False).select(
            "series", pl.col("time").str.to_datetime(time_zone="UTC"), pl.col(numeric_columns).cast(float)
        )
        for name in task.files
    )
    rows = rows.filter(pl.col("series").is_in(task.series or sorted(rows["series"].unique())[:: task.every]))
    rows = rows.with_columns(
        pl.col(name).shift(-horizon).over("series").alias(f"{name}+{horizon}")
        for name in task.planned
        for horizon in task.horizons
    )
    return rows.group_by("series", maintain_order=True).tail(task.keep or len(rows))


def replay_rows(rows: pl.DataFrame, task: Task, settings: dict[str, Any]) -> Forecasts:
    forecaster = Forecaster(kind=task.kind, horizons=task.horizons, inputs={"planned": task.planned}, **settings)
    columns = {column.name: column.to_numpy() for column in rows}
    series, times, values = (columns.pop(name) for name in ("series", "time", "value"))
    with forecaster.refitting_inline():
        forecasts = forecaster.update(series, times, values, inputs=columns)
    if len(forecasts) != len(rows):
        raise SystemExit(f"{task.files}: {len(rows) - len(forecasts)} rows got no forecast")
    return forecasts


def score_forecasts(forecasts: Forecasts, task: Task) -> TaskScores:
    origins_by_series, units = [], []
    for name in dict.fromkeys(forecasts.series):
        indices = np.flatnonzero(forecasts.series == name)  # consecutive, as `load_rows` groups the series
        origins = indices[-1] - task.horizons[-1] - task.stride * np.arange(task.scored)
        changes = np.diff(forecasts.value[indices[0] : origins[-1] + 1])[-UNIT_CHANGE_COUNT:]
        if changes.any():
            origins_by_series.append(origins)
            units.append(np.sqrt(np.mean(changes**2)))
    origins, unit = np.concatenate(origins_by_series), np.repeat(units, task.scored)[:, None]
    outcomes = forecasts.value[origins[:, None] + task.horizons] / unit
    naive_errors = outcomes - forecasts.value[origins, None] / unit
    points = forecasts.point[origins] / unit
    lower, upper = (bounds[origins] / unit[..., None] for bounds in (forecasts.lower, forecasts.upper))
    miss_distances = np.abs(outcomes[..., None] - outcomes[..., None].clip(lower, upper))
    interval_losses = (upper - lower) @ ((1 - LEVELS) / 2) + miss_distances.sum(-1)
    return TaskScores(
        rmse=gmean(np.linalg.norm(outcomes - points, axis=0) / np.linalg.norm(naive_errors, axis=0)),
        interval=gmean(interval_losses.sum(0) / np.abs(naive_errors).sum(0)),
        total=points.sum() / outcomes.sum(),
        coverage=np.mean(miss_distances == 0, axis=0),
    )


def is_calibrated(scores: TaskScores, task: Task, series_count: int) -> bool:
    """Outcomes overlap in time and correlate between series, which the standard error allows for."""
    independent_counts = task.scored * series_count**0.5 * np.minimum(task.stride / np.c_[task.horizons], 1)
    tolerance = np.maximum(STANDARD_ERRORS * np.sqrt(LEVELS * (1 - LEVELS) / independent_counts), (1 - LEVELS) / 10)
    if np.any(scores.coverage < LEVELS - tolerance):
        return False
    if task.kind == "demand":  # counts tie with the bounds, so they may be covered more often
        return scores.total >= MIN_DEMAND_TOTAL
    return not np.any(scores.coverage > LEVELS + tolerance)


def list_ablations(kind: Kind, for_all_experts: bool) -> dict[str, dict[str, Any]]:
    """Return the settings that remove each component."""
    experts = list(get_auto_priors(kind))
    removed_experts = [name for name in experts if name != "naive"] if for_all_experts else ["arfima"]
    return {"network": {"network": "off", "weights": None}, "adapter": {"network": "pretrained"}} | {
        removed: {"experts": [name for name in experts if name != removed]} for removed in removed_experts
    }


def format_ratios(ratios: list[Array]) -> str:
    return "{:.3f} / {:.3f}".format(*gmean(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("task_names", nargs="*", metavar="TASK")
    parser.add_argument("--ablations", action="store_true", help="also score without the network, adapter or ARFIMA")
    parser.add_argument("--experts", action="store_true", help="as --ablations, and without each other expert")
    parser.add_argument("--weights", help="a file from `tickcast train`")
    arguments = parser.parse_args()
    tasks = msgspec.convert(tomllib.loads((arguments.directory / "tasks.toml").read_text()), dict[str, Task])
    peers = json.loads((arguments.directory / "peers.json").read_text())
    if unknown_names := set(arguments.task_names) - tasks.keys():
        parser.error(f"unknown task {min(unknown_names)}; the tasks are {', '.join(tasks)}")

    settings = {"weights": arguments.weights}
    peer_ratios: dict[str, list[Array]] = defaultdict(list)
    ablation_ratios: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    print(f"{'task':22}{'rmse':>7}{'/best':>7} {'best peer':14}{'interval':>9}{'/best':>7} {'best peer':14}coverage, %")
    for name in arguments.task_names or tasks:
        task = tasks[name]
        rows = load_rows(arguments.directory, task)
        scores = score_forecasts(replay_rows(rows, task, settings), task)
        (best_rmse, rmse_peer), (best_interval, interval_peer) = (
            min((figures[figure], peer) for peer, figures in peers[name].items()) for figure in ("rmse", "interval")
        )
        ratios = np.divide(scores[:2], (best_rmse, best_interval))
        peer_ratios[task.kind].append(ratios)
        coverage = " | ".join(" ".join(f"{100 * share:.1f}" for share in shares) for shares in scores.coverage)
        note = "" if is_calibrated(scores, task, rows["series"].n_unique()) else "  NOT CALIBRATED"
        print(
            f"{name:22}{scores.rmse:7.3f}{ratios[0]:7.3f} {rmse_peer:14}"
            f"{scores.interval:9.3f}{ratios[1]:7.3f} {interval_peer:14}{coverage}{note}",
            flush=True,
        )
        if arguments.ablations or arguments.experts:
            for component, changes in list_ablations(task.kind, arguments.experts).items():
                ratios = np.divide(score_forecasts(replay_rows(rows, task, settings | changes), task)[:2], scores[:2])
                ablation_ratios[task.kind][component].append(ratios)
                print(f"  without {component:16}{format_ratios([ratios])}", flush=True)

    print("\nrmse / interval over the best peer's; without a component, over the whole model's (above 1: it helps)")
    for kind, kind_ratios in peer_ratios.items():
        print(f"{kind:26}{format_ratios(kind_ratios)}")
        for component, component_ratios in ablation_ratios[kind].items():
            print(f"  without {component:16}{format_ratios(component_ratios)}")


if __name__ == "__main__":
    main()
