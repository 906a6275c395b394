import copy
import doctest
from dataclasses import fields

import numpy as np
import pytest

from tickcast.pipelines import Forecaster
from tickcast.pipelines import forecaster as forecaster_module
from tickcast.pipelines.batches import DEGRADED, OK, WARMING, Forecasts
from tickcast.pipelines.engine import fit_jobs

from .series import KINDS, assert_usable, make_series, make_times, replay_series


def update_span(forecaster, values, span, kind="inventory"):
    return forecaster.update(["a"] * len(values[span]), make_times(kind, len(values))[span], values[span])


def test_the_docstring_runs():
    assert doctest.testmod(forecaster_module) == (0, 3)


def test_update_never_fits_and_refit_skips_series_with_nothing_new():
    forecaster, values = Forecaster(kind="inventory"), make_series("inventory", 61)
    assert (update_span(forecaster, values, slice(60)).status == WARMING).all()
    assert (forecaster.refit().fitted, forecaster.refit().fitted) == (1, 0)
    batch = update_span(forecaster, values, slice(60, None))
    assert (batch.status[0], batch.version[0]) == (OK, 60)


def test_missing_values_are_skipped_and_never_read_as_zero():
    times = make_times("price", 5)
    times[3] = "NaT"
    batch = Forecaster(kind="price").update(["a"] * 5, times, [10, np.nan, np.inf, 11, 12])
    assert (batch.index.tolist(), batch.seq.tolist()) == ([0, 4], [1, 2])


def assert_same_forecasts(batch, expected):
    for column in {column.name for column in fields(batch)} - {"index"}:
        np.testing.assert_equal(getattr(batch, column), getattr(expected, column), column)


@pytest.mark.parametrize("kind", KINDS)
def test_single_ticks_match_one_batch_while_the_table_grows(kind):
    """Their calls and arrays are reused, which must not leak state or modify an earlier result."""
    generator, incremental, batched = (
        np.random.default_rng(0),
        *(Forecaster(kind=kind, horizons=(1, 3)) for _ in range(2)),
    )
    series = generator.integers(0, 1 + np.arange(200) // 30)
    times, values = make_times(kind, 200), make_series(kind, 200)
    times[series == 0] = make_times(kind, (series == 0).sum())  # the others have no regular step
    ticks = series.astype(str), times, values
    parts = [incremental.update(*(column[i : i + 1] for column in ticks)) for i in range(200)]
    assert_same_forecasts(Forecasts.join(parts), batched.update(*ticks))


def test_a_deep_copy_is_independent():
    forecaster, values = Forecaster(kind="inventory"), make_series("inventory", 20)
    update_span(forecaster, values, slice(10))
    duplicate = copy.deepcopy(forecaster)
    assert_same_forecasts(
        update_span(duplicate, values, slice(10, None)), update_span(forecaster, values, slice(10, None))
    )


def test_inputs_may_be_strided_or_read_only_and_may_change_after_the_call():
    times, values = make_times("price", 6), make_series("price", 6)
    times.flags.writeable = False
    batch = Forecaster(kind="price").update(["a"] * 3, times[::2], values[::2])
    expected = Forecaster(kind="price").update(["a"] * 3, times[::2].copy(), values[::2].copy())
    values[:] = 0
    assert_same_forecasts(batch, expected)


def test_an_empty_batch():
    assert Forecaster(kind="price", horizons=(2, 5)).update([], [], []).lower.shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "weather"}, "kind"),
        ({"kind": "price", "horizons": (5, 1)}, "horizons: list"),
        ({"kind": "price", "horizons": (0,)}, "horizons: list"),
        ({"kind": "price", "levels": (95,)}, "levels: list"),
        ({"kind": "price", "model": "prophet"}, "model: 'prophet' is unknown"),
        ({"kind": "price", "lead_time": 3}, 'lead_time: only kind "demand"'),
        ({"kind": "price", "horizon": 3}, "unknown field `horizon`"),
    ],
)
def test_an_error_names_the_invalid_setting(settings, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(**settings)


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="one length"):
        Forecaster(kind="price").update(["a"], make_times("price", 2), [1, 2])


def test_an_asynchronous_fit_replays_the_ticks_that_arrived_during_its_job():
    values = make_series("inventory", 300)
    synchronous, asynchronous = (Forecaster(kind="inventory", model="arfima-lstm") for _ in range(2))
    for forecaster in (synchronous, asynchronous):
        update_span(forecaster, values, slice(200))
    synchronous.refit()
    job = asynchronous.refits.create_job(np.array([0]))
    for forecaster in (synchronous, asynchronous):
        update_span(forecaster, values, slice(200, 280))
    asynchronous.refits.apply_results(job, fit_jobs.run_tasks(job.tasks))
    expected, batch = (update_span(forecaster, values, slice(280, None)) for forecaster in (synchronous, asynchronous))
    assert batch.point == pytest.approx(expected.point, rel=1e-12)
    assert (batch.version == 200).all()


def test_a_fit_that_is_not_finite_is_refused():
    forecaster, values = Forecaster(kind="inventory", model="arfima-garch"), make_series("inventory", 100)
    update_span(forecaster, values, slice(90))
    job = forecaster.refits.create_job(np.array([0]))
    results = fit_jobs.run_tasks(job.tasks)
    results[0]["parameters"]["d"] = np.nan
    assert forecaster.refits.apply_results(job, results).failed == 1
    batch = update_span(forecaster, values, slice(90, None))
    assert (batch.status == DEGRADED).all()
    assert batch.point[:, 0].tolist() == values[90:].tolist()


def test_a_fit_is_discarded_if_its_series_was_reset_during_the_job():
    forecaster, values = Forecaster(kind="inventory"), make_series("inventory", 100)
    before = update_span(forecaster, values, slice(90))
    job = forecaster.refits.create_job(np.array([0]))
    forecaster.reset(np.array(["a"]))
    assert forecaster.refits.apply_results(job, fit_jobs.run_tasks(job.tasks)).fitted == 0
    batch = update_span(forecaster, values, slice(90))
    assert batch.epoch[0] != before.epoch[0]
    assert batch.upper.tolist() == before.upper.tolist()


def test_a_split_changes_nothing_but_the_units():
    values, forecaster = make_series("price", 200), Forecaster(kind="price")
    update_span(forecaster, values, slice(100), "price")
    forecaster.rescale(np.array(["a"]), 0.1)
    expected = update_span(Forecaster(kind="price"), values, slice(None), "price")[100:]
    assert update_span(forecaster, values / 10, slice(100, None), "price").upper == pytest.approx(expected.upper / 10)


def test_the_experts_of_auto_are_configurable():
    batch, forecaster = replay_series("price", make_series("price", 100), experts=("regression",))
    assert_usable(batch)
    assert {name for name in forecaster.diagnostics() if name.startswith("weight_")} == {
        "weight_naive",
        "weight_regression",
    }
