"""The contract of a model, checked for every entry of MODELS on every kind."""

from functools import cache

import numpy as np
import pytest

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import DEGRADED, OK, WARMING, Forecasts
from tickcast.pipelines.engine import fit_jobs
from tickcast.pipelines.settings.kinds import KINDS
from tickcast.pipelines.settings.models import MODELS

from ..series import assert_usable, make_series, make_times, update_in_batches

LENGTH = 170  # GARCH and the residual net are fitted at 120 observations, and these and the adapter at 150
CHANGE_INDEX = 140  # the look-ahead test alters the values from here on, between those refits
HORIZONS = (1, 3)
SMALL_LEARNER = {"steps": 10, "lags": 4, "units": 4, "trees": 2, "batch": 16}
SCALE_FACTORS = {"small": 1e-4, "large": 1e4}
EXTREME_VALUES = np.random.default_rng(5).choice([np.nan, np.inf, 0.0, -1e25, 1e-25, 7.0, 1e300], LENGTH)
CASES = [
    pytest.param(model, kind, marks=() if model == "auto" else pytest.mark.slow) for model in MODELS for kind in KINDS
]

pytestmark = pytest.mark.parametrize(("model", "kind"), CASES)


def create_forecaster(model, kind):
    return Forecaster(kind=kind, model=model, horizons=HORIZONS, learner=SMALL_LEARNER)


def replay_columns(model, kind, columns, split_indices=()):
    """Replay series with shared timestamps and inline refits. Return the forecasts by series name."""
    series = np.tile(list(columns), LENGTH)
    times = np.repeat(make_times(kind, LENGTH), len(columns))
    values = np.column_stack(list(columns.values())).ravel()
    forecaster = create_forecaster(model, kind)
    with forecaster.refitting_inline():
        batch = update_in_batches(forecaster, series, times, values, list(split_indices))
    return {name: batch[batch.series == name] for name in columns}


@cache
def replay_reference(model, kind):
    return replay_columns(model, kind, {"a": make_series(kind, LENGTH)})["a"]


@cache
def replay_with_other_series(model, kind):
    """Replay the reference series, scaled copies of it and unrelated series together, in random batches."""
    values = make_series(kind, LENGTH)
    columns = {"extreme": EXTREME_VALUES, "a": values, "b": 1e6 * make_series(kind, LENGTH, seed=2)}
    columns |= {name: factor * values for name, factor in SCALE_FACTORS.items()}
    split_indices = np.sort(np.random.default_rng(6).integers(0, len(columns) * LENGTH, 25))
    return replay_columns(model, kind, columns, split_indices)


def assert_forecasts_close(batch, expected, factor=1.0, tolerance=1e-3):
    """`tolerance` is relative to the width, and allows for rounding errors that float32 training amplifies."""
    max_difference = tolerance * expected.width[..., None] + 1e-12
    for name in ("point", "width", "lower", "upper"):
        difference = np.abs(getattr(batch, name) / factor - getattr(expected, name))
        assert (difference.reshape(*max_difference.shape[:2], -1) <= max_difference).all(), name
    for name in ("seq", "version", "status"):
        assert getattr(batch, name).tolist() == getattr(expected, name).tolist(), name


def test_later_values_do_not_change_earlier_forecasts(model, kind):
    values = make_series(kind, LENGTH)
    values[CHANGE_INDEX:] = 3 * make_series(kind, LENGTH, seed=1)[CHANGE_INDEX:]
    batch = replay_columns(model, kind, {"a": values})["a"]
    assert_forecasts_close(batch[:CHANGE_INDEX], replay_reference(model, kind)[:CHANGE_INDEX], tolerance=0)


def test_refit_jobs_match_inline_refits(model, kind):
    """Run the daemon's refit steps at the observation counts at which a backtest refits."""
    forecaster, values, times = create_forecaster(model, kind), make_series(kind, LENGTH), make_times(kind, LENGTH)
    batches, start = [], 0
    while start < LENGTH:
        if start:
            job = forecaster.refits.create_job(np.array([0]))
            forecaster.refits.apply_results(job, fit_jobs.run_tasks(job.tasks))
        span = slice(start, start := int(fit_jobs.compute_next_refit_count(np.array(start))))
        batches.append(forecaster.update(["a"] * len(values[span]), times[span], values[span]))
    assert_forecasts_close(Forecasts.join(batches), replay_reference(model, kind), tolerance=0)


def test_forecasts_are_independent_of_other_series_and_batch_sizes(model, kind):
    forecasts = replay_with_other_series(model, kind)
    assert_forecasts_close(forecasts["a"], replay_reference(model, kind))
    assert len(forecasts["extreme"]) == (np.abs(EXTREME_VALUES) < 1e30).sum()
    assert_usable(forecasts["extreme"])


def test_every_observation_gets_a_usable_forecast(model, kind):
    batch = replay_reference(model, kind)
    assert_usable(batch)
    assert batch.seq.tolist() == list(range(1, LENGTH + 1))
    assert np.isnan(batch.membership[0]) and np.isfinite(batch.membership[1:]).all()
    assert batch.status[0] == WARMING and batch.status[-1] == OK
    assert (batch.version < batch.seq).all()


def test_scaling_the_input_scales_the_output(model, kind):
    for name, factor in SCALE_FACTORS.items():
        assert_forecasts_close(replay_with_other_series(model, kind)[name], replay_reference(model, kind), factor)


def test_a_failed_fit_keeps_the_previous_model(model, kind):
    values, times = make_series(kind, 60), make_times(kind, 60)
    healthy, failing = create_forecaster(model, kind), create_forecaster(model, kind)
    for forecaster in (healthy, failing):
        forecaster.update(["a"] * 40, times[:40], values[:40])
        forecaster.refit()
        forecaster.update(["a"] * 10, times[40:50], values[40:50])
    assert failing.refits.apply_results(failing.refits.create_job(np.array([0])), None).failed == 1
    expected, batch = (forecaster.update(["a"] * 10, times[50:], values[50:]) for forecaster in (healthy, failing))
    assert (batch.status == DEGRADED).all() and (batch.version == 40).all()
    assert batch.point.tolist() == expected.point.tolist()
