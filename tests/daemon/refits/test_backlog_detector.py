import time
from types import SimpleNamespace

import numpy as np
import pytest

from tickcast.connectors.protocols import Assigned, Decoded, Delivery
from tickcast.daemon.refits.backlog import BacklogDetector
from tickcast.pipelines.batches import Ticks

DAY_SECONDS = 86_400


def create_events(series_count, tick_count, age_seconds=DAY_SECONDS):
    series = np.array([f"s{number}" for number in range(series_count)] * tick_count, object)
    times = np.full(len(series), int((time.time() - age_seconds) * 1e6)).view("datetime64[us]")
    return [Delivery(Decoded(Ticks(series, times, np.ones(len(series)))))]


def classify_polls(polls):
    """`polls` holds each poll's events, and the source's lag after it."""
    source = SimpleNamespace()
    detector, results = BacklogDetector(source), []
    for events, lag in polls:
        source.get_lag = lambda lag=lag: lag
        results.append(detector.is_backlog(events))
    return results


def test_unread_input_at_an_assignment_is_a_backlog_up_to_its_last_batch():
    polls = [([Assigned()], 0), ([], 9), (create_events(2, 2), 5), (create_events(1, 5), 0), (create_events(1, 5), 3)]
    assert classify_polls(polls) == [True, True, True, True, False]


def test_recent_ticks_end_a_backlog_whose_lag_never_reaches_zero():
    assert classify_polls([([Assigned()], 0), *[(create_events(2, 1, age_seconds=0), 1)] * 2]) == [True, True, False]


@pytest.mark.parametrize(
    ("series_count", "tick_count", "age_seconds", "lag", "expected"),
    [
        (1, 40, DAY_SECONDS, 0, True),
        (1000, 3, DAY_SECONDS, 0, True),
        (5000, 1, DAY_SECONDS, 10_000, True),
        (5000, 1, DAY_SECONDS, 0, False),
        (8, 10, DAY_SECONDS, 0, False),
        (1, 5000, 0, 100, False),
    ],
)
def test_a_bulk_load_of_past_ticks_is_a_backlog(series_count, tick_count, age_seconds, lag, expected):
    assert classify_polls([(create_events(series_count, tick_count, age_seconds), lag)]) == [expected]
