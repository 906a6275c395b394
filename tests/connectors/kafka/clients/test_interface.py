import threading

import pytest

from tickcast.connectors.kafka.clients.interface import call_with_timeout
from tickcast.connectors.protocols import UnavailableError


def test_a_call_that_never_returns_is_an_outage():
    release = threading.Event()
    with pytest.raises(UnavailableError, match="did not answer a transaction"):
        call_with_timeout(release.wait, 0.05)
    release.set()


def test_the_error_of_the_call_is_propagated():
    with pytest.raises(ZeroDivisionError):
        call_with_timeout(lambda: 1 / 0)
