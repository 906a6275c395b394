"""`tickcast backtest`: replay a file through the engine, with inline refits."""

from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.text import Text

from tickcast.connectors.encoding.local_times import format_zoned_time
from tickcast.connectors.files.batch_file import BatchFile, RejectCounts
from tickcast.connectors.files.output_formats import open_forecast_file
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.evaluation.evaluator import Evaluator
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

from ..reports.backtest_tables import LEGEND, build_risk_table, build_score_tables
from .console import create_stderr_console, print_dropped_counts, print_input_summary
from .replay import create_progress, replay_file

_MAX_CHARTED_SERIES = 4  # each has a fan chart per model


def run_backtest(
    path: Path,
    read_options: ReadOptions,
    models: list[Settings],
    score_from: datetime | None,
    output_path: Path | None,
    report_path: Path | None,
) -> None:
    """Print each model's scores beside no-change, and write every forecast to `output_path`."""
    stderr_console, file = create_stderr_console(), BatchFile(path, read_options)
    print_input_summary(stderr_console, file)
    if models[0].needs_totals:
        file.refuse_repeated_times("give --every {every}")
    evaluators, risk_forecasters = {}, {}
    with (
        open_forecast_file(output_path) if output_path else nullcontext() as write_forecasts,
        create_progress(stderr_console) as progress,
    ):
        for settings in models:
            pipeline = Pipeline(settings)
            dropped_counts = RejectCounts()  # the same for every model, so only the last is printed
            evaluators[settings.model] = Evaluator(
                pipeline.forecaster, score_from, _MAX_CHARTED_SERIES if report_path else 0
            )
            with pipeline.forecaster.refitting_inline():
                for result in replay_file(file, pipeline, progress, settings.model):
                    dropped_counts.add(result.rejects, result.skipped)
                    if write_forecasts:
                        write_forecasts(result.forecasts, file.name, settings.model, settings.horizons, settings.levels)
            if settings.risk_level:
                risk_forecasters[settings.model] = pipeline.forecaster
    print_dropped_counts(stderr_console, dropped_counts)
    console = Console()
    for table in build_score_tables(evaluators, console.width):
        table.print(console)
    console.print(Text(f"\n{LEGEND}", "dim"))
    value_at_risk = build_risk_table(risk_forecasters, models[0].risk_level) if models[0].risk_level else None
    if value_at_risk:
        value_at_risk.print(console)
    if report_path:
        from ..reports.backtest_page import write_report  # matplotlib takes a second to load

        description = f"{file.format_summary()}."
        if score_from:
            description += f" Scored from {format_zoned_time(np.datetime64(score_from), models[0].timezone)}."
        write_report(
            report_path,
            title=file.name,
            description=description,
            evaluators=evaluators,
            series=pipeline.forecaster.series,
            value_at_risk=value_at_risk,
        )
