"""The columnar batches that pass between connectors, pipelines and the daemon."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TIME = np.dtype("datetime64[us]")
NAT = -(2**63)  # a missing time, as int64
MAX_VALUE = 1e30  # far above real data, and safe to raise to the fourth power

STATUSES = ("warming", "ok", "degraded")
WARMING, OK, DEGRADED = range(3)

# The action of a row of `Ticks`. A heartbeat has only a time; a rescale's value is its factor.
TICK, HEARTBEAT, RESCALE, RESET = range(4)

COVARIATE = "covariate:"  # the name prefix of a covariate's column

_FILL_VALUES = {"O": None, "f": np.nan, "b": False, "i": TICK}  # by the dtype kind of an optional column


@dataclass(frozen=True)
class Ticks:
    """Ticks in arrival order.

    `extra` holds the optional columns that the input has: `id` (str or None), `open`, `high`, `low`
    and `volume` (float, NaN where absent), `out_of_stock` (bool), and `action` (int8, TICK where absent).
    """

    series: Array  # object, holding str
    time: Array  # datetime64[us], UTC
    value: Array  # float64
    extra: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Array | slice) -> Self:
        extra = {name: column[index] for name, column in self.extra.items()}
        return type(self)(self.series[index], self.time[index], self.value[index], extra)

    @property
    def is_tick(self) -> Array:
        """The mask of the rows that are ticks, rather than heartbeats or control records."""
        return self.extra["action"] == TICK if "action" in self.extra else np.ones(len(self), np.bool_)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate `parts`. An optional column that a part lacks is filled from _FILL_VALUES."""
        extra = {
            name: np.concatenate(
                [
                    part.extra.get(name, np.full(len(part), _FILL_VALUES[column.dtype.kind], column.dtype))
                    for part in parts
                ]
            )
            for name, column in {name: column for part in parts for name, column in part.extra.items()}.items()
        }
        series, time, value = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("series", "time", "value")
        )
        return cls(series, time, value, extra)


NO_TICKS = Ticks(np.zeros(0, object), np.zeros(0, TIME), np.zeros(0))


class Reject(NamedTuple):
    """An invalid input record, for the dead-letter sink."""

    reason: str  # one of a few fixed words, so that it can label a metric
    detail: str  # the human-readable cause
    record: str  # the raw record
    position: str = ""  # a line number or an offset, where known


@dataclass(slots=True, kw_only=True)  # not frozen, which would add 10% to the time of a one-tick batch
class Forecasts:
    """One forecast per observation. Axes are [tick], [tick, horizon] and [tick, horizon, level]."""

    index: Array  # of each observation in the input
    series: Array
    time: Array
    value: Array
    epoch: Array  # uint32; changes when a series' numbering restarts
    seq: Array
    version: Array
    status: Array  # indexes STATUSES
    revised: Array
    membership: Array  # NaN until there is a previous forecast
    volatility: Array
    target: Array  # NaT until the step is known
    point: Array
    width: Array  # of the Gaussian membership function, whose centre is `point`
    lower: Array
    upper: Array
    extra: dict[str, Array] = field(default_factory=dict)  # the optional outputs that the settings enable

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Array | slice) -> Self:
        columns = {name: getattr(self, name)[index] for name in _FORECAST_COLUMNS}
        return type(self)(**columns, extra={name: column[index] for name, column in self.extra.items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _FORECAST_COLUMNS}
        extra = {name: np.concatenate([part.extra[name] for part in parts]) for name in parts[0].extra}
        return cls(**columns, extra=extra)


_FORECAST_COLUMNS = [column.name for column in fields(Forecasts) if column.name != "extra"]
