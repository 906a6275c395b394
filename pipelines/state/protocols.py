"""The protocols of a forecaster's stages, experts and observers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from ..batches import Array
from ..jit.call_plan import CallPlan
from .columns import Columns
from .window import Window


class Stage(Protocol):
    """A step of the per-tick path. All learned state is in `state`."""

    snapshot_key: str  # a literal that is stored in snapshots: changing it requires a migration
    state: Columns


class Expert(Stage, Protocol):
    """Makes one or more point forecasts per tick and horizon."""

    names: tuple[str, ...]

    def plan_calls(
        self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array, /
    ) -> Array | None:
        """Add a call that learns from each observed value, then fills `out` [name, tick, horizon]. NaN abstains.

        An earlier call of the plan fills `target_times` [tick, horizon], so read it only inside the added call. It is
        datetime64[us], NaT where a time is unknown. It is None during a catch-up, whose `out` is discarded.
        The seasonal expert returns its candidates for the pretrained network; the others return None.
        """

    def clear_rows(self, rows: Array) -> None:
        """Reset the filter state of `rows` but keep their fitted parameters, before the window is replayed."""


@runtime_checkable
class Refittable(Protocol):
    """A stage whose parameters are fitted outside the per-tick path."""

    def create_fit_task(self, rows: Array, window: Window, nets: bool, /) -> Callable[[], Array]:
        """Return a picklable callable that returns one record per row. If `nets` is False, no net is trained."""

    def install_fits(self, rows: Array, fits: Array, /) -> Array:
        """Install the valid `fits`, and return the mask of those."""


@dataclass(slots=True, kw_only=True)
class ForecastBatchView:
    """A batch just forecast, in stored units and for `Forecaster.horizons`, which always begin with 1."""

    index: Array  # of each tick in the forecaster's input
    series: Array
    observations: Array
    seq: Array
    version: Array
    units: Array
    target: Array
    point: Array
    width: Array
    lower: Array
    upper: Array
    drift_indices: list[int]  # the ticks at which the drift detector fired


class Observer(Protocol):
    """Receives a forecaster's batches, without affecting its forecasts."""

    def observe_batch(self, batch: ForecastBatchView, /) -> None:
        """The arrays of `batch` may be overwritten after this call."""

    def expect_reordering(self) -> AbstractContextManager[None]:
        """Inside this block, batches are parts of one input. They keep each series' order, but not the input's."""

    def observe_unfiltered(self, series: Array, rows: Array, times: Array) -> None:
        """Receive the ticks before the threshold filter. Called only if the settings have one."""

    def clear_rows(self, rows: Array) -> None:
        """Called before the state of `rows` is cleared."""
