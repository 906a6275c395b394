"""The options of `tickcast diagnose`."""

from typing import Annotated

from typer import Option

from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.kinds import Kind
from tickcast.pipelines.settings.models import Criterion

from ..config.validation import convert_table
from . import options


def diagnose(
    path: options.DataFile,
    kind: Annotated[Kind | None, Option(help="The kind of series. By default, price.")] = None,
    series: Annotated[list[str] | None, Option(metavar="NAME", help="Only this series. Repeatable.")] = None,
    since: Annotated[str | None, Option(metavar="TIME", help="Only values from this time on.")] = None,
    before: Annotated[str | None, Option(metavar="TIME", help="Only values before this time.")] = None,
    last: Annotated[int, Option(min=1, help="At most this many of each series' latest values.")] = 10_000,
    box_cox: Annotated[bool, Option("--box-cox", help="Test the transformed values.")] = False,
    criterion: Annotated[Criterion, Option(help="The criterion that ranks the orders.")] = "bic",
    significance: Annotated[float, Option(help="The significance level of every test.")] = 0.05,
    ssa_window: Annotated[int, Option(min=3, max=500, help="Limited to half of a series' length.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of tables.")] = False,
    report: options.ReportOption = None,
    every: options.EveryOption = None,
    timezone: options.TimezoneOption = "UTC",
    fields: options.FieldsOption = None,
    formats: options.FormatOption = None,
) -> None:
    """Test a file's series for stationarity, long memory, nonlinearity and more, and suggest a model."""
    table = {"kind": kind or "price", "every": every, "timezone": timezone, "significance": significance}
    settings = convert_table(table | {"model": "naive"}, Settings, "--")
    read_options = options.parse_read_options(fields, formats, timezone, kind)
    start_time, end_time = (
        options.parse_time("--since", since, timezone),
        options.parse_time("--before", before, timezone),
    )
    options.check_outputs(path, {"--report": report})
    from .diagnose import AnalysisOptions, SeriesFilter, run_diagnose

    analysis_options = AnalysisOptions(
        percent=settings.traits.is_percentage,
        transform=box_cox,
        criterion=criterion,
        significance=significance,
        ssa_window=ssa_window,
    )
    series_filter = SeriesFilter(series=series or [], since=start_time, before=end_time, max_length=last)
    run_diagnose(
        path,
        read_options,
        settings,
        series_filter=series_filter,
        analysis_options=analysis_options,
        as_json=as_json,
        report_path=report,
    )
