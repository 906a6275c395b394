"""Recurrent nets on a chaotic inventory, after Lei et al.: 10,000 values, split 70/30. It reads no data.

The map has the paper's parameters, but its equations could not be checked against the paper's.
"""

import numpy as np
import polars as pl

from tickcast.daemon.commands.demo_data import simulate_chaotic_inventory
from tickcast.pipelines.diagnostics.hypothesis_tests import run_zero_one_test

from .experiment import Trial, print_comparison, run_trial

LENGTH = 10_000
TRAINING_LENGTH = 7_000
STOCK = simulate_chaotic_inventory(1 + LENGTH)[1:]  # without the starting value


def run_model(model: str) -> Trial:
    days = np.datetime64("2000-01-01", "us") + np.arange(LENGTH).astype("m8[D]")
    table = pl.DataFrame({"time": days, "value": STOCK})
    learner = {"history": TRAINING_LENGTH, "steps": 3000, "patience": 1000}
    return run_trial(table, TRAINING_LENGTH, kind="inventory", model=model, season=1, learner=learner)


def main() -> None:
    print(f"0-1 test: K = {run_zero_one_test(STOCK - STOCK.mean()):.3f}; standard deviation {STOCK.std():.3f}")
    models = ("arfima", "lstm", "gru", "bilstm", "cnn-lstm", "deep-lstm")
    print_comparison("One step ahead, on the last 30%", {model: run_model(model) for model in models})


if __name__ == "__main__":
    main()
