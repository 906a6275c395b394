"""Extracting the ticks from a decoded JSON message of any shape."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import COVARIATE, HEARTBEAT, NAT, RESCALE, RESET, TICK

from ..errors import UnreadableError, format_option, quote_value
from ..field_names import NUMERIC_ROLES, STANDARD_NAMES, find_roles, is_exclusive_field
from ..limits import MAX_QUOTED_CELL_LENGTH
from ..values.names import parse_id, parse_name
from ..values.numbers import NumberReader, is_number
from ..values.timestamps import TimeReader

Tick = tuple[str, int, float, dict[str, Any] | None]  # series, time, value and the optional columns

_ABSENT: Any = msgspec.UNSET
_MESSAGE_TYPE_KEYS = ("type", "event", "channel", "op", "method", "e")
_PROTOCOL_MESSAGE_TYPE = re.compile(r"(un)?subscri\w+|ack|info|welcome|connected|(system)?status")
_ABBREVIATIONS = {"series": ("s",), "time": ("T", "t"), "value": ("price", "p", "c", "v")}
_MAX_HINTED_PATHS = 20  # keeps a reject's detail short
_HEARTBEAT_TYPES = ("heartbeat", "heartbeats", "ping", "pong")
_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{4}.*|1\d{9}(\d{3}){0,3}(\.\d+)?")
_PLAN_CACHE_SIZE = 256  # distinct key sets; a feed has a few
_MAX_TIMESTAMP_MS = 10**13  # the year 2286


class TickExtractor:
    def __init__(self, options: ReadOptions) -> None:
        self.times = TimeReader(options.format, options.timezone)
        self._numbers = NumberReader(options.format.decimal)
        self._field_paths = options.fields.get_names_by_role()
        self._kind = options.kind
        self._default_series = options.fields.series_name
        self._covariates = {COVARIATE + name: name for name in options.covariates}
        self._standard_keys = {
            *STANDARD_NAMES,
            *options.covariates,
            "type",
            "control",
            "factor",
        }  # what `tickcast feed` writes
        paths = (*self._field_paths.values(), *options.covariates)
        self._path_segments = {
            *paths,
            *_MESSAGE_TYPE_KEYS,
            *(segment for path in paths for segment in re.split(r"[.+]", path)),
        }
        self._get_plan = lru_cache(_PLAN_CACHE_SIZE)(self._make_plan)

    def split_message(self, message: Any) -> list[Any]:
        """Return one message for each tick, if `message` holds a list of ticks."""
        path = self._field_paths.get("value", "").split(".")
        if isinstance(message, list) and (not path[0].isdecimal() or all(isinstance(item, list) for item in message)):
            return message
        if not isinstance(message, dict) or self._has_standard_schema(message):
            return [message]
        if path[0]:
            return list(
                _expand_lists(message, path, self._path_segments | {*self._get_plan(tuple(message), False).values()})
            )
        list_keys = [
            key for key, child in message.items() if isinstance(child, list) and child and isinstance(child[0], dict)
        ]
        if len(list_keys) == 1 and "value" not in self._get_plan(tuple(message), False):
            shared, items = {key: child for key, child in message.items() if key != list_keys[0]}, message[list_keys[0]]
            if "value" in self._get_plan(tuple(items[0]), False):
                shared = {key: shared[key] for key in self._get_plan(tuple(shared), False).values() if key in shared}
                return [shared | item if isinstance(item, dict) else item for item in items]
        return [message]

    def extract_tick(self, message: Any, key: bytes | None, timestamp_ms: int | None) -> tuple[Tick | None, str | None]:
        """Return the tick of `message`, if any, and the reason to count it as skipped, if any."""
        if isinstance(message, dict):
            plan, labels = self._get_plan(tuple(message), self._has_standard_schema(message)), message
        elif isinstance(message, list) and self._field_paths:
            plan, labels = self._get_plan((), False), {}
        else:
            raise UnreadableError("malformed", f"{quote_value(message)} is not a JSON object")
        cells = {role: cell for role, path in plan.items() if (cell := _resolve_path(message, path)) is not _ABSENT}
        if labels.get("control") is not None:
            action, value = self._parse_control(labels)
        elif "value" in cells and labels.get("type") != "heartbeat":
            action, value = TICK, self._numbers.read_number(cells.pop("value"))
            if math.isnan(value):
                return None, "missing"
        else:
            return self._classify_valueless(message, labels, cells)
        series = self._resolve_series(cells.pop("series", _ABSENT), plan, key, labels)
        time_cell = cells.pop("time", _ABSENT)
        try:
            time = self._resolve_time(time_cell, plan, labels, timestamp_ms)
        except UnreadableError:
            if action == TICK or time_cell not in (_ABSENT, None):
                raise
            time = NAT  # a control record takes effect by its position
        if action != TICK:
            return (series, time, value, {"action": action}), None
        return (series, time, value, {role: self._parse_optional(role, cell) for role, cell in cells.items()}), None

    def _has_standard_schema(self, message: dict[str, Any]) -> bool:
        """Whether `message` is in the standard schema, to which `fields` does not apply."""
        if (
            not self._field_paths
            or not message.keys() <= self._standard_keys
            or not message.keys() & {"time", "control"}
        ):
            return False
        return any(path and path not in self._standard_keys and path[0] != "$" for path in self._field_paths.values())

    def _make_plan(self, keys: tuple[str, ...], has_standard_schema: bool) -> dict[str, str]:
        field_paths = self._covariates | ({} if has_standard_schema else self._field_paths)
        assigned_paths = {path for role, path in field_paths.items() if is_exclusive_field(role, path)}
        unassigned_keys = [key for key in keys if key not in assigned_paths]
        role_indices = find_roles(
            unassigned_keys, self._kind, [role for role in STANDARD_NAMES if role not in field_paths]
        )
        return {role: unassigned_keys[index] for role, index in role_indices.items()} | {
            role: path for role, path in field_paths.items() if path
        }

    def _parse_control(self, message: dict[str, Any]) -> tuple[int, float]:
        if message["control"] == "reset":
            return RESET, math.nan
        if message["control"] != "rescale":
            raise UnreadableError(
                "bad_control", f'{quote_value(message["control"])} is not a control; use "rescale" or "reset"'
            )
        factor = message.get("factor")
        if isinstance(factor, bool) or not (number := self._numbers.read_optional(factor)) > 0:
            raise UnreadableError("bad_control", f"a rescale needs a factor above 0, not {quote_value(factor)}")
        return RESCALE, number

    def _classify_valueless(
        self, message: Any, labels: dict[str, Any], cells: dict[str, Any]
    ) -> tuple[Tick | None, str]:
        message_types = [labels[key].lower() for key in _MESSAGE_TYPE_KEYS if isinstance(labels.get(key), str)]
        if any(word in _HEARTBEAT_TYPES for word in message_types) or labels.keys() & _HEARTBEAT_TYPES:
            time = cells.get("time", labels.get("time"))
            if time is None:
                return None, "heartbeat"
            return (
                "",
                self.times.read_time(_require_scalar(time, "bad_time")),
                math.nan,
                {"action": HEARTBEAT},
            ), "heartbeat"
        if any(map(_PROTOCOL_MESSAGE_TYPE.fullmatch, message_types)) or labels.keys() == {"result", "id"}:
            return None, "subscription"
        paths = (path for path, _ in islice(_flatten_paths(message), _MAX_HINTED_PATHS))
        problem = (
            f"there is no {self._field_paths['value']!r}"
            if "value" in self._field_paths
            else "no field has a standard value name"
        )
        hint = _suggest_fields("value", message, [role for role in ("series", "time") if role not in cells])
        raise UnreadableError(
            "no_value", f"{problem}; {hint}; the record has {', '.join(map(quote_value, paths)) or 'none'}"
        )

    def _resolve_series(self, cell: Any, plan: dict[str, str], key: bytes | None, message: dict[str, Any]) -> str:
        if cell is not _ABSENT:
            return parse_name(_require_scalar(cell, "bad_name"))
        path = plan.get("series")
        if path is None and self._default_series:
            return parse_name(self._default_series)
        if path in (None, "$key") and key:
            return parse_name(key.decode(errors="surrogateescape"))
        hint = f"{_suggest_fields('series', message)}, or give fields.series_name"
        raise UnreadableError("no_series", f"there is no {path!r}" if path else f"there is no series; {hint}")

    def _resolve_time(self, cell: Any, plan: dict[str, str], message: dict[str, Any], timestamp_ms: int | None) -> int:
        if cell is not _ABSENT:
            return self.times.read_time(_require_scalar(cell, "bad_time"))
        path = plan.get("time")
        # The record's timestamp must not replace a time field that only has a non-standard name.
        unused_keys = (
            key for key, child in message.items() if key not in plan.values() and isinstance(child, str | int | float)
        )
        time_like_key = (
            None if path else next((key for key in unused_keys if _TIME_PATTERN.fullmatch(str(message[key]))), None)
        )
        if (
            path in (None, "$timestamp")
            and not time_like_key
            and timestamp_ms is not None
            and 0 <= timestamp_ms < _MAX_TIMESTAMP_MS
        ):
            return 1000 * timestamp_ms
        hint = _suggest_fields("time", message)
        raise UnreadableError("no_time", f"there is no {path!r}" if path else f"there is no time; {hint}")

    def _parse_optional(self, role: str, cell: Any) -> Any:
        if role == "id":
            return parse_id(cell)
        number = self._numbers.read_optional(cell)
        return number if role in NUMERIC_ROLES or role in self._covariates else number > 0


def _suggest_fields(role: str, message: Any, other_roles: Iterable[str] = ()) -> str:
    """Return a hint with a path of `message` for `role`, and for those `other_roles` that have a recognized name."""
    cells = {
        path: cell
        for path, cell in islice(_flatten_paths(message), _MAX_HINTED_PATHS)
        if len(path) <= MAX_QUOTED_CELL_LENGTH
    }
    hints = []
    for hinted_role in (role, *other_roles):
        matches = {"series": _is_like_name, "time": _is_like_time, "value": _is_like_value}[hinted_role]
        paths = [path for path, cell in cells.items() if matches(cell)]
        names = (*STANDARD_NAMES[hinted_role], *_ABBREVIATIONS[hinted_role])
        preferred = [path for name in names for path in paths if path.rpartition(".")[2] == name]
        if candidates := preferred or (paths if hinted_role == role else []):
            hints.append(format_option(f"fields.{hinted_role}", candidates[0]))
        elif hinted_role == role:
            return f"name its field in fields.{role}"
    return f"name its field, as in {' and '.join(hints)}"


def _is_like_value(cell: Any) -> bool:
    return is_number(cell) and not _is_like_time(cell)


def _is_like_time(cell: Any) -> bool:
    return bool(_TIME_PATTERN.fullmatch(str(cell)))


def _is_like_name(cell: Any) -> bool:
    return isinstance(cell, str) and not is_number(cell) and not _is_like_time(cell)


def _require_scalar(cell: Any, reason: str) -> Any:
    if isinstance(cell, list | dict):
        raise UnreadableError(reason, f"{quote_value(cell)} is neither text nor a number")
    return cell


def _resolve_path(node: Any, path: str) -> Any:
    if isinstance(node, dict) and path in node:
        return node[path]
    if "+" in path:
        parts = [_resolve_path(node, part) for part in path.split("+")]
        return _ABSENT if _ABSENT in parts else "/".join(map(str, parts))
    for segment in path.split("."):
        if isinstance(node, dict):
            node = node.get(segment, _ABSENT)
        elif isinstance(node, list) and segment.isdecimal() and int(segment) < len(node):
            node = node[int(segment)]
        else:
            return _ABSENT
    return node


def _expand_lists(node: Any, path: list[str], required_keys: set[str]) -> Iterator[Any]:
    """Yield copies of `node` in which a list along `path` is replaced by each of its items."""
    if (
        path
        and isinstance(node, list)
        and (not path[0].isdecimal() or (len(path) == 1 and node and _is_list_of_lists(node)))
    ):
        for item in node:
            yield from _expand_lists(item, path, required_keys)
    elif len(path) > 1 and isinstance(node, dict) and path[0] in node:
        shared = {key: node[key] for key in node.keys() & required_keys}
        for inner in _expand_lists(node[path[0]], path[1:], required_keys):
            yield node if inner is node[path[0]] else shared | {path[0]: inner}
    else:
        yield node


def _is_list_of_lists(items: list[Any]) -> bool:
    return all(isinstance(item, list) for item in items)


def _flatten_paths(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _flatten_paths(child, f"{prefix}{key}.")
    elif isinstance(node, list) and node and isinstance(node[0], dict):
        yield from _flatten_paths(node[0], prefix)
    elif prefix:
        yield prefix[:-1], node
