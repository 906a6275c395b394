"""Behavior of the learned models beyond the model contract."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import RandomForestRegressor

from tests.pipelines.series import assert_usable, compute_coverage, make_series, make_times, replay_series
from tickcast.daemon.commands.demo_data import simulate_chaotic_inventory
from tickcast.pipelines import Forecaster
from tickcast.pipelines.engine import fit_jobs
from tickcast.pipelines.estimators import ssa
from tickcast.pipelines.models.learners import windowing
from tickcast.pipelines.models.learners.elm import Elm
from tickcast.pipelines.models.learners.forest import Forest
from tickcast.pipelines.models.learners.nets import Net
from tickcast.pipelines.models.learners.protocol import Examples
from tickcast.pipelines.models.neural import training
from tickcast.pipelines.settings.learners import MODEL_SPECS, Hyperparameters

CHAOTIC_SERIES = simulate_chaotic_inventory(1500)
GRID = {"grid": {"lags": [2, 20]}}


def fit_then_forecast(values, split_index, kind="inventory", **settings):
    """Fit once on `values[:split_index]`, through pickled tasks as in a worker, and forecast the rest."""
    forecaster, names, times = (
        Forecaster(kind=kind, **settings),
        np.full(len(values), "a"),
        make_times(kind, len(values)),
    )
    forecaster.update(names[:split_index], times[:split_index], values[:split_index])
    job = forecaster.refits.create_job(np.array([0]))
    assert forecaster.refits.apply_results(job, fit_jobs.run_tasks(pickle.loads(pickle.dumps(job.tasks)))).fitted == 1
    return forecaster.update(names[split_index:], times[split_index:], values[split_index:]), forecaster


def compute_rmse(batch, k=0, horizon=1):
    return np.sqrt(np.mean((batch.value[horizon:] - batch.point[:-horizon, k]) ** 2))


@pytest.mark.parametrize("model", [name for name, spec in MODEL_SPECS.items() if not spec.fuzzy])
def test_every_model_learns_a_cycle_at_each_horizon(model):
    values = np.sin(np.arange(400) * 0.7) + np.random.default_rng(0).normal(0, 0.02, 400)
    batch, _ = fit_then_forecast(values, 300, model=model, horizons=(1, 3), learner={"steps": 80, "lags": 5})
    assert compute_rmse(batch) < 0.15 and compute_rmse(batch, 1, 3) < 0.3  # no-change: 0.48 and 1.2


def test_an_lstm_forecasts_the_chaotic_inventory():
    assert compute_rmse(fit_then_forecast(CHAOTIC_SERIES, 1000, model="lstm", learner={"steps": 600})[0]) < 0.019


def test_a_learner_on_residuals_improves_on_arfima():
    plain, _ = fit_then_forecast(CHAOTIC_SERIES, 1000, model="arfima-garch")
    hybrid, _ = fit_then_forecast(CHAOTIC_SERIES, 1000, model="bpn", learner={"residuals": True})
    assert compute_rmse(hybrid[20:]) < 0.7 * compute_rmse(plain[20:])


def test_an_accurate_learner_gets_most_of_the_weight_in_auto():
    _, forecaster = replay_series("inventory", CHAOTIC_SERIES[:500], nets=True, experts=["arfima", "elm", "fuzzy-elm"])
    assert forecaster.diagnostics()["weight_elm"][0, 0] > 0.9


def test_a_fuzzy_model_publishes_its_centre_and_width_and_its_intervals_still_cover():
    values = 100 + 10 * np.sin(np.arange(1500) * 0.3) + np.random.default_rng(0).normal(0, 0.3, 1500)
    batch, _ = replay_series("inventory", values, model="fuzzy-bpn", learner={"steps": 150})
    spans, late_batch = sliding_window_view(values[1001:], 5), batch[1000:-5]
    assert np.abs(late_batch.point[:, 0] - spans.mean(1)).mean() < 0.6
    assert np.corrcoef(late_batch.width[:, 0], spans.std(1, ddof=1))[0, 1] > 0.9
    assert late_batch.width.mean() == pytest.approx(spans.std(1, ddof=1).mean(), rel=0.05)
    memberships = np.exp(-(((late_batch.value[1:] - late_batch.point[:-1, 0]) / late_batch.width[:-1, 0]) ** 2) / 2)
    np.testing.assert_allclose(late_batch.membership[1:], memberships)
    np.testing.assert_allclose(compute_coverage(batch, values, start=500), [0.68, 0.95, 0.99], atol=0.04)


def test_a_learner_never_rules_out_a_sale():
    random = np.random.default_rng(0)
    values = np.ceil(random.lognormal(1, 1.3, 800)) * (random.random(800) < 0.3)
    batch, _ = replay_series("demand", values, model="random-forest", learner={"trees": 5})
    assert (batch.upper[40:, 0, -1] > 0).all()
    assert compute_coverage(batch, values, start=40)[-1] > 0.975


def test_the_grid_search_selects_the_best_hyperparameters():
    grid = {"learning_rate": [1e-6, 0.02], "units": [1, 8]}
    batch, forecaster = fit_then_forecast(CHAOTIC_SERIES, 1000, model="bpn", learner={"grid": grid, "steps": 100})
    diagnostics = forecaster.diagnostics()
    assert (diagnostics["bpn_learning_rate"][0], diagnostics["bpn_units"][0]) == (0.02, 8)
    expected, _ = fit_then_forecast(CHAOTIC_SERIES, 1000, model="bpn", learner={"units": 8, "steps": 100})
    np.testing.assert_array_equal(batch.point, expected.point)


def test_hyperparameters_are_selected_per_series():
    cycle = np.tile(np.arange(12) == 0, 45) + np.random.default_rng(0).normal(0, 0.01, 540)
    values, forecaster = np.c_[cycle, CHAOTIC_SERIES[:540]], Forecaster(kind="inventory", model="elm", learner=GRID)
    with forecaster.refitting_inline():
        batch = forecaster.update(["a", "b"] * 540, make_times("inventory", 540).repeat(2), values.ravel())
    assert len(set(forecaster.diagnostics()["elm_lags"])) == 2
    for name, column in zip("ab", values.T, strict=True):
        expected, _ = replay_series("inventory", column, model="elm", learner=GRID)
        np.testing.assert_allclose(batch.point[batch.series == name], expected.point, atol=1e-5)


@pytest.mark.parametrize("model", ["fuzzy-lstm", "elm", "random-forest", "arfima-gru"])
def test_a_seed_makes_a_run_repeatable(model):
    runs = [
        fit_then_forecast(CHAOTIC_SERIES[:500], 400, model=model, learner={"seed": seed, "steps": 20})[0]
        for seed in (1, 1, 2)
    ]
    assert runs[0].point.tolist() == runs[1].point.tolist() != runs[2].point.tolist()


@pytest.mark.parametrize("kind", ["price", "inflation", "demand"])
@pytest.mark.parametrize("model", ["ssa-gru", "fuzzy-rf", "fuzzy-elm", "fm-elman"])
def test_flat_series_and_horizons_beyond_the_data_are_usable(model, kind):
    for values in (np.zeros(50), np.full(50, 0.1), make_series(kind, 50)):
        batch, _ = fit_then_forecast(values, 35, kind, model=model, horizons=(1, 60), learner={"steps": 5, "trees": 2})
        assert_usable(batch)
        if not np.ptp(values):
            np.testing.assert_allclose(batch.point, values[0], atol=1e-12)


def test_the_ssa_filters_sum_to_the_series_and_agree_with_a_decomposition():
    values = make_series("inventory", 300)
    groups = values[-22:] @ windowing.build_ssa_filters(values, 10, 13)
    decomposition = ssa.decompose_series(values, 10)
    np.testing.assert_allclose(groups.sum(0), values[-13:])
    np.testing.assert_allclose(
        groups, decomposition.reconstruct(ssa.group_components(decomposition))[:, -13:], atol=1e-8
    )


def make_examples(length):
    values = CHAOTIC_SERIES[:length].astype(np.float32)
    return Examples(sliding_window_view(values[:-1], 4)[..., None].copy(), values[4:, None])


def test_the_flattened_forest_matches_scikit_learn():
    forest, (windows, targets) = Forest(Hyperparameters("forest"), 1, 1), make_examples(300)
    reference = RandomForestRegressor(20, max_leaf_nodes=32, min_samples_leaf=5, max_features=1 / 3, random_state=0)
    test_windows = make_examples(500).windows[300:]
    actual = forest.predict(forest.fit([make_examples(300)])[0], test_windows[None])[0, :, 0]
    np.testing.assert_allclose(
        actual, reference.fit(windows[..., 0], targets[:, 0]).predict(test_windows[..., 0]), atol=1e-6
    )


@pytest.mark.parametrize(("learner", "method"), [(Elm, "elm"), (Forest, "forest")])
def test_an_unknown_target_is_not_learned_as_zero(learner, method):
    windows, targets = make_examples(104).windows, np.full((100, 3), 2, np.float32)
    targets[-1:, 0] = targets[-40:, 1] = targets[:, 2] = np.nan
    model = learner(Hyperparameters(method, lags=4), 1, 3)
    predictions = model.predict(model.fit([Examples(windows, targets)])[0], windows[None])[0]
    np.testing.assert_allclose(predictions, [[2, 2, 0]] * 100, atol=0.01)


def test_results_are_independent_of_chunking_and_padding(monkeypatch):
    net, data = (
        Net(Hyperparameters("gru", lags=4, steps=30, dropout=0.2), 1, 1),
        [make_examples(n) for n in (40, 300, 120)],
    )
    batched = net.fit(data)
    monkeypatch.setattr(
        training, "split_chunks", lambda series, _: [slice(start, start + 1) for start in range(series)]
    )
    for actual, expected in zip(batched, net.fit(data), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_slow_models_get_small_jobs_so_that_workers_meet_their_deadline(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    cases = {}, {"model": "lstm"}, {"model": "ssa-lstm", "learner": {"grid": {"units": [32, 64, 128]}}}
    auto, plain, searched = (Forecaster(kind="price", **case).refits.series_per_job for case in cases)
    assert auto == fit_jobs.SERIES_PER_JOB > plain > searched == 1


def test_a_diverged_warm_start_falls_back_to_a_cold_start():
    net, data = Net(Hyperparameters("bpn", lags=4, steps=20), 1, 1), [make_examples(200)]
    np.testing.assert_array_equal(net.fit(data, np.full((1, net.size), 50, np.float32))[0], net.fit(data)[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": {"units": 0}}, "units: 0 is out of range; give from 1 to 512"),
        ({"learner": {"grid": {"dropout": [0.1, 1.5]}}}, "dropout: 1.5 is out of range"),
        ({"learner": {"grid": {"units": [*range(1, 10)], "lags": [*range(1, 10)]}}}, "over 64 combinations"),
        ({"learner": {"lags": 100, "history": 100}}, "history: it is too short for the lags; give 220 or more"),
        ({"model": "ssa-gru", "learner": {"residuals": True}}, "SSA models cannot learn residuals"),
        ({"inputs": {"fields": ["a", "a"]}}, "fields: list up to 64 names, each once"),
    ],
)
def test_invalid_settings_name_the_key(settings, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(kind="price", **settings)
