"""Covariates and bar inputs, from ticks to forecasts."""

import msgspec
import numpy as np
import pytest

from tests.pipelines.series import assert_usable, make_series, make_times
from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import Forecasts, Ticks
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

LENGTH = 400
NAMES, DAYS = np.full(LENGTH, "a", object), make_times("price", LENGTH)
SHOCKS = np.random.default_rng(0).normal(size=LENGTH + 1)
RANDOM_WALK = 100 + np.cumsum(SHOCKS[:-1])  # SHOCKS[1:] is each next change


def replay_ticks(ticks, kind="price", model="bpn", batch_count=1, **settings):
    table = {"kind": kind, "model": model, "learner": {"steps": 100, "lags": 2}} | settings
    pipeline = Pipeline(msgspec.convert(table, Settings))
    with pipeline.forecaster.refitting_inline():
        parts = [
            pipeline.process(ticks[indices]).forecasts for indices in np.array_split(np.arange(len(ticks)), batch_count)
        ]
    batch = Forecasts.join(parts)
    assert_usable(batch)
    return batch[batch.series == "a"], pipeline


def compute_relative_error(batch):
    """Return the standard deviation of the last 100 one-step errors, relative to the no-change forecast's."""
    return np.std(batch.value[-100:] - batch.point[-101:-1, 0]) / np.std(np.diff(batch.value[-101:]))


@pytest.mark.parametrize("model", ["bpn", "auto"])
def test_a_field_that_predicts_the_next_change_is_used(model):
    ticks = Ticks(NAMES, DAYS, RANDOM_WALK, {"covariate:predictor": SHOCKS[1:]})
    assert compute_relative_error(replay_ticks(ticks, model=model, inputs={"fields": ["predictor"]})[0]) < 0.3


def test_the_bar_is_used():
    ticks = Ticks(NAMES, DAYS, RANDOM_WALK, {"open": RANDOM_WALK + SHOCKS[1:]})
    assert compute_relative_error(replay_ticks(ticks, model="fm-elman")[0]) < 0.4
    assert compute_relative_error(replay_ticks(ticks, model="fm-elman", inputs={"ohlc": False})[0]) > 0.9


def make_ticks_with_leader(days_ahead):
    leader = 50 + np.cumsum(np.roll(SHOCKS[:-1], -days_ahead))
    return Ticks(np.tile(np.array(["leader", "a"], object), LENGTH), DAYS.repeat(2), np.c_[leader, RANDOM_WALK].ravel())


def test_another_series_is_used_only_once_available():
    inputs = {"series": ["leader"]}
    assert compute_relative_error(replay_ticks(make_ticks_with_leader(2), inputs=inputs)[0]) < 0.3
    assert compute_relative_error(replay_ticks(make_ticks_with_leader(1), inputs=inputs)[0]) > 0.9
    assert (
        compute_relative_error(replay_ticks(make_ticks_with_leader(1), inputs=inputs | {"lag_dates": False})[0]) < 0.3
    )


def test_a_planned_promotion_is_forecast_before_it_starts():
    promotion = 1.0 * (SHOCKS > 0.8)
    sales = np.random.default_rng(1).poisson(5 + 30 * promotion[:-1]) * 1.0
    ticks = Ticks(NAMES, DAYS, sales, {"covariate:promo": promotion[:-1], "covariate:promo+1": promotion[1:]})
    points = replay_ticks(ticks, "demand", inputs={"planned": ["promo"]})[0].point[-100:, 0]
    assert points[promotion[-100:] == 1].mean() == pytest.approx(35, abs=4)
    assert points[promotion[-100:] == 0].mean() == pytest.approx(5, abs=2)


def test_inputs_satisfy_the_model_contract():
    """Gaps and outliers are tolerated. Batch sizes, units and later ticks do not change the forecasts."""
    predictor = SHOCKS[1:].copy()
    predictor[:40], predictor[50::17], predictor[100], predictor[101] = np.nan, np.nan, np.inf, 1e25
    settings = {"model": "elm", "inputs": {"fields": ["predictor"], "ohlc": True, "indicators": True, "screen": True}}

    def compute_points(factor=1.0, batch_count=1, length=LENGTH):
        extra = {"covariate:predictor": predictor / factor, "high": factor * (RANDOM_WALK + np.abs(SHOCKS[:-1]))}
        return (
            replay_ticks(Ticks(NAMES, DAYS, factor * RANDOM_WALK, extra)[:length], batch_count=batch_count, **settings)[
                0
            ].point
            / factor
        )

    np.testing.assert_allclose(compute_points(1e3, 37), compute_points(), atol=1e-4)
    np.testing.assert_allclose(compute_points(length=300), compute_points()[:300], atol=1e-9)


def test_screening_drops_redundant_inputs():
    noise = np.random.default_rng(1).normal(0, 0.1, (4, LENGTH))
    extra = {f"covariate:{i}": SHOCKS[1:] + field_noise for i, field_noise in enumerate(noise)}
    batch, pipeline = replay_ticks(
        Ticks(NAMES, DAYS, RANDOM_WALK, extra), inputs={"fields": list("0123"), "screen": True}
    )
    assert pipeline.forecaster.table.columns["Learned"].fits["bpn"]["transform"]["dropped"][0].sum() == 2
    assert compute_relative_error(batch) < 0.3


@pytest.mark.parametrize("history", [64, 2000])
@pytest.mark.parametrize("is_missing", [False, True])
def test_a_revision_gives_the_same_feature_rows_as_an_on_time_value(history, is_missing):
    length = 1200
    values, predictor = make_series("inventory", length), np.arange(length, dtype=float)
    predictor[-3] = predictor[-4]
    correct_ticks = Ticks(
        np.full(length, "a", object), make_times("inventory", length), values, {"covariate:predictor": predictor}
    )
    incorrect_ticks = correct_ticks[np.delete(np.arange(length), -3) if is_missing else np.arange(length)]
    incorrect_ticks.value[-3] += 0 if is_missing else 500
    inputs, results = {"fields": ["predictor"], "indicators": True}, []
    for parts in ([correct_ticks[1000:]], [incorrect_ticks[1000:], correct_ticks[-3:-2]]):
        _, pipeline = replay_ticks(
            correct_ticks[:1000], "inventory", "elm", inputs=inputs, learner={"history": history}
        )
        latest = [pipeline.process(part).forecasts for part in parts][-1]
        feature_rows = pipeline.forecaster.ensemble.stages[-1].read_history(0)
        results.append((latest.point[-1], feature_rows[:, [0, -1]]))
    assert latest.revised.all()
    np.testing.assert_allclose(results[1][0], results[0][0], rtol=1e-3 if history == 64 else 1e-9)
    np.testing.assert_array_equal(results[1][1], results[0][1])


def test_covariates_without_any_value_are_counted():
    ticks = Ticks(NAMES, DAYS, RANDOM_WALK, {"covariate:predictor": SHOCKS[1:]})
    _, pipeline = replay_ticks(ticks[:50], model="elm", inputs={"fields": ["predictor", "typo"], "series": ["nobody"]})
    assert pipeline.forecaster.diagnostics()["missing_covariates"].tolist() == [2]


def test_an_input_of_the_wrong_length_is_named_in_the_error():
    forecaster = Forecaster(kind="price", model="elm", inputs={"fields": ["predictor"]})
    with pytest.raises(ValueError, match="'predictor' must have one value for each of the 3 ticks"):
        forecaster.update(NAMES[:3], DAYS[:3], RANDOM_WALK[:3], inputs={"predictor": [1.0]})
