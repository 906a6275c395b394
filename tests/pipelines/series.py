"""Seeded series for tests, and functions that run them through a forecaster."""

import numpy as np

from tickcast.pipelines import Forecaster
from tickcast.pipelines.batches import Forecasts

KINDS = ("price", "inflation", "inventory", "demand")
_TIME_UNITS = {"price": "D", "inflation": "M", "inventory": "W", "demand": "D"}


def make_times(kind, length):
    return (np.datetime64("1990-01-04", _TIME_UNITS[kind]) + np.arange(length)).astype("datetime64[us]")


def simulate_garch_returns(generator, length, persistence=0.97, reaction=0.08):
    """Return Student-t returns whose variance clusters around 1."""
    shocks, returns, variance = generator.standard_t(6, length) / 1.5**0.5, np.empty(length), 1.0
    for t, shock in enumerate(shocks):
        returns[t] = variance**0.5 * shock
        variance = 1 - persistence + reaction * returns[t] ** 2 + (persistence - reaction) * variance
    return returns


def make_series(kind, length, seed=0):
    """Return the values of a typical series of `kind`."""
    generator, t = np.random.default_rng(seed), np.arange(length)
    if kind == "price":
        return 50 * np.exp(np.cumsum(0.01 * simulate_garch_returns(generator, length)))
    if kind == "inflation":
        return 100 * np.exp(np.cumsum(0.003 + 0.004 * np.sin(t * np.pi / 6) + generator.normal(0, 0.002, length)))
    if kind == "inventory":
        return 1000 + 0.5 * t + 200 * np.sin(t * 2 * np.pi / 52.18) + np.cumsum(generator.normal(0, 6, length))
    return generator.poisson(2.0, length) * (generator.random(length) < 0.4) * 1.0


def replay_series(kind, values, times=None, nets=False, **settings):
    """Return one series' forecasts, made with inline refits, and the forecaster."""
    forecaster = Forecaster(kind=kind, **settings)
    with forecaster.refitting_inline(nets):
        times = make_times(kind, len(values)) if times is None else times
        return forecaster.update(np.full(len(values), "a"), times, values), forecaster


def update_in_batches(forecaster, series, times, values, split_indices):
    parts = zip(*(np.split(column, split_indices) for column in (series, times, values)), strict=True)
    return Forecasts.join([forecaster.update(*part) for part in parts])


def compute_coverage(batch, values, k=0, horizon=1, start=0):
    """Return the fraction of outcomes inside each interval of the k-th horizon."""
    outcomes = values[start + horizon :, None]
    return ((batch.lower[start:-horizon, k] <= outcomes) & (outcomes <= batch.upper[start:-horizon, k])).mean(axis=0)


def assert_usable(batch):
    for column in (batch.point, batch.width, batch.lower, batch.upper, batch.volatility):
        assert np.isfinite(column).all()
    assert (batch.width >= 0).all()
    quantiles = np.concatenate([batch.lower[..., ::-1], batch.point[..., None], batch.upper], axis=-1)
    assert (np.diff(quantiles) >= 0).all()
    assert not ((batch.membership < 0) | (batch.membership > 1)).any()
