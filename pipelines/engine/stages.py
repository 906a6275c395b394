"""The stages that process every observation, in their order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..batches import TIME, Array, Forecasts
from ..calendars.seasonal_index import SeasonalIndex
from ..covariates.model import CovariateModel
from ..diagnostics.drift import Drift
from ..diagnostics.residuals import ResidualTests
from ..diagnostics.scores import Scores
from ..diagnostics.window_tests import WindowTests
from ..intervals.blend import Blend
from ..intervals.calibration import Calibration
from ..intervals.constraints import ForecastConstraints
from ..intervals.demand import DemandIntervals
from ..jit.call_plan import CallPlan
from ..models.experts.ensemble import Ensemble
from ..models.pretrained.network import PretrainedNetwork, Trace
from ..models.volatility.conditional import Volatility
from ..models.volatility.realized import RealizedVolatility
from ..risk import outputs as risk
from ..risk.protocol import ForecastPaths
from ..risk.value_at_risk import TailRisk
from ..settings import Settings
from ..state.identity import Identity
from ..state.observations import OBSERVATION
from ..state.protocols import ForecastBatchView, Observer
from ..state.series_table import SeriesTable
from ..state.window import Window
from .adapter_refits import AdapterRefits
from .input_batch import InputBatch
from .refits import RefitCoordinator

# Up to this many ticks, reusing a plan and copying its outputs is faster than allocating a new one.
_MAX_CACHED_BATCH_SIZE = 16


@dataclass(slots=True, kw_only=True)
class _BatchPlan:
    """The stages' calls for one batch size, with the arrays that they read and write."""

    calls: CallPlan
    observations: Array
    features: list[Array]  # each is filled with the ticks' inputs [tick, channel] before a run
    bars: Array | None
    spread: Array
    detect_drift: Callable[[], list[int]]
    target: Array
    point: Array
    unfloored_point: Array
    floor: Array | None
    calibrated_width: Array
    learned_width: Array | None  # from a fuzzy learner; published instead of `calibrated_width`
    lower: Array
    upper: Array
    membership: Array
    epoch: Array
    version: Array
    status: Array


class StageChain:
    def __init__(self, settings: Settings, table: SeriesTable, identity: Identity) -> None:
        self._table = table
        self._identity = identity
        self._is_filtered = settings.is_filtered
        horizons = risk.compute_tracked_horizons(settings)
        self.horizons = horizons
        published_indices = np.searchsorted(horizons, settings.horizons)
        self._published_horizons = slice(None) if len(published_indices) == len(horizons) else published_indices
        self.drift_events = 0

        attach_stage = table.attach_stage
        self.window = attach_stage(Window(), kept_on_rebuild=True)
        self.seasonal_index = attach_stage(SeasonalIndex(settings, horizons), kept_on_rebuild=True)
        self.ensemble = Ensemble(settings, horizons)
        self.feature_buffer = self.ensemble.feature_buffer
        self._covariates = None
        if settings.has_covariate_model:
            self._covariates = CovariateModel(settings, horizons, self.window, self.feature_buffer)
            self.feature_buffer = self._covariates.feature_buffer
            for stage in self._covariates.stages:
                attach_stage(stage)
        self._volatility = attach_stage(Volatility(settings, horizons))
        self._realized = attach_stage(RealizedVolatility(horizons)) if settings.has_realized_volatility else None
        interval_class = DemandIntervals if settings.traits.is_flow else Calibration
        self._calibration = attach_stage(interval_class(settings.levels, horizons))
        self.network = None
        self._blend = None
        adapter_refits = None
        if settings.has_network:
            self.network = attach_stage(PretrainedNetwork(settings, horizons, self.ensemble.names))
            self._blend = attach_stage(Blend(settings, horizons))
            if settings.network == "adapted":
                replay = partial(_trace_network, settings.select_core(tuple(horizons.tolist())), self.network.weights)
                adapter_refits = AdapterRefits(self.network, horizons, replay)
        self._constraints = None if settings.traits.is_flow else attach_stage(ForecastConstraints(settings, horizons))
        self._risk_outputs = [attach_stage(output) for output in risk.create_outputs(settings, horizons)]
        self._scores = attach_stage(Scores(horizons, len(settings.levels)))
        self._residual_tests = attach_stage(ResidualTests())
        self._drift = attach_stage(Drift())
        self._window_tests = attach_stage(WindowTests(settings)) if settings.window_tests else None
        stages = [*map(attach_stage, self.ensemble.stages), self._volatility, self._window_tests, adapter_refits]
        fit_window = self._covariates.window if self._covariates else self.window
        self.refits = attach_stage(
            RefitCoordinator(table, fit_window, self.seasonal_index, self.ensemble, self.network, stages)
        )

    def replay_observations(self, observations: Array, features: Array | None = None) -> None:
        """Forecast from stored `observations`, whose values have been filtered and converted already."""
        rows, times, values = (observations[field].copy() for field in ("row", "time", "value"))
        ticks = InputBatch(
            index=np.arange(len(rows)),
            series=np.array(self._table.names, object)[rows],
            time=times.view(TIME),
            time_us=times,
            value=values,
            rows=rows,
            is_observed=np.ones(len(rows), np.bool_),
            units=np.ones(len(rows)),
            stored_value=values,
            features=features,
        )
        self.forecast_batch(ticks, None)

    def forecast_batch(self, ticks: InputBatch, observer: Observer | None, is_revision: bool = False) -> Forecasts:
        rows, units, size = ticks.rows, ticks.units, len(ticks.rows)
        has_bars = ticks.bars is not None
        plan: _BatchPlan = self._table.plan_cache.get((size, has_bars)) or self._create_plan(size, has_bars)

        seq = self.window.append(rows, ticks.time_us, ticks.stored_value, ticks.is_observed, plan.observations)
        for features in plan.features:
            features[:] = np.nan if ticks.features is None else ticks.features
        if plan.bars is not None:
            plan.bars[:] = ticks.bars
        plan.calls.run()
        if drift_indices := plan.detect_drift():
            self.refits.records["has_drifted"][rows[drift_indices]] = True
            self.drift_events += len(drift_indices)

        # The next batch overwrites a cached plan's arrays.
        detach: Callable[[Array], Array] = np.ndarray.copy if size <= _MAX_CACHED_BATCH_SIZE else np.asarray
        target, point, lower, upper = detach(plan.target), detach(plan.point), detach(plan.lower), detach(plan.upper)
        calibrated_width, version = detach(plan.calibrated_width), detach(plan.version)
        width = calibrated_width if plan.learned_width is None else detach(plan.learned_width)
        extra: dict[str, Array] = {}
        for output in self._risk_outputs:
            paths = ForecastPaths(ticks.series, units, plan.unfloored_point, plan.floor, plan.spread, calibrated_width)
            extra |= output.update(plan.observations, paths)
        if self._is_filtered:  # horizons count threshold exceedances, whose times are unknown
            target[:] = np.datetime64("NaT", "us")
        if observer:
            observer.observe_batch(
                ForecastBatchView(
                    index=ticks.index,
                    series=ticks.series,
                    observations=plan.observations,
                    seq=seq,
                    version=version,
                    units=units,
                    target=target,
                    point=point,
                    width=width,
                    lower=lower,
                    upper=upper,
                    drift_indices=drift_indices,
                )
            )

        if ticks.stored_value is not ticks.value:
            for column in (point, lower, upper, calibrated_width):
                column.T[...] *= units
            if width is not calibrated_width:
                width.T[...] *= units
        if isinstance(indices := self._published_horizons, np.ndarray):
            target, point, width, lower, upper = (column[:, indices] for column in (target, point, width, lower, upper))
        return Forecasts(
            index=ticks.index,
            series=ticks.series,
            time=ticks.time,
            value=ticks.value,
            epoch=detach(plan.epoch),
            seq=seq,
            version=version,
            status=detach(plan.status),
            revised=(np.ones if is_revision else np.zeros)(size, np.bool_),
            membership=detach(plan.membership),
            volatility=calibrated_width[:, 0],
            target=target,
            point=point,
            width=width,
            lower=lower,
            upper=upper,
            extra=extra,
        )

    def refilter(self, rows: Array) -> None:
        """Replay the edited window of `rows` through the experts."""
        history = self.seasonal_index.assign_seasonal_index(self.window.read_observations(rows))
        self.ensemble.refilter(rows, self._covariates.refilter(rows, history) if self._covariates else history)

    def compute_diagnostics(self, rows: Array) -> dict[str, Array]:
        report = self._residual_tests.compute_diagnostics(rows) | {"drift_events": self._drift.get_event_counts(rows)}
        if self._window_tests:
            report |= self._window_tests.get_diagnostics(rows)
        if self._covariates:
            report |= self._covariates.get_diagnostics(rows, self._published_horizons, self._identity.get_units(rows))
        for output in self._risk_outputs:
            if isinstance(output, TailRisk):
                report["breach_transitions"] = output.state.breach_counts["transitions"][rows]
        report |= self.ensemble.compute_diagnostics(rows, self._published_horizons)
        if self.network and self._blend:
            report |= self._blend.compute_diagnostics(rows, self._published_horizons)
            report |= {
                "net_live": np.ones(len(rows), np.bool_),
                "adapter_live": self.network.state.adapters["is_live"][rows],
            }
        return report

    def compute_scores(self, rows: Array, recent: bool) -> dict[str, Array]:
        scores = self._scores.compute_scores(rows, self._identity.get_units(rows), recent)
        return {name: column[:, self._published_horizons] for name, column in scores.items()}

    def _create_plan(self, size: int, has_bars: bool) -> _BatchPlan:
        calls, observations = CallPlan(), np.zeros(size, OBSERVATION)
        target = self.seasonal_index.plan_calls(calls, observations)
        adjustment = self._covariates.plan_adjustment(calls, observations) if self._covariates else None
        adjusted = adjustment.factors.observations if adjustment else observations
        scored = adjustment.factors.scored_observations if adjustment else observations
        point, errors, forecasts, candidates, features, learned_width = self.ensemble.plan_calls(
            calls, adjusted, target
        )
        spread, step_scales = self._volatility.plan_calls(calls, scored, errors)
        bars = None
        if self._realized and has_bars:
            bars = self._realized.plan_calls(calls, scored, errors, step_scales, spread)
        calibrated_width, lower, upper = self._calibration.plan_calls(calls, scored, point, spread)
        if self.network and self._blend:
            corrections = self.network.plan_calls(
                calls, adjusted, point, spread, calibrated_width, forecasts, candidates
            )
            self._blend.plan_calls(calls, scored, point, calibrated_width, lower, upper, corrections)
        if self._covariates and adjustment:
            self._covariates.plan_correction(calls, observations, adjustment, (point, calibrated_width, lower, upper))
        unfloored_point, floor = point, None
        if self._constraints:
            point, floor = self._constraints.plan_calls(calls, observations, point, calibrated_width, lower, upper)
        if learned_width is not None:
            calls.add(_fill_missing_widths, learned_width, calibrated_width)
        width = calibrated_width if learned_width is None else learned_width
        residuals, membership = self._scores.plan_calls(calls, observations, point, width, lower, upper)
        self._residual_tests.plan_calls(calls, scored, residuals)
        detect_drift = self._drift.plan_calls(calls, scored, errors, residuals)
        epoch, version, status = self._identity.plan_calls(
            calls, observations, self.window.state.head, self.refits.state.records
        )
        plan = _BatchPlan(
            calls=calls,
            observations=observations,
            features=[array for array in (features, adjustment and adjustment.inputs) if array is not None],
            bars=bars,
            spread=spread,
            detect_drift=detect_drift,
            target=target,
            point=point,
            unfloored_point=unfloored_point,
            floor=floor,
            calibrated_width=calibrated_width,
            learned_width=learned_width,
            lower=lower,
            upper=upper,
            membership=membership,
            epoch=epoch,
            version=version,
            status=status,
        )
        if size <= _MAX_CACHED_BATCH_SIZE:
            self._table.plan_cache[size, has_bars] = plan
        return plan


def _trace_network(settings: Settings, weights: Array, observations: Array) -> list[Trace]:
    """Replay `observations` through new stages with these `weights`, and return what the network read and wrote."""
    table, identity = SeriesTable(), Identity()
    table.attach_columns("identity", identity.state)
    chain = StageChain(settings, table, identity)
    assert chain.network
    chain.network.weights[...] = weights
    table.get_or_create_rows(np.arange(observations["row"].max() + 1).astype(str))
    traces = chain.network.record_traces()
    chain.replay_observations(observations)
    return traces


def _fill_missing_widths(learned_width: Array, calibrated_width: Array) -> None:
    np.copyto(learned_width, calibrated_width, where=~(learned_width > 0))
