"""Assigning a role to each column of a table."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from tickcast.connectors.protocols import ConnectorError
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import COVARIATE

from ..errors import UnknownFieldError, format_option, quote_value
from ..field_names import ALL_STANDARD_NAMES, NUMERIC_ROLES, STANDARD_NAMES, find_roles, is_exclusive_field
from ..values.names import format_cell, parse_name
from ..values.numbers import is_number
from ..values.timestamps import TimeReader
from .header import Row
from .sample import Sample
from .time_columns import TimeRewriter, find_time, find_time_rewriter, select_time_separator

Groups = dict[str, dict[str, int]]  # the column of each role, by series name. A wide table has many.

_GENERIC_SERIES_NAMES = ("name", "item")
_MAX_TIMES_PER_ORDER = 1.05  # allows a few orders that were amended later
_MIN_ORDER_TIME_COUNT = 5  # fewer times may be the first rows of many series
_FLOAT_YEAR = re.compile(r"\d{4}\.0 ")  # as pandas writes a column that has a gap
_ZERO_FRACTION = re.compile(r"\.0\b")
_ANNOTATION_NAME = re.compile("flag|note|comment")
_LISTED_COLUMN_COUNT = 3  # keeps the summary on one line
_MAX_BAR_COLUMNS = 6  # open, high, low, close, adjusted close and volume; more suggests a column per ticker


@dataclass(frozen=True)
class Layout:
    names: list[str]
    time: list[int]  # several are joined, as a date and a clock time
    time_separator: str
    rewrite_time: TimeRewriter | None
    series: list[int]  # none where each group is a series
    groups: Groups
    absent_covariates: list[str]  # the covariates that have no column

    @property
    def used_columns(self) -> set[int]:
        return {*self.time, *self.series, *(index for group in self.groups.values() for index in group.values())}

    def extract_times(self, rows: Sequence[Row]) -> list[Any]:
        """Return each row's time, as a cell that can be read on its own."""
        cells = join_cells(rows, self.time, self.time_separator)
        if len(self.time) > 1 and cells and _FLOAT_YEAR.match(cells[0]):
            cells = [_ZERO_FRACTION.sub("", cell) for cell in cells]
        return [self.rewrite_time(format_cell(cell)) for cell in cells] if self.rewrite_time else cells

    def extract_series(self, rows: Sequence[Row]) -> list[Any]:
        return join_cells(rows, self.series, "/") if self.series else [""] * len(rows)

    def describe_roles(self) -> str:
        def format_columns(columns: list[int]) -> str:
            remainder = (
                f" and {len(columns) - _LISTED_COLUMN_COUNT:,} more" if len(columns) > _LISTED_COLUMN_COUNT else ""
            )
            return (
                ", ".join(quote_value(self.names[index] or index + 1) for index in columns[:_LISTED_COLUMN_COUNT])
                + remainder
            )

        used_columns = self.used_columns
        parts = {
            "series from": self.series,
            "time from": self.time,
            "value from": [group["value"] for group in self.groups.values()],
            "not used:": [index for index, name in enumerate(self.names) if name and index not in used_columns],
        }
        absent_covariates = [
            f"no column {quote_value(role.removeprefix(COVARIATE))}" for role in self.absent_covariates
        ]
        return "; ".join(
            [f"{label} {format_columns(columns)}" for label, columns in parts.items() if columns] + absent_covariates
        )


def join_cells(rows: Sequence[Row], columns: list[int], separator: str = "") -> list[Any]:
    cells = map(itemgetter(*columns), rows)
    if len(columns) == 1:
        return list(cells)
    return [separator.join(map(format_cell, parts)) for parts in cells]


def find_layout(
    sample: Sample, tickers: list[str] | None, options: ReadOptions, times: TimeReader, default_name: str
) -> Layout:
    """Infer the roles that `options.fields` omits. `default_name` is for a series without a name."""
    configured = {
        role: sample.resolve_columns(f"fields.{role}", column)
        for role, column in options.fields.get_names_by_role().items()
    }
    configured |= _locate_covariates(sample, options.covariates)
    time = configured.pop("time", None) or find_time(sample, times)
    assigned = {
        *time,
        *(
            index
            for role, indices in configured.items()
            for index in indices
            if is_exclusive_field(role, sample.names[index])
        ),
    }
    unassigned_names = ["" if index in assigned else column for index, column in enumerate(sample.names)]
    roles = find_roles(
        unassigned_names, options.kind, [role for role in STANDARD_NAMES if role != "time" and role not in configured]
    )
    # In a table of tickers or countries, GEO and ID are series like the others.
    roles = {
        role: index for role, index in roles.items() if role not in ("series", "id") or not sample.has_fractions(index)
    }
    series = configured.get("series", [roles.pop("series")] if "series" in roles else [])
    roles |= {role: indices[0] for role, indices in configured.items() if indices and role != "series"}
    values = configured.get("value") or ([roles["value"]] if "value" in roles else [])
    if not values:
        values, roles = _find_values(sample, roles, {*assigned, *series}, bool(series))
    if tickers and "value" in roles:
        groups = _group_by_ticker(sample, tickers, roles, time)
    elif len(values) > 1:
        groups = _group_by_column(sample, values, roles, bool(series))
    else:
        column_name = (
            sample.has_header
            and sample.normalized_names[values[0]] not in ALL_STANDARD_NAMES
            and sample.names[values[0]]
        )
        groups = {parse_name(column_name or default_name): roles | {"value": values[0]}}
    if options.fields.series_name and len(groups) == 1:
        groups = {parse_name(options.fields.series_name): next(iter(groups.values()))}
    absent_covariates = [
        COVARIATE + covariate for covariate in options.covariates if COVARIATE + covariate not in configured
    ]
    time_rewriter = None if options.format.time else find_time_rewriter(sample, time)
    layout = Layout(
        names=sample.names,
        time=time,
        time_separator=select_time_separator(sample, time, options.format),
        rewrite_time=time_rewriter,
        series=series,
        groups=groups,
        absent_covariates=absent_covariates,
    )
    if "series" not in configured:
        _check_series_recur(sample, layout)
    return layout


def _find_values(
    sample: Sample, roles: dict[str, int], assigned: set[int], is_long_format: bool
) -> tuple[list[int], dict[str, int]]:
    """Return the value columns of a table in which none has a standard name, and the remaining `roles`."""
    candidates = [
        index for index in range(len(sample.names)) if index not in assigned and not sample.is_row_number(index)
    ]
    candidates = [index for index in candidates if sample.names[index] or sample.get_cells(index)]
    if (
        not is_long_format
        and sum(role in roles for role in ("open", "high", "low")) < 3
        and len(candidates) > _MAX_BAR_COLUMNS
    ):
        # LOW is a ticker too.
        roles = {role: index for role, index in roles.items() if role not in NUMERIC_ROLES or index in assigned}
    candidates = [index for index in candidates if index not in roles.values()]
    numeric_columns = [index for index in candidates if sample.is_mostly(index, is_number)]
    # A series may start late, so a column that is empty so far counts too.
    empty_columns = [
        index
        for index in candidates
        if not sample.get_cells(index) and not _ANNOTATION_NAME.search(sample.normalized_names[index])
    ]
    values = (numeric_columns if is_long_format and numeric_columns else sorted(numeric_columns + empty_columns)) or (
        candidates if len(candidates) == 1 else []
    )
    has_one_value_column = (
        is_long_format
        or not sample.has_header
        or any(role in roles for role in NUMERIC_ROLES)
        or sample.find_columns("price")
    )
    if not values or (len(values) > 1 and has_one_value_column):
        raise ConnectorError(
            f"it is not clear which column is the value; {sample.suggest_field('value', min(values or [0]))}"
        )
    return values, roles


def _group_by_column(sample: Sample, values: list[int], roles: dict[str, int], is_long_format: bool) -> Groups:
    if is_long_format or len({sample.names[index] for index in values} - {""}) < len(values):
        problem = (
            "with a column of series there is one of values"
            if is_long_format
            else "each series needs a name of its own"
        )
        raise ConnectorError(f"{problem}; to read one column, {sample.suggest_field('value', values[0])}")
    shared_roles = {role: index for role, index in roles.items() if role.startswith(COVARIATE)}
    return {parse_name(sample.names[index]): shared_roles | {"value": index} for index in values}


def _group_by_ticker(sample: Sample, tickers: list[str], roles: dict[str, int], time: list[int]) -> Groups:
    roles_by_name = {sample.names[index]: role for role, index in roles.items()}
    groups: Groups = {}
    for index, (name, ticker) in enumerate(zip(sample.names, tickers, strict=False)):
        if index not in time and name in roles_by_name:
            groups.setdefault(parse_name(ticker), {})[roles_by_name[name]] = index
    return {name: group for name, group in groups.items() if "value" in group}


def _locate_covariates(sample: Sample, covariates: tuple[str, ...]) -> dict[str, list[int]]:
    columns = {}
    for covariate in covariates:
        with suppress(UnknownFieldError):
            columns[COVARIATE + covariate] = sample.resolve_columns("covariates", covariate, may_join=False)
    for covariate in covariates:
        name, _, horizon = covariate.rpartition("+")
        if horizon.isdecimal() and COVARIATE + name in columns and COVARIATE + covariate not in columns:
            raise ConnectorError(
                f"there is a column {name!r}, but no {covariate!r}; add it, with the value of {name!r} planned for "
                f"{horizon} period(s) later in each row, or list {name!r} in inputs.fields instead of inputs.planned"
            )
    return columns


def _check_series_recur(sample: Sample, layout: Layout) -> None:
    """Raise ConnectorError if the inferred series column has a generic name and holds order numbers."""
    if not layout.series or sample.normalized_names[column := layout.series[0]] not in _GENERIC_SERIES_NAMES:
        return
    series_count = sample.count_distinct(column)
    is_numbered = sample.is_mostly(column, lambda cell: str(cell).startswith("#"))
    has_one_time_each = sample.count_distinct(column, *layout.time) <= _MAX_TIMES_PER_ORDER * series_count
    if not has_one_time_each or sample.count_distinct(*layout.time) < (2 if is_numbered else _MIN_ORDER_TIME_COUNT):
        return
    candidates = [
        index for index in range(len(sample.names)) if index not in layout.used_columns and sample.get_cells(index)
    ]
    labels = [index for index in candidates if not sample.is_mostly(index, is_number)]
    recurring_columns = [index for index in labels if 1 < sample.count_distinct(index) <= series_count / 2]
    example = sample.format_reference(max(recurring_columns, key=sample.count_distinct)) if recurring_columns else ""
    raise ConnectorError(
        f"each {quote_value(sample.names[column])} has one time, as an order number does; name the series column, "
        f"or none for one series, as in {format_option('fields.series', example)}"
    )
