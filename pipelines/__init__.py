"""The statistics: arrays in, arrays out. No I/O, clock, threads or config files."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .forecaster import Forecaster

__all__ = ["Forecaster"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `tickcast --help` and `check` do not load numba.
    if name == "Forecaster":
        from .forecaster import Forecaster

        return Forecaster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
