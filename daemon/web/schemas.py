"""JSON Schemas, generated from the message and config types."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tickcast.connectors.decoding.limits import MAX_NAME_LENGTH
from tickcast.connectors.encoding.json_messages import Message
from tickcast.pipelines.batches import MAX_VALUE

from ..config.loader import ConfigDocument
from ..events.messages import Event

_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
_Number = Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
_Time = Annotated[str | float, Meta(description="RFC 3339, a date, or time since 1970 in s, ms, µs or ns.")]


class Tick(msgspec.Struct):
    """A series' value, in the form that needs no `fields`. Other keys may hold covariates."""

    series: _Name
    time: _Time
    value: Annotated[_Number | None, Meta(description="Null is a missing value, which is skipped.")]
    id: str | int | None = None
    open: _Number | None = None
    high: _Number | None = None
    low: _Number | None = None
    volume: _Number | None = None
    out_of_stock: bool = False


class Heartbeat(msgspec.Struct):
    """Advances event time."""

    type: Literal["heartbeat"]
    time: _Time


class Rescale(msgspec.Struct):
    """Later values of the series are multiplied by `factor`."""

    series: _Name
    time: _Time
    control: Literal["rescale"]
    factor: Annotated[float, Meta(gt=0)]


class Reset(msgspec.Struct):
    """Deletes the state of the series."""

    series: _Name
    time: _Time
    control: Literal["reset"]


def _make_schema_builder(title: str, *message_types: type) -> Callable[[], dict[str, Any]]:
    def build_schema() -> dict[str, Any]:
        references, definitions = msgspec.json.schema_components(message_types)
        root = {"anyOf": references} if len(message_types) > 1 else references[0]
        header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"tickcast {title}"}
        return header | root | {"$defs": definitions}

    return build_schema


SCHEMAS = {
    "tick": _make_schema_builder("tick", Tick, Heartbeat, Rescale, Reset),
    "forecast": _make_schema_builder("forecast message", Message),
    "event": _make_schema_builder("event", Event),
    "config": _make_schema_builder("config", ConfigDocument),
}
