import numpy as np
import pytest

from tickcast.connectors.encoding.local_times import format_zoned_time


@pytest.mark.parametrize(
    ("time", "timezone", "expected"),
    [
        ("2024-01-01", "UTC", "2024-01-01"),
        ("2024-01-01T09:00", "UTC", "2024-01-01 09:00 UTC"),
        ("2023-12-31T15:00", "Asia/Tokyo", "2024-01-01 Asia/Tokyo"),
        ("2024-07-01T02:30:00.25", "America/New_York", "2024-06-30 22:30:00.250 America/New_York"),
        ("9999-12-31T20:00", "Asia/Tokyo", "10000-01-01 05:00 Asia/Tokyo"),
    ],
)
def test_a_time_is_shown_in_its_zone(time, timezone, expected):
    assert format_zoned_time(np.datetime64(time, "us"), timezone) == expected
