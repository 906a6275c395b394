"""`tickcast diagnose`: tests, estimates and plots for the series of a file."""

import difflib
import sys
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl
from rich.console import Console
from rich.text import Text

from tickcast.connectors.files.batch_file import BatchFile, RejectCounts
from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.diagnostics.analysis import AnalysisOptions, analyze_window
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

from ..reports.diagnosis_tables import (
    SeriesDiagnosis,
    build_diagnosis_tables,
    build_json_document,
    build_overview_table,
)
from ..reports.text_table import escape_control_characters
from .console import create_stderr_console, print_dropped_counts, print_input_summary
from .replay import create_progress, replay_file

_MAX_PRINTED_SERIES = 3  # with more, the terminal shows only the overview
_MAX_PLOTTED_SERIES = 12  # bounds the report's size and rendering time


class SeriesFilter(NamedTuple):
    series: list[str]  # all, if empty
    since: datetime | None
    before: datetime | None
    max_length: int


def run_diagnose(
    path: Path,
    read_options: ReadOptions,
    settings: Settings,
    *,
    series_filter: SeriesFilter,
    analysis_options: AnalysisOptions,
    as_json: bool,
    report_path: Path | None,
) -> None:
    stderr_console, file = create_stderr_console(), BatchFile(path, read_options)
    print_input_summary(stderr_console, file)
    if settings.needs_totals:
        file.refuse_repeated_times("give --every {every}")
    series_tables = _read_observations(file, settings, series_filter, stderr_console)
    overview_only = len(series_tables) > _MAX_PRINTED_SERIES and not series_filter.series
    detailed_count = len(series_tables) if as_json or not overview_only else _MAX_PLOTTED_SERIES if report_path else 0
    with create_progress(stderr_console) as progress:
        diagnoses = [
            _diagnose_series(
                series,
                series_filter.max_length,
                analysis_options._replace(garch=index < detailed_count),
                settings.timezone,
            )
            for index, series in enumerate(progress.track(series_tables, description="Testing"))
        ]
    if as_json:
        documents = {"series": [build_json_document(diagnosis, analysis_options) for diagnosis in diagnoses]}
        sys.stdout.buffer.write(msgspec.json.encode(documents, enc_hook=lambda array: array.tolist()) + b"\n")
    elif overview_only:
        build_overview_table(diagnoses).print(Console())
        stderr_console.print("Add --series NAME to see one in full.")
    else:
        for diagnosis in diagnoses:
            _print_diagnosis(Console(), diagnosis, analysis_options)
    if report_path:
        _write_report(report_path, file, diagnoses, analysis_options)


def _read_observations(
    file: BatchFile, settings: Settings, series_filter: SeriesFilter, stderr_console: Console
) -> list[pl.DataFrame]:
    """Return each series' observations as a model receives them: aggregated, deduplicated and revised."""
    pipeline, dropped_counts, parts = Pipeline(settings), RejectCounts(), []
    with create_progress(stderr_console) as progress:
        for result in replay_file(file, pipeline, progress, "Reading"):
            dropped_counts.add(result.rejects, result.skipped)
            batch = result.forecasts
            names = pl.Series(batch.series.tolist(), dtype=pl.Categorical)
            parts.append(
                pl.DataFrame({"series": names, "time": batch.time, "value": batch.value, "revised": batch.revised})
            )
    print_dropped_counts(stderr_console, dropped_counts)
    known_names, table = pipeline.forecaster.series, pl.concat(parts)
    for name in series_filter.series:
        if name not in known_names:
            nearest = ", ".join(map(repr, difflib.get_close_matches(name, known_names, cutoff=0)))
            raise ConnectorError(f"--series: the file has no {name!r}; the nearest are {nearest}")
    if series_filter.series:
        table = table.filter(pl.col("series").is_in(series_filter.series))
    if table["revised"].any():  # the file is in time order, so a revision follows what it replaces
        table = table.unique(["series", "time"], keep="last", maintain_order=True)
    table = table.filter(
        pl.col("time").is_between(series_filter.since or datetime.min, series_filter.before or datetime.max, "left")
    )
    if table.is_empty():
        raise ConnectorError("there is no value to test; check --since and --before")
    return table.partition_by("series")


def _diagnose_series(
    series: pl.DataFrame, max_length: int, analysis_options: AnalysisOptions, timezone: str
) -> SeriesDiagnosis:
    window = series.tail(max_length)
    analysis = analyze_window(window["value"].to_numpy(writable=True), analysis_options)
    return SeriesDiagnosis(
        series=window["series"][0],
        times=window["time"].to_numpy(),
        omitted_count=len(series) - len(window),
        analysis=analysis,
        timezone=timezone,
    )


def _print_diagnosis(console: Console, diagnosis: SeriesDiagnosis, analysis_options: AnalysisOptions) -> None:
    console.print(
        Text.assemble("\n", (escape_control_characters(diagnosis.series), "bold underline"), f": {diagnosis.span}")
    )
    for note in diagnosis.analysis.notes:
        console.print(Text(note))
    for table in build_diagnosis_tables(diagnosis.analysis, analysis_options):
        table.print(console)


def _write_report(
    path: Path, file: BatchFile, diagnoses: list[SeriesDiagnosis], analysis_options: AnalysisOptions
) -> None:
    from ..reports import diagnosis_charts, html_page  # matplotlib takes a second to load

    sections = []
    if len(diagnoses) > 1:
        description = f"The first {_MAX_PLOTTED_SERIES} follow in full. Choose others with --series." * (
            len(diagnoses) > _MAX_PLOTTED_SERIES
        )
        sections.append(html_page.Section("Overview", description, [build_overview_table(diagnoses)]))
    for diagnosis in diagnoses[:_MAX_PLOTTED_SERIES]:
        description = " ".join([f"Tested on {diagnosis.span}.", *diagnosis.analysis.notes])
        sections.append(
            html_page.Section(
                diagnosis.series,
                description,
                build_diagnosis_tables(diagnosis.analysis, analysis_options),
                timezone=diagnosis.timezone,
            )
        )
        diagnosis_charts.draw_charts(sections[-1], diagnosis)
    html_page.write_page(path, "diagnose", file.name, file.format_summary(), sections)
