"""Seeded synthetic series for pretraining, in the situations that public data has too few of."""

from collections.abc import Callable

import numpy as np
from dateutil.easter import easter
from numpy.random import Generator
from scipy.signal import lfilter

from ..batches import Array

_DAYS_PER_STEP = {"m": 1 / 1440, "h": 1 / 24, "D": 1.0, "W": 7.0, "M": 30.44}


class _Calendar:
    """A random stretch of time at a NumPy `unit`, with its calendar fields."""

    def __init__(self, random: Generator, unit: str, length: int) -> None:
        first = int(random.uniform(9000, 16000) / _DAYS_PER_STEP[unit])  # from 1994 to 2013
        self.times = (first + np.arange(length)).astype(f"datetime64[{unit}]").astype("datetime64[us]")
        days, months, years = (self.times.astype(f"datetime64[{each}]") for each in "DMY")
        self.length = length
        self.step_days = _DAYS_PER_STEP[unit]
        self.day = days.astype(int)
        self.hour = self.times.astype("datetime64[h]").astype(int) % 24
        self.weekday = (self.day + 3) % 7
        self.month = months.astype(int) % 12
        self.day_of_month = (days - months).astype(int)
        self.day_of_year = (days - years).astype(int)
        self.is_month_end = (days + np.timedelta64(1, "D")).astype(months.dtype) != months
        distinct_years, year_index = np.unique(years.astype(int) + 1970, return_inverse=True)
        self.since_easter = (
            days - np.array([easter(year) for year in distinct_years.tolist()], days.dtype)[year_index]
        ).astype(int)


def _draw_log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _pick(random: Generator, *options: float) -> float:
    return float(random.choice(options))


def _draw_noise(random: Generator, length: int) -> Array:
    """Unit-variance noise with tails from normal to heavy."""
    degrees = random.choice([3.5, 5, 8, 30])
    return random.standard_t(degrees, length) * np.sqrt(1 - 2 / degrees)


def _filter_ar(shocks: Array, persistence: float) -> Array:
    """An AR(1) process with the variance of `shocks`."""
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks)


def _draw_events(random: Generator, length: int, expected_count: float, size: float) -> Array:
    return random.normal(0, size, length) * (random.random(length) < expected_count / length)


def _draw_yearly_shape(random: Generator, calendar: _Calendar, size: float) -> Array:
    angle = 2 * np.pi * calendar.day_of_year / 365.25
    waves = [
        random.normal(0, size / order**1.3) * np.sin(order * angle + random.uniform(0, 7)) for order in range(1, 6)
    ]
    return np.sum(waves, axis=0)


def _draw_daily_shape(random: Generator, calendar: _Calendar, size: float) -> Array:
    """A cycle over the day that drifts, and differs at weekends."""
    angle, shape = 2 * np.pi * calendar.hour / 24, np.zeros(calendar.length)
    weekend_change, drift = random.choice([0.0, 0.3, 0.7]), random.uniform(0.05, 0.5)
    for order in range(1, 7):
        for wave in (np.sin(order * angle), np.cos(order * angle)):
            slow = _filter_ar(random.normal(size=calendar.length), 1 - _draw_log_uniform(random, 0.0005, 0.03))
            amplitude = random.normal() + weekend_change * random.normal() * (calendar.weekday > 4) + drift * slow
            shape += size / order**1.3 * amplitude * wave
    return shape


def _draw_holidays(random: Generator, calendar: _Calendar) -> Array:
    """1 on fixed dates, nth weekdays of a month, and days around Easter."""
    is_holiday = np.isin(calendar.since_easter, [offset for offset in (-2, 0, 1, 39, 50) if random.random() < 0.4])
    for _ in range(random.integers(1, 6)):
        is_holiday |= (calendar.month == random.integers(12)) & (calendar.day_of_month == random.integers(28))
    for _ in range(random.integers(4)):
        is_nth = (calendar.day_of_month // 7 == random.integers(4)) & (calendar.weekday == random.integers(7))
        is_holiday |= (calendar.month == random.integers(12)) & is_nth
    return is_holiday * 1.0


def _draw_yearly_peaks(random: Generator, calendar: _Calendar) -> Array:
    """Log demand that builds up to a date each year and drops after it."""
    peaks = np.zeros(calendar.length)
    for _ in range(random.choice([0, 1, 1, 2, 3])):
        days_before = (random.integers(365) - calendar.day_of_year) % 365
        run_up, height = max(_draw_log_uniform(random, 2, 30), calendar.step_days), _draw_log_uniform(random, 0.15, 1.8)
        sharpness = _pick(random, 1.2, 2, 20)  # from a spike to a plateau
        peaks += height * (
            np.exp(-((days_before / run_up) ** sharpness)) - random.uniform(0, 0.3) * (days_before > 350)
        )
    return peaks


def simulate_demand(random: Generator, calendar: _Calendar) -> Array:
    length, step_days = calendar.length, calendar.step_days
    noise_size = _draw_log_uniform(random, 0.015, 0.35)
    log_mean = random.uniform(-1.5, 9) + np.cumsum(_draw_noise(random, length)) * noise_size * _draw_log_uniform(
        random, 0.01, 0.25
    )
    log_mean += _filter_ar(_draw_noise(random, length), random.uniform(0.3, 0.97)) * noise_size * random.uniform(0, 1.2)
    log_mean += random.normal(0.2, 0.8) * random.choice([0, 0.3, 1, 2]) * np.linspace(0, 1, length)
    log_mean += _draw_yearly_shape(random, calendar, _draw_log_uniform(random, 0.02, 0.5)) + _draw_yearly_peaks(
        random, calendar
    )
    log_mean += np.cumsum(_draw_events(random, length, _pick(random, 0, 1, 3), _pick(random, 0.3, 1.0)))
    factor = np.ones(length)
    if step_days <= 1:
        weekdays = random.normal(0, _draw_log_uniform(random, 0.02, 0.3), 7) + random.choice(
            [0.1, 0.4, 1.2]
        ) * random.normal() * (np.arange(7) > 4)
        log_mean += weekdays[calendar.weekday]
        factor[calendar.weekday == 6] = random.random() > 0.15
        for _ in range(random.integers(3)):
            effect = random.choice([0.0, np.exp(random.normal(0, 0.3)), np.exp(random.normal(0, 0.7))])
            factor *= 1 + (effect - 1) * _draw_holidays(random, calendar)
    if step_days < 1:
        log_mean += _draw_daily_shape(random, calendar, _draw_log_uniform(random, 0.06, 0.8))
    elif step_days <= 7 and random.random() < 0.5:  # paydays and month ends
        log_mean += _draw_log_uniform(random, 0.03, 0.4) * np.exp(
            -(calendar.day_of_month % random.choice([15, 31])) / random.uniform(1, 7)
        )
        log_mean += (
            (random.random() < 0.3) * random.uniform(0, 1.5) * (calendar.is_month_end | (calendar.day_of_month == 0))
        )
    if random.random() < 0.3:  # promotions that nobody announced
        starts = random.random(length) < _draw_log_uniform(random, 0.005, 0.06)
        log_mean += _draw_log_uniform(random, 0.1, 1.0) * (lfilter(np.ones(random.integers(1, 8)), [1], starts) > 0)
    for _ in range(random.choice([0, 0, 0, 0, 1, 2])):  # out of stock for a while
        start = int(random.integers(length))
        factor[start : start + int(_draw_log_uniform(random, 2, 30))] = 0
    if random.random() < 0.2:  # discontinued, and perhaps relaunched
        start = int(length * random.uniform(0.7, 0.95))
        factor[start : start + int(length * random.uniform(0.05, 0.6))] = 0
    log_mean += _draw_noise(random, length) * noise_size + np.abs(
        _draw_events(random, length, _pick(random, 0, 0, 2), 2.0)
    )
    return random.poisson(factor * np.exp(log_mean.clip(-6, 16))) * 1.0


def simulate_power_price(random: Generator, calendar: _Calendar) -> Array:
    """Day-ahead prices: a convex function of a load with daily and weekly cycles, with spikes."""
    length, per_day = calendar.length, round(1 / calendar.step_days)
    turbulence = np.exp(random.uniform(0.1, 0.6) * _filter_ar(random.normal(size=length), 1 - 0.1 / per_day))
    is_day_off = np.maximum((calendar.weekday == 6) + 0.65 * (calendar.weekday == 5), _draw_holidays(random, calendar))
    load = -random.uniform(0.2, 1.5) * is_day_off + np.cumsum(
        random.normal(0, random.uniform(0.02, 0.2), length)
    ) / np.sqrt(per_day)
    load += (
        random.uniform(0.2, 0.9)
        * turbulence
        * _filter_ar(_draw_noise(random, length), 1 - random.uniform(0.25, 0.9) / per_day)
    )
    if per_day > 1:
        load += _draw_daily_shape(random, calendar, random.uniform(0.4, 1.0))
        repeating = lfilter(
            [1], np.r_[1, np.zeros(23), -random.uniform(0.1, 0.6)], _draw_noise(random, length) * turbulence
        )
        load += random.uniform(0.1, 0.5) * _filter_ar(repeating, random.uniform(0.4, 0.9))
    load -= load.mean()
    spikes = lfilter(
        [1], [1, -random.uniform(0.2, 0.7)], np.abs(_draw_events(random, length, length * random.uniform(0, 0.01), 1.0))
    )
    convexity = random.uniform(0.02, 0.35)
    return (
        random.uniform(3, 10)
        + np.expm1(convexity * load.clip(-8, 8)) / convexity
        + spikes * np.exp(load.clip(-3, 2) / 2)
    )


def _draw_returns(random: Generator, length: int) -> Array:
    """Returns whose volatility clusters at two speeds, and rises more after falls."""
    shocks = _draw_noise(random, length)
    leverage = random.choice([0.0, 0.3, 0.6])
    drivers = np.sqrt(1 - leverage**2) * random.normal(size=length) - leverage * np.r_[0, shocks[:-1]]
    log_volatility = 0.35 * _filter_ar(drivers, random.uniform(0.85, 0.98)) + 0.3 * _filter_ar(
        random.normal(size=length), 0.995
    )
    return shocks * np.exp(random.choice([0, 0.7, 1, 1.3]) * log_volatility)


def simulate_random_walk(random: Generator, calendar: _Calendar) -> Array:
    returns = _draw_returns(random, calendar.length) * _draw_log_uniform(random, 0.0005, 0.03)
    return 100 * np.exp(np.cumsum(returns))


def simulate_reverting_price(random: Generator, calendar: _Calendar) -> Array:
    """Like a volatility index or a spread: it jumps up, and decays to a mean that wanders."""
    length = calendar.length
    shocks = _draw_returns(random, length)
    shocks += random.uniform(0, 0.25) * (np.minimum(shocks**2, 16) - 1)
    fast = _filter_ar(shocks, 1 - _draw_log_uniform(random, 0.015, 0.2))
    return 20 * np.exp(random.uniform(0.05, 0.3) * (fast + random.uniform(0, 1.2) * _filter_ar(shocks, 0.995)))


def simulate_stock_level(random: Generator, calendar: _Calendar) -> Array:
    """Stock that sales draw down, and that is topped up at a reorder point, on a schedule, or never."""
    length, mean_sales = calendar.length, _draw_log_uniform(random, 1, 300)
    sales = random.poisson(mean_sales * np.exp(random.uniform(0, 0.4) * _filter_ar(random.normal(size=length), 0.7)))
    cycle = int(_draw_log_uniform(random, 5, 120))
    capacity, reorder_point = np.round(mean_sales * cycle * 1.2), mean_sales * cycle * random.uniform(0, 0.3)
    is_scheduled, restock_chance = random.random() < 0.25, random.choice([1.0, 0.4, 0.1, 0.02])
    levels, level = np.empty(length), capacity
    for t in range(length):
        is_restocked = t % cycle == 0 if is_scheduled else level <= reorder_point and random.random() < restock_chance
        levels[t] = level = capacity if is_restocked else max(level - sales[t], 0)
    return levels


def simulate_storage(random: Generator, calendar: _Calendar) -> Array:
    """A store that fills and drains with the seasons, and returns to its usual level."""
    length, step_years = calendar.length, calendar.step_days / 365
    weather = _filter_ar(_draw_noise(random, length), random.uniform(0.1, 0.85)) * np.exp(
        _draw_yearly_shape(random, calendar, 0.5)
    )
    departure = _filter_ar(weather, np.exp(-step_years / random.uniform(0.3, 3)))
    return 100 * np.exp(
        _draw_yearly_shape(random, calendar, random.uniform(0.03, 0.4)) + random.uniform(0.01, 0.08) * departure
    )


def simulate_price_index(random: Generator, calendar: _Calendar) -> Array:
    """Persistent inflation, from low to runaway, with a season, yearly repricing and one-off jumps."""
    length, size = calendar.length, _draw_log_uniform(random, 0.001, 0.015)
    rate = (
        size
        * random.uniform(0.3, 2)
        * (np.exp(random.uniform(0.2, 0.9) * _filter_ar(_draw_noise(random, length), random.uniform(0.85, 0.99))) - 0.4)
    )
    rate += size * random.choice([0, 0.5, 1.5]) * random.normal(size=12)[calendar.month]
    rate += size * _filter_ar(_draw_returns(random, length), random.uniform(-0.1, 0.5)) + _draw_events(
        random, length, length / 100, 5 * size
    )
    if random.random() < 0.15:
        rate = 0.03 * rate + (calendar.month == random.integers(12)) * 12 * np.abs(_filter_ar(rate, 0.9))
    return 100 * np.exp(np.cumsum(rate.clip(-0.2, 0.3)))


def simulate_yearly_rate(random: Generator, calendar: _Calendar) -> Array:
    index = simulate_price_index(random, calendar)
    return np.r_[np.full(12, np.nan), 100 * (index[12:] / index[:-12] - 1)]


type Simulator = Callable[[Generator, _Calendar], Array]


def simulate_series(random: Generator, simulator: Simulator, unit: str, length: int) -> tuple[Array, Array]:
    """Return times and values. A few series have bad prints, alone or in pairs."""
    calendar = _Calendar(random, unit, length)
    values = simulator(random, calendar)
    if random.random() < 0.06 and simulator is not simulate_random_walk:
        start = int(random.integers(length))
        values[start : start + random.integers(1, 3)] *= random.choice([0.1, 3, 10, 100])
    return calendar.times, values
