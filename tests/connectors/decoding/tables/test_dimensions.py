import csv
import io
import json
import random
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.connectors.files.test_source import append_text, drain_source
from tests.connectors.reading import make_options, open_file, read_file
from tickcast.connectors.decoding.errors import MergedSeriesError
from tickcast.connectors.files.source import FileSource

KINDS = ("price", "inflation", "inventory", "demand", None)


def format_day(index):
    return str(date(2020, 1, 1) + timedelta(index))


def format_csv(header, rows):
    csv.writer(text := io.StringIO()).writerows([header, *rows] if header else rows)
    return text.getvalue()


def format_json_lines(header, rows):
    return "".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows)


def format_json_array(header, rows):
    return json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("order", ["by label", "by time", "shuffled"])
@pytest.mark.parametrize(("name", "labels"), [("warehouse", "NS"), ("sector", "NS"), ("nace", (10, 20))])
def test_a_second_dimension_is_found_anywhere(tmp_path, kind, order, name, labels):
    rows = [(sku, labels[0], format_day(day), day) for sku in "abc" for day in range(450)]
    rows += [("c", labels[1], format_day(day), 7) for day in range(430, 450)]
    if order == "by time":
        rows.sort(key=lambda row: row[2])
    if order == "shuffled":
        random.Random(0).shuffle(rows)
    content = format_csv(["sku", name, "date", "value"], rows)
    with pytest.raises(MergedSeriesError, match=rf"differ in '{name}'.*series=sku\+{name} .*ignore={name} "):
        read_file(tmp_path, content, kind=kind)
    assert open_file(tmp_path, content, kind=kind, fields={"series": f"sku+{name}"}).count_series() == 4
    assert open_file(tmp_path, content, kind=kind, fields={"ignore": name}).count_series() == 3


@pytest.mark.parametrize("format_rows", [format_csv, format_json_lines, format_json_array])
@pytest.mark.parametrize("fields", [{}, {"series": "sku"}])
def test_one_conflict_in_the_last_row_is_enough_where_it_would_revise(tmp_path, format_rows, fields):
    rows = [("a", "north", format_day(day), day) for day in range(1500)] + [("a", "south", format_day(9), 1)]
    with pytest.raises(MergedSeriesError, match="differ in 'hall'"):
        read_file(tmp_path, format_rows(["sku", "hall", "date", "stock"], rows), kind="inventory", fields=fields)


def test_warehouses_are_not_merged_when_their_times_differ(tmp_path):
    rows = [("a", "NS"[hour % 2], f"2024-01-01 {hour:02}:00", hour) for hour in range(6)]
    with pytest.raises(MergedSeriesError, match="differ in 'Warehouse'"):
        read_file(tmp_path, format_csv(["sku", "Warehouse", "time", "stock"], rows), kind="inventory")


def test_revisions_are_not_a_dimension(tmp_path):
    rows = [
        ("ES", format_day(day), day + final, "PF"[final], f"r{day}-{final}", format_day(99 + final), f"week{day // 7}")
        for final in (0, 1)
        for day in range(30)
    ]
    content = format_csv(["geo", "date", "value", "OBS_STATUS", "record", "vintage", "label"], rows)
    assert len(read_file(tmp_path, content, kind="inflation")) == 60


@pytest.mark.parametrize("seed", range(10))
def test_sales_lines_and_trades_are_not_a_panel(tmp_path, seed):
    choose = random.Random(seed).choice
    lines = [
        (
            choose("abcde"),
            format_day(choose(range(40))),
            f"c{choose(range(50))}",
            choose(["card", "cash"]),
            choose("NS"),
            1,
        )
        for _ in range(choose([30, 200, 2000]))
    ]
    content = format_csv(["sku", "date", "customer", "payment", "store", "quantity"], lines)
    assert len(read_file(tmp_path, content, kind="demand")) == len(lines)
    trades = [(1_700_000_000 + choose(range(500)), choose(["buy", "sell"]), 9) for _ in lines]
    assert len(read_file(tmp_path, format_csv(["time", "side", "price"], trades), kind="price")) == len(trades)


@pytest.mark.parametrize("product_column", ["Lineitem sku", "Variant SKU", "Lineitem name"])
def test_an_order_number_is_not_the_series(tmp_path, product_column):
    rows = [
        (f"#{1001 + index}", f"{format_day(index)} 10:00:00 -0500", 2, "ab"[index % 2], 5000 + index)
        for index in range(6)
    ]
    content = format_csv(["Name", "Created at", "Lineitem quantity", product_column, "Id"], rows)
    assert [name for name, _, _ in read_file(tmp_path, content, kind="demand")] == list("ababab")


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("name", "appended", "expected"),
    [
        ("warehouse", [("S", 2, 50), ("N", 2, 2)], [None, 2]),
        ("hall", [("N", 2, 2), ("S", 2, 50), ("S", 3, 51), ("N", 3, 3)], [2, None, None, 3]),
        ("hall", [("S", 0, 50), ("N", 0, 9)], [None, 9]),
        ("hall", [("S", 2, 50), ("N", 2, 2), ("S", 3, 51), ("N", 3, 3)], [50, 2, None, 3]),
        ("description", [("new", 2, 2), ("new", 3, 3), ("N", 1, 9)], [2, 3, 9]),
        ("shift", [("S", 2, 2), ("N", 3, 3), ("S", 4, 4), ("N", 4, 9)], [2, 3, 4, 9]),
    ],
)
def test_an_appended_second_dimension_is_dead_lettered(tmp_path, restarts, as_json, name, appended, expected):
    header, path, options = ["sku", name, "date", "stock"], tmp_path / "stock", make_options(kind="inventory")
    path.write_text(
        (format_json_lines if as_json else format_csv)(
            header, [("a", "N", format_day(index), index) for index in (0, 1)]
        )
    )
    source, values = FileSource(path, options, True), []
    assert drain_source(source) == [0, 1]
    for label, day, value in appended:
        if restarts:
            with closing(source):
                source = FileSource(path, options, True, source.position)
        row = ("a", label, format_day(day), value)
        append_text(path, format_json_lines(header, [row]) if as_json else format_csv(None, [row]))
        values += [None if isinstance(item, str) else item for item in drain_source(source)]
    source.close()
    assert values == expected
