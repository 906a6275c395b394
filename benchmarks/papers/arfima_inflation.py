"""ARFIMA with GARCH or an LSTM, on Indonesian inflation from 2009-02 to 2022-07.

Reads DATA_DIRECTORY/inflation/indonesia-yoy-monthly.csv: Bank Indonesia's year-on-year rate in percent.
"""

from datetime import datetime

import numpy as np
from rich.console import Console
from statsmodels.tsa.arima.model import ARIMA

from tickcast.daemon.reports.diagnosis_tables import build_diagnosis_tables
from tickcast.pipelines.diagnostics.analysis import AnalysisOptions, analyze_window
from tickcast.pipelines.models.linear import arfima, estimation, fractional, innovations

from .experiment import parse_data_directory, print_comparison, print_table, read_series, run_trial


def fit_arma_after_differencing(values: np.ndarray, d: float) -> None:
    """The paper's two steps: difference by the d of GPH, and then fit an ARMA(1,1)."""
    parameters, filter_state = np.zeros(1, arfima.PARAMETERS)[0], np.zeros(1, arfima.FILTER_STATE)[0]
    parameters["mean"] = values.mean()
    fractional.fill_weights(d, parameters["weights"])
    x = np.array([arfima.filter_value(parameters, filter_state, value) for value in values])
    conditional = estimation.estimate_parameters(
        x, innovations.tabulate_innovations(x), np.ones(len(x)), False, 1, 1
    ).theta[[1, 3]]
    exact = ARIMA(x / x.std(), order=(1, 0, 1), trend="n").fit().params[:2]
    fits = {"conditional, by tickcast": conditional, "exact, by statsmodels": exact}
    rows = [[name, f"{ar:.4f}", f"{ma:.4f}"] for name, (ar, ma) in fits.items()]
    print_table(f"ARMA(1,1) after differencing by {d:.4f}", ["Likelihood", "AR", "MA"], rows)


def main() -> None:
    path = parse_data_directory(__doc__) / "inflation/indonesia-yoy-monthly.csv"
    table = read_series(path, datetime(2009, 2, 1), datetime(2022, 8, 1))
    analysis_options = AnalysisOptions(percent=True, transform=True, criterion="aic")
    analysis = analyze_window(table["value"].to_numpy(writable=True), analysis_options)
    for text_table in build_diagnosis_tables(analysis, analysis_options)[:3]:
        text_table.print(Console(width=120))
    fit_arma_after_differencing(analysis.values, analysis.gph_box_cox.d)

    models = {name: {"model": name} for name in ("arfima", "arfima-garch", "arfima-lstm", "auto")}
    models["arfima-garch"]["volatility"] = "garch-pq"
    models["lstm on 12 residuals"] = {"model": "lstm", "learner": {"residuals": True, "lags": 12}}
    shared_settings = {
        "kind": "inflation",
        "criterion": analysis_options.criterion,
        "significance": analysis_options.significance,
    }
    trials = {
        name: run_trial(table, round(0.8 * len(table)), walk_forward=True, **shared_settings, **model_settings)
        for name, model_settings in models.items()
    }
    print_comparison("One month ahead, on the last 20%", trials)


if __name__ == "__main__":
    main()
