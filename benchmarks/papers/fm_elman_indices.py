"""FM-Elman and the volatility threshold (Wang, Tang and Li): trained on 2000 to 2007, tested on 2008 to 2011.

Reads DATA_DIRECTORY/prices/NAME-daily.csv, with open, high and low, for sp500, djia, shanghai and shenzhen.
"""

from datetime import datetime

import numpy as np

from tickcast.daemon.reports.text_table import format_number

from .experiment import Trial, parse_data_directory, print_comparison, print_table, read_series, run_trial

INDICES = ("sp500", "djia", "shanghai", "shenzhen")
THRESHOLDS = (0.003, 0.006, 0.009, 0.012)


def format_recent_mape(trial: Trial) -> str:
    """The MAPE of the last 100 outcomes, which the paper reports."""
    outcomes = trial.forecasts.value[-100:]
    return f"{np.mean(np.abs(trial.forecasts.point[-101:-1, 0] / outcomes - 1)):.2%}"


def main() -> None:
    price_directory, threshold_rows = parse_data_directory(__doc__) / "prices", []
    for index in INDICES:
        table = read_series(price_directory / f"{index}-daily.csv", datetime(2000, 1, 1), datetime(2012, 1, 1))
        test_start = (table["time"] < datetime(2008, 1, 1)).sum()
        settings = {"kind": "price", "inputs": {"ohlc": True}, "learner": {"units": 10, "history": test_start}}
        trials = {
            model: run_trial(table, test_start, model=model, **settings) for model in ("bpn", "elman", "fm-elman")
        }
        print_comparison(
            f"{index}, whose mean absolute return is {table['value'].log().diff().abs().mean():.4f}", trials
        )
        print(
            "MAPE of the last 100:",
            ", ".join(f"{model} {format_recent_mape(trial)}" for model, trial in trials.items()),
        )
        for threshold in THRESHOLDS:
            evaluator = run_trial(table, test_start, model="fm-elman", threshold=threshold, **settings).evaluator
            scores, naive = evaluator.compute_scores(), evaluator.compute_scores(0, "naive")
            errors = [format_number(model_scores["mape"], ".2%") for model_scores in (scores, naive)]
            directions = [format_number(scores[key], ".1%") for key in ("ds", "cp", "cd")]
            threshold_rows.append(
                [
                    index,
                    str(threshold),
                    str(scores["outcomes"]),
                    *errors,
                    *directions,
                    format_number(scores["dm"], "+.2f"),
                ]
            )
    header = ["", "Threshold", "Outcomes", "MAPE", "No-change", "DS", "CP", "CD", "DM"]
    print_table("fm-elman on the days whose move reached the threshold", header, threshold_rows)


if __name__ == "__main__":
    main()
