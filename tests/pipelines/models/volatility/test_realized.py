import numpy as np
import pytest

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import Forecasts, Ticks
from tickcast.pipelines.pipeline import Pipeline
from tickcast.pipelines.settings import Settings

BAR_COUNT, STEP_COUNT = 1200, 60
TIMES = np.datetime64("2024-01-01", "us") + np.arange(BAR_COUNT) * np.timedelta64(1, "h")


def simulate_bars(seed):
    """Return each bar's true standard deviation, the price at each of its steps, and its inputs."""
    generator = np.random.default_rng(seed)
    log_deviations = np.zeros(BAR_COUNT)
    for i in range(1, BAR_COUNT):
        log_deviations[i] = 0.95 * log_deviations[i - 1] + 0.15 * generator.normal()
    deviations = 0.005 * np.exp(log_deviations)
    returns = generator.normal(size=(BAR_COUNT, STEP_COUNT)) * deviations[:, None] / STEP_COUNT**0.5
    prices = 100 * np.exp(returns.cumsum()).reshape(returns.shape)
    inputs = {"open": prices[:, 0], "high": prices.max(axis=1), "low": prices.min(axis=1)}
    return deviations, prices, inputs | {"realized_variance": (returns**2).sum(axis=1)}


DEVIATIONS, PRICES, INPUTS = simulate_bars(seed=0)
CLOSES = PRICES[:, -1].copy()


def forecast_bars(bars=None, closes=CLOSES, **settings):
    return Forecaster(kind="price", **settings).update(["a"] * len(closes), TIMES[: len(closes)], closes, inputs=bars)


def compute_qlike(forecasts):
    ratios = (DEVIATIONS[1:] * CLOSES[:-1] / forecasts.volatility[: BAR_COUNT - 1])[100:] ** 2
    return np.mean(ratios - np.log(ratios) - 1)


def process_trades(batch_size, bar_count=BAR_COUNT):
    times = (TIMES[:bar_count, None] + np.arange(STEP_COUNT) * np.timedelta64(1, "m")).ravel()
    ticks = Ticks(np.full(len(times), "a", object), times, PRICES[:bar_count].ravel())
    pipeline = Pipeline(Settings(kind="price", every="1h"))
    results = [pipeline.process(ticks[start : start + batch_size]) for start in range(0, len(ticks), batch_size)]
    return Forecasts.join([result.forecasts for result in (*results, pipeline.finish())])


@pytest.mark.parametrize("names", [("open", "high", "low"), ("high", "low"), ("realized_variance",)])
def test_bar_inputs_improve_the_volatility(names):
    assert compute_qlike(forecast_bars({name: INPUTS[name] for name in names})) < 0.85 * compute_qlike(forecast_bars())


def test_bars_built_from_trades_improve_the_volatility():
    assert compute_qlike(process_trades(PRICES.size)) < 0.8 * compute_qlike(forecast_bars())


def test_bars_built_from_trades_do_not_depend_on_the_batch_size():
    np.testing.assert_array_equal(process_trades(7, 30).volatility, process_trades(5000, 30).volatility)


@pytest.mark.parametrize(
    "inputs",
    [
        {"high": np.full(BAR_COUNT, np.nan), "low": INPUTS["low"]},
        {"high": INPUTS["low"], "low": INPUTS["high"]},
        {"high": INPUTS["high"], "low": np.zeros(BAR_COUNT)},
        {"high": np.full(BAR_COUNT, np.inf), "low": INPUTS["low"], "realized_variance": np.full(BAR_COUNT, -1.0)},
    ],
)
def test_invalid_bars_are_ignored(inputs):
    np.testing.assert_array_equal(forecast_bars(inputs).upper, forecast_bars().upper)


@pytest.mark.parametrize("settings", [{"model": "naive"}, {"inputs": {"ohlc": False}}])
def test_bars_are_ignored_by_named_models_and_when_disabled(settings):
    np.testing.assert_array_equal(forecast_bars(INPUTS, **settings).upper, forecast_bars(**settings).upper)


def test_one_erroneous_high_has_a_bounded_effect():
    highs = INPUTS["high"].copy()
    highs[500] *= 1000
    ratios = forecast_bars(INPUTS | {"high": highs}).volatility / forecast_bars(INPUTS).volatility
    assert ratios.max() < 4
    assert ratios[530:].max() < 1.15


def test_sporadic_bars_give_the_same_forecasts_in_one_batch_and_tick_by_tick():
    count = 150
    has_bar = np.random.default_rng(1).random(count) < 0.8
    inputs = {name: np.where(has_bar, column[:count], np.nan) for name, column in INPUTS.items()}
    forecaster = Forecaster(kind="price")
    actual = [
        forecaster.update(
            ["a"], TIMES[[i]], CLOSES[[i]], inputs={name: inputs[name][[i]] for name in inputs if has_bar[i]}
        ).volatility[0]
        for i in range(count)
    ]
    np.testing.assert_array_equal(actual, forecast_bars(inputs, CLOSES[:count]).volatility)


def test_a_rescaled_series_keeps_its_relative_volatility():
    forecaster, split = Forecaster(kind="price"), 300
    for part, factor in ((slice(split), 1.0), (slice(split, None), 0.5)):
        inputs = {
            name: column[part] * (1 if name == "realized_variance" else factor) for name, column in INPUTS.items()
        }
        actual = forecaster.update(["a"] * len(TIMES[part]), TIMES[part], CLOSES[part] * factor, inputs=inputs)
        forecaster.rescale(np.array(["a"]), 0.5)
    np.testing.assert_allclose(actual.volatility, forecast_bars(INPUTS).volatility[split:] / 2)


def test_a_bar_input_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError, match="'high' must have one value for each of the 1200 ticks"):
        forecast_bars(INPUTS | {"high": [1.0]})
