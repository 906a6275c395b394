"""The interfaces of sources and sinks, and the events that a source returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from tickcast.pipelines.batches import Forecasts, Reject, Ticks

# A batch, and its stream, model, horizons and interval levels.
ForecastArguments = tuple[Forecasts, str, str, tuple[int, ...], tuple[float, ...]]
type ForecastWriter = Callable[[*ForecastArguments], None]


class ConnectorError(Exception):
    """An input or output cannot be used. The message names the cause, and the fix where there is one."""


class UnavailableError(ConnectorError):
    """A server or a disk is temporarily unavailable. Restarting from the last commit may succeed."""


@dataclass(frozen=True)
class Decoded:
    ticks: Ticks
    rejects: list[Reject] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # valid records without a tick, by reason


class Contents(NamedTuple):
    """A finished file, as its format's decoder returns it."""

    batches: Iterator[Decoded]  # in the file's order
    description: str = ""  # the inferred layout, for the summary
    batch_count: int = 0  # 0 if unknown


@dataclass(frozen=True)
class Assigned:
    """A partition has been assigned to this process. A file or standard input is partition 0 of 1."""

    partition: int = 0
    partition_count: int = 1
    origin: str = ""  # identifies the position at which reading starts


@dataclass(frozen=True)
class Revoked:
    partition: int


@dataclass(frozen=True)
class Delivery:
    decoded: Decoded
    partition: int = 0
    replay: bool = False  # its forecasts were published before


@dataclass(frozen=True)
class IncompleteReplay:
    """Input that was published before cannot be read again, so what follows needs a new epoch."""

    partition: int
    cause: str


Event = Assigned | Revoked | Delivery | IncompleteReplay


class Source(Protocol):
    def poll(self, timeout: float) -> list[Event]:
        """Return the available events, up to a batch. Block for up to `timeout` seconds only if there are none."""

    def keep_alive(self) -> list[Revoked]:
        """Called instead of `poll` while a batch waits: keep the session, read nothing, and report lost partitions."""

    def get_lag(self) -> int:
        """Return the unread input: records for Kafka, bytes for a file."""

    @property
    def is_drained(self) -> bool:
        """Whether all input has been read, and the source is not followed or cannot grow."""

    @property
    def is_finished(self) -> bool:
        """Whether the input is drained and has ended permanently, so the watermark may advance to its end."""

    def close(self) -> None: ...


class ResumableSource(Source, Protocol):
    """A source with one partition, whose position is stored in the stream's snapshots."""

    @property
    def position(self) -> dict[str, Any]:
        """What has been polled so far, as JSON values."""

    @property
    def is_position_lost(self) -> bool:
        """Whether reading could not resume at the position that the source was opened with."""


class Sink(Protocol):
    def send(self, keys: Sequence[str], messages: Sequence[bytes]) -> None:
        """Start publishing `messages` without delay."""

    def flush(self) -> None:
        """Return once every sent message is durable, or raise."""

    def close(self) -> None: ...


@runtime_checkable
class ForecastSink(Protocol):
    """A sink that encodes forecasts itself. Any other sink receives them as JSON messages."""

    def send_forecasts(self, *arguments: *ForecastArguments) -> None: ...
