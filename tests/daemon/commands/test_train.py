import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.daemon.reports.commands import run_cli, write_series
from tests.pipelines.series import make_series, make_times
from tickcast.connectors.protocols import ConnectorError
from tickcast.daemon.commands import train
from tickcast.daemon.config import loader
from tickcast.daemon.config.validation import ConfigError
from tickcast.pipelines import Forecaster
from tickcast.pipelines.pretraining import fine_tuning
from tickcast.pipelines.settings.weights_file import hash_weights, read_weights

CONFIG = '[streams.oil]\nkind = "price"\nsource = "kafka:in"\nsink = "stdout"\nweights = "ours.npz"\n'


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_prices(path, seeds, length=300):
    return write_series(path, {f"s{seed}": make_series("price", length, seed) for seed in seeds})


def write_biased_weights(path):
    weights = read_weights(None)
    np.savez(path, **weights | {"output_bias": weights["output_bias"] + 0.7})


def backtest_errors(path, *options):
    run_cli("backtest", path, "--kind", "price", "--out", "forecasts.csv", *options)
    rows = pl.read_csv("forecasts.csv")
    return rows.select(pl.col("value").shift(-1).over("series") - pl.col("point")).drop_nulls().to_numpy()


def test_training_corrects_biased_weights_also_on_other_series(tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "SCHEDULE", fine_tuning.SCHEDULE._replace(batch_size=32, learning_rate=0.02))
    write_biased_weights("biased.npz")
    paths = [write_prices(tmp_path / f"{index}.csv", [2 * index, 2 * index + 1]) for index in range(2)]
    output = run_cli(
        "train", *paths, "--kind", "price", "--steps", 20, "--set", "weights=biased.npz", "--out", "ours.npz"
    )
    assert "240 outcomes" in output and "Wrote the weights of step" in output
    starting, trained = (
        float(re.search(rf"{label} weights +([\d.]+)", output)[1]) for label in ("Starting", "Trained")
    )
    assert trained < 0.95 * starting
    other_path = write_prices(tmp_path / "other.csv", range(10, 20), length=60)
    errors = [backtest_errors(other_path, "--set", f"weights={name}.npz") for name in ("ours", "biased")]
    assert np.linalg.norm(errors[0]) < np.linalg.norm(errors[1])
    assert not list(tmp_path.glob(".*"))


def test_the_starting_weights_are_kept_if_no_step_beats_them(tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "SCHEDULE", fine_tuning.SCHEDULE._replace(step_count=3, learning_rate=1.0))
    output = run_cli("train", write_prices(tmp_path / "in.csv", [0]), "--kind", "price", "--out", "ours.npz")
    assert "No step beat the starting weights" in output
    assert hash_weights(read_weights("ours.npz")) == hash_weights(read_weights(None))


def test_training_reads_bars_and_bounds_its_examples(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "_MAX_FORECAST_COUNT", 600)
    path = write_series(tmp_path / "in.csv", {"a": make_series("demand", 3000)}, "demand")
    options = ["--every", "1w", "--horizons", "1,4", "--set", "holidays=US", "--steps", 1]
    assert ", 60 outcomes" in run_cli("train", path, "--kind", "demand", *options, "--out", "ours.npz")


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (make_series("price", 100), [], "20 outcomes to validate on, and 50 are required"),
        (np.ones(400), [], "whose values change"),
        (np.ones(400), ["--set", "network=off"], 'needs model "auto" with its network'),
        (np.ones(400), ["--set", "weights=absent.npz"], "weights: cannot read .*absent.npz"),
        (np.ones(400), ["--out", "in.csv"], "would overwrite the input"),
        (np.ones(400), ["--out", "ours.csv"], "use one of .npz"),
    ],
)
def test_a_refused_run_keeps_the_earlier_file(tmp_path, values, options, message):
    (tmp_path / "ours.npz").write_text("earlier")
    path = write_series(tmp_path / "in.csv", {"a": values})
    with pytest.raises((ConfigError, ConnectorError), match=message):
        run_cli("train", path, "--kind", "price", "--out", "ours.npz", *options)
    assert (tmp_path / "ours.npz").read_text() == "earlier"


def test_backtest_applies_the_settings_of_auto_to_it_alone(tmp_path):
    write_biased_weights("ours.npz")
    path = write_prices(tmp_path / "in.csv", [0], length=60)
    assert not np.array_equal(backtest_errors(path), backtest_errors(path, "--set", "network=off"))
    options = ["--kind", "price", "--model", "naive", "--set", "weights=ours.npz", "--set", "holidays=US"]
    assert "naive" in run_cli("backtest", path, *options, "--model", "auto")
    with pytest.raises(ConfigError, match='only model "auto"'):
        run_cli("backtest", path, *options)


def test_a_config_keeps_its_weights_after_the_file_is_deleted(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/run.toml").write_text(CONFIG)
    write_biased_weights(path := tmp_path / "etc/ours.npz")
    settings, expected = (
        loader.load_config(tmp_path / "etc/run.toml").streams[0].settings,
        Forecaster(kind="price", weights=str(path)),
    )
    path.unlink()
    ticks = ["a"] * 40, make_times("price", 40), make_series("price", 40)
    assert np.array_equal(Forecaster(settings).update(*ticks).point, expected.update(*ticks).point)


def test_check_names_an_invalid_file_without_loading_numba(tmp_path):
    (tmp_path / "run.toml").write_text(CONFIG)
    np.savez("ours.npz", **read_weights(None) | {"head_bias": np.zeros(3)})
    command = [sys.executable, "-X", "importtime", "-c", "from tickcast.daemon.cli import main; main()"]
    result = subprocess.run([*command, "check", "run.toml"], capture_output=True, text=True)
    assert result.returncode == 2
    assert f"error: streams.oil.weights: head_bias in {tmp_path / 'ours.npz'} must be" in result.stderr
    assert not {line.split()[-1] for line in result.stderr.splitlines()} & {"numba", "torch"}
