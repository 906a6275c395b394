import numpy as np
import pytest

from tests.pipelines.series import make_series
from tickcast.connectors.protocols import ConnectorError

from .commands import MARKUP_NAME, HtmlPage, run_cli, write_series


def find_rows(output, label):
    return [line.removeprefix(label).split() for line in output.splitlines() if line.startswith(f"{label}  ")]


def test_many_models_of_large_values_fit_80_columns_without_truncation(tmp_path):
    path = write_series(tmp_path / "stocks.csv", {"a": 1e6 * make_series("inventory", 60)}, "inventory")
    models = ("auto", "naive", "arfima", "arfima-garch", "arfima-gru", "arfima-lstm")
    output = run_cli("backtest", path, "--kind", "inventory", *(f"--model={name}" for name in models))
    assert max(map(len, output.splitlines())) <= 80
    assert set(models) <= set(output.split())
    values = [float(cell) for line in find_rows(output, "MSE") for cell in line[1:]]
    assert len(values) == len(models)
    assert min(values) > 1e13


def test_the_page_contains_the_table_values_and_a_fan_for_each_model_and_series(tmp_path):
    path = write_series(tmp_path / "prices.csv", {MARKUP_NAME: make_series("price", 60), "lone": [5.0]})
    options = ("--model", "naive", "--model", "arfima", "--horizons", "1,5", "--score-from", "1990-02-01")
    output = run_cli("backtest", path, "--kind", "price", *options, "--report", tmp_path / "report.html")
    page = HtmlPage(tmp_path / "report.html")
    assert {"5 steps ahead, 32 outcomes", MARKUP_NAME, *find_rows(output, "RMSE")[1]} <= set(page.texts)
    assert page.is_self_contained
    assert page.tags.count("img") == 1 + 2 * 2


@pytest.mark.parametrize("values", [np.zeros(40), [3.0]])
def test_scores_that_are_not_defined_are_dashes(tmp_path, values):
    path = write_series(tmp_path / "sales.csv", {"a": values})
    output = run_cli("backtest", path, "--kind", "demand", "--model", "naive", "--report", tmp_path / "report.html")
    assert (
        find_rows(output, "MAPE %") == find_rows(output, "R²") == find_rows(output, "Diebold-Mariano") == [["-", "-"]]
    )


def test_the_report_and_the_forecasts_cannot_share_a_path(tmp_path):
    path = write_series(tmp_path / "prices.csv", {"a": [1.0]})
    with pytest.raises(ConnectorError, match="--report would overwrite --out"):
        run_cli("backtest", path, "--kind", "price", "--out", tmp_path / "x", "--report", tmp_path / "x")
