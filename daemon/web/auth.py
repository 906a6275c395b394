"""Access control for the dashboard and the API."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit


def has_valid_token(authorization: str, token: str) -> bool:
    """Whether the `authorization` header carries `token`, as a bearer token or as the password of basic auth."""
    scheme, _, credentials = authorization.strip().partition(" ")
    candidate = credentials.strip().encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            candidate = base64.b64decode(credentials).partition(b":")[2]
    return hmac.compare_digest(candidate, token.encode())


def is_local_host(host: str) -> bool:
    """Whether the Host header `host` is localhost or an IP address, which DNS rebinding cannot produce."""
    try:
        name = urlsplit(f"//{host}").hostname or "localhost"
        return name == "localhost" or name.endswith(".localhost") or bool(ipaddress.ip_address(name))
    except ValueError:
        return False
