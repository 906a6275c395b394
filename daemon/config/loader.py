"""The config file. docs/configuration.md describes every key."""

import os
import tomllib
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from tickcast.connectors.kafka.settings import KafkaSettings

from . import environment
from .streams import StreamConfig, StreamTable, check_addresses, parse_positive_duration, parse_stream
from .validation import ConfigError, convert_table, parse_setting

TOKEN_VARIABLE = "TICKCAST_TOKEN"
_MAX_PORT = 65535


class _BaseDocument(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    state: str = "state"
    listen: str = "127.0.0.1:9464"
    token_file: str | None = None
    workers: int = 1
    refit_deadline: str = "5m"  # a worker's first job also compiles the estimators and loads torch
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    kafka: KafkaSettings = KafkaSettings()
    streams: dict[str, Any] = {}


class ConfigDocument(_BaseDocument, kw_only=True):
    """A config file, with the tables of its streams."""

    streams: dict[str, StreamTable]


@dataclass(frozen=True)
class Config:
    listen: tuple[str, int]
    workers: int
    refit_deadline: float  # seconds
    log_level: str
    kafka: KafkaSettings
    streams: list[StreamConfig]
    token: str | None = field(repr=False)


def load_config(path: Path) -> Config:
    with _read_with_overrides(path) as table:
        return parse_config(table, path.parent)


def parse_config(table: dict[str, Any], directory: Path) -> Config:
    """Validate the decoded TOML `table`. Relative paths are resolved against `directory`."""
    document = convert_table(table, _BaseDocument)
    if not document.streams:
        raise ConfigError("streams: there are none; add a [streams.NAME] table with kind, source and sink")
    if document.workers < 1:
        raise ConfigError("workers: give 1 or more")
    state = parse_setting("state", _parse_state_url, document.state, directory)
    streams = [parse_stream(name, stream_table, directory, state) for name, stream_table in document.streams.items()]
    check_addresses(streams)
    listen = parse_setting("listen", _parse_listen_address, document.listen)
    deadline_seconds = parse_setting("refit_deadline", parse_positive_duration, document.refit_deadline) / 1e6
    return Config(
        listen=listen,
        workers=document.workers,
        refit_deadline=deadline_seconds,
        log_level=document.log_level,
        kafka=_resolve_kafka_settings(document.kafka, directory),
        streams=streams,
        token=read_token(document.token_file, directory),
    )


def load_kafka_settings(path: Path) -> KafkaSettings:
    """Load only the [kafka] table of the config at `path`."""
    with _read_with_overrides(path) as table:
        return _resolve_kafka_settings(convert_table(table, _BaseDocument).kafka, path.parent)


def read_token(token_file: str | None, directory: Path) -> str | None:
    """Return TICKCAST_TOKEN, or else the content of `token_file`. An empty token would disable auth, and is refused."""
    if TOKEN_VARIABLE in os.environ:
        origin, token = TOKEN_VARIABLE, os.environ[TOKEN_VARIABLE]
    elif token_file is not None:
        path = directory / Path(token_file).expanduser()
        try:
            origin, token = "token_file", path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ConfigError(f"token_file: cannot read {path}: {error.strerror}") from None
    else:
        return None
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigError(f"{origin}: give one line of printable ASCII, such as the output of `openssl rand -hex 32`")
    return token


def _read_with_overrides(path: Path) -> AbstractContextManager[dict[str, Any]]:
    return environment.apply_overrides(_read_toml(path), _BaseDocument, StreamTable)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}") from None


def _resolve_kafka_settings(settings: KafkaSettings, directory: Path) -> KafkaSettings:
    settings = settings.resolve_paths(directory.resolve())
    try:
        settings.validate()
    except ValueError as error:
        raise ConfigError(f"kafka.{error}") from None
    return settings


def _parse_state_url(text: str, directory: Path) -> str:
    scheme, is_url, rest = text.partition("://")
    if not is_url or scheme == "file":
        return str((directory / Path(rest or text).expanduser()).resolve())
    if urlsplit(text).password:
        raise ValueError("keep the password out of the URL; give it to fsspec in the environment")
    import fsspec

    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        raise ValueError("in a clone, run pip install '.[s3]'" if scheme == "s3" else str(error)) from None
    return text.rstrip("/")


def _parse_listen_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and int(port) <= _MAX_PORT):
        raise ValueError(f'{text!r} is no address; write HOST:PORT, such as "127.0.0.1:9464"')
    return host.strip("[]"), int(port)
