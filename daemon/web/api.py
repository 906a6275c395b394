"""The JSON API. docs/dashboard.md describes it."""

import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any, Literal

import msgspec
import polars as pl

from ..config.validation import ConfigError, convert_table
from ..events.publisher import MAX_RECENT_EVENTS
from ..streams.series_cache import summarize_table
from ..streams.stream import Stream
from .schemas import SCHEMAS
from .series_detail import describe_series
from .series_list import ListQuery, get_page

_TABLE_TIMEOUT_SECONDS = 1.0  # the dashboard's poll interval; the cached table is served after it
_DETAIL_TIMEOUT_SECONDS = 5.0  # longer, since no cached response exists


class ApiError(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _NoQuery(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _SeriesQuery(msgspec.Struct, forbid_unknown_fields=True):
    stream: str
    series: str


class _EventQuery(msgspec.Struct, forbid_unknown_fields=True):
    stream: str | None = None
    series: str | None = None
    severity: Literal["info", "warning"] = "info"
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_RECENT_EVENTS)] = 50


class Api:
    def __init__(self, get_streams: Callable[[], list[Stream]]) -> None:
        self._get_streams = get_streams
        self._response_lock = threading.Lock()  # keeps concurrent requests from starving the stream threads
        self._routes: dict[str, tuple[Callable[[Any], Any], type[msgspec.Struct]]] = {
            "streams": (self._get_overview, _NoQuery),
            "series": (self._list_series, ListQuery),
            "detail": (self._get_detail, _SeriesQuery),
            "events": (self._list_events, _EventQuery),
        }

    def handle_request(self, route: str, parameters: dict[str, str]) -> Any:
        """`route` is the path after /api/."""
        prefix, _, name = route.partition("/")
        if prefix == "schemas" and name in SCHEMAS:
            return SCHEMAS[name]()
        if route not in self._routes:
            known_routes = [*self._routes, *(f"schemas/{name}" for name in SCHEMAS)]
            raise ApiError(HTTPStatus.NOT_FOUND, f"there is no such path; /api/ has {', '.join(known_routes)}")
        handler, query_type = self._routes[route]
        try:
            return handler(convert_table(parameters, query_type, strict=False))
        except ConfigError as error:
            raise ApiError(HTTPStatus.BAD_REQUEST, str(error)) from None

    def _get_overview(self, _: _NoQuery) -> dict[str, Any]:
        streams = self._find_streams(None)
        tables = self._fetch_tables(streams)
        with self._response_lock:
            return {"streams": [_describe_stream(stream, table) for stream, table in zip(streams, tables, strict=True)]}

    def _list_series(self, query: ListQuery) -> dict[str, Any]:
        streams = self._find_streams(query.stream)
        causes = [stream.waiting_for for stream in streams]  # read first, as a restore may end after a table is copied
        tables = self._fetch_tables(streams)
        causes += ["busy" for stream in streams if stream.inspector.series_cache.is_loading]
        with self._response_lock:
            return get_page(tables, query) | {"waiting_for": next(filter(None, causes), None)}

    def _get_detail(self, query: _SeriesQuery) -> dict[str, Any]:
        (stream,) = self._find_streams(query.stream)
        try:
            future = stream.inspector.submit_query(lambda states: describe_series(states, query.series))
            detail = future.result(_DETAIL_TIMEOUT_SECONDS)
        except TimeoutError:
            cause = stream.waiting_for or "busy"
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"the stream is unavailable: {cause}") from None
        if detail is None:
            message = f"this daemon holds no series {query.series!r} in {query.stream!r}"
            raise ApiError(HTTPStatus.NOT_FOUND, f"{message} with a forecast for the present horizons and levels")
        settings = stream.config.settings
        labels = {"stream": query.stream, "series": query.series}
        return labels | {"model": settings.model, "timezone": settings.timezone} | detail

    def _list_events(self, query: _EventQuery) -> dict[str, Any]:
        streams, warnings_only = self._find_streams(query.stream), query.severity == "warning"
        with self._response_lock:
            timed_events = [
                entry
                for stream in streams
                for entry in stream.events.list_recent(query.series, warnings_only, query.limit)
            ]
        timed_events.sort(key=lambda entry: entry[0], reverse=True)
        return {"events": [event for _, event in timed_events[: query.limit]]}

    def _find_streams(self, name: str | None) -> list[Stream]:
        if streams := [stream for stream in self._get_streams() if name in (None, stream.config.name)]:
            return streams
        raise ApiError(HTTPStatus.NOT_FOUND, f"there is no stream {name!r}; /api/streams lists them")

    def _fetch_tables(self, streams: list[Stream]) -> list[pl.DataFrame]:
        for stream in streams:
            stream.inspector.series_cache.refresh()
        return [stream.inspector.series_cache.get_table(_TABLE_TIMEOUT_SECONDS) for stream in streams]


def _describe_stream(stream: Stream, table: pl.DataFrame) -> dict[str, Any]:
    settings = stream.config.settings
    return {
        "name": stream.config.name,
        "kind": settings.kind,
        "model": settings.model,
        "horizons": settings.horizons,
        "levels": settings.levels,
        "timezone": settings.timezone,
        "waiting_for": stream.waiting_for or ("busy" if stream.inspector.series_cache.is_loading else None),
    } | summarize_table(table, len(settings.levels))
