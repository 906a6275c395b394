"""SSA with an LSTM or a GRU (Martina, Girana and Cahyandari), on each week's first WTI price from 2003 to 2023-04.

Reads DATA_DIRECTORY/prices/wti-daily.csv: the EIA's spot price at Cushing.
"""

from datetime import datetime

import numpy as np
import polars as pl

from tickcast.pipelines.diagnostics import hypothesis_tests
from tickcast.pipelines.estimators import ssa

from .experiment import parse_data_directory, print_comparison, print_table, read_series, run_trial

GROUPS = [[0], [1, 2, 3], [4, 5, 6, 7, 8, 9]]  # the paper's
HORIZONS = (1, 5)


def compute_look_ahead_rmse(table: pl.DataFrame, test_start: int, model: str) -> list[float]:
    """RMSE by horizon with LOOK-AHEAD: the whole series is decomposed, test span and all, before any net is trained."""
    values = table["value"].to_numpy()
    points = sum(
        run_trial(
            table.with_columns(value=group), test_start, kind="inventory", model=model, horizons=HORIZONS, season=1
        ).forecasts.point
        for group in ssa.decompose_series(values).reconstruct(GROUPS)
    )
    return [
        np.sqrt(np.mean((values[test_start:] - points[test_start - horizon : -horizon, horizon_index]) ** 2))
        for horizon_index, horizon in enumerate(HORIZONS)
    ]


def main() -> None:
    daily = read_series(
        parse_data_directory(__doc__) / "prices/wti-daily.csv", datetime(2003, 1, 6), datetime(2023, 5, 1)
    )
    table = daily.group_by_dynamic("time", every="1w").agg(pl.col("value").first())
    test_start, values = round(0.8 * len(table)), table["value"].to_numpy()
    print(
        f"ADF p {hypothesis_tests.run_adf_test(values).p_value:.3f}, "
        f"Teräsvirta p {hypothesis_tests.run_terasvirta_test(values).p_value:.3f}"
    )
    # A Monday in the test span, 2020-04-20, closed at -36.98. That one price decides every RMSE.
    variants = {"All weeks": table, "Without the week of the negative price": table.filter(pl.col("value") > 0)}
    for title, weeks in variants.items():
        trials = {
            model: run_trial(weeks, test_start, kind="price", model=model, horizons=HORIZONS)
            for model in ("lstm", "gru", "ssa-lstm", "ssa-gru")
        }
        for horizon_index, horizon in enumerate(HORIZONS):
            print_comparison(f"{title}, {horizon} ahead, from the past alone", trials, horizon_index)
        print_table(
            f"{title}, with a LEAK: an SSA of the whole series, which no live forecast can have",
            ["", *(f"RMSE {horizon} ahead" for horizon in HORIZONS)],
            [
                [model, *(f"{rmse:.3f}" for rmse in compute_look_ahead_rmse(weeks, test_start, model))]
                for model in ("lstm", "gru")
            ],
        )


if __name__ == "__main__":
    main()
