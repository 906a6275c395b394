"""The protocol of an optional output, and its input."""

from typing import NamedTuple, Protocol

from ..batches import Array
from ..state.protocols import Stage


class ForecastPaths(NamedTuple):
    """A batch's forecasts at every tracked horizon, in stored units."""

    series: Array
    units: Array  # factors from stored units to input units
    point: Array  # before `floor` is applied, so that a path keeps its distance below it
    floor: Array | None  # the least value that each tick's series can take; None for demand
    spread: Array  # before calibration
    width: Array


class Output(Stage, Protocol):
    def update(self, observations: Array, paths: ForecastPaths) -> dict[str, Array]:
        """Return columns for `Forecasts.extra`, in input units."""
