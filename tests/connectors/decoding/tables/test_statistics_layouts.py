from datetime import date

import pytest

from tests.connectors.files.test_batch_file import build_workbook
from tests.connectors.reading import get_rows, open_file, read_file

YEARLY = [("AA", "2019-01-01", 1.5), ("BB", "2019-01-01", 3), ("AA", "2020-01-01", 2.5)]
MONTHLY = [("data", f"2019-0{month}-01", month) for month in (1, 2, 3, 4)]
QUARTERLY = [("data", f"2019-{3 * quarter - 2:02}-01", quarter) for quarter in (1, 2, 3, 4)]
CROSS_TABLES = {
    "World Bank": (
        '"Data Source","WDI",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Country Code","Indicator Name","2019","2020",\n'
        '"A, Rep.","AA","CPI (%)","1.5","2.5",\n"B","BB","CPI (%)","3","",\n',
        YEARLY,
    ),
    "DataBank": (
        "Series Name,Country Name,2019 [YR2019],2020 [YR2020]\nCPI,AA,1.5,2.5\nCPI,BB,3,..\n,,,\nData from: WDI,,,\n",
        YEARLY,
    ),
    "newest first, with a total": ("sku;2020;2019;Total\nAA;2,5;1,5;4\n", YEARLY[::2]),
    "labels last": ("Y2019,Y2019F,Y2020,Y2020F,Area\n1.5,E,2.5,E,AA\n3,E,,,BB\n", YEARLY),
    "workbook": (build_workbook(Data=[["CPI"], ["", 2019, 2020], ["AA", 1.5, 2.5], ["BB", 3]]), YEARLY),
    "dates in a workbook": (
        build_workbook(D=[["sku", date(2019, 1, 1), date(2020, 1, 1)], ["AA", 1.5, 2.5], ["BB", 3]]),
        YEARLY,
    ),
    "Eurostat": (
        "freq,geo\\TIME_PERIOD\t2019-01 \t2019-02 \nM,ES\t101.125 p\t: c\n",
        [("M,ES", "2019-01-01", 101.125)],
    ),
    "two dimensions": (
        "geo,coicop,2019,2020\nES,C0,1,\nES,C1,2,\nAT,C0,3,\n",
        [("ES/C0", "2019-01-01", 1), ("ES/C1", "2019-01-01", 2), ("AT/C0", "2019-01-01", 3)],
    ),
    "months beside a year": ("Year,Jan,Feb,Mar,Apr,HALF1,Annual\n2019,1,2,3,4,9,9\n", MONTHLY),
    "the year last, as a float": ("Annual,Jan,Feb,Mar,Apr,Year,Note\n9,1,2,3,4,2019.0,x\n9,,,,,2020.0,y\n", MONTHLY),
    "a year as a float": (
        "year,period,value\n" + "".join(f"2019.0,M0{month},{month}\n" for month in (1, 2, 3, 4)),
        MONTHLY,
    ),
    "quarters beside a year": ("Year,Q1,Q2,Q3,Q4\n2019,1,2,3,4\n", QUARTERLY),
    "years beside a month": ("Month,2019,2020\nJan,1,\nFeb,2,\nMar,3,\nApr,4,\n", MONTHLY),
    "mixed frequencies": ("name,2019,2019Q1,2019M01,2019M02,2019M03,2019M04\ndata,9,9,1,2,3,4\n", MONTHLY),
    "tickers that look like years": (
        "Date,2001,2002\n2019-01-04,1,2\n",
        [("2001", "2019-01-04", 1), ("2002", "2019-01-04", 2)],
    ),
    "values that look like years": (
        "Date,a,b\n2019-01-04,2001,2002\n",
        [("a", "2019-01-04", 2001), ("b", "2019-01-04", 2002)],
    ),
    "a title with years": ("Range,2019,2020\nsku,year,value\nAA,2019,1.5\nBB,2019,3\nAA,2020,2.5\n", YEARLY),
}


@pytest.mark.parametrize("case", CROSS_TABLES)
def test_periods_across_the_columns(tmp_path, case):
    content, expected = CROSS_TABLES[case]
    assert [(get_rows(decoded.ticks), decoded.rejects) for decoded in open_file(tmp_path, content)] == [(expected, [])]


def test_a_shifted_row_of_a_cross_table_is_rejected(tmp_path):
    (decoded,) = open_file(tmp_path, "name,2019,2020\nAA,1.5,2.5\nC, Rep.,7,8\nBB,3,\n")
    assert (get_rows(decoded.ticks), [(reject.reason, reject.position) for reject in decoded.rejects]) == (
        YEARLY,
        [("malformed", "3")],
    )


def test_year_and_period_codes_skip_the_annual_average(tmp_path):
    periods = {
        "m": ["M01", "M02", "M12", "M13"],
        "q": ["Q01", "Q02", "Q04", "Q05"],
        "s": ["S01", "S02", "S03"],
        "a": ["A01"],
    }
    lines = (f"{name}   \t2019\t{period}\t  250.528\t\n" for name in periods for period in periods[name])
    file = open_file(tmp_path, "series_id   \tyear\tperiod\t  value\tfootnote_codes\n" + "".join(lines))
    months = {"a": [1], "m": [1, 2, 12], "q": [1, 4, 10], "s": [1, 7]}
    expected = [(name, f"2019-{month:02}-01", 250.528) for name in months for month in months[name]]
    assert sorted(row for decoded in file for row in get_rows(decoded.ticks)) == expected
    assert (file.dropped_counts.skipped, file.dropped_counts.rejected) == ({"other_frequency": 3}, {})


MIXED = [
    "2018,8",
    "2019,9",
    *(f"2019 Q{quarter},{quarter}" for quarter in (1, 2, 3, 4)),
    *(f"2019 {name},{month}" for month, name in enumerate(["JAN", "FEB", "MAR", "APR"], 1)),
]


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("frequency", "expected"),
    [(None, MONTHLY), ("quarter", QUARTERLY), ("year", [("data", "2018-01-01", 8), ("data", "2019-01-01", 9)])],
)
def test_mixed_frequencies_give_the_finest_or_the_requested(tmp_path, direction, frequency, expected):
    content = "Title,CPI\nRelease date,17-01-2024\nImportant notes,\n" + "\n".join(MIXED[::direction])
    assert read_file(tmp_path, content, fields={"series_name": "data"}, frequency=frequency) == expected


def test_centuries_of_years_may_precede_the_months(tmp_path):
    years = "Title,RPI\nCDID,AB12\nUnit,%\nImportant notes,\n" + "".join(f"{year},9\n" for year in range(1800, 2020))
    assert read_file(tmp_path, years)[0] == ("AB12", "1800-01-01", 9)
    assert read_file(tmp_path, years + "\n".join(MIXED[2:])) == [("AB12", *row[1:]) for row in MONTHLY]


def test_the_finest_frequency_may_come_after_the_sample(tmp_path):
    years = "".join(f"s{series},{year},9\n" for series in range(100) for year in range(2000, 2020))
    months = "".join(f"s0,2019-0{month},{month}\n" for month in (1, 2, 3))
    result = read_file(tmp_path, "series,period,value\n" + years + months)
    assert ([value for name, _, value in result if name == "s0"], len(result)) == ([1, 2, 3], 99 * 20 + 3)


def test_one_mistyped_month_does_not_displace_the_years(tmp_path):
    file = open_file(tmp_path, "year,value\n2016,1\n2017,2\n2018,3\n2019-03,4\n")
    assert (file.tick_count, file.dropped_counts.rejected) == (3, {"bad_time": 1})
