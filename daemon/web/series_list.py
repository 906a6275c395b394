"""Searching, sorting and paging the series of some streams. polars releases the GIL for this work."""

from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl

from tickcast.connectors.encoding.json_messages import format_times
from tickcast.pipelines.batches import TIME
from tickcast.pipelines.settings.event_rules import EVENT_TYPES

from ..streams.series_cache import name_severities

_FIRING_COLUMNS = [f"firing_{event_type}" for event_type in EVENT_TYPES]


class _SortOrder(NamedTuple):
    keys: list[pl.Expr]
    descending: bool


# Each order but "name" puts the worst series first.
_SORT_ORDERS = {
    "drift": _SortOrder([pl.col("firing_drift"), pl.col("drift").log().abs()], descending=True),
    "skill": _SortOrder([pl.col("skill")], descending=False),
    "events": _SortOrder([pl.max_horizontal(_FIRING_COLUMNS), pl.sum_horizontal(_FIRING_COLUMNS)], descending=True),
    "name": _SortOrder([pl.col("series")], descending=False),
}


class ListQuery(msgspec.Struct, forbid_unknown_fields=True):
    stream: str | None = None
    q: str = ""
    sort: Literal["drift", "skill", "events", "name"] = "drift"
    reverse: bool = False
    offset: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 50


def get_page(tables: list[pl.DataFrame], query: ListQuery) -> dict[str, Any]:
    table = pl.concat(tables, how="diagonal")
    if query.q:
        table = table.filter(pl.col("series").str.to_lowercase().str.contains(query.q.lower(), literal=True))
    keys, descending = _SORT_ORDERS[query.sort]
    order = pl.arg_sort_by(keys, descending=descending != query.reverse, nulls_last=True, maintain_order=True)
    page = table[table.select(order.slice(query.offset, query.limit)).to_series()]
    times = format_times(np.array(page["time"].to_list(), np.int64).view(TIME))
    return {
        "total": len(table),
        "series": [_format_entry(row, time) for row, time in zip(page.to_dicts(), times, strict=True)],
    }


def _format_entry(row: dict[str, Any], time: str) -> dict[str, Any]:
    copied_columns = ("stream", "series", "status", "observations", "outcomes", "value", "next", "drift", "skill")
    return {name: row[name] for name in copied_columns} | {
        "time": time,
        "coverage": [
            coverage for name, coverage in row.items() if name.startswith("coverage_") and coverage is not None
        ],
        "firing": name_severities(row[name] for name in _FIRING_COLUMNS),
    }
