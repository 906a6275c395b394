"""`tickcast train`: warm-start the pretrained network on files of history, and write its weights."""

import os
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import Progress

from tickcast.connectors.files.batch_file import BatchFile, RejectCounts
from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import Array
from tickcast.pipelines.models.pretrained.examples import Examples, convert_traces
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.pretraining import fine_tuning
from tickcast.pipelines.pretraining.trace_sample import TraceSample
from tickcast.pipelines.risk.outputs import compute_tracked_horizons
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.weights_file import read_weights

from ..reports.text_table import TextTable, format_number
from .console import create_stderr_console, print_dropped_counts, print_input_summary
from .replay import create_progress, replay_file

_MAX_FORECAST_COUNT = 400_000  # observations times horizons, over all files; each takes up to 600 bytes


def run_training(
    paths: list[Path], read_options: ReadOptions, settings: Settings, step_count: int | None, output_path: Path
) -> None:
    stderr_console, horizons = create_stderr_console(), compute_tracked_horizons(settings)
    schedule = fine_tuning.SCHEDULE._replace(step_count=step_count or fine_tuning.SCHEDULE.step_count)
    observation_limit = max(_MAX_FORECAST_COUNT // (len(horizons) * len(paths)), 1)
    with create_progress(stderr_console) as progress:
        parts = (
            _record_examples(BatchFile(path, read_options), settings, observation_limit, progress) for path in paths
        )
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        task = progress.add_task("training", total=schedule.step_count)
        try:
            result = fine_tuning.fine_tune_network(
                read_weights(settings.weights),
                examples,
                horizons,
                schedule,
                lambda step: progress.update(task, completed=step),
            )
        except fine_tuning.InsufficientDataError as error:
            raise ConnectorError(f"cannot train: {error}") from None
    _write_weights(output_path, result.weights)
    _build_score_table(result).print(Console())
    if result.step:
        print(f"Wrote the weights of step {result.step:,} of {schedule.step_count:,} to {output_path}")
    else:
        print(f"No step beat the starting weights on the held-out data. Wrote them unchanged to {output_path}")


def _record_examples(file: BatchFile, settings: Settings, observation_limit: int, progress: Progress) -> Examples:
    """Replay `file` as `backtest` does, and return what the network read, with the outcomes."""
    print_input_summary(progress.console, file)
    if settings.needs_totals:
        file.refuse_repeated_times("give --every {every}")
    pipeline, sample, dropped_counts = Pipeline(settings), TraceSample(observation_limit), RejectCounts()
    forecaster = pipeline.forecaster
    assert forecaster.network
    traces = forecaster.network.record_traces()
    with forecaster.refitting_inline(nets=False):
        for result in replay_file(file, pipeline, progress, "replaying"):
            dropped_counts.add(result.rejects, result.skipped)
            sample.add_traces(traces)
            traces.clear()
    print_dropped_counts(progress.console, dropped_counts)
    if not sample.offered_count:
        raise ConnectorError(f"cannot train: {file.name} yields no observation")
    trace = sample.build_trace()
    if (sampled_count := len(trace.observations)) < sample.offered_count:
        progress.console.print(
            f"Using {sampled_count:,} of its {sample.offered_count:,} observations, the latest first"
        )
    return convert_traces([trace], forecaster.horizons, settings.traits.is_flow)


def _write_weights(path: Path, weights: dict[str, Array]) -> None:
    """Replace the file atomically, since a daemon may read it at any time."""
    path = path.resolve()
    partial_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **weights)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _build_score_table(result: fine_tuning.FineTuningResult) -> TextTable:
    rows = {"Experts alone": (result.scores.ensemble_rmse, None), "Starting weights": result.starting_scores[:2]}
    if result.step:
        rows["Trained weights"] = result.scores[:2]
    return TextTable(
        title=f"The latest {fine_tuning.HELD_OUT_SHARE:.0%} of each series, {result.held_out_count:,} outcomes",
        header=["", "RMSE ratio", "Interval ratio"],
        rows=[[label, *(format_number(score, ".3f") for score in scores)] for label, scores in rows.items()],
        note="Held out from training, and relative to no-change. Lower is better.",
    )
