"""The two reproductions in benchmarks/papers that need no external data."""

import numpy as np
import polars as pl

from benchmarks.papers import chaotic_inventory, ssa_oil

from .pipelines.series import make_times
from .reference import series


def test_an_lstm_learns_the_chaotic_inventory():
    scores = chaotic_inventory.run_model("lstm").evaluator.compute_scores()
    assert scores["outcomes"] == 3000
    assert scores["rmse"] < 0.019


def test_ssa_gains_only_by_looking_ahead():
    prices = series("wti_weekly")[-800:]
    table = pl.DataFrame({"time": make_times("inventory", 800), "value": prices})
    no_change = np.sqrt(np.mean(np.diff(prices[639:]) ** 2))
    assert ssa_oil.compute_look_ahead_rmse(table, 640, "gru")[0] < 0.6 * no_change
    assert (
        ssa_oil.run_trial(table, 640, kind="price", model="ssa-gru").evaluator.compute_scores()["rmse"]
        > 0.95 * no_change
    )
