import numpy as np
import pytest

from tickcast.pipelines import Forecaster
from tickcast.pipelines.models.volatility import components


def forecast_days(values, **settings):
    days = np.datetime64("2020-01-01") + np.arange(len(values))
    forecaster = Forecaster(**settings)
    with forecaster.refitting_inline(nets=False):
        return forecaster.update(["a"] * len(values), days, values)


@pytest.mark.parametrize("factors", [(1000, 1000), (100, 1e6), (1000, 0.001), (0.001, 0.001)])
@pytest.mark.parametrize(
    ("kind", "model"),
    [("price", "auto"), ("price", "naive"), ("inflation", "auto"), ("inventory", "auto"), ("demand", "auto")],
)
def test_two_consecutive_outliers_widen_the_interval_briefly_and_boundedly(kind, model, factors):
    generator = np.random.default_rng(1)
    values = generator.poisson(50, 400) * 1.0 if kind == "demand" else 100 + generator.normal(size=400).cumsum()
    corrupted = values.copy()
    corrupted[300:302] *= factors
    expected, actual = (forecast_days(series, kind=kind, model=model) for series in (values, corrupted))
    width_ratios = (actual.upper - actual.lower)[:, 0, 1] / (expected.upper - expected.lower)[:, 0, 1]
    for ratios in (width_ratios, actual.volatility / expected.volatility):
        assert ratios[302:].max() < (10 if kind == "price" else 40)
        assert np.median(ratios[350:]) < (4 if kind == "demand" else 2.5)


@pytest.mark.parametrize("seed", range(4))
def test_the_size_regression_stays_bounded_after_large_initial_errors(seed):
    """Errors that stay far below their slow averages push several coefficients against their floors."""
    errors = np.random.default_rng(seed).standard_t(5, 2000)
    errors[:50] *= 10
    state, sizes = np.zeros(1, components.COMPONENTS)[0], []
    for error in errors:
        components.observe_error(state, error)
        sizes.append(components.forecast_size(state, state["sizes"]))
    assert max(sizes[300:]) < 4
