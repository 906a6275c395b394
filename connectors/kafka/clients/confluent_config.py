"""Mapping KafkaSettings to librdkafka's options, and its errors to ConnectorError."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from tickcast.connectors.protocols import ConnectorError, UnavailableError

from ..settings import ClientOptions, KafkaSettings, resolve_secret
from . import interface
from .interface import MessageTooLargeError, RebalancingError

_REBALANCE_ERRORS = {"ILLEGAL_GENERATION", "REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID", "_ASSIGNMENT_LOST"}
_SIZE_ERRORS = {"MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"}
_FATAL_ERRORS = {
    "_INVALID_ARG",
    "CLUSTER_AUTHORIZATION_FAILED",
    "GROUP_AUTHORIZATION_FAILED",
    "INCONSISTENT_GROUP_PROTOCOL",
    "INVALID_SESSION_TIMEOUT",
    "TOPIC_AUTHORIZATION_FAILED",
    "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
}

_silent_logger = logging.Logger(__name__, logging.CRITICAL + 1)  # librdkafka would log every attempt to connect


class Connection:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._last_error = ""

    def _build_options(self, defaults: dict[str, Any], user_options: ClientOptions) -> dict[str, Any]:
        settings = self._settings
        options = {"bootstrap_servers": settings.bootstrap_servers, "security_protocol": settings.security_protocol}
        if tls := settings.tls:
            files = {"ca": tls.ca_file, "certificate": tls.certificate_file, "key": tls.key_file}
            options |= {f"ssl_{name}_location": path for name, path in files.items() if path}
            options["ssl_key_password"] = resolve_secret(tls.key_password) or ""
        if sasl := settings.sasl:
            options["sasl_mechanism"] = sasl.mechanism
            options["sasl_username"], options["sasl_password"] = (
                resolve_secret(sasl.username),
                resolve_secret(sasl.password),
            )
        merged = (
            interface.COMMON_DEFAULTS
            | options
            | {"socket_nagle_disable": True}
            | defaults
            | settings.resolve_options(user_options)
        )
        dotted_options = {key.replace("_", "."): value for key, value in merged.items() if value is not None}
        return dotted_options | {"error_cb": self._record_error, "logger": _silent_logger}

    def _record_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def _map_errors(self, client: Any = None) -> Iterator[None]:
        """Map the client's errors. `client` is polled, to deliver the cause of a connection failure."""
        try:
            yield
        except KafkaException as exception:
            error = exception.args[0]
            if error.name() in _REBALANCE_ERRORS:
                raise RebalancingError from None
            if error.name() in _SIZE_ERRORS:
                raise MessageTooLargeError(error.str()) from None
            if client is not None:
                with suppress(KafkaException):
                    client.poll(0)
            connection_error = error.name() in ("_TIMED_OUT", "_TRANSPORT") and self._last_error
            cause = self._settings.redact(connection_error or f"{error.name()}: {error.str()}")
            error_type = ConnectorError if error.name() in _FATAL_ERRORS else UnavailableError
            raise error_type(f"Kafka at {self._settings.bootstrap_servers}: {cause}") from None
