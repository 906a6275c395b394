"""The HTTP server: routing, access checks and static files."""

import errno
import ipaddress
import logging
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from ..config.validation import ConfigError
from ..telemetry.metrics import Metrics
from .api import Api, ApiError
from .auth import has_valid_token, is_local_host

log = logging.getLogger(__name__)

Probe = Callable[[], list[str]]  # returns the problems, and an empty list when healthy

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_JSON_CONTENT_TYPE = "application/json"
_COMMON_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class BusyPortError(ConfigError):
    """Another process is bound to the `listen` address."""


class WebServer(ThreadingHTTPServer):
    request_queue_size = 128  # the default listen backlog of 5 drops the parallel requests of a few browsers

    def __init__(
        self,
        listen: tuple[str, int],
        metrics: Metrics,
        probes: dict[str, Probe],
        api: Api,
        token: str | None,
    ) -> None:
        """`token` guards all but /metrics and the probes, and may be replaced while serving."""
        self.metrics = metrics
        self.probes = probes
        self.api = api
        self.token = token
        files = (file for file in _STATIC_DIRECTORY.rglob("*") if file.suffix in _CONTENT_TYPES)
        self.static_files = {f"/{file.relative_to(_STATIC_DIRECTORY)}": file for file in files} | {
            "/": _STATIC_DIRECTORY / "index.html"
        }
        self.address_family = socket.AF_INET6 if ":" in listen[0] else socket.AF_INET
        try:
            super().__init__(listen, _RequestHandler)
        except OSError as error:
            error_type = BusyPortError if error.errno == errno.EADDRINUSE else ConfigError
            raise error_type(f"listen: cannot bind {listen[0]}:{listen[1]}: {error.strerror}; pick another") from None
        self.is_loopback = ipaddress.ip_address(str(self.server_address[0])).is_loopback
        if not (self.is_loopback or token):
            log.warning("the dashboard is open to the network", extra={"url": self.url, "fix": "set token_file"})
        threading.Thread(target=self.serve_forever, name="web", daemon=True).start()

    @property
    def url(self) -> str:
        host = str(self.server_address[0])
        return f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):  # a client may disconnect at any time
            log.exception("request failed")


class _RequestHandler(BaseHTTPRequestHandler):
    server: WebServer
    server_version = "tickcast"
    sys_version = ""
    timeout = 10  # seconds per socket operation, so that a stalled client releases its thread

    def do_GET(self) -> None:
        """Each response is built before it is sent, so a slow client blocks only its own thread."""
        path, _, query = self.path.partition("?")
        if path == "/metrics":
            self._send_response(HTTPStatus.OK, self._render_metrics(), CONTENT_TYPE_PLAIN_0_0_4)
        elif probe := self.server.probes.get(path):
            problems = probe()
            status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
            self._send_response(status, "\n".join([*(problems or ["ok"]), ""]).encode())
        else:
            try:
                self._check_access()
                self._send_response(HTTPStatus.OK, *self._get_content(path, query))
            except ApiError as error:
                self._send_response(error.status, msgspec.json.encode({"error": str(error)}), _JSON_CONTENT_TYPE)

    do_HEAD = do_GET

    def _render_metrics(self) -> bytes:
        """Include the per-series gauges only if the client may access the dashboard."""
        text = generate_latest(self.server.metrics.registry)
        with suppress(ApiError):
            self._check_access()
            text += generate_latest(self.server.metrics.series_gauges)
        return text

    def _check_access(self) -> None:
        if token := self.server.token:
            if not has_valid_token(self.headers.get("Authorization", ""), token):
                hint = "send `Authorization: Bearer TOKEN`, or in a browser give it as the password of any user"
                raise ApiError(HTTPStatus.UNAUTHORIZED, f"this needs the daemon's token; {hint}")
        elif self.server.is_loopback and not is_local_host(self.headers.get("Host", "")):
            hint = "ask for localhost, or set token_file to serve other names"
            raise ApiError(HTTPStatus.FORBIDDEN, f"this daemon serves only its own machine; {hint}")

    def _get_content(self, path: str, query: str) -> tuple[bytes, str]:
        if path.startswith("/api/"):
            response = self.server.api.handle_request(path.removeprefix("/api/"), dict(parse_qsl(query)))
            return msgspec.json.encode(response), _JSON_CONTENT_TYPE
        if file := self.server.static_files.get(path):
            return file.read_bytes(), f"{_CONTENT_TYPES[file.suffix]}; charset=utf-8"
        raise ApiError(
            HTTPStatus.NOT_FOUND, "there is no such path; try /, /api/streams, /metrics, /healthz or /readyz"
        )

    def _send_response(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        for name, value in (_COMMON_HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="tickcast"')
            self.send_header("WWW-Authenticate", 'Bearer realm="tickcast"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Disable the access log, which scrapes and probes would flood."""
