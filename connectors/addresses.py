"""Source and sink addresses, such as `kafka:TOPIC`, and the table of the connectors behind their schemes."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, Self

from .kafka.settings import KafkaSettings
from .protocols import ResumableSource, Sink
from .read_options import ReadOptions

Role = Literal["source", "sink", "table_sink"]  # a table sink may hold forecasts in a format other than JSON


@dataclass(frozen=True, kw_only=True)
class Connector:
    """A scheme's functions and properties.

    Functions are given as "MODULE:NAME" and imported on first use, because their libraries are slow to load.
    """

    target_placeholder: str = ""  # such as PATH; empty if the address has no target
    parse_target: str | None = None  # (target, role, base_directory) -> target; raises ValueError
    open_source: str | None = None  # (target, read_options, follow, position) -> ResumableSource
    open_sink: str | None = None  # (target, kafka_settings) -> Sink
    uses_consumer_group: bool = False  # replicas share the source, and the broker stores offsets and transactions
    is_replayable: bool = True  # the source can be read again from a checkpoint; otherwise it has only one reader
    is_exclusive_sink: bool = False  # no other source or sink may have the same address
    lag_unit: Literal["bytes", "records"] = "bytes"

    @property
    def is_source(self) -> bool:
        return self.uses_consumer_group or self.open_source is not None


CONNECTORS = {
    "kafka": Connector(
        target_placeholder="TOPIC",
        parse_target="tickcast.connectors.kafka.settings:parse_topic",
        open_sink="tickcast.connectors.kafka.sink:open_sink",
        uses_consumer_group=True,
        lag_unit="records",
    ),
    "file": Connector(
        target_placeholder="PATH",
        parse_target="tickcast.connectors.files.paths:parse_path",
        open_source="tickcast.connectors.files.source:open_source",
        open_sink="tickcast.connectors.files.sink:open_sink",
        is_exclusive_sink=True,
    ),
    "stdin": Connector(open_source="tickcast.connectors.files.stdin_source:open_source", is_replayable=False),
    "stdout": Connector(open_sink="tickcast.connectors.files.sink:open_stdout"),
}


class Address(NamedTuple):
    scheme: str
    target: str = ""

    @classmethod
    def parse(cls, text: str, role: Role, base_directory: Path = Path()) -> Self:
        """Raise ValueError if `text` is not an address for `role`. Paths are relative to `base_directory`."""
        scheme, _, target = text.partition(":")
        forms = {
            name: f"{name}:{connector.target_placeholder}".removesuffix(":")
            for name, connector in CONNECTORS.items()
            if (connector.is_source if role == "source" else connector.open_sink)
        }
        if scheme not in forms or bool(target) != bool(CONNECTORS[scheme].target_placeholder):
            raise ValueError(f"{text!r} is not an address; write {' or '.join(forms.values())}")
        if parse_target := CONNECTORS[scheme].parse_target:
            target = resolve_name(parse_target)(target, role, base_directory)
        return cls(scheme, target)

    @property
    def connector(self) -> Connector:
        return CONNECTORS[self.scheme]

    def __str__(self) -> str:
        return f"{self.scheme}:{self.target}" if self.target else self.scheme


def open_source(
    address: Address, options: ReadOptions, follow: bool, position: dict[str, Any] | None
) -> ResumableSource:
    """Open a source that has no consumer group, at the `position` of an earlier one."""
    if not address.connector.open_source:
        raise ValueError(f"{address} cannot be opened at a position")
    return resolve_name(address.connector.open_source)(address.target, options, follow, position)


def open_sink(address: Address, kafka: KafkaSettings) -> Sink:
    if not address.connector.open_sink:
        raise ValueError(f"{address} is not a sink")
    return resolve_name(address.connector.open_sink)(address.target, kafka)
