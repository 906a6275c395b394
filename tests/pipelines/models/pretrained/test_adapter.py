import numpy as np
import pytest

from tests.pipelines.series import make_series, make_times, replay_series
from tickcast.pipelines import Forecaster
from tickcast.pipelines.models.pretrained.adapter import Regressions, fit_adapters
from tickcast.pipelines.models.pretrained.layout import CANDIDATE_COUNT
from tickcast.pipelines.models.pretrained.weights import read_weights

HORIZONS = np.array([1])


def simulate_regressions(slopes, length=800):
    """Return one series for each of `slopes`, whose residual depends on the fifth candidate."""
    generator = np.random.default_rng(0)
    offsets = generator.standard_normal((len(slopes), 1, length, CANDIDATE_COUNT), np.float32)
    noise = generator.standard_normal(offsets.shape[:-1], np.float32)
    return Regressions(offsets, np.float32(slopes)[:, None, None] * offsets[..., 4] + noise, np.ones_like(noise))


def test_an_adapter_finds_a_pattern_and_is_zero_on_noise():
    slopes = [1.0] + [0.0] * 20
    adapters = fit_adapters([simulate_regressions(slopes)], np.zeros((21, 1, CANDIDATE_COUNT), np.float32), HORIZONS)
    assert adapters[0, 0, 4] == pytest.approx(0.8, abs=0.15)
    assert not adapters[1:].any()


def test_a_refit_starts_from_the_last_adapter_and_ignores_other_series():
    together, blank = simulate_regressions([1.0, 2.0]), np.zeros((2, 1, CANDIDATE_COUNT), np.float32)
    cold = fit_adapters([together], blank, HORIZONS)
    assert (fit_adapters([together], cold, HORIZONS)[:, 0, 4] > cold[:, 0, 4]).all()
    groups = [Regressions(*(array[[row]] for array in together)) for row in range(2)]
    assert fit_adapters(groups, blank, HORIZONS) == pytest.approx(cold, abs=1e-5)


def test_refits_adapt_a_network_that_does_not_suit_the_series(tmp_path):
    weights = read_weights(None)
    weights["output_bias"][1] += 3  # moves the point 30% of the way to a moving average
    np.savez(path := tmp_path / "lagging.npz", **weights)
    values = make_series("price", 1000)
    forecaster = Forecaster(kind="price", weights=str(path))
    traces = forecaster.network.record_traces()
    with forecaster.refitting_inline():
        forecaster.update(["a"] * 1000, make_times("price", 1000), values)
    late = np.concatenate([trace.corrections for trace in traces])[600:-1, 0]
    plain, adapted = (
        np.mean((values[601:] - late["base"] - late["scale"] * late[name]) ** 2) for name in ("point", "adapted")
    )
    assert adapted < 0.9 * plain
    diagnostics = forecaster.diagnostics()
    assert diagnostics["adapter_live"][0] and diagnostics["adapter_weight"][0, 0] > 0.9


def test_a_random_walk_keeps_no_adapter():
    _, forecaster = replay_series("price", make_series("price", 1000), nets=True)
    adapter = forecaster.network.state.adapters[0]
    assert adapter["fit_count"] > 1 and not adapter["is_live"]
    assert not forecaster.network.state.adapter_gates.any()
