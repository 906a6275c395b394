"""The optional outputs that the settings request, and the horizons that they need."""

import numpy as np

from ..batches import Array
from ..settings import Settings
from .lead_time import LeadTimeDemand
from .protocol import Output
from .shortage import Shortage
from .value_at_risk import TailRisk

_DENSE_HORIZONS = 14  # every horizon up to this is tracked
_SPACING_DIVISOR = 5  # later ones are spaced geometrically, to bound the state


def create_outputs(settings: Settings, horizons: Array) -> list[Output]:
    output_classes = ((settings.risk_level, TailRisk), (settings.below, Shortage), (settings.lead_time, LeadTimeDemand))
    return [output_class(settings, horizons) for setting, output_class in output_classes if setting is not None]


def compute_tracked_horizons(settings: Settings) -> Array:
    """Return the published horizons, 1 for volatility and membership, and intermediate ones for the outputs."""
    max_horizon = settings.lead_time or (1 if settings.below is None else settings.horizons[-1])
    horizons, horizon = {max_horizon, *settings.horizons}, 1
    while horizon < max_horizon:
        horizons.add(horizon)
        horizon += 1 if horizon < _DENSE_HORIZONS else horizon // _SPACING_DIVISOR
    return np.array(sorted(horizons))
