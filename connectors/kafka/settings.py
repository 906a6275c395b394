"""The config's [kafka] table. docs/kafka.md describes it."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

# The delivery guarantees depend on these, or [kafka] has its own key for them.
_RESERVED_OPTIONS = {
    "acks",
    "auto_offset_reset",
    "bootstrap_servers",
    "enable_auto_commit",
    "enable_idempotence",
    "group_id",
    "group_instance_id",
    "group_protocol",
    "isolation_level",
    "partition_assignment_strategy",
    "partitioner",
    "transactional_id",
}


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Secret(_Table, frozen=True):
    """A reference to a secret. It is read at each connection, so it can be rotated."""

    env: str | None = None
    file: str | None = None

    def read(self) -> str:
        _RESOLVED_SECRETS.setdefault(self, set()).add(value := self._fetch_value())
        return value

    def _fetch_value(self) -> str:
        if self.env and not self.file:
            if not os.environ.get(self.env):
                raise ValueError(f"the environment variable {self.env} is not set")
            return os.environ[self.env]
        if self.file and not self.env:
            try:
                return Path(self.file).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeDecodeError) as error:
                raise ValueError(f"cannot read {self.file}: {getattr(error, 'strerror', 'not text')}") from None
        raise ValueError('write { env = "NAME" } or { file = "PATH" }')


_RESOLVED_SECRETS: dict[Secret, set[str]] = {}  # a client may still quote a value that has since been rotated


class Tls(_Table, frozen=True):
    ca_file: str | None = None  # by default, the system's certificate authorities
    certificate_file: str | None = None
    key_file: str | None = None
    key_password: Secret | str | None = None  # text is refused by `validate`, which can say why


class Sasl(_Table, frozen=True):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    username: Secret | str
    password: Secret | str


ClientOptions = dict[str, Secret | str | bool | int | float]


class KafkaSettings(_Table, frozen=True):
    bootstrap_servers: str = "localhost:9092"
    group: str = "tickcast"  # a stream's consumer group is "GROUP.STREAM"
    client: Literal["kafka-python", "confluent-kafka"] = "kafka-python"
    instance: Secret | str | None = None  # for static membership
    tls: Tls | None = None
    sasl: Sasl | None = None
    options: ClientOptions = {}  # for every client
    consumer: ClientOptions = {}
    producer: ClientOptions = {}

    @property
    def security_protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")

    def resolve_options(self, client_options: ClientOptions) -> dict[str, Any]:
        """Return the user's options for all clients, overridden by `client_options`, with underscores in their keys."""
        return {key.replace(".", "_"): resolve_secret(value) for key, value in (self.options | client_options).items()}

    def resolve_paths(self, directory: Path) -> Self:
        """Return these settings with relative paths resolved against `directory`."""

        def resolve_value(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {child_key: resolve_value(child_key, child) for child_key, child in value.items()}
            is_path = key in ("file", "ca_file", "certificate_file", "key_file") and value
            return str(directory / Path(value).expanduser()) if is_path else value

        return msgspec.convert(resolve_value("", msgspec.to_builtins(self)), type(self))

    def validate(self) -> None:
        """Raise a ValueError that starts with the key of the first invalid setting."""
        if self.client == "confluent-kafka" and not find_spec("confluent_kafka"):
            raise ValueError("client: confluent-kafka is not installed; in a clone, run pip install '.[confluent]'")
        if self.tls and bool(self.tls.certificate_file) != bool(self.tls.key_file):
            raise ValueError("tls: give both certificate_file and key_file, or neither")
        for key, value in self._flatten_settings().items():
            name = key.partition(".")[2].replace(".", "_")
            if name in _RESERVED_OPTIONS:
                raise ValueError(f"{key}: tickcast sets this itself; remove it")
            if name.endswith(("password", "secret", "key_pem")) and isinstance(value, str):
                raise ValueError(f'{key}: keep it out of the config; write {{ env = "NAME" }} or {{ file = "PATH" }}')
            if name.endswith("_file") and value and not Path(value).is_file():
                raise ValueError(f"{key}: there is no file {value}; paths start at the config's directory")
            try:
                resolve_secret(value)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None

    def redact(self, text: str) -> str:
        """Mask the secrets in `text`, a client's error message, which may quote a setting."""
        for key, value in self._flatten_settings().items():
            if isinstance(value, Secret) and key != "instance":
                for secret in sorted(filter(None, _RESOLVED_SECRETS.get(value, set()).copy()), key=len, reverse=True):
                    text = text.replace(secret, "***")
        return text

    def _flatten_settings(self) -> dict[str, Any]:
        tables = {name: getattr(self, name) for name in ("options", "consumer", "producer")}
        tables |= {name: msgspec.structs.asdict(table) for name in ("tls", "sasl") if (table := getattr(self, name))}
        nested_settings = {f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()}
        return {"instance": self.instance, **nested_settings}


def resolve_secret(value: Any) -> Any:
    return value.read() if isinstance(value, Secret) else value


def parse_topic(topic: str, role: str, base_directory: Path) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
        raise ValueError(f"{topic!r} is not a topic name; use up to 249 letters, digits, dots, dashes and underscores")
    return topic
