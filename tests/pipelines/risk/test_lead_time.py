"""The coverage of lead time quantiles, pooled over many series."""

import numpy as np
import pytest

from tickcast.pipelines import Forecaster

from ..series import make_times

SERIES_COUNT, LENGTH, WARM_UP = 30, 500, 60
SIMULATORS = {
    "poisson": lambda generator, shape: generator.poisson(50, shape),
    "slow": lambda generator, shape: generator.poisson(2, shape),
    "lumpy": lambda generator, shape: np.ceil(generator.lognormal(1, 1.2, shape)) * (generator.random(shape) < 0.4),
}


@pytest.mark.parametrize(("name", "periods"), [("poisson", 7), ("poisson", 28), ("slow", 28), ("lumpy", 7)])
def test_service_levels_have_their_nominal_coverage(name, periods):
    values = SIMULATORS[name](np.random.default_rng(1), (SERIES_COUNT, LENGTH))
    series = np.repeat(np.arange(SERIES_COUNT).astype(str), LENGTH)
    forecaster = Forecaster(kind="demand", lead_time=periods)
    batch = forecaster.update(series, np.tile(make_times("demand", LENGTH), SERIES_COUNT), values.ravel())
    totals = np.lib.stride_tricks.sliding_window_view(values[:, WARM_UP + 1 :], periods, axis=1).sum(axis=2)
    for level, tolerance in ((0.9, 0.04), (0.95, 0.025), (0.99, 0.009)):
        quantiles = batch.extra[f"lead_time_demand:{level}"].reshape(values.shape)[:, WARM_UP:-periods]
        assert (totals <= quantiles).mean() == pytest.approx(level, abs=tolerance)
