"""Learned fuzzy intervals (Lin and Hsu), on the TAIEX from 2020-01 to 2022-06, since the paper's index is not public.

Reads DATA_DIRECTORY/prices/NAME-daily.csv for taiex, with its high and low, and for sp500, nikkei, hang-seng and vix.
"""

from datetime import datetime

import numpy as np
import polars as pl

from .experiment import Trial, parse_data_directory, print_comparison, print_table, read_series, run_trial

SPAN = datetime(2020, 1, 1), datetime(2022, 7, 1)
COVARIATES = ("sp500", "nikkei", "hang-seng", "vix")
LEARNERS = {"bpn": "fuzzy-bpn", "lstm": "fuzzy-lstm", "elm": "fuzzy-elm", "random-forest": "fuzzy-rf"}
WIDTHS = (1, 1.68, 1.96)  # the paper's 68, 95 and 99%


def format_coverages(trial: Trial, test_start: int) -> list[str]:
    forecasts, scores = trial.forecasts[test_start - 1 : -1], trial.evaluator.compute_scores()
    distance = np.abs(trial.forecasts.value[test_start:] - forecasts.point[:, 0]) / forecasts.width[:, 0]
    calibrated = [scores[f"coverage_{level}"] for level in trial.evaluator.settings.levels]
    return [
        f"{fraction:.1%}" for fraction in (*(np.mean(distance <= width_count) for width_count in WIDTHS), *calibrated)
    ]


def main() -> None:
    price_directory = parse_data_directory(__doc__) / "prices"
    table = read_series(price_directory / "taiex-daily.csv", *SPAN)
    for name in COVARIATES:  # the close of an earlier date, since that of the same date may come after Taipei's
        covariate = read_series(price_directory / f"{name}-daily.csv", datetime(2019, 12, 1), SPAN[1])
        table = table.join_asof(
            covariate.select("time", pl.col("value").alias(name)), on="time", allow_exact_matches=False
        )
    test_start = round(0.7 * len(table))
    inputs = {"indicators": True, "fields": COVARIATES, "screen": True}
    trials = {
        model: run_trial(table, test_start, walk_forward=True, kind="price", model=model, inputs=inputs)
        for model in (*LEARNERS, *LEARNERS.values())
    }
    trials["auto"] = run_trial(table, test_start, walk_forward=True, kind="price")
    print_comparison("One day ahead, on the last 30%", trials)
    print_table(
        "The fraction of next values within ±k fuzzy widths, and within the calibrated intervals",
        ["", *(f"±{width_count}" for width_count in WIDTHS), "68%", "95%", "99%"],
        [[model, *format_coverages(trials[model], test_start)] for model in (*LEARNERS.values(), "auto")],
    )


if __name__ == "__main__":
    main()
