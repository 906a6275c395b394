"""Decoding JSON records into ticks. The result for a record does not depend on any other record."""

import codecs
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from tickcast.connectors.protocols import Decoded
from tickcast.connectors.read_options import ReadOptions
from tickcast.pipelines.batches import COVARIATE, MAX_VALUE, NO_TICKS, TICK, TIME, Array, Reject, Ticks

from ..errors import UnreadableError, build_reject, format_option
from ..field_names import NUMERIC_ROLES
from ..limits import MAX_DEPTH, MAX_RECORD_BYTES
from ..values.names import parse_id, parse_name
from .field_lookup import Tick, TickExtractor

_Number = Annotated[float, msgspec.Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
_DEFAULTS_AND_DTYPES: dict[str, tuple[Any, Any]] = {
    "id": (None, object),
    "out_of_stock": (False, bool),
    "action": (TICK, np.int8),
}
_NON_TICK_PAYLOADS = {b"": "empty", b"null": "empty", b"ping": "heartbeat", b"pong": "heartbeat"}
_TOO_DEEP_DETAIL = f"the record is nested more than {MAX_DEPTH} deep"
_MAX_NON_TICK_BYTES = 8  # exclusive; the longest key of _NON_TICK_PAYLOADS, with whitespace


class Record(msgspec.Struct, gc=False):
    payload: bytes | None
    position: int  # its offset or line
    key: bytes | None = None
    timestamp_ms: int | None = None


class _StandardTick(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """The schema of nearly all ticks, which msgspec validates as it decodes."""

    series: str
    time: str | int
    value: _Number
    id: str | int | None = None
    open: _Number | None = None
    high: _Number | None = None
    low: _Number | None = None
    volume: _Number | None = None


_decode_standard = msgspec.json.Decoder(_StandardTick).decode
_decode_json = msgspec.json.Decoder().decode


class RecordDecoder:
    def __init__(self, options: ReadOptions) -> None:
        self._extractor = TickExtractor(options)
        has_renamed_fields = any(role != name for role, name in options.fields.get_names_by_role().items())
        self._has_fast_path = not has_renamed_fields and not set(options.covariates) & set(
            _StandardTick.__struct_fields__
        )
        self._covariates = [COVARIATE + name for name in options.covariates]

    def decode(self, records: Sequence[Record]) -> Decoded:
        ticks: list[Tick] = []
        rejects: list[Reject] = []
        skipped: dict[str, int] = defaultdict(int)
        read_time, has_fast_path = self._extractor.times.read_time, self._has_fast_path
        for record in records:
            payload = record.payload
            if has_fast_path and payload and len(payload) <= MAX_RECORD_BYTES:
                try:
                    tick = _decode_standard(payload)
                    is_minimal = tick.id is tick.open is tick.high is tick.low is tick.volume is None
                    ticks.append(
                        (
                            parse_name(tick.series),
                            read_time(tick.time),
                            tick.value,
                            None if is_minimal else _get_optional_fields(tick),
                        )
                    )
                    continue
                except ValueError, UnreadableError:
                    pass
            self._decode_generic(record, ticks, rejects, skipped)
        return Decoded(self._build_ticks(ticks) if ticks else NO_TICKS, rejects, dict(skipped))

    def _decode_generic(
        self, record: Record, ticks: list[Tick], rejects: list[Reject], skipped: dict[str, int]
    ) -> None:
        payload = record.payload or b""
        if len(payload) < _MAX_NON_TICK_BYTES and (reason := _NON_TICK_PAYLOADS.get(payload.strip().lower())):
            skipped[reason] += 1
            return
        try:
            messages = self._extractor.split_message(_parse_payload(payload))
        except UnreadableError as error:
            rejects.append(build_reject(error, payload, record.position))
            return
        if not messages:
            skipped["empty"] += 1
        for message in messages:
            try:
                tick, reason = self._extractor.extract_tick(message, record.key, record.timestamp_ms)
            except UnreadableError as error:
                rejects.append(
                    build_reject(error, payload if len(messages) == 1 else json.dumps(message), record.position)
                )
                continue
            if tick:
                ticks.append(tick)
            if reason:
                skipped[reason] += 1

    def _build_ticks(self, ticks: list[Tick]) -> Ticks:
        series, time, value, optional = ([tick[index] for tick in ticks] for index in range(4))
        extra: dict[str, Array] = {}
        if self._covariates or any(optional):
            rows: list[Any] = [fields or {} for fields in optional]
            for name in sorted(set(self._covariates).union(*rows)):
                default, dtype = _DEFAULTS_AND_DTYPES.get(name, (np.nan, float))
                extra[name] = np.array([row.get(name, default) for row in rows], dtype)
        return Ticks(np.array(series, object), np.array(time, np.int64).view(TIME), np.array(value), extra)


def _get_optional_fields(tick: _StandardTick) -> dict[str, Any]:
    fields = {role: number for role in NUMERIC_ROLES if (number := getattr(tick, role)) is not None}
    if tick.id is not None:
        fields["id"] = parse_id(tick.id)
    return fields


def _parse_payload(payload: bytes) -> Any:
    if len(payload) > MAX_RECORD_BYTES:
        raise UnreadableError("too_large", f"the record is larger than {MAX_RECORD_BYTES // 2**20} MiB")
    try:
        # Python's json module writes these non-standard literals for non-finite numbers.
        has_non_finite = b"NaN" in payload or b"Infinity" in payload
        text = payload.removeprefix(codecs.BOM_UTF8)
        message = json.loads(text.decode()) if has_non_finite else _decode_json(text)
    except RecursionError:
        raise UnreadableError("too_deep", _TOO_DEEP_DETAIL) from None
    except ValueError as error:
        hint = f"; name a file's encoding: {format_option('format.encoding', 'cp1252')}" * (
            "utf-8" in str(error).lower()
        )
        raise UnreadableError("malformed", f"the record is not JSON in UTF-8: {error}{hint}") from None
    if payload.count(b"{") + payload.count(b"[") > MAX_DEPTH:
        level = [message] if isinstance(message, dict | list) else []
        for _ in range(MAX_DEPTH):
            children = (node.values() if isinstance(node, dict) else node for node in level)
            level = [child for group in children for child in group if isinstance(child, dict | list)]
        if level:
            raise UnreadableError("too_deep", _TOO_DEEP_DETAIL)
    return message
