import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.pipelines.series import KINDS, assert_usable, compute_coverage, make_series, make_times, replay_series
from tickcast.pipelines import Forecaster
from tickcast.pipelines.models.pretrained.architecture import ResidualNetwork
from tickcast.pipelines.models.pretrained.weights import SHIPPED_WEIGHTS_PATH, read_weights


@pytest.mark.parametrize("kind", KINDS)
def test_the_kernels_compute_what_torch_does(kind):
    forecaster = Forecaster(kind=kind, horizons=(1, 3, 14))
    traces = forecaster.network.record_traces()
    forecaster.update(["a"] * 300, make_times(kind, 300), make_series(kind, 300) + 1)
    (trace,) = traces
    first = np.flatnonzero(trace.tick_inputs["recurrent"].any(axis=1))[0]  # the GRU waits for a first outcome
    network = ResidualNetwork()
    network.import_weights(read_weights(None))
    inputs = trace.tick_inputs["recurrent"], trace.tick_inputs["context"], trace.head_inputs
    with torch.no_grad():
        point, quantiles = network(*(torch.tensor(array[None, first:].copy()) for array in inputs))
    assert np.abs(point.numpy()).mean() > 0.01
    assert trace.corrections["point"][first:] == pytest.approx(point[0].numpy(), abs=2e-3)
    assert trace.corrections["quantiles"][first:] == pytest.approx(quantiles[0].numpy(), abs=2e-3, rel=2e-3)


def test_the_shipped_weights_are_small_and_forecast_without_torch():
    assert SHIPPED_WEIGHTS_PATH.stat().st_size < 100_000
    script = (
        "import sys, numpy as np; from tickcast.pipelines import Forecaster; f = Forecaster(kind='price');"
        "f.update(['a'] * 9, np.arange(9).astype('datetime64[D]'), np.arange(9.0) % 4 + 9);"
        "assert f.diagnostics()['network_weight'][0, 0] > 0.5 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def simulate_sawtooth(length):
    return 500 - np.cumsum(np.random.default_rng(0).poisson(12, length)) % 450.0


def test_the_network_improves_on_the_ensemble_and_reports_its_skill():
    values, times = simulate_sawtooth(700), make_times("demand", 700)
    errors = {}
    for network in ("off", "pretrained"):
        batch, forecaster = replay_series("inventory", values, times, horizons=(7,), network=network)
        errors[network] = np.sqrt(np.mean((values[207:] - batch.point[200:-7, 0]) ** 2))
    assert errors["pretrained"] < 0.9 * errors["off"]
    diagnostics = forecaster.diagnostics()
    assert diagnostics["network_skill"][0, 0] > 0.05 and diagnostics["network_weight"][0, 0] > 0.9


def test_a_network_that_misleads_loses_its_weight(tmp_path):
    weights = read_weights(None)
    weights["output_bias"][32] += 15  # shifts every forecast up by one and a half widths
    np.savez(tmp_path / "biased.npz", **weights)
    values = make_series("price", 800)
    batch, forecaster = replay_series("price", values, weights=str(tmp_path / "biased.npz"))
    assert forecaster.diagnostics()["network_weight"][0, 0] < 0.01
    assert np.mean((values[201:] - batch.point[200:-1, 0]) ** 2) < 1.02 * np.mean(np.diff(values[200:]) ** 2)


def test_any_levels_are_read_from_the_quantiles():
    levels, values = (0.2, 0.5, 0.8, 0.9, 0.999), make_series("price", 4000)
    batch, _ = replay_series("price", values, levels=levels)
    assert_usable(batch)
    errors = 4 * np.sqrt(np.multiply(levels, np.subtract(1, levels)) / len(values))
    assert (np.abs(compute_coverage(batch, values, start=100) - levels) < errors).all()


@pytest.mark.parametrize("content", [None, b"", b"not an archive", {"input_bias": np.zeros(3)}])
def test_a_file_that_holds_no_weights_is_refused_by_name(tmp_path, content):
    path = tmp_path / "ours.npz"
    if isinstance(content, dict):
        np.savez(path, **read_weights(None) | content)
    elif content is not None:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=r"weights: .*ours\.npz"):
        Forecaster(kind="price", weights=str(path))
