"""The covariate stages, which run before and after the other stages of model `auto`."""

from typing import NamedTuple

import numpy as np

from ..batches import Array
from ..jit.call_plan import CallPlan
from ..models.features.buffer import FeatureBuffer
from ..models.features.channels import Channels
from ..settings import Settings
from ..state.protocols import Stage
from ..state.window import DerivedWindow, Window
from .correction import ErrorCorrection
from .demand_factor import DemandFactor, Factors
from .demand_scaling import DemandScaling
from .effects import CovariateEffects
from .tracker import CovariateTracker, Readings


class Adjustment(NamedTuple):
    """What the calls before the experts pass on to the experts, and to the calls after the intervals."""

    inputs: Array  # [tick, channel], which the caller fills before each run
    readings: Readings
    factors: Factors


class CovariateModel:
    def __init__(self, settings: Settings, horizons: Array, window: Window, buffer: FeatureBuffer | None) -> None:
        """`buffer` is that of the ensemble's learners, if it has any. They then store the covariates."""
        channels, planned_count = Channels(settings, horizons), len(settings.inputs.planned)
        self._channel_count = channels.count
        self._owns_buffer = buffer is None
        self.feature_buffer = buffer or FeatureBuffer(channels, settings.learner.history, keeps_plan_gaps=True)
        self._tracker = CovariateTracker(settings, horizons, channels)
        self._correction = ErrorCorrection(settings, horizons, self._tracker.feature_owners)
        self._effects = CovariateEffects(self._tracker.names, len(horizons))
        self._factor = DemandFactor(planned_count) if planned_count and settings.traits.is_flow else None
        self._scaling = DemandScaling() if settings.traits.is_flow else None
        self.window = DerivedWindow(window, self._factor.state, "adjusted_values") if self._factor else window
        self.stages: list[Stage] = [self._tracker, self._correction, self._correction.calibration, self._effects]
        self.stages += filter(None, (self._factor, self._scaling, self.feature_buffer if self._owns_buffer else None))

    def plan_adjustment(self, calls: CallPlan, observations: Array) -> Adjustment:
        """Add the calls that read the covariates, and take their effect out of demand."""
        inputs = np.empty((len(observations), self._channel_count))
        if self._owns_buffer:
            self.feature_buffer.plan_calls(calls, observations, inputs)
        return self._plan_factors(calls, observations, inputs)

    def plan_correction(
        self, calls: CallPlan, observations: Array, adjustment: Adjustment, forecast: tuple[Array, Array, Array, Array]
    ) -> None:
        """Add the calls that put the covariates' effects into `forecast`: its point, width, lower and upper bounds."""
        _, scored_observations, factors, own_factors = adjustment.factors
        shifts = self._correction.plan_calls(calls, scored_observations, adjustment.readings.features, *forecast)
        self._effects.plan_calls(calls, observations, forecast[0], shifts, factors, own_factors)
        if self._scaling:
            self._scaling.plan_calls(calls, observations, factors, *forecast)

    def refilter(self, rows: Array, history: Array) -> Array:
        """After the window was edited: return `history`, its observations of `rows`, as the experts should see it."""
        self.feature_buffer.apply_revision(history)
        if not self._factor:
            return history
        inputs = np.full((len(history), self._channel_count), np.nan)
        for row in rows.tolist():
            indices, stored = np.flatnonzero(history["row"] == row), self.feature_buffer.read_history(row)
            inputs[indices[-len(stored) :]] = stored[-len(indices) :]
        self._tracker.state.clear_rows(rows)
        self._factor.state.clear_rows(rows)
        adjustment = self._plan_factors(calls := CallPlan(), history, inputs)
        calls.run()
        return adjustment.factors.observations

    def get_diagnostics(self, rows: Array, horizons: slice | Array, units: Array) -> dict[str, Array]:
        return self._effects.get_diagnostics(rows, horizons, units) | {
            "missing_covariates": self._tracker.count_missing(rows)
        }

    def _plan_factors(self, calls: CallPlan, observations: Array, inputs: Array) -> Adjustment:
        readings = self._tracker.plan_calls(calls, observations, inputs)
        if self._factor:
            return Adjustment(inputs, readings, self._factor.plan_calls(calls, observations, readings))
        shape = readings.targets.shape[:2]
        return Adjustment(inputs, readings, Factors(observations, observations, np.ones(shape), np.ones((*shape, 0))))
