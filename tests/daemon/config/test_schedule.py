from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tickcast.daemon.config.schedule import parse_schedule

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def list_run_times(line, count):
    trigger, previous, times = parse_schedule(line), None, []
    for _ in range(count):
        previous = trigger.get_next_fire_time(previous, previous + timedelta(seconds=1) if previous else MONDAY)
        times.append(f"{previous:%a %d %H:%M%z}".removesuffix("+0000"))
    return times


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 6 * * 0", ["Sun 07 06:00", "Sun 14 06:00"]),
        ("0 6 * * 7", ["Sun 07 06:00"]),
        ("0 6 * * 1", ["Mon 01 06:00"]),
        ("30 6 * * 5-1", ["Mon 01 06:30", "Fri 05 06:30", "Sat 06 06:30", "Sun 07 06:30"]),
        ("0 0 * * TUE,sat", ["Tue 02 00:00", "Sat 06 00:00"]),
        ("0 1 * * */3", ["Wed 03 01:00", "Sat 06 01:00", "Sun 07 01:00"]),
        ("*/20 9 * * *", ["Mon 01 09:00", "Mon 01 09:20", "Mon 01 09:40", "Tue 02 09:00"]),
        ("0 9-9 * * mon-mon", ["Mon 01 09:00", "Mon 08 09:00"]),
        ("0 9-9/2,11-19/8 * * *", ["Mon 01 09:00", "Mon 01 11:00", "Mon 01 19:00", "Tue 02 09:00"]),
        ("0 6 * * sat-sun", ["Sat 06 06:00", "Sun 07 06:00", "Sat 13 06:00"]),
        ("0 6 * * mon-fri/2", ["Mon 01 06:00", "Wed 03 06:00", "Fri 05 06:00", "Mon 08 06:00"]),
        ("0 6 */2 * 1", ["Mon 01 06:00", "Mon 15 06:00"]),
        ("0 6 10 * 5", ["Fri 05 06:00", "Wed 10 06:00", "Fri 12 06:00"]),
    ],
)
def test_a_cron_line_follows_standard_cron_in_utc(line, expected):
    assert list_run_times(line, len(expected)) == expected


@pytest.mark.parametrize(
    ("field", "expected"), [("jan-dec/3", [1, 4, 7, 10]), ("FEB-aug/2", [2, 4, 6, 8]), ("*/5", [1, 6, 11, 1])]
)
def test_a_step_applies_to_named_months(field, expected):
    schedule, time, months = parse_schedule(f"0 0 2 {field} *"), MONDAY, []
    for _ in expected:
        time = schedule.get_next_fire_time(time, time)
        months.append(time.month)
    assert months == expected


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("15m", 0.25),
        ("* * * * *", 1 / 60),
        ("0 * * * *", 1),
        ("0 1,23 * * *", 22),
        ("*/15 9-17 * * *", 15.25),
        ("*/15 9-17 * * 1-5", 63.25),
        ("0 0 31 * *", 61 * 24),
        ("0 0 29 2 *", 1461 * 24),
    ],
)
def test_the_period_is_the_longest_time_between_runs(text, hours):
    assert parse_schedule(text).period == pytest.approx(3600 * hours)


def test_a_cron_run_that_was_missed_is_due_at_once():
    midnight, hour = MONDAY.timestamp(), 3600
    waiting_since, now = np.array([midnight + 3 * hour, midnight + 5 * hour]), midnight + 6 * hour
    assert parse_schedule("0 4 * * *").compute_due_times(waiting_since, now).tolist() == [now, midnight + 28 * hour]


@pytest.mark.parametrize("line", ["0 0 30 2 *", "0 0 31 apr,jun *", "0 0 30-31 feb */1"])
def test_a_cron_line_that_never_runs_is_refused(line):
    with pytest.raises(ValueError, match="never runs"):
        parse_schedule(line)


@pytest.mark.parametrize("text", ["", "0s", "15", "* * * *", "0 6 * * 8", "0 25 * * *"])
def test_an_invalid_schedule_is_refused(text):
    with pytest.raises(ValueError, match="cron line"):
        parse_schedule(text)
