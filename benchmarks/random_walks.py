"""An infinite feed of random-walk prices."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from tickcast.pipelines.batches import TIME, Ticks


def generate_random_walks(series_count: int) -> Iterator[Ticks]:
    """Each batch has one tick of every series, a minute after the last."""
    names, rng = np.array([f"s{n}" for n in range(series_count)], object), np.random.default_rng(0)
    prices = np.full(series_count, 100.0)
    for minute in count():
        prices = prices * np.exp(0.001 * rng.standard_normal(series_count))
        yield Ticks(names, np.full(series_count, np.datetime64("2024-01-01T00:00") + minute, TIME), prices.round(4))
