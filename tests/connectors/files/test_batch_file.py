import csv
import gzip
import io
import json
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.connectors.reading import get_records, get_rows, make_options, open_file, read_file
from tickcast.connectors.decoding.limits import MAX_RECORD_BYTES
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.protocols import ConnectorError

seeded_settings = settings(derandomize=True, deadline=None, database=None, max_examples=60)

OIL = [("oil", "2024-01-12", 1076.5), ("oil", "2024-01-15", -3.25)]
STANDARD_CSV = "series,time,value\noil,2024-01-12,1076.5\noil,2024-01-15,-3.25\n"
TICKS = [dict(zip(("series", "time", "value"), row, strict=True)) for row in OIL]

EQUIVALENT_FILES = {
    "tidy": STANDARD_CSV,
    "gzip": gzip.compress(STANDARD_CSV.encode()),
    "old Mac line ends": STANDARD_CSV.replace("\n", "\r"),
    "tabs": STANDARD_CSV.replace(",", "\t"),
    "blank rows and no last line end": STANDARD_CSV.replace("5\n", "5\n\n,,\n  \n", 1).rstrip(),
    "joined files": STANDARD_CSV.replace("5\n", "5\nseries,time,value\n", 1),
    "null rows": "Date,Close,Adj Close\n2024-01-11,null,null\n2024-01-12,1076.5,1\n2024-01-15,-3.25,1\n",
    "yfinance": "Price,Close,Volume\r\nTicker,oil,oil\r\nDate,,\r\n2024-01-12,1076.5,1\r\n2024-01-15,-3.25,2\r\n",
    "a point for missing": "DATE,oil\n2024-01-11,.\n2024-01-12,1076.5\n2024-01-15,-3.25\n",
    "quoted, newest first": '\ufeff"Date","Price","Change %"\n"01/15/2024","-3.25","1%"\n"01/12/2024","1,076.50","2%"',
    "titles": "Stocks\nExported,2024-02-01\nSource: a portal\nAs at,oil\n01/15/2024,-3.25\n01/12/2024,1076.5",
    "currency and spaces": "Date, Close/Last, Venue\r\n15.01.2024, -$3.25, X\r\n12.01.2024, $1076.5, X\r\n",
    "German": '"";oil;oil_FLAGS\nStellen;4;\n2024-01-11;.;Kein Wert\n2024-01-12;1.076,5;\n2024-01-15;-3,25;\n',
    "running number": "No,Periode,oil,\n1,15 Januari 2024,-3.25 %,\n2,12 Januari 2024,1076.5 %,\n",
    "units row": "sep=;\nDate;Close\n;USD\n2024-01-12;1076,5\n2024-01-15;-3,25\n",
    "headerless": "1705017600000,1076.5\n1705276800000,-3.25\n",
    "date and clock": "<TICKER>,<DATE>,<TIME>,<CLOSE>\noil,20240112,000000,1076.5\noil,20240115,000000,-3.25\n",
    "year, month, day": "Year,Month,Day,Value\n2024,1,12,1076.5\n2024,1,15,-3.25\n",
    "JSON Lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, TICKS[::-1])),
    "JSON Lines without a series": "".join(f'{{"date": "{time}", "close": {value}}}\n' for _, time, value in OIL),
    "JSON array": json.dumps(TICKS, indent=2),
}


@pytest.mark.parametrize("case", EQUIVALENT_FILES)
def test_equivalent_files_decode_to_the_same_ticks(tmp_path, case):
    file = open_file(tmp_path, EQUIVALENT_FILES[case], "oil.csv")
    assert [(get_rows(decoded.ticks), decoded.rejects) for decoded in file] == [(OIL, [])]


@pytest.mark.parametrize(
    ("header", "cells", "times"),
    [
        ("Date,Time", ["2024-01-02,0930", "2024-01-02,1000"], ["2024-01-02T09:30:00", "2024-01-02T10:00:00"]),
        ("Date,Time", ["01/13/2024,100", "01/13/2024,2400"], ["2024-01-13T01:00:00", "2024-01-14"]),
        ("<DATE>,<TIME>", ["20240102,93005", "20240102,100000"], ["2024-01-02T09:30:05", "2024-01-02T10:00:00"]),
        (
            "Date,Time",
            ["2024-01-02 00:00:00,00:00", "2024-01-02 00:00:00,09:31"],
            ["2024-01-02", "2024-01-02T09:31:00"],
        ),
        ("Date,Year", ["2023-12-31,2023", "2024-01-01,2024"], ["2023-12-31", "2024-01-01"]),
        ("Week", ["202402", "202413"], ["2024-01-08", "2024-03-25"]),
        ("Quarter", ["2024-2", "2024-3"], ["2024-04-01", "2024-07-01"]),
        ("Quarter", ["2024-01", "2024-04"], ["2024-01-01", "2024-04-01"]),
        ("Year", ["2011-12", "2012-13"], ["2011-01-01", "2012-01-01"]),
    ],
)
def test_a_time_is_parsed_in_the_context_of_its_column(tmp_path, header, cells, times):
    content = "".join(f"{row},{value}\n" for row, value in zip([header, *cells], ["Close", 1, 2], strict=True))
    assert [time for _, time, _ in read_file(tmp_path, content)] == times


AMBIGUOUS_FILES = {
    r"time=year\+month\+day\+hour": (
        "year,month,day,hour,value\n" + "".join(f"2024,2,{day},{hour},7\n" for day in (1, 2) for hour in (5, 6)),
        {"fields": {"time": "year+month+day+hour"}, "time": "%Y %m %d %H"},
        ("data", "2024-02-01T05:00:00", 7),
    ),
    "format.date_order": ("Date,oil\n01/02/2024,1\n", {"date_order": "dmy"}, ("oil", "2024-02-01", 1)),
    "format.decimal": ("Date;oil\n2024-02-01;1.234\n", {"decimal": ","}, ("oil", "2024-02-01", 1234)),
    "format.time": ("Date,oil\n45323,1\n", {"time": "excel"}, ("oil", "2024-02-01", 1)),
    "format.language": ("Date,oil\nluty 2024,1\n", {"language": "pl"}, ("oil", "2024-02-01", 1)),
    "format.encoding": (STANDARD_CSV.encode("utf-16"), {"encoding": "utf-16"}, OIL[0]),
    "cp1252": (b"sku,date,value\nCaf\xe9,2024-02,1\n", {"encoding": "cp1252"}, ("Café", "2024-02-01", 1)),
    "encoding=cp1252": (
        b'[\n{"series": "Caf\xe9", "time": "2024-02", "value": 1}\n]',
        {"encoding": "cp1252"},
        ("Café", "2024-02-01", 1),
    ),
    "fields.value": ("1706745600000,1,2,3,4\n", {"fields": {"value": "5"}}, ("data", "2024-02-01", 4)),
    "fields.time": ("1990,7\n", {"fields": {"time": "1"}}, ("data", "1990-01-01", 7)),
    "series=item.store": (
        "date,store,item,sales\n2024-02,1,a,5\n2024-02,2,a,6\n2024-03,1,a,7\n2024-03,2,a,8\n",
        {"fields": {"series": "item+store"}},
        ("a/1", "2024-02-01", 5),
    ),
    "series=id": (
        "id,date,value\n7,2024-02,5\n8,2024-02,6\n7,2024-03,7\n8,2024-03,8\n",
        {"fields": {"series": "id"}},
        ("7", "2024-02-01", 5),
    ),
    "'data.p'": (
        '{"data": {"T": 1706745600000, "p": "2"}}\n',
        {"fields": {"time": "data.T", "value": "data.p"}},
        ("data", "2024-02-01", 2),
    ),
}


@pytest.mark.parametrize("delimiter", ";\t|")
def test_a_point_before_three_digits_is_ambiguous_unless_the_delimiter_is_a_comma(tmp_path, delimiter):
    def read_values(*cells):
        content = "Date,oil\n" + "".join(f"2024-02-{day},{cell}\n" for day, cell in enumerate(cells, 13))
        return [value for _, _, value in read_file(tmp_path, content.replace(",", delimiter))]

    with pytest.raises(ConnectorError, match=r"may be 1\.2 or 1200.*format\.decimal"):
        read_values("950", "1.200")
    assert read_values("0.950", "1.200") == [0.95, 1.2]
    assert read_values("950", "1200") == [950, 1200]


@pytest.mark.parametrize("expected_error", AMBIGUOUS_FILES)
def test_the_error_for_an_ambiguous_file_names_the_option_that_resolves_it(tmp_path, expected_error):
    content, options, first = AMBIGUOUS_FILES[expected_error]
    with pytest.raises(ConnectorError, match=expected_error):
        read_file(tmp_path, content)
    assert read_file(tmp_path, content, **options)[0] == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        pytest.param("x" * (MAX_RECORD_BYTES + 1), "longer than 8 MiB", id="one long line"),
        ("Date,Close\n", "no rows"),
        ("Date,Close\n2024-01-12,null\n", "1 missing"),
        (gzip.compress(STANDARD_CSV.encode())[:-9], "cannot read"),
        (b"PAR1 cut short", "Parquet"),
        (b"PK\x03\x04 cut short", "workbook"),
        ("Date,Close\n" + "13/01/2024,1\n01/13/2024,1\n01/02/2024,1\n" * 3, "date_order"),
    ],
)
def test_the_error_for_an_unusable_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(ConnectorError, match=f"data.csv.*{cause}"):
        read_file(tmp_path, content)


def test_the_date_order_may_show_only_at_the_end(tmp_path):
    content = "Date,Close\n" + "01/02/2024,1\n" * 50_000 + "13/02/2024,2\n"
    assert read_file(tmp_path, content)[0] == ("data", "2024-02-01", 1)


def test_a_wide_file_has_a_series_per_column(tmp_path):
    content = "Year,Quarter,NA,007,NO,ID,100000001\n2024,1,1,2,3.5,4.5,\n2024,2,5,,6.5,7.5,8\n"
    assert [(name, time[:7], value) for name, time, value in read_file(tmp_path, content)] == [
        *(("NA", "2024-01", 1), ("007", "2024-01", 2), ("NO", "2024-01", 3.5), ("ID", "2024-01", 4.5)),
        *(("NA", "2024-04", 5), ("NO", "2024-04", 6.5), ("ID", "2024-04", 7.5), ("100000001", "2024-04", 8)),
    ]


def test_several_tickers_each_keep_their_columns(tmp_path):
    (decoded,) = open_file(tmp_path, "Price,Close,Close,Low,Low\nTicker,A,B,A,B\nDate,,,,\n2024-01-12,2,4,1,3\n")
    assert [(tick["series"], tick["value"], tick["low"]) for tick in get_records(decoded.ticks)] == [
        ("A", 2, 1),
        ("B", 4, 3),
    ]


def test_sales_lines_give_quantities_and_no_id(tmp_path):
    content = "InvoiceNo,StockCode,Quantity,InvoiceDate,Price,Promo,out_of_stock\n536365,007,-6,2010-12-01,2.55,yes,1\n"
    (decoded,) = open_file(tmp_path, content, kind="demand", covariates=("Price", "Promo", "Rain"))
    expected = {"series": "007", "value": -6, "out_of_stock": True, "Price": 2.55, "Promo": 1}
    assert get_records(decoded.ticks) == [expected | {"time": "2010-12-01T00:00:00Z"}]
    assert np.isnan(decoded.ticks.extra["covariate:Rain"]).all()


def test_an_invalid_row_does_not_reject_the_others(tmp_path):
    invalid_rows = [
        '"oil,2024-01-13,1',
        "oil,2024-01-13,1,234.5",
        "oil,soon,1",
        "oil,2024-01-13,inf",
        "x" * (MAX_RECORD_BYTES + 9),
    ]
    header, first, last = STANDARD_CSV.splitlines()
    (decoded,) = open_file(tmp_path, "\n".join([header, first, *invalid_rows, last, "Total,,1073.25"]))
    assert get_rows(decoded.ticks) == OIL
    reasons = {3: "malformed", 4: "malformed", 5: "bad_time", 6: "bad_value", 7: "too_large", 9: "bad_time"}
    assert {int(reject.position): reject.reason for reject in decoded.rejects} == reasons


def test_all_rejects_are_counted_and_few_kept(tmp_path):
    file = open_file(tmp_path, STANDARD_CSV + "oil,2024-01-16,x\n" * 5000)
    assert (file.dropped_counts.rejected, len(file.dropped_counts.first_rejects)) == ({"bad_value": 5000}, 1000)


@pytest.mark.parametrize("direction", [1, -1])
def test_equal_times_keep_their_chronological_order(tmp_path, direction):
    lines = [f"2024-01-{10 + number // 3},{number}\n" for number in range(9)][::direction]
    assert [value for _, _, value in read_file(tmp_path, "time,price\n" + "".join(lines))] == list(range(9))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("minutes", [60, 15])
def test_row_order_resolves_a_repeated_hour(tmp_path, direction, minutes):
    times = [datetime(2024, 11, 3, 3, tzinfo=UTC) + timedelta(minutes=offset) for offset in range(0, 360, minutes)]
    ticks = [(name, timestamp, number) for number, timestamp in enumerate(times) for name in "ab"]
    lines = [
        f"{name},{time_utc.astimezone(ZoneInfo('America/New_York')):%F %R},{number}\n"
        for name, time_utc, number in ticks
    ]
    content = "series,time,value\n" + "".join(lines[::direction])
    assert read_file(tmp_path, content, timezone="America/New_York") == [
        (name, f"{time_utc:%FT%T}", number) for name, time_utc, number in ticks
    ]


@pytest.mark.parametrize("clocks", [["01:23", "01:23"], ["01:10", "01:40"], ["01:40", "01:30", "01:20"]])
def test_a_repeated_hour_is_rejected_if_row_order_does_not_resolve_it(tmp_path, clocks):
    content = "time,value\n" + "".join(f"2024-11-03 {clock},1\n" for clock in ["00:10", *clocks, "02:30"])
    assert open_file(tmp_path, content, timezone="America/New_York").dropped_counts.rejected == {
        "bad_time": len(clocks)
    }


def test_the_summary_counts_one_value_in_the_singular(tmp_path):
    assert open_file(tmp_path, "Date,oil\n2024-01-15,7\n").format_summary().startswith("Read 1 value in 1 series")


def test_the_summary_describes_the_inferred_layout(tmp_path):
    content = "Symbol,Month,Close,Note\nA,2024-01,1,\nA,2024-02,2,\nA,2024-03,3,\nA,2024-04,.,\na,2024-01,1,\nA,x,1,\n"
    assert open_file(tmp_path, content).format_summary() == (
        "Read 4 values in 2 series ('A', 'a'), 2024-01-01 to 2024-03-01, every month; "
        "'A' and 'a' look alike, but are two series; series from 'Symbol'; time from 'Month'; value from 'Close'; "
        "not used: 'Note'; skipped 1 missing; rejected 1 bad_time"
    )


def test_history_need_not_have_the_fields_of_the_live_feed(tmp_path):
    live = {"series": "data.s", "time": "data.T", "value": "data.p"}
    with pytest.raises(ConnectorError, match=r"no column 'data\.s'"):
        read_file(tmp_path, STANDARD_CSV, fields=live)
    assert [
        get_rows(decoded.ticks) for decoded in BatchFile.open_history(tmp_path / "data.csv", make_options(live))
    ] == [OIL]


def test_parquet_keeps_its_types(tmp_path):
    repeated = pl.Series([datetime(2024, 11, 3, hour, 30) for hour in (5, 6)]).dt.replace_time_zone("UTC")
    table = {"symbol": ["007", "007"], "ts": repeated.dt.convert_time_zone("America/New_York")}
    pl.DataFrame(table | {"data": [{"p": Decimal("0.1")}, {"p": Decimal("0.2")}]}).write_parquet(file := io.BytesIO())
    assert read_file(tmp_path, file.getvalue(), fields={"value": "data.p"}) == [
        ("007", "2024-11-03T05:30:00", 0.1),
        ("007", "2024-11-03T06:30:00", 0.2),
    ]


def build_workbook(**sheets):
    def format_cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return (
            f'<c s="1"><v>{(value - date(1899, 12, 30)).days}</v></c>'
            if isinstance(value, date)
            else f"<c><v>{value}</v></c>"
        )

    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="{{}}" Type="{kinds}/{{}}" Target="{{}}"/>'
    tabs = "".join(f'<sheet name="{name}" sheetId="{number}" r:id="{name}"/>' for number, name in enumerate(sheets, 1))
    links = "".join(link.format(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr(
            "_rels/.rels", f"<Relationships>{link.format('b', 'officeDocument', 'xl/workbook.xml')}</Relationships>"
        )
        book.writestr("xl/workbook.xml", f"<workbook><sheets>{tabs}</sheets></workbook>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        book.writestr(
            "xl/styles.xml", '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>'
        )
        for name, table in sheets.items():
            body = "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in table)
            book.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")
    return file.getvalue()


def test_a_workbook_is_read_from_the_sheet_that_has_data(tmp_path):
    data = [["Prices"], ["No", "Date", "oil"], [1, date(2024, 1, 15), "-3,25 %"], [2, "12 Januari 2024", 1076.5]]
    assert read_file(tmp_path, build_workbook(Notes=[["About"]], Data=data), "a.xlsx") == OIL
    with pytest.raises(ConnectorError, match=r"format\.sheet"):
        read_file(tmp_path, build_workbook(One=data[:3], Two=data), "a.xlsx")
    assert read_file(tmp_path, build_workbook(One=data[:3], Two=data), "a.xlsx", sheet="Two") == OIL


names = st.sampled_from(["NA", "007", "null", "=1+1", "a,b;c", 'say "x"', "two\nlines", "日本", "1e5"])


@seeded_settings
@given(
    st.lists(st.tuples(names, st.floats(-1e30, 1e30)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(range(3)),
    st.randoms(use_true_random=False),
)
def test_any_table_reads_back_in_time_order(tmp_path_factory, cells, delimiter, line_end, columns, random):
    table = [(name, str(date(2024, 1, 1) + timedelta(number)), value) for number, (name, value) in enumerate(cells)]
    shuffled = [("Symbol", "Date", "Close"), *random.sample(table, len(table))]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=line_end)
    writer.writerows([row[index] for index in columns] for row in shuffled)
    assert read_file(tmp_path_factory.getbasetemp(), text.getvalue(), decimal=".") == table


@settings(seeded_settings, max_examples=300)
@given(st.sampled_from(list(EQUIVALENT_FILES.values())), st.integers(0, 120), st.integers(0, 9), st.binary(max_size=3))
def test_corrupt_input_raises_only_connector_error(tmp_path_factory, content, index, deleted_count, inserted_bytes):
    content_bytes = content if isinstance(content, bytes) else content.encode()
    try:
        file = open_file(
            tmp_path_factory.getbasetemp(),
            content_bytes[:index] + inserted_bytes + content_bytes[index + deleted_count :],
        )
    except ConnectorError as error:
        assert "data.csv" in str(error)
    else:
        assert file.format_summary().encode()
        assert all(np.isfinite(decoded.ticks.value).all() for decoded in file)


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("position", [0, 12, 30])
def test_an_undated_control_record_keeps_its_position_in_its_series(tmp_path, direction, position):
    records = [{"series": series, "time": f"2024-01-{day:02}", "value": day} for series in "ab" for day in range(1, 31)]
    records.insert(position, {"series": "a", "control": "rescale", "factor": 0.5})
    path = tmp_path / "ticks.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records[::direction]))
    (decoded,) = BatchFile(path, make_options())
    expected = [*range(1, position + 1), 0.5, *range(position + 1, 31)]
    assert (decoded.ticks.value[decoded.ticks.series == "a"].tolist(), decoded.rejects) == (expected, [])
