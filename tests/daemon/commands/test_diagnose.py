import json

import numpy as np
import pytest

from tests.reference import figures, series
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon.config.validation import ConfigError

from ..reports.commands import MARKUP_NAME, HtmlPage, run_cli, write_series

CPI = series("core_cpi_yoy")
DEGENERATE_SERIES = {
    "one": [1.0],
    "short": CPI[:20],
    "least": CPI[:32],
    "flat": np.zeros(60),
    "ramp": np.arange(60) / 10,
    "zigzag": np.tile([1.0, 2.0], 60),
    "spike": np.eye(1, 120, 119)[0],
    "step": np.repeat([5.0, 6.0], 30),
    "negative": -CPI[:60],
}


def run_diagnose(*arguments):
    return {entry["series"]: entry for entry in json.loads(run_cli("diagnose", *arguments, "--json"))["series"]}


def test_json_matches_the_reference_statistics(tmp_path):
    diagnosis = run_diagnose(write_series(tmp_path / "cpi.csv", {"cpi": CPI}))["cpi"]
    assert diagnosis["gph"]["d"] == pytest.approx(figures("gph")[0]["d"])
    assert diagnosis["adf"]["statistic"] == pytest.approx(figures("adf")[0]["statistic"])
    assert diagnosis["garch_orders"][0]["model"].startswith("GARCH")
    assert sorted(component for group in diagnosis["ssa"]["groups"].values() for component in group) == list(
        range(1, 11)
    )


def test_the_table_and_the_page_keep_a_name_as_text(tmp_path):
    path = write_series(tmp_path / "cpi.csv", {MARKUP_NAME: CPI})
    output = run_cli("diagnose", path, "--report", tmp_path / "cpi.html")
    page = HtmlPage(tmp_path / "cpi.html")
    assert MARKUP_NAME in output
    assert MARKUP_NAME in page.texts
    assert "0.8679" in output
    assert "0.8679" in page.texts
    assert page.is_self_contained
    assert page.tags.count("img") == 9


def test_short_constant_and_degenerate_series_get_a_note_or_statistics(tmp_path):
    path = write_series(tmp_path / "odd.csv", DEGENERATE_SERIES)
    diagnoses = run_diagnose(path)
    reasons = {"one": "Too short", "short": "Too short", "flat": "Constant", "ramp": "straight", "negative": "Box-Cox"}
    for name, reason in reasons.items():
        assert reason in diagnoses[name]["notes"][0]
    assert {name for name, entry in diagnoses.items() if entry["adf"]} == {
        "least",
        "zigzag",
        "spike",
        "step",
        "negative",
    }
    assert {line.split()[0] for line in run_cli("diagnose", path).splitlines() if line} >= set(DEGENERATE_SERIES)
    run_cli("diagnose", path, "--series", "one", "--series", "zigzag", "--report", tmp_path / "odd.html")
    assert {"one", "zigzag"} <= set(HtmlPage(tmp_path / "odd.html").texts)


def test_values_are_filtered_by_time_and_by_count(tmp_path):
    path = write_series(tmp_path / "cpi.csv", {"cpi": CPI}, "inflation")
    diagnosis = run_diagnose(path, "--since", "2000-01", "--before", "2010-01", "--last", 50)["cpi"]
    assert [diagnosis[key] for key in ("observations", "omitted", "start", "end")] == [
        50,
        70,
        "2005-11-01",
        "2009-12-01",
    ]


def test_a_repeated_or_revised_period_counts_once(tmp_path):
    clean = write_series(tmp_path / "clean.csv", {"cpi": CPI[:60]}, "inflation")
    lines = clean.read_text().splitlines()
    messy = [*lines[:10], lines[10].rpartition(",")[0] + ",9.9", *lines[10:], lines[30]]
    (tmp_path / "messy.csv").write_text("\n".join(messy))
    assert run_diagnose(tmp_path / "messy.csv", "--kind", "inflation") == run_diagnose(clean, "--kind", "inflation")


def test_sales_lines_without_bars_are_refused(tmp_path):
    (tmp_path / "sales.csv").write_text("sku,date,quantity\nA,2024-01-01,1\nA,2024-01-01,2\n")
    with pytest.raises(ConnectorError, match="--every 1d"):
        run_cli("diagnose", tmp_path / "sales.csv", "--kind", "demand")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--series", "cpj"], "the nearest are 'cpi'"),
        (["--since", "2100-01-01"], "no value to test"),
        (["--since", "yesterday"], "--since: 'yesterday' is not a time"),
        (["--significance", "5"], "--significance: give a level"),
        (["--report", "cpi.csv"], "would overwrite the input"),
        (["--report", "missing/cpi.html"], "an existing directory"),
    ],
)
def test_the_error_names_the_invalid_option(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ConfigError, ConnectorError), match=message):
        run_cli("diagnose", write_series(tmp_path / "cpi.csv", {"cpi": CPI[:40]}), *options)
