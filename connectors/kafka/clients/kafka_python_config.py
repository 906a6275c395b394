"""Mapping KafkaSettings to kafka-python's options, and its errors to ConnectorError."""

import logging
import ssl
from contextlib import ExitStack, closing
from typing import Any

from kafka import errors

from tickcast.connectors.protocols import ConnectorError, UnavailableError

from ..settings import ClientOptions, KafkaSettings, Tls, resolve_secret
from .interface import (
    COMMON_DEFAULTS,
    CONNECT_TIMEOUT_SECONDS,
    REQUEST_TIMEOUT_SECONDS,
    MessageTooLargeError,
    RebalancingError,
)

_REBALANCE_ERRORS = (
    errors.CommitFailedError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)
# The deadline interrupts the last connection attempt, so these are less informative than the error before them.
_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_SIZE_ERRORS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_FATAL_ERRORS = (
    errors.AuthorizationError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.KafkaConfigurationError,
    errors.UnsupportedCodecError,
    TypeError,  # these two come from an invalid user option
    ValueError,
)


class _LatestFailure(logging.Handler):
    """kafka-python logs why each connection attempt failed, many times a second, but raises only a timeout."""

    cause = ""

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith(("Connection failed", "Bootstrap connection to")):
            for error in record.args or ():
                if isinstance(error, Exception) and not isinstance(error, _TIMEOUTS):
                    self.cause = str(error)


_latest_failure = _LatestFailure()
logging.getLogger("kafka").addHandler(_latest_failure)
logging.getLogger("kafka").propagate = False


class ErrorMapper:
    """A context manager that maps the client's errors to those of the interface."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    def __enter__(self) -> None:
        pass

    def __exit__(self, exception_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, _REBALANCE_ERRORS):
            raise RebalancingError from None
        if isinstance(error, _SIZE_ERRORS):
            raise MessageTooLargeError(str(error)) from None
        if isinstance(error, (errors.KafkaError, OSError, *_FATAL_ERRORS)):
            cause = str(error) or "no answer"
            if isinstance(error, errors.KafkaTimeoutError | TimeoutError) and _latest_failure.cause:
                cause = _latest_failure.cause
                _latest_failure.cause = ""
            if "disconnected" in cause and (self._settings.sasl or self._settings.tls):
                cause += "; a broker also hangs up when authentication fails"
            error_type = ConnectorError if isinstance(error, _FATAL_ERRORS) else UnavailableError
            raise error_type(f"Kafka at {self._settings.bootstrap_servers}: {self._settings.redact(cause)}") from None


def create_client(
    client_class: Any, settings: KafkaSettings, defaults: dict[str, Any], user_options: ClientOptions
) -> Any:
    """Create a consumer, producer or admin client. If that fails, close the thread and sockets that it would leak."""
    with ExitStack() as exit_stack:

        def create_network_client(**config: object) -> Any:
            return exit_stack.enter_context(closing(client_class.DEFAULT_CONFIG["kafka_client"](**config)))

        client = client_class(kafka_client=create_network_client, **_build_options(settings, defaults, user_options))
        exit_stack.pop_all()
    return client


def _build_options(settings: KafkaSettings, defaults: dict[str, Any], user_options: ClientOptions) -> dict[str, Any]:
    options = COMMON_DEFAULTS | {
        "bootstrap_servers": settings.bootstrap_servers,
        "bootstrap_timeout_ms": 1000 * CONNECT_TIMEOUT_SECONDS,
        "request_timeout_ms": int(1000 * REQUEST_TIMEOUT_SECONDS),
        "security_protocol": settings.security_protocol,
    }
    if defaults:  # the admin client has no such setting
        options["metrics_enabled"] = False
    if settings.tls:
        options["ssl_context"] = _create_ssl_context(settings.tls)
    if sasl := settings.sasl:
        options["sasl_mechanism"] = sasl.mechanism
        options["sasl_plain_username"], options["sasl_plain_password"] = (
            resolve_secret(sasl.username),
            resolve_secret(sasl.password),
        )
    return options | defaults | settings.resolve_options(user_options)


def _create_ssl_context(tls: Tls) -> ssl.SSLContext:
    """Create the context here, so that a bad file fails at once and an encrypted key never prompts on the terminal."""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        # Python's default demands extensions such as keyUsage, which `openssl req -new -x509` omits from a CA.
        # The chain and the host name are still verified, as by Java and librdkafka.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if tls.certificate_file:
            context.load_cert_chain(tls.certificate_file, tls.key_file, resolve_secret(tls.key_password) or "")
    except OSError as error:
        raise ConnectorError(f"kafka.tls: cannot load its PEM files ({error}); check them and key_password") from None
    return context
