"""A [streams.NAME] table of the config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from msgspec.structs import replace

from tickcast.connectors.addresses import CONNECTORS, Address
from tickcast.connectors.read_options import Fields, Format, ReadOptions
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import get_step_duration, parse_duration
from tickcast.pipelines.settings.event_rules import EventRules
from tickcast.pipelines.settings.weights_file import hash_weights, pin_weights, read_weights

from .schedule import parse_schedule
from .validation import ConfigError, convert_table, parse_setting

_MAX_WATCHED_SERIES = 100  # each watched series adds dozens of samples to every scrape


class StreamTable(Settings, frozen=True, kw_only=True):
    source: str
    sink: str
    dead_letters: str | None = None
    events: str | None = None
    event_rules: EventRules = EventRules()
    history: str | None = None
    refit: str = "15m"
    delivery: Literal["at-least-once", "exactly-once"] = "at-least-once"
    partitioned_by_series: bool = False
    snapshot_every: str | None = None
    max_series: int = 100_000
    expire_after: str | None = None
    watch: tuple[str, ...] = ()
    watch_worst: int = 5
    fields: Fields = Fields()
    format: Format = Format()


@dataclass(frozen=True)
class StreamConfig:
    name: str
    settings: Settings
    weights_hash: str | None  # so that a reload detects a replaced file
    source: Address
    sink: Address
    dead_letters: Address
    events: Address | None
    event_rules: EventRules
    history: Path | None
    read_options: ReadOptions
    refit: str
    exactly_once: bool
    partitioned_by_series: bool  # by the producer, so that Kafka records need no key
    snapshot_every: float | None  # seconds
    max_series: int
    expire_after: int | None  # microseconds
    watch: tuple[str, ...]
    watch_worst: int
    snapshot_url: str  # a directory or an fsspec URL


def parse_stream(name: str, table: Any, directory: Path, state_url: str) -> StreamConfig:
    key = f"streams.{name}."
    stream = convert_table(table, StreamTable, key)
    parse_setting(key + "refit", parse_schedule, stream.refit)
    history = directory / Path(stream.history).expanduser() if stream.history else None
    if history and not history.is_file():
        raise ConfigError(f"{key}history: there is no file {history}; paths start at the config's directory")
    if stream.max_series < 1:
        raise ConfigError(f"{key}max_series: give 1 or more")
    for setting, count in (("watch", len(stream.watch)), ("watch_worst", stream.watch_worst)):
        if not 0 <= count <= _MAX_WATCHED_SERIES:
            raise ConfigError(f"{key}{setting}: give from 0 to {_MAX_WATCHED_SERIES} series; the JSON API has them all")
    exactly_once, is_kafka_source = stream.delivery == "exactly-once", _uses_consumer_group(stream.source)
    if exactly_once and not (is_kafka_source and _uses_consumer_group(stream.sink)):
        raise ConfigError(
            f"{key}delivery: exactly-once needs a Kafka source and sink; remove it (a file sink has no duplicates)"
        )
    stem = quote(name, safe="")
    dead_letters = stream.dead_letters or f"file:{'.' if '://' in state_url else state_url}/{stem}.dead-letters.jsonl"
    snapshot_every, expire_after = (
        parse_setting(key + setting, parse_positive_duration, text)
        if (text := getattr(stream, setting)) is not None
        else None
        for setting in ("snapshot_every", "expire_after")
    )
    if expire_after and stream.every and expire_after <= get_step_duration(stream.bar_step) + stream.grace_us:
        raise ConfigError(f"{key}expire_after: a series would expire with its bar open; give more than every and grace")
    settings = Settings(**{field: getattr(stream, field) for field in Settings.__struct_fields__})
    settings = load_weights(settings, directory, key)
    return StreamConfig(
        name=name,
        settings=settings,
        weights_hash=hash_weights(read_weights(settings.weights)) if settings.weights else None,
        source=parse_setting(key + "source", Address.parse, stream.source, "source", directory),
        sink=parse_setting(
            key + "sink", Address.parse, stream.sink, "sink" if is_kafka_source else "table_sink", directory
        ),
        dead_letters=parse_setting(key + "dead_letters", Address.parse, dead_letters, "sink", directory),
        events=parse_setting(key + "events", Address.parse, stream.events, "sink", directory)
        if stream.events
        else None,
        event_rules=stream.event_rules,
        history=history,
        read_options=ReadOptions(
            stream.fields, stream.format, stream.timezone, stream.covariate_fields, stream.kind, stream.needs_totals
        ),
        refit=stream.refit,
        exactly_once=exactly_once,
        partitioned_by_series=stream.partitioned_by_series,
        snapshot_every=snapshot_every and snapshot_every / 1e6,
        max_series=stream.max_series,
        expire_after=expire_after,
        watch=stream.watch,
        watch_worst=stream.watch_worst,
        snapshot_url=f"{state_url}/{stem}.snapshots",
    )


def load_weights(settings: Settings, directory: Path, key_prefix: str = "") -> Settings:
    """Return `settings` with `weights` resolved against `directory` and read. Raise ConfigError for an invalid file."""
    if settings.weights is None:
        return settings
    path = str((directory / Path(settings.weights).expanduser()).absolute())
    try:
        pin_weights(path)
    except ValueError as error:
        raise ConfigError(f"{key_prefix}{error}") from None
    return replace(settings, weights=path)


def check_addresses(streams: list[StreamConfig]) -> None:
    """Raise ConfigError if a stream overwrites an input or reads its own output, or if a file or stdin is shared."""
    key_by_address = {
        Address("file", str(stream.history.resolve())): f"streams.{stream.name}.history"
        for stream in streams
        if stream.history
    }
    for stream in streams:
        if not stream.source.connector.is_replayable and stream.source in key_by_address:
            raise ConfigError(
                f"streams.{stream.name}.source: {stream.source} is already {key_by_address[stream.source]}; use a file"
            )
        key_by_address[stream.source] = f"streams.{stream.name}.source"
    for stream in streams:
        for role, address in (("sink", stream.sink), ("dead_letters", stream.dead_letters), ("events", stream.events)):
            if address is None:
                continue
            key = f"streams.{stream.name}.{role}"
            if address == stream.source or (address.connector.is_exclusive_sink and address in key_by_address):
                raise ConfigError(f"{key}: {address} is already {key_by_address[address]}; give it its own")
            key_by_address.setdefault(address, key)


def parse_positive_duration(text: str) -> int:
    if not (microseconds := parse_duration(text)):
        raise ValueError("give a duration above 0")
    return microseconds


def _uses_consumer_group(address: str) -> bool:
    connector = CONNECTORS.get(address.partition(":")[0])
    return bool(connector and connector.uses_consumer_group)
