import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickcast.connectors.decoding.errors import UnreadableError
from tickcast.connectors.decoding.values.numbers import NumberReader
from tickcast.connectors.decoding.values.timestamps import TimeReader
from tickcast.connectors.read_options import Format
from tickcast.pipelines.batches import MAX_VALUE

seeded_settings = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def read_time(cell, zone="UTC", **format_options):
    return np.datetime64(TimeReader(Format(**format_options), zone).read_time(cell), "us")


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("0,125", 0.125),
        ("4.94 %", 4.94),
        (" $273.36", 273.36),
        ("-$5", -5),
        ("12,5 €", 12.5),
        ("($1,200.50)", -1200.5),
        ("3.5-", -3.5),
        ("\u22123.5", -3.5),
        ("821.09M", 821_090_000),
        ("1,5E-3", 0.0015),
    ],
)
def test_formatted_numbers_are_parsed(text, number):
    assert NumberReader(None).read_number(text) == number


@pytest.mark.parametrize("cell", ["", " . ", "null", "N/A", "NaN", "-", None])
def test_a_missing_value_is_not_zero(cell):
    assert math.isnan(NumberReader(None).read_number(cell))


@pytest.mark.parametrize(
    "cell", ["about 5", "1.2.3", "12 34", "#DIV/0!", "inf", "1e31", "--5", "(5", "1,234", True, []]
)
def test_invalid_or_ambiguous_numbers_are_rejected(cell):
    with pytest.raises(UnreadableError):
        NumberReader(None).read_number(cell)


@seeded_settings
@given(
    st.integers(-(10**13), 10**13), st.sampled_from([".,", ",.", ", ", ".'"]), st.sampled_from(["{}", "€{}", "{} %"])
)
def test_any_formatted_amount_round_trips(cents, marks, template):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(".,", marks))
    assert (
        NumberReader(marks[0]).read_number(template.format(text)) == NumberReader(None).read_number(text) == cents / 100
    )


@pytest.mark.parametrize(
    ("cell", "timestamp"),
    [
        ("2024-03", "2024-03-01"),
        ("2024M03", "2024-03-01"),
        ("03/2024", "2024-03-01"),
        ("202403", "2024-03-01"),
        ("2024Q2", "2024-04-01"),
        ("Q4 2024", "2024-10-01"),
        ("2024-W02", "2024-01-08"),
        (2024, "2024-01-01"),
        (20240305.0, "2024-03-05"),
        ("20240305 093000", "2024-03-05T09:30"),
        ("2024/3/5 9:30", "2024-03-05T09:30"),
        ("2024年3月5日", "2024-03-05"),
        ("Mar 5th, 2024 1:30 PM", "2024-03-05T13:30"),
        ("Tue, 05 Mar 2024 09:30:00 GMT", "2024-03-05T09:30"),
        ("5 Mar 2024 09:30 GMT+0200", "2024-03-05T07:30"),
        ("2024-12-31 24:00", "2025-01-01"),
        ("2024-03-05T24:00:00+01:00", "2024-03-05T23:00"),
        ("5-Mar-99", "1999-03-05"),
        ("Agustus 2022", "2022-08-01"),
        ("5. März 2024", "2024-03-05"),
        ("2024-03-05 09:30:00 UTC", "2024-03-05T09:30"),
        ("2024-03-05T09:30:00.123456789+0530", "2024-03-05T04:00:00.123456"),
        (1709631000.25, "2024-03-05T09:30:00.25"),
    ],
)
def test_times_that_need_no_option(cell, timestamp):
    assert read_time(cell) == np.datetime64(timestamp)


@pytest.mark.parametrize(
    ("cell", "option", "value", "timestamp"),
    [
        ("01/02/2024", "date_order", "dmy", "2024-02-01"),
        ("13/02/2024", "date_order", "dmy", "2024-02-13"),
        ("45356.5", "time", "excel", "2024-03-05T12:00"),
        (86_400_000 * 400, "time", "epoch_ms", "1971-02-05"),
        (-86_400, "time", "epoch_s", "1969-12-31"),
        ("Mar-24", "time", "%b-%y", "2024-03-01"),
        ("2024.10", "time", "%Y.%m", "2024-10-01"),
        ("listopad 2024", "language", "pl", "2024-11-01"),
    ],
)
def test_the_error_for_an_ambiguous_time_names_the_option_that_resolves_it(cell, option, value, timestamp):
    with pytest.raises(UnreadableError, match=f"format.{option}"):
        read_time(cell)
    assert read_time(cell, **{option: value}) == np.datetime64(timestamp)


def test_times_without_an_offset_are_local():
    zone = "America/New_York"
    assert read_time("2024-07", zone) == np.datetime64("2024-07-01T04:00")
    assert read_time("2024-01-05 09:30", zone) == np.datetime64("2024-01-05T14:30")
    assert read_time("2024-01-05T09:30Z", zone) == read_time(1704447000, zone) == np.datetime64("2024-01-05T09:30")
    assert read_time("2018-11-04", "America/Sao_Paulo") == np.datetime64("2018-11-04T03:00")  # it had no midnight
    for skipped_or_repeated in ("2024-03-10 02:30", "2024-11-03 01:30"):
        with pytest.raises(UnreadableError, match="offset"):
            read_time(skipped_or_repeated, zone)


@pytest.mark.parametrize(
    "cell", ["2024-02-30", "09:30", "5 March", "2024-03-05 09:30 CST", "9999-12-31", "", None, True]
)
def test_invalid_or_ambiguous_times_are_rejected(cell):
    with pytest.raises(UnreadableError):
        read_time(cell)


@seeded_settings
@given(st.datetimes(datetime(1980, 1, 1), datetime(2200, 1, 1)), st.integers(-720, 840))
def test_an_instant_reads_the_same_in_every_unit_and_offset(timestamp, minutes):
    instant = np.datetime64(timestamp, "us")
    time_us = int(instant.astype(int))
    offset_time = timestamp.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=minutes)))
    for cell in (
        time_us,
        str(1000 * time_us + 999),
        f"{time_us // 10**6}.{time_us % 10**6:06}",
        offset_time.isoformat(),
    ):
        assert read_time(cell) == instant
    assert read_time(time_us // 1000) == instant.astype("datetime64[ms]")


@seeded_settings
@given(st.dates(date(1900, 1, 1), date(2199, 1, 1)))
def test_a_date_parses_equally_in_every_format(day):
    for pattern in ("%Y%m%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%A, %B %d, %Y"):
        assert read_time(day.strftime(pattern), date_order="dmy") == np.datetime64(day)


@settings(seeded_settings, max_examples=500)
@given(st.lists(st.sampled_from([*"-/.,: TZQe+%$(²٣", "0", "12", "2024", "9" * 20, "Mar", "09:30", "PM"]), max_size=9))
def test_no_cell_crashes_a_reader(parts):
    with suppress(UnreadableError):
        assert not abs(NumberReader(None).read_number("".join(parts))) > MAX_VALUE
    for unit in (None, "epoch_ns", "excel"):
        with suppress(UnreadableError):
            assert np.datetime64("1000") <= read_time("".join(parts), "Europe/Paris", time=unit) < np.datetime64("3000")
