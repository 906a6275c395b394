"""Rebuilding the shipped weights: `make pretrain DATA=CORPUS_DIRECTORY`. docs/network.md describes the corpus."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import typer

from tickcast.pipelines.models.pretrained.weights import SHIPPED_WEIGHTS_PATH
from tickcast.pipelines.pretraining.curriculum import DataSet
from tickcast.pipelines.pretraining.pretrain import ROW_LIMIT, SCHEDULE, pretrain_network


def read_corpus(directory: Path) -> Iterator[DataSet]:
    for name, description in tomllib.loads((directory / "datasets.toml").read_text()).items():
        table = pl.read_parquet(directory / f"{name}.parquet", columns=["series", "time", "value"])
        table = table.cast({"time": pl.Datetime("us"), "value": pl.Float64}).sort("series", "time")
        parts = table.partition_by("series")
        series = {part["series"][0]: (part["time"].to_numpy(), part["value"].to_numpy()) for part in parts}
        yield DataSet(name, description["kind"], series)


def pretrain_weights(
    corpus_directory: Path, out: Path = SHIPPED_WEIGHTS_PATH, rows: int = ROW_LIMIT, steps: int = SCHEDULE.step_count
) -> None:
    """Train the network from scratch, and print its scores on held-out series, relative to no change."""
    schedule = SCHEDULE._replace(step_count=steps)
    weights, scores = pretrain_network(read_corpus(corpus_directory), rows, schedule, typer.echo)
    np.savez(out, allow_pickle=False, **weights)
    typer.echo(f"{'held-out series':56} rmse  interval  ensemble's rmse")
    for name, score in scores.items():
        typer.echo(f"{name:55} {score.rmse:.3f}  {score.interval:.3f}     {score.ensemble_rmse:.3f}")


if __name__ == "__main__":
    typer.run(pretrain_weights)
