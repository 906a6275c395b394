"""Each hint is followed literally: its text is parsed as a shell and a config would parse it."""

import json
import re
import shlex
import tomllib

import pytest

from tests.connectors.files.test_batch_file import build_workbook
from tests.connectors.reading import get_records, get_rows, open_file, read_file
from tickcast.connectors.files.batch_file import BatchFile
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon.commands import options

HINT = re.compile(r"(--(?:fields|format) (?:'[^']*'|\S+)) \(in a config, (\w+\.\w+ = \"(?:[^\"\\]|\\.)*\")\)")
MAX_HINT_COUNT = 4


def apply_hints(path, kind):
    """Add the first hint of each error until the file is read. Return its rows and the options."""
    arguments = {"--fields": [], "--format": []}
    for _ in range(MAX_HINT_COUNT):
        reading = options.parse_read_options(arguments["--fields"], arguments["--format"], "UTC", kind)
        try:
            file = BatchFile(path, reading)
        except ConnectorError as error:
            clause = next((clause for clause in str(error).split("; ") if HINT.search(clause)), None)
            assert clause, error
            for command_line, config_line in HINT.findall(clause):
                flag, assignment = shlex.split(command_line)
                key, _, value = assignment.partition("=")
                assert tomllib.loads(config_line) == {flag[2:]: {key: value}}
                arguments[flag].append(assignment)
        else:
            assert not file.dropped_counts.rejected
            return [row for decoded in file for row in get_rows(decoded.ticks)], arguments
    pytest.fail(f"the hints do not converge: {arguments}")


def make_panel(header, labels):
    lines = (f"{label},2024-0{month},{month}\n" for month in (1, 2, 3) for label in labels)
    return f"{header},date,value\n{''.join(lines)}"


ORDERS = "".join(f"#{1000 + n},{('Mug', 'Cap')[n % 2]},2024-02-{10 + n},2\n" for n in range(8))
FEBRUARY = "2024-02-01"
CASES = {
    "three decimals, tabs": ("date\tcpi\n2024-02\t250.528\n", ("data", FEBRUARY, 250.528)),
    "three decimals, semicolons": ("date;cpi\n2024-02;250.528\n", ("data", FEBRUARY, 250.528)),
    "decimal comma": ("date;cpi\n2024-02;250,528\n", ("data", FEBRUARY, 250.528)),
    "thousands point": ("date;cpi\n2024-02;1.200\n2024-03;950\n", ("data", FEBRUARY, 1200)),
    "thousands comma": ('date,cpi\n2024-02,"1,200"\n', ("data", FEBRUARY, 1200)),
    "date order": ("date,cpi\n01/02/2024,1\n", ("data", FEBRUARY, 1)),
    "short year": ("date,cpi\nFeb-24,1\n", ("data", FEBRUARY, 1)),
    "short year first, no header": ("24-Feb,1\n", ("data", FEBRUARY, 1)),
    "Finnish": ("date,cpi\nhelmikuu 2024,1\n", ("data", FEBRUARY, 1)),
    "serial date in the second column": ("a,45323,1\n", ("data", FEBRUARY, 1)),
    "serial dates across the columns": ("sku,45323,45324,45325\na,1200,2,3\n", ("a", FEBRUARY, 1200)),
    "numbered period": ("year,period,cpi\n2024,2,1\n2024,3,1\n2024,4,1\n", ("data", "2024-04-01", 1)),
    "hour": (
        "date,hour,cpi\n" + "".join(f"{day}/02/2024,{hour},7\n" for day in (13, 14) for hour in (5, 6)),
        ("data", "2024-02-13T05:00:00", 7),
    ),
    "value with a space": ("sku,date,Net units,Gross units\na,2024-02,1,2\n", ("a", FEBRUARY, 1)),
    "dimension with a space": (make_panel("sku,Stock room", ["a,x", "a,y"]), ("a/x", "2024-01-01", 1)),
    "dimension with a plus": (make_panel("sku,a+b", ["a,x", "a,y"]), ("a/x", "2024-01-01", 1)),
    "three dimensions": (
        make_panel("unit,coicop,geo", ["I,C0,ES", "I,C1,ES", "R,C0,ES", "R,C1,ES"]),
        ("ES/C0/I", "2024-01-01", 1),
    ),
    "order numbers": ("Name,Article,date,value\n" + ORDERS, ("Mug", "2024-02-10", 2)),
    "nested JSON": (
        json.dumps({"k": {"E": 5, "e": "trade", "s": "BTC", "T": 1706745600000, "p": "2.5"}}) + "\n",
        ("BTC", FEBRUARY, 2.5),
    ),
    "sheets": (
        build_workbook(A=[["date", "cpi"], ["2024-02", 1]], B=[["date", "cpi"], ["2024-02", 2]]),
        ("data", FEBRUARY, 1),
    ),
    "UTF-16": ("date,cpi\n2024-02,1\n".encode("utf-16"), ("data", FEBRUARY, 1)),
}


@pytest.mark.parametrize("case", CASES)
def test_following_the_hints_gives_the_right_value(tmp_path, case):
    content, expected = CASES[case]
    (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
    result, arguments = apply_hints(tmp_path / "data", "inflation")
    assert any(arguments.values())
    assert result[0] == expected


@pytest.mark.parametrize(
    ("dates", "every"),
    [("01-01 02-01 03-01 05-01", "1mo"), ("01-01 01-08 01-22 01-29", "1w"), ("01-01 01-08 01-09 02-29", "1d")],
)
def test_the_hint_for_sales_lines_has_their_period(tmp_path, dates, every):
    file = open_file(tmp_path, "date,sales\n" + "".join(f"2024-{date},1\n" for date in dates.split()) * 2)
    with pytest.raises(ConnectorError, match=f"give --every {every} to add"):
        file.refuse_repeated_times("give --every {every}")


def test_a_missing_planned_column_is_refused_and_both_fixes_work(tmp_path):
    content = "sku,date,sales,promo\na,2024-02-01,5,0\n"
    with pytest.raises(ConnectorError, match=r"no 'promo\+1'; add it.*inputs\.fields"):
        read_file(tmp_path, content, kind="demand", covariates=("promo", "promo+1"))
    assert read_file(tmp_path, content, kind="demand", covariates=("promo",)) == [("a", FEBRUARY, 5)]
    content = "sku,date,sales,promo,promo+1\na,2024-02-01,5,0,1\n"
    (decoded,) = open_file(tmp_path, content, kind="demand", covariates=("promo", "promo+1"))
    assert [(tick["series"], tick["promo"], tick["promo+1"]) for tick in get_records(decoded.ticks)] == [("a", 0, 1)]
