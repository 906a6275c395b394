"""A learned model and its covariate, through the real commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

SHOCKS = np.random.default_rng(0).normal(size=401)
CONFIG = """
listen = "127.0.0.1:0"
[streams.walk]
kind = "price"
source = "file:live.csv"
sink = "file:out.jsonl"
history = "history.csv"
model = "bpn"
learner = { lags = 2, steps = 100, grid = { units = [4, 8] } }
inputs = { fields = ["hint"] }
"""


def write_random_walk(path, start, stop):
    """Write rows `start` to `stop` of a random walk whose `hint` column is its next change."""
    days, walk = np.datetime64("2020-01-01") + np.arange(400), 100 + np.cumsum(SHOCKS)
    rows = "".join(f"a,{days[t]},{walk[t]:.4f},{SHOCKS[t + 1]:.4f}\n" for t in range(start, stop))
    path.write_text("series,time,value,hint\n" + rows)


def compute_forecast_rmse(directory, *arguments):
    """Run tickcast and return the RMSE of its last 40 messages. The no-change RMSE is about 1."""
    result = subprocess.run(
        [Path(sys.executable).with_name("tickcast"), *arguments], cwd=directory, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    messages = [json.loads(line) for line in (directory / "out.jsonl").read_text().splitlines()][-40:]
    values, points = np.array([(message["value"], message["forecasts"][0]["point"]) for message in messages]).T
    assert messages[-1]["model"] == "bpn"
    return np.sqrt(np.mean((values[1:] - points[:-1]) ** 2))


def test_a_stream_uses_its_covariate_before_and_after_a_restart(tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    write_random_walk(tmp_path / "history.csv", 0, 300)
    for stop in (350, 400):
        write_random_walk(tmp_path / "live.csv", 300, stop)
        assert compute_forecast_rmse(tmp_path, "run", "config.toml", "--until-idle") < 0.3


def test_a_backtest_takes_the_same_settings(tmp_path):
    write_random_walk(tmp_path / "walk.csv", 0, 400)
    settings = "--set", "learner={lags=2, steps=100}", "--set", 'inputs={fields=["hint"]}'
    arguments = "backtest", "walk.csv", "--kind", "price", "--model", "bpn", "--out", "out.jsonl"
    assert compute_forecast_rmse(tmp_path, *arguments, *settings) < 0.3
