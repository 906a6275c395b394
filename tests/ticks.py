"""Deterministic ticks: a series' name and a tick's number determine the value that its message must have."""

import json
import math
import zlib
from datetime import UTC, datetime, timedelta

_START = datetime(2024, 1, 1, tzinfo=UTC)


def compute_value(series, number):
    return round(100 + 5 * math.sin(number / 20) + zlib.crc32(f"{series}/{number}".encode()) / 2**32, 6)


def make_tick(series, number):
    """Return a JSON tick. `number` starts at 1, like `seq`."""
    time = (_START + timedelta(minutes=number)).isoformat()
    return json.dumps({"series": series, "time": time, "value": compute_value(series, number)}).encode()


def make_records(names, first, last):
    return [(series, make_tick(series, number)) for number in range(first, last + 1) for series in names]


def append_ticks(path, names, first, last):
    with path.open("ab") as file:
        file.write(b"".join(payload + b"\n" for _, payload in make_records(names, first, last)))


def read_messages(path):
    """Parse the complete lines of a file sink."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def assert_continuous(messages, names, last, first=1):
    """Each series has one epoch, and one message for each of its ticks, in order."""
    for series in names:
        series_messages = [message for message in messages if message["series"] == series]
        assert [(message["seq"], message["value"]) for message in series_messages] == [
            (n, compute_value(series, n)) for n in range(first, last + 1)
        ]
        assert len({message["epoch"] for message in series_messages}) == 1


def assert_unique_identities(messages):
    """No (series, epoch, seq) identifies two observations."""
    observations = {}
    for message in messages:
        identity, observation = (
            (message["series"], message["epoch"], message["seq"]),
            (message["time"], message["value"]),
        )
        assert observations.setdefault(identity, observation) == observation, message
