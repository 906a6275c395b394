"""What the shipped weights are trained on: public data sets, series derived from them, and simulations."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from ..batches import TIME, Array
from ..models.pretrained.examples import Examples
from ..settings import Settings
from ..settings.kinds import Kind
from . import simulation
from .replay import Series, build_examples

KIND_SHARES = {"price": 0.2, "inflation": 0.18, "inventory": 0.22, "demand": 0.4}  # of the training batches
_HELD_OUT_EVERY = 5  # one series in this many, by a hash of its name
_MIN_LENGTH = 20
# Traded prices move together and are nearly random walks, so most patterns in a sample of them would not recur.
_TRADED_SIGNAL_SHARE = 0.25
_MAX_LENGTH = 2400
_MAX_TOTAL_COUNT = 300  # sums of series that are derived from one data set
_GROUP_ROWS = 40_000  # series are replayed in groups of about this size, each with its own horizons

# By the step's upper limit in days: near and far horizons to draw from. The rare farthest ones keep those sane.
_HORIZONS = (
    (0.02, (2, 3, 5, 5), (10, 15, 30, 60, 300)),
    (0.5, (2, 3, 6, 12), (18, 24, 24, 24, 36, 48, 168)),
    (3, (2, 3, 5, 6, 7, 7), (10, 14, 14, 20, 28, 28, 60, 200)),
    (20, (2, 3, 4, 4), (5, 8, 13, 26, 52)),
    (45, (2, 3, 3, 4), (6, 9, 12, 12, 12, 18, 24)),
    (np.inf, (2, 3), (4, 6, 8)),
)

# The simulator, kind, time unit, length and share of rows of each simulated source.
_SIMULATIONS: tuple[tuple[simulation.Simulator, Kind, str, int, float], ...] = (
    (simulation.simulate_demand, "demand", "D", 1800, 7.0),
    (simulation.simulate_demand, "demand", "h", 2000, 1.5),
    (simulation.simulate_demand, "demand", "W", 220, 2.0),
    (simulation.simulate_demand, "demand", "M", 140, 0.5),
    (simulation.simulate_power_price, "price", "h", 2000, 2.0),
    (simulation.simulate_power_price, "price", "D", 900, 0.3),
    (simulation.simulate_random_walk, "price", "D", 1000, 0.7),
    (simulation.simulate_random_walk, "price", "h", 1000, 0.3),
    (simulation.simulate_random_walk, "price", "m", 1000, 0.3),
    (simulation.simulate_random_walk, "price", "W", 600, 0.3),
    (simulation.simulate_random_walk, "inventory", "D", 1500, 0.5),
    (simulation.simulate_random_walk, "inventory", "W", 1200, 0.5),
    (simulation.simulate_random_walk, "inflation", "M", 1000, 0.5),
    (simulation.simulate_reverting_price, "price", "D", 2000, 0.7),
    (simulation.simulate_stock_level, "inventory", "D", 500, 0.7),
    (simulation.simulate_storage, "inventory", "W", 700, 0.7),
    (simulation.simulate_storage, "inventory", "D", 1500, 0.3),
    (simulation.simulate_storage, "inventory", "M", 200, 0.3),
    (simulation.simulate_price_index, "inflation", "M", 300, 0.5),
    (simulation.simulate_yearly_rate, "inflation", "M", 300, 0.3),
)


class DataSet(NamedTuple):
    name: str
    kind: Kind | Literal["other"]
    series: dict[str, Series]


class Source(NamedTuple):
    name: str
    kind: Kind
    series: dict[str, Series]
    size: float = 1.0  # its rows, relative to the limit for an ordinary source
    signal_share: float = 1.0  # of each change that the point is trained on


class Group(NamedTuple):
    """Series that are replayed together."""

    source: str
    is_held_out: bool
    settings: Settings
    series: list[Series]
    signal_share: float

    @property
    def row_count(self) -> int:
        return sum(len(values) for _, values in self.series)

    def build_examples(self) -> Examples:
        refits = zlib.crc32(self.series[0][1].tobytes()) % 2 > 0  # `Forecaster.update` is also used without
        return build_examples(self.settings, self.series, refits, self.signal_share)


def _measure_step_days(series: Series) -> float:
    return float(np.median(np.diff(series[0])) / np.timedelta64(1, "D"))


def _resample(series: Series, unit: str, summary: str) -> Series:
    """One "sum", "mean" or "last" value for each whole period of a NumPy `unit`."""
    periods, starts, counts = np.unique(series[0].astype(f"datetime64[{unit}]"), return_index=True, return_counts=True)
    sums = np.add.reduceat(series[1], starts)
    values = {"sum": sums, "mean": sums / counts, "last": series[1][starts + counts - 1]}[summary]
    return periods[1:-1].astype(TIME), values[1:-1]


def _add_up(all_series: Sequence[Series]) -> Series:
    times, index = np.unique(np.concatenate([times for times, _ in all_series]), return_inverse=True)
    return times, np.bincount(index, np.concatenate([values for _, values in all_series]))


def is_held_out(series_name: str) -> bool:
    return zlib.crc32(series_name.encode()) % _HELD_OUT_EVERY == 0


def derive_sources(data_set: DataSet, random: Generator) -> Iterator[Source]:
    """A data set under each kind that suits it, with its coarser, summed and year-on-year forms."""
    name, kind = data_set.name, data_set.kind
    series = {key: each for key, each in data_set.series.items() if len(each[1]) >= _MIN_LENGTH}
    step_days = _measure_step_days(max(series.values(), key=lambda each: len(each[0])))
    positive = {key: each for key, each in series.items() if each[1].min() >= 0}

    def resample(unit: str, summary: str) -> dict[str, Series]:
        return {key: _resample(each, unit, summary) for key, each in series.items()}

    if kind == "other":
        is_monthly = 20 < step_days < 45
        yield Source(f"{name}:inventory", "inventory", series, 1.5 if is_monthly else 0.5)
        yield Source(f"{name}:demand", "demand", positive, 1.0 if is_monthly or step_days < 0.5 else 0.3)
        other_kind: Kind = "inflation" if step_days > 20 else "price"
        yield Source(f"{name}:{other_kind}", other_kind, series, 0.4)
        return
    size = 2.0 if step_days < 3 or kind in ("inflation", "inventory") else 1.0
    yield Source(name, kind, series, size, _TRADED_SIGNAL_SHARE if kind == "price" and step_days < 3 else 1.0)
    if kind == "inflation":
        rates = {
            key: (times[12:], 100 * (values[12:] / values[:-12] - 1))
            for key, (times, values) in positive.items()
            if values.min() > 0
        }
        yield Source(f"{name}:yearly-rate", "inflation", rates)
    if kind == "price" and 0.5 < step_days < 3:
        yield Source(f"{name}:weekly-mean", "price", resample("W", "mean"), 0.6, 0.7)
        yield Source(f"{name}:weekly-close", "price", resample("W", "last"), 0.2, _TRADED_SIGNAL_SHARE)
    if kind == "inventory" and step_days < 20:
        yield Source(f"{name}:coarser", "inventory", resample("W" if step_days < 3 else "M", "last"), 0.5)
    if kind == "demand" and step_days < 3:
        yield Source(f"{name}:coarser", "demand", resample("D" if step_days < 0.5 else "W", "sum"), 0.7)
    if kind == "demand" and step_days < 0.5:
        yield Source(f"{name}:price", "price", series, 0.4)
    if kind == "demand" and 20 < step_days < 45 and np.mean([each[1].min() > 0 for each in series.values()]) > 0.8:
        yield Source(f"{name}:inventory", "inventory", series, 0.3)
    if kind in ("demand", "inventory") and len(series) > 40:
        totals: dict[str, Series] = {}
        longest = max(len(values) for _, values in series.values())
        # A total has its first member's name, and only members on that side of the split.
        for key in list(series)[:_MAX_TOTAL_COUNT]:
            members = [
                each
                for other, each in series.items()
                if is_held_out(other) == is_held_out(key) and len(each[1]) == longest
            ]
            if len(members) > 8:
                totals[key] = _add_up(
                    [members[j] for j in random.permutation(len(members))[: random.integers(3, min(len(members), 40))]]
                )
        yield Source(f"{name}:totals", kind, totals, 0.6 if step_days < 0.5 else 0.25)


def simulate_sources(random: Generator, row_limit: int) -> Iterator[Source]:
    for simulator, kind, unit, length, size in _SIMULATIONS:
        count = int(size * row_limit / length * _HELD_OUT_EVERY / (_HELD_OUT_EVERY - 1)) + 2
        series = {str(j): simulation.simulate_series(random, simulator, unit, length) for j in range(count)}
        yield Source(
            f"{simulator.__name__}:{unit}:{kind}",
            kind,
            series,
            size,
            float(simulator is not simulation.simulate_random_walk),
        )


def draw_horizons(step_days: float, random: Generator) -> tuple[int, ...]:
    near, far = next((near, far) for limit, near, far in _HORIZONS if step_days < limit)
    return 1, int(random.choice(near)), int(random.choice(far))


def form_groups(source: Source, row_limit: int, random: Generator) -> Iterator[Group]:
    """Sample stretches of the source's series. The held-out ones get a quarter as many rows."""
    for held_out in (False, True):
        stretches = []
        for name, (times, values) in source.series.items():
            if is_held_out(name) == held_out and len(values) >= _MIN_LENGTH:
                ends = range(len(values), _MIN_LENGTH, -_MAX_LENGTH)
                stretches += [
                    (times[max(end - _MAX_LENGTH, 0) : end], values[max(end - _MAX_LENGTH, 0) : end]) for end in ends
                ]
        stretches = [stretches[j] for j in random.permutation(len(stretches))]
        row_counts = np.cumsum([len(values) for _, values in stretches], dtype=int)
        stretches = stretches[: np.searchsorted(row_counts, source.size * row_limit / (4 if held_out else 1)) + 1]
        if stretches:
            group_count = min(max(row_counts[len(stretches) - 1] // _GROUP_ROWS, 1 if held_out else 3), len(stretches))
            for first in range(group_count):
                members = stretches[first::group_count]
                horizons = draw_horizons(_measure_step_days(members[0]), random)
                yield Group(
                    source.name, held_out, Settings(kind=source.kind, horizons=horizons), members, source.signal_share
                )


def compute_shares(groups: Sequence[Group]) -> Array:
    """Each group's chance of being sampled. Within a kind, a source's share grows more slowly than its rows."""
    rows = np.array([group.row_count for group in groups])
    _, sources = np.unique([group.source for group in groups], return_inverse=True)
    shares = rows / np.bincount(sources, rows)[sources] ** 0.3
    for kind, kind_share in KIND_SHARES.items():
        is_of_kind = np.array([group.settings.kind == kind for group in groups])
        shares[is_of_kind] *= kind_share / shares[is_of_kind].sum()
    return shares
