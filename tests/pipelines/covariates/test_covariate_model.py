"""Covariates in model `auto`, from ticks to forecasts."""

import msgspec
import numpy as np
import pytest

from tests.pipelines.series import assert_usable, compute_coverage
from tickcast.pipelines.batches import COVARIATE, TIME, Forecasts, Ticks
from tickcast.pipelines.partitions.serialization import export_pipeline, restore_pipeline
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

LENGTH, HORIZONS = 420, (1, 7)
DAYS = np.arange(LENGTH)
GENERATOR = np.random.default_rng(0)
NOISE, SHOCKS = GENERATOR.normal(size=(2, LENGTH))
PROMO = 1.0 * (GENERATOR.random(LENGTH) < 0.2)
IS_OPEN = 1.0 * ((DAYS % 7 < 6) & (GENERATOR.random(LENGTH) > 0.04))
PRICE = (10 + DAYS / 300) * np.where(GENERATOR.random(LENGTH) < 0.3, GENERATOR.uniform(0.6, 0.9, LENGTH), 1)
BASE_DEMAND = 100 * np.array([1.2, 1, 0.9, 0.9, 1.1, 1.3, 0.8])[DAYS % 7]
STORE_PLANS = {"promo": PROMO, "is_open": IS_OPEN}
STORE_MEAN = BASE_DEMAND * (1 + PROMO) * IS_OPEN
STORE_SALES = 1.0 * GENERATOR.poisson(STORE_MEAN)


def make_ticks(values, planned=(), fields=(), name="a"):
    columns = dict(fields)
    for key, plan in dict(planned).items():
        columns |= {key: plan} | {f"{key}+{h}": np.r_[plan[h:], np.full(h, np.nan)] for h in HORIZONS}
    times = (np.datetime64("2024-01-01") + np.arange(len(values))).astype(TIME)
    extra = {COVARIATE + key: column for key, column in columns.items()}
    return Ticks(np.full(len(values), name, object), times, values.copy(), extra)


def make_pipeline(kind, planned=(), fields=(), **settings):
    inputs = {"planned": list(planned), "fields": list(fields)}
    return Pipeline(msgspec.convert({"kind": kind, "horizons": HORIZONS, "inputs": inputs} | settings, Settings))


def replay_ticks(pipeline, ticks, batch_count=1):
    with pipeline.forecaster.refitting_inline(nets=False):
        batches = np.array_split(np.arange(len(ticks)), batch_count)
        forecasts = Forecasts.join([pipeline.process(ticks[indices]).forecasts for indices in batches])
    assert_usable(forecasts)
    return forecasts


def forecast_values(kind, values, planned=(), fields=(), **settings):
    return replay_ticks(make_pipeline(kind, planned, fields, **settings), make_ticks(values, planned, fields))


def compute_rmse(forecasts, expected, k=0, start=150, stop=LENGTH):
    horizon = HORIZONS[k]
    return np.sqrt(np.mean((expected[start + horizon : stop] - forecasts.point[start : stop - horizon, k]) ** 2))


@pytest.mark.parametrize("k", range(len(HORIZONS)))
@pytest.mark.parametrize(
    ("factor", "plans"),
    [
        ((1 + PROMO) * IS_OPEN, STORE_PLANS),
        ((1 + 4 * PROMO) * IS_OPEN, {"promo": np.where(PROMO, 1, np.nan), "holiday": 1 - IS_OPEN}),
        ((PRICE / 10) ** -2, {"price": PRICE}),
    ],
)
def test_demand_follows_its_plan_within_two_months(factor, plans, k):
    """The reference knows the factor: it forecasts demand without it, and is then multiplied by it."""
    base_sales = BASE_DEMAND * np.exp(0.1 * NOISE)
    sales, reference = base_sales * factor, forecast_values("demand", base_sales)
    reference.point[:, k] *= np.roll(factor, -HORIZONS[k])
    forecasts = forecast_values("demand", sales, plans)
    for start, stop, max_ratio in ((60, 150, 1.3), (150, LENGTH, 1.12)):
        rmse, reference_rmse = (compute_rmse(batch, sales, k, start, stop) for batch in (forecasts, reference))
        assert rmse < max_ratio * reference_rmse


def test_a_closure_is_forecast_as_zero_and_open_days_keep_their_coverage():
    forecasts = forecast_values("demand", STORE_SALES, STORE_PLANS)
    for k, horizon in enumerate(HORIZONS):
        made, is_open = forecasts[30:-horizon], IS_OPEN[30 + horizon :] == 1
        outcomes = STORE_SALES[30 + horizon :, None]
        assert not made.upper[~is_open, k].any()
        is_covered = (made.lower[:, k] <= outcomes) & (outcomes <= made.upper[:, k])
        assert (abs(is_covered[is_open].mean(axis=0) - [0.68, 0.95, 0.99]) < [0.08, 0.035, 0.02]).all()


def test_bounds_are_whole_lots_unless_held_at_the_point():
    forecasts = forecast_values("demand", 6.0 * np.random.default_rng(1).poisson(2 + 6 * PROMO), {"promo": PROMO})[50:]
    for bounds in (forecasts.lower, forecasts.upper):
        assert ((bounds % 6 == 0) | (bounds == forecasts.point[..., None])).all()


def test_sales_on_closed_days_end_the_closure():
    sales = np.where(DAYS < 300, STORE_SALES, BASE_DEMAND * (1 + PROMO))
    points = forecast_values("demand", sales, STORE_PLANS).point[330:-1, 0]
    assert points[IS_OPEN[331:] == 0].min() > 20


def test_a_gap_in_a_price_or_in_opening_days_is_not_read_as_zero():
    sales, plans = BASE_DEMAND * IS_OPEN * (PRICE / 10) ** -2, {"price": PRICE.copy(), "is_open": IS_OPEN.copy()}
    plans["price"][400:] = plans["is_open"][400:] = np.nan
    points = forecast_values("demand", sales[:400], {key: plan[:400] for key, plan in plans.items()}).point[-1]
    np.testing.assert_allclose(points, BASE_DEMAND[[400, 406]] * (PRICE[399] / 10) ** -2, rtol=0.25)


def test_out_of_stock_periods_do_not_shift_the_plan():
    ticks = make_ticks(STORE_SALES, STORE_PLANS)
    ticks.extra["out_of_stock"] = DAYS % 31 == 30
    forecasts = replay_ticks(make_pipeline("demand", STORE_PLANS), ticks)
    np.testing.assert_array_equal(forecasts.point[40:-7, 1] > 0, IS_OPEN[47:] == 1)


def test_lead_time_demand_counts_the_planned_periods():
    forecasts = forecast_values("demand", STORE_SALES, STORE_PLANS, lead_time=7)
    expected = np.convolve(STORE_MEAN, np.ones(7), "valid")[151:]
    errors = forecasts.extra["lead_time_demand:0.5"][150:-7] - expected
    assert np.sqrt(np.mean(errors**2)) < 0.4 * expected.std()


@pytest.mark.parametrize("kind", ["price", "inflation", "inventory"])
@pytest.mark.parametrize("effect", [3 * SHOCKS, 3 * SHOCKS.cumsum()], ids=["level", "changes"])
def test_a_planned_effect_leaves_only_the_noise_and_narrows_the_intervals(kind, effect):
    values = 1000 + NOISE.cumsum() + effect
    forecasts = forecast_values(kind, values, {"driver": SHOCKS})
    assert compute_rmse(forecasts, values) < 1.25
    assert np.median(forecasts.width[150:, 0]) < 1.3
    assert (abs(compute_coverage(forecasts, values, start=150) - [0.68, 0.95, 0.99]) < [0.1, 0.04, 0.02]).all()


@pytest.mark.parametrize("kind", ["price", "inventory", "demand"])
def test_irrelevant_covariates_cost_under_one_percent(kind):
    values = BASE_DEMAND * np.exp(0.1 * NOISE) if kind == "demand" else 1000 + NOISE.cumsum()
    with_covariates = forecast_values(kind, values, {"promo": PROMO, "price": PRICE}, {"walk": SHOCKS.cumsum()})
    without = forecast_values(kind, values)
    for k in range(len(HORIZONS)):
        assert compute_rmse(with_covariates, values, k, start=10) < 1.01 * compute_rmse(without, values, k, start=10)


def test_diagnostics_show_which_covariates_have_an_effect():
    fields = {"noise": NOISE, "absent": np.full(LENGTH, np.nan)}
    pipeline = make_pipeline("demand", STORE_PLANS, fields)
    origin = np.flatnonzero((PROMO * IS_OPEN)[1:])[-1]
    replay_ticks(pipeline, make_ticks(STORE_SALES, STORE_PLANS, fields)[: origin + 1])
    diagnostics = pipeline.forecaster.diagnostics()
    assert diagnostics["effect:promo"][0, 0] == pytest.approx(BASE_DEMAND[origin + 1] * (2 - 2**0.2), rel=0.2)
    assert diagnostics["rms_effect:is_open"].min() > 20
    assert diagnostics["rms_effect:noise"].max() < 1
    assert diagnostics["missing_covariates"].tolist() == [1]
    assert not pipeline.forecaster.settings.learners


@pytest.mark.parametrize("kind", ["inventory", "demand"])
def test_forecasts_are_causal_scale_equivariant_and_independent_of_batches_and_neighbours(kind):
    field = SHOCKS.copy()
    field[:40], field[50::17], field[100], field[101] = np.nan, np.nan, np.inf, 1e25

    def forecast_quantiles(scale=1.0, batch_count=1, length=LENGTH, has_neighbour=False):
        plans = {key: plan / scale for key, plan in STORE_PLANS.items()}
        ticks = make_ticks(scale * STORE_SALES, plans, {"field": field / scale})[:length]
        if has_neighbour:
            ticks = Ticks.join([make_ticks(BASE_DEMAND, dict.fromkeys(plans, PRICE), name="b"), ticks])
            ticks = ticks[np.argsort(ticks.time, kind="stable")]
        forecasts = replay_ticks(make_pipeline(kind, plans, ["field"]), ticks, batch_count)
        forecasts = forecasts[forecasts.series == "a"]
        return np.concatenate([forecasts.point[..., None], forecasts.lower, forecasts.upper], axis=-1) / scale

    expected = forecast_quantiles()
    np.testing.assert_allclose(forecast_quantiles(length=300), expected[:300], atol=1e-6)
    np.testing.assert_allclose(forecast_quantiles(batch_count=97, has_neighbour=True), expected, atol=1e-6)
    np.testing.assert_allclose(forecast_quantiles(scale=1024.0), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_extreme_values_give_usable_forecasts(seed):
    generator = np.random.default_rng(seed)
    choices = np.array([0, 0, 1, 1, -1, 1e-30, 1e30, -1e30, 5, np.nan])
    first, second, field, values = (
        generator.choice(generator.choice(choices[: len(choices) - is_value], 4), 200) for is_value in (0, 0, 0, 1)
    )
    kind = "demand" if seed % 3 else "price"
    forecasts = forecast_values(kind, abs(values), {"first": first, "second": second}, {"field": field})
    assert len(forecasts) == len(values)
    assert kind != "demand" or forecasts.lower.min() >= 0


def test_a_revision_is_adjusted_for_the_plan_of_its_own_period():
    ticks, index = make_ticks(STORE_SALES, STORE_PLANS)[:400], np.flatnonzero((PROMO * IS_OPEN)[:398])[-1]
    wrong = ticks[np.arange(400)]
    wrong.value[index] *= 1.5
    expected_pipeline, pipeline = (make_pipeline("demand", STORE_PLANS) for _ in range(2))
    expected = replay_ticks(expected_pipeline, ticks)
    replay_ticks(pipeline, wrong)
    revised = pipeline.process(ticks[index : index + 1]).forecasts
    assert revised.revised.all()
    np.testing.assert_allclose(revised.point[-1], expected.point[-1], rtol=0.03)
    actual_state, expected_state = (
        item.forecaster.table.columns["DemandFactor"] for item in (pipeline, expected_pipeline)
    )
    np.testing.assert_allclose(actual_state.adjusted_values[0], expected_state.adjusted_values[0], rtol=0.05)
    np.testing.assert_array_equal(pipeline.forecaster.window.get_values(np.array([0]))[0], STORE_SALES[:400])


@pytest.mark.parametrize(
    ("old_settings", "is_rebuilt"), [({}, False), ({"levels": [0.9]}, True), ({"experts": ["naive", "elm"]}, True)]
)
def test_covariates_survive_a_restore_and_a_rebuild(old_settings, is_rebuilt):
    ticks = make_ticks(STORE_SALES, STORE_PLANS)
    old, new = make_pipeline("demand", STORE_PLANS, **old_settings), make_pipeline("demand", STORE_PLANS)
    replay_ticks(old, ticks[:400])
    assert restore_pipeline(new, export_pipeline(old), same_settings=not old_settings) == is_rebuilt
    points = new.process(ticks[400:410]).forecasts.point
    np.testing.assert_allclose(points[:, 0], STORE_MEAN[401:411], rtol=0.15)
    if not is_rebuilt:
        np.testing.assert_array_equal(points, old.process(ticks[400:410]).forecasts.point)


def test_covariates_that_are_added_to_a_running_stream_are_learned_within_two_months():
    mean, plans = BASE_DEMAND * IS_OPEN * (PRICE / 10) ** -2, {"price": PRICE, "is_open": IS_OPEN}
    ticks = make_ticks(mean * np.exp(0.1 * NOISE), plans)
    old, new = make_pipeline("demand"), make_pipeline("demand", plans)
    replay_ticks(old, ticks[:280])
    assert restore_pipeline(new, export_pipeline(old), same_settings=False)
    points = replay_ticks(new, ticks[280:]).point[:-1, 0]
    assert not points[21:][IS_OPEN[302:] == 0].any()
    points_without = replay_ticks(old, ticks[280:]).point[:-1, 0]
    assert np.std(points[60:] - mean[341:]) < 0.6 * np.std(points_without[60:] - mean[341:])
