import base64
import csv
import io
import json
import sys
from datetime import datetime
from unittest.mock import Mock

import polars as pl
import pytest
from typer.testing import CliRunner

from tests.daemon.reports.commands import HtmlPage, write_series
from tests.pipelines.series import make_series
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon import cli
from tickcast.daemon.cli import app


def run_backtest(path, *options):
    arguments = ["backtest", str(path), "--model", "naive", *map(str, options)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def read_messages(path):
    return list(map(json.loads, path.read_text().splitlines()))


def test_backtest_summarizes_its_input_and_scores_every_value(tmp_path):
    lines = [f"{day}.01.2024;{day},5" for day in range(31, 0, -1)]
    (tmp_path / "oil.csv").write_text("\n".join(["Datum;Close", *lines, "Total;511,5"]))
    result = run_backtest(tmp_path / "oil.csv", "--kind", "price", "--out", tmp_path / "out.jsonl")
    assert "31 values in 1 series ('oil'), 2024-01-01 to 2024-01-31, every day" in result.stderr
    assert "line 33: 'Total' is not a time" in result.stderr
    assert "1 step ahead, 30 outcomes" in result.stdout
    assert ["RMSE", "1.0000", "1.0000"] in [line.split() for line in result.stdout.splitlines()]
    assert [message["value"] for message in read_messages(tmp_path / "out.jsonl")] == [
        day + 0.5 for day in range(1, 32)
    ]


def test_sales_lines_become_days_in_the_time_zone(tmp_path):
    lines = ["A,2024-01-01 09:00,2,9.5", "A,2024-01-01 23:30,3,9.5", "A,2024-01-02 09:00,4,9.5"]
    (tmp_path / "sales.csv").write_text("\n".join(["sku,time,quantity,price", *lines]))
    options = ("--kind", "demand", "--every", "1d", "--timezone", "America/New_York", "--out", tmp_path / "out.jsonl")
    run_backtest(tmp_path / "sales.csv", *options)
    days = [(message["time"], message["value"]) for message in read_messages(tmp_path / "out.jsonl")]
    assert days == [("2024-01-01T05:00:00Z", 5), ("2024-01-02T05:00:00Z", 4)]


def test_csv_output_has_the_message_values_and_no_formulas(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2", "+x", 'a;=b,"c"', "007"]
    ticks = [{"series": name, "time": f"2024-01-0{day}", "value": -day} for day in (1, 2, 3) for name in names]
    (tmp_path / "ticks.jsonl").write_text("\n".join(map(json.dumps, ticks)))
    for file_name in ("out.csv", "out.jsonl"):
        run_backtest(tmp_path / "ticks.jsonl", "--kind", "price", "--horizons", "1,2", "--out", tmp_path / file_name)
    table = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["series"] for row in table[:12:2]] == ["'=1+1", "'@SUM(A1)", "'-2", "'+x", 'a;=b,"c"', "007"]
    assert [(float(row["value"]), int(row["h"]), row["target"], float(row["lower_0.95"])) for row in table] == [
        (message["value"], forecast["h"], forecast["time"] or "", forecast["intervals"][1]["lower"])
        for message in read_messages(tmp_path / "out.jsonl")
        for forecast in message["forecasts"]
    ]


def test_parquet_output_is_a_typed_table_of_the_messages(tmp_path):
    path = write_series(tmp_path / "prices.csv", {"=1+1": make_series("price", 1200), "b": make_series("price", 5)})
    options = "--kind", "price", "--horizons", "1,2", "--model", "arfima", "--set", "risk_level=0.99"
    for name in ("out[1].PARQUET", "out.jsonl"):
        run_backtest(path, *options, "--out", tmp_path / name)
    table = pl.read_parquet(tmp_path / "out[1].PARQUET", glob=False)
    assert table.select("model", "series", "time", "h", "point", "lower_0.95", "membership").rows() == [
        (
            *(message["model"], message["series"], datetime.fromisoformat(message["time"])),
            *(forecast["h"], forecast["point"], forecast["intervals"][1]["lower"], message["membership"]),
        )
        for message in read_messages(tmp_path / "out.jsonl")
        for forecast in message["forecasts"]
    ]
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("option", "name"), [("--out", "x.xlsx"), ("--out", "x.csv.gz"), ("--out", "x.tsv"), ("--report", "x.pdf")]
)
def test_an_extension_of_another_format_is_refused(tmp_path, option, name):
    (path := tmp_path / "oil.csv").write_text("Date,Close\n2024-01-01,1\n")
    with pytest.raises(ConnectorError, match=rf"{option}: cannot write the format .* use one of \."):
        run_backtest(path, "--kind", "price", option, tmp_path / name)
    assert not (tmp_path / name).exists()


def test_the_report_has_the_value_at_risk_table_and_times_in_the_zone(tmp_path):
    (path := tmp_path / "oil.csv").write_text(
        "Date,Close\n" + "".join(f"2024-01-0{day},{day}\n" for day in range(1, 10))
    )
    options = "--timezone", "Asia/Tokyo", "--score-from", "2024-01-03", "--set", "risk_level=0.99"
    run_backtest(path, "--kind", "price", *options, "--report", tmp_path / "report.html")
    page = HtmlPage(tmp_path / "report.html")
    assert {"One-step value at risk, 99%", "Kupiec p"} <= set(page.texts)
    assert "2024-01-01 to 2024-01-09 Asia/Tokyo" in " ".join(page.texts)
    assert "Scored from 2024-01-03 Asia/Tokyo. Times are in Asia/Tokyo." in " ".join(page.texts)
    assert ">2024-01-09<" in base64.b64decode(page.links[-1].partition(",")[2]).decode()


def test_backtest_prints_under_an_ascii_locale(tmp_path, monkeypatch):
    (path := tmp_path / "oil.csv").write_text("Date,Close\n2024-01-01,1\n2024-01-02,2\n")
    monkeypatch.setattr(sys, "argv", ["tickcast", "backtest", str(path), "--kind", "price", "--model", "naive"])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "ascii"))
    monkeypatch.setattr(cli, "gc", Mock())  # this process's collector stays as it is
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert rb"R\xb2" in output.getvalue()


def test_backtest_never_overwrites_its_input(tmp_path):
    (path := tmp_path / "oil.csv").write_text("Date,Close\n2024-01-01,1\n")
    with pytest.raises(ConnectorError, match="overwrite"):
        run_backtest(path, "--kind", "price", "--out", path)
    assert path.read_text() == "Date,Close\n2024-01-01,1\n"


def test_sales_lines_without_bars_are_refused_rather_than_read_as_revisions(tmp_path):
    (tmp_path / "sales.csv").write_text("sku,date,quantity\nA,2024-01-01,1\nB,2024-01-01,1\nA,2024-01-01,2\n")
    with pytest.raises(ConnectorError, match=r"more than one row for 'A' at 2024-01-01.*--every 1d"):
        run_backtest(tmp_path / "sales.csv", "--kind", "demand")
