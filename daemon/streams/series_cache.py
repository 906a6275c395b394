"""A table of all of a stream's series. The stream's thread copies the columns, and a client's thread builds it."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import polars as pl

from tickcast.pipelines.batches import STATUSES
from tickcast.pipelines.partitions.queries import SeriesOverview, copy_overview
from tickcast.pipelines.partitions.state import PartitionState
from tickcast.pipelines.settings.event_rules import EVENT_TYPES, SEVERITIES, WARNING

from .request_queue import RequestQueue

# A table's time to live grows with the cost of building it.
_BASE_TTL_SECONDS = 0.5
_TTL_SECONDS_PER_SERIES = 30e-6


class SeriesTableCache:
    """Shared by all clients, so that their number does not add to the stream's work."""

    def __init__(
        self, stream: str, level_count: int, requests: RequestQueue, list_states: Callable[[], Iterable[PartitionState]]
    ) -> None:
        self._stream = stream
        self._requests = requests
        self._list_states = list_states
        self._table = pl.DataFrame(schema=_build_schema(level_count))
        self._lock = threading.Lock()
        self._pending_refresh: Future[list[SeriesOverview]] | None = None
        self._request_time = 0.0
        self._expiry_time = 0.0

    def refresh(self) -> None:
        """Request a new table if the cached one has expired."""
        with self._lock, suppress(TimeoutError):
            self._collect_refresh()
            if self._pending_refresh is None and time.monotonic() >= self._expiry_time:
                self._request_time = time.monotonic()
                self._pending_refresh = self._requests.submit_request(self._copy_overviews)

    def get_table(self, timeout_seconds: float) -> pl.DataFrame:
        """Return the refreshed table, or the cached one once `timeout_seconds` have passed since the request."""
        if future := self._pending_refresh:
            wait([future], max(self._request_time + timeout_seconds - time.monotonic(), 0))
        with self._lock:
            self._collect_refresh()
            return self._table

    @property
    def is_loading(self) -> bool:
        """The table is empty only because the stream has not yet responded."""
        return self._pending_refresh is not None and self._table.is_empty()

    def _collect_refresh(self) -> None:
        if (future := self._pending_refresh) and future.done():
            self._pending_refresh = None
            self._table = pl.concat([self._table.clear(), *map(self._build_table, future.result())])
            if len(self._table):  # an empty table may predate the restore, and is cheap to rebuild
                self._expiry_time = self._request_time + _BASE_TTL_SECONDS + _TTL_SECONDS_PER_SERIES * len(self._table)

    def _copy_overviews(self) -> list[SeriesOverview]:
        return list(map(copy_overview, self._list_states()))

    def _build_table(self, overview: SeriesOverview) -> pl.DataFrame:
        columns = overview.columns
        table = pl.DataFrame(
            {
                "stream": pl.repeat(self._stream, len(overview.names), eager=True),
                "series": pl.Series(overview.names, dtype=pl.String),
                "status": pl.Series(STATUSES).gather(overview.statuses),
                **{name: columns[name] for name in ("observations", "time", "value", "next", "drift")},
                "outcomes": overview.outcome_counts,
                "skill": overview.compute_skill(),
                **{f"coverage_{index}": column for index, column in enumerate(overview.compute_coverage().T)},
                **{
                    f"firing_{event_type}": column
                    for event_type, column in zip(EVENT_TYPES, columns["firing"].T, strict=True)
                },
            }
        )
        return table.filter(pl.col("observations") > 0).fill_nan(None).cast(self._table.schema)


def _build_schema(level_count: int) -> dict[str, Any]:
    coverage_names = [f"coverage_{index}" for index in range(level_count)]
    return (
        dict.fromkeys(("stream", "series", "status"), pl.String)
        | dict.fromkeys(("observations", "time"), pl.Int64)
        | dict.fromkeys(("value", "next", "drift", "outcomes", "skill", *coverage_names), pl.Float64)
        | {f"firing_{event_type}": pl.Int8 for event_type in EVENT_TYPES}
    )


def summarize_table(table: pl.DataFrame, level_count: int) -> dict[str, Any]:
    weights = pl.col("outcomes")
    coverages = [(pl.col(f"coverage_{index}") * weights).sum() / weights.sum() for index in range(level_count)]
    return {
        "series": len(table),
        "observations": table["observations"].sum(),
        "outcomes": table["outcomes"].sum(),
        "statuses": {status: (table["status"] == status).sum() for status in STATUSES},
        "skill": table["skill"].median(),
        "coverage": table.select(coverages).row(0),
        "warnings": {event_type: (table[f"firing_{event_type}"] == WARNING).sum() for event_type in EVENT_TYPES},
    }


def name_severities(severities: Iterable[int]) -> dict[str, str]:
    """Map each firing event type to the name of its severity. `severities` is in the order of EVENT_TYPES."""
    return {event_type: SEVERITIES[code] for event_type, code in zip(EVENT_TYPES, severities, strict=True) if code}
