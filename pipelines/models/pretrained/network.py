"""The pretrained network as a stage of the per-tick path."""

import hashlib
import math
from typing import NamedTuple, get_args

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators.damping import sum_damped_steps
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.jit.simd import load_vector, store_vector, sum_lanes
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY
from tickcast.pipelines.settings.kinds import Kind
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.observations import compute_pending_offsets, get_pending_slot, prefetch_pending

from ..seasonal.candidates import (
    CYCLE_SHARE,
    SEASONAL_CANDIDATE_COUNT,
    SEASONAL_FLAG_COUNT,
    SEASONAL_FORECAST,
    SEASONAL_SIZE_COUNT,
)
from .horizon_features import (
    CANDIDATE_STATISTICS,
    ERROR_SUMMARY,
    MIN_SCALE,
    choose_scale,
    learn_outcome,
    limit_calendar_candidates,
    write_scalars,
    write_skills,
)
from .inference import WORKSPACE, advance_state, clip_inputs, encode_tick, predict_horizon
from .layout import (
    CANDIDATE_COUNT,
    CONTEXT_SIZE,
    HEAD_ROW_COUNT,
    MAX_ADAPTER_INPUT,
    OFFSETS,
    PLAIN_CANDIDATE_COUNT,
    PLAIN_SCALAR_COUNT,
    QUANTILE_COUNT,
    RECURRENT_INPUT_COUNT,
    SCALARS,
    STATE_SIZE,
)
from .series_features import (
    DRIFT_DAMPINGS,
    SERIES_SUMMARY,
    observe_error,
    update_summary,
    write_context,
    write_plain_candidates,
    write_recurrent_inputs,
)
from .weights import pack_weights, read_weights

# The experts that are candidates, by preference. The first that the model has takes each of the two positions.
_EXPERT_CANDIDATES = (("regression",), ("base-effect", "intermittent", "arfima"))
_FIRST_EXPERT_CANDIDATE = 9
_ABSTAINING_PER_SCALE = 1e-30  # replaces 0 in the context, which divides by it

_SERIES = define_record(summary=SERIES_SUMMARY, hidden=(np.float32, (STATE_SIZE,)))
_HORIZON = define_record(errors=ERROR_SUMMARY, statistics=(np.float32, CANDIDATE_STATISTICS))
_PENDING = define_record(point=np.float64, scale=np.float64, offsets=(np.float32, (CANDIDATE_COUNT,)))
_RULES = define_record(kind_index=np.int64, expert_indices=(np.int64, (len(_EXPERT_CANDIDATES),)))

ADAPTER = define_record(
    is_live=np.bool_,
    fit_count=np.int64,
    count_at_fit=np.int64,  # the series' observations at the latest fit
)
TICK_INPUTS = define_record(recurrent=(np.float32, (RECURRENT_INPUT_COUNT,)), context=(np.float32, (CONTEXT_SIZE,)))
HEAD_INPUTS = (np.float32, (HEAD_ROW_COUNT, CANDIDATE_COUNT))
# `point`, `adapted` and `quantiles` are offsets from `base`, in units of `scale`. A scale of 0 abstains.
CORRECTION = define_record(
    base=np.float64,
    scale=np.float64,
    usual_scale=np.float64,  # a slow average, in which training measures losses
    point=np.float32,
    adapted=np.float32,
    quantiles=(np.float32, (QUANTILE_COUNT,)),
)


class Trace(NamedTuple):
    """What the network read and wrote for one batch."""

    observations: Array
    tick_inputs: Array  # [tick]
    head_inputs: Array  # [tick, horizon, row, candidate]
    corrections: Array  # [tick, horizon]


class PretrainedNetwork:
    snapshot_key = "PretrainedNetwork"

    def __init__(self, settings: Settings, horizons: Array, expert_names: list[str]) -> None:
        self.weights = pack_weights(read_weights(settings.weights))
        self.weights_fingerprint = hashlib.sha256(self.weights.tobytes()).hexdigest()
        self._offsets = compute_pending_offsets(horizons)
        self._drift_steps = sum_damped_steps(horizons, DRIFT_DAMPINGS)
        self._rules = np.zeros(1, _RULES)
        self._rules["kind_index"] = get_args(Kind).index(settings.kind)
        self._rules["expert_indices"] = [
            next((expert_names.index(name) for name in names if name in expert_names), 0)
            for names in _EXPERT_CANDIDATES
        ]
        self._workspace = np.zeros(1, WORKSPACE)
        self._traces: list[Trace] | None = None
        self.state = Columns(
            series=_SERIES,
            horizons=(_HORIZON, (len(horizons),)),
            pending=(_PENDING, (self._offsets[-1],)),
            adapters=ADAPTER,
            adapter_gates=(np.float32, (len(horizons), CANDIDATE_COUNT)),
        )

    def record_traces(self) -> list[Trace]:
        """Return a list that gets a trace of every later batch. Call this before the first batch."""
        self._traces = []
        return self._traces

    def plan_calls(
        self,
        calls: CallPlan,
        observations: Array,
        point: Array,
        spread: Array,
        width: Array,
        experts: Array,
        seasonal: Array | None,
    ) -> Array:
        """Return a CORRECTION of the ensemble's `point` for each tick and horizon."""
        corrections, state = np.empty(point.shape, CORRECTION), self.state
        seasonal = np.zeros(point.shape, SEASONAL_FORECAST) if seasonal is None else seasonal
        traced_count = 1 if self._traces is None else len(observations)
        inputs = np.zeros(traced_count, TICK_INPUTS), np.zeros((traced_count, point.shape[1]), HEAD_INPUTS)
        ensemble = point, spread, width, experts, seasonal
        constants = self._rules, self._offsets, self._drift_steps, self.weights, self._workspace
        columns = state.series, state.horizons, state.pending, state.adapters, state.adapter_gates
        calls.add(_update_batch, observations, *ensemble, *constants, *columns, *inputs, corrections)
        if self._traces is not None:
            calls.add(self._record_trace, Trace(observations, *inputs, corrections))
        return corrections

    def _record_trace(self, trace: Trace) -> None:
        if self._traces is not None:
            self._traces.append(Trace(*(array.copy() for array in trace)))


@kernel
def _write_seasonal_inputs(seasonal: Record, to_latest: float, per_scale: float, head: Array) -> None:
    changes = load_vector(seasonal.changes, SEASONAL_CANDIDATE_COUNT)
    store_vector(head[OFFSETS][PLAIN_CANDIDATE_COUNT:], changes * per_scale + to_latest * per_scale)
    scalars = head[SCALARS][PLAIN_SCALAR_COUNT:]
    store_vector(scalars, load_vector(seasonal.sizes, SEASONAL_SIZE_COUNT) * (per_scale / 2))
    store_vector(scalars[SEASONAL_SIZE_COUNT:], load_vector(seasonal.flags, SEASONAL_FLAG_COUNT))


@kernel
def _clear_seasonal_inputs(head: Array) -> None:
    for row in range(HEAD_ROW_COUNT):
        for j in range(PLAIN_CANDIDATE_COUNT, CANDIDATE_COUNT):
            head[row, j] = 0.0


@kernel
def _update_batch(
    observations: Array,
    points: Array,
    spreads: Array,
    widths: Array,
    experts: Array,
    seasonal: Array,
    all_rules: Array,
    ring_offsets: Array,
    drift_steps: Array,
    all_weights: Array,
    workspaces: Array,
    all_series: Array,
    all_horizons: Array,
    pending: Array,
    adapters: Array,
    adapter_gates: Array,
    tick_inputs: Array,
    head_inputs: Array,
    corrections: Array,
) -> None:
    rules, weights, work = all_rules[0], all_weights[0], workspaces[0]
    for i in range(len(observations)):
        observation, traced = observations[i], min(i, len(tick_inputs) - 1)
        series, inputs = all_series[observation.row], tick_inputs[traced]
        summary = series.summary
        prefetch_pending(pending, observations, i + 1, ring_offsets)
        if observation.is_observed:
            update_summary(summary, observation.value)
        one_step_scale = 0.0
        for k in range(len(ring_offsets) - 1):
            horizon, point, head = ring_offsets[k + 1] - ring_offsets[k], points[i, k], head_inputs[traced, k]
            errors, statistics = all_horizons[observation.row, k].errors, all_horizons[observation.row, k].statistics
            matured, correction = (
                pending[observation.row, get_pending_slot(observation, ring_offsets, k)],
                corrections[i, k],
            )
            is_scored = observation.is_observed and matured.scale > 0 and summary.count > horizon + 1
            if is_scored:
                learn_outcome(errors, statistics, matured.offsets, observation.value - matured.point, matured.scale)
            scale = choose_scale(errors, widths[i, k])
            scale = scale if scale > MIN_SCALE else 0.0
            per_scale = 1 / scale if scale else 0.0
            if k == 0:
                one_step_scale = scale
                if is_scored:
                    observe_error(summary, errors.latest * matured.scale)
                    scale_ratio = scale / matured.scale
                    write_recurrent_inputs(
                        summary, errors.latest, 1 / matured.scale, scale_ratio, matured.offsets, inputs.recurrent
                    )
                    advance_state(weights, work, inputs.recurrent, series.hidden)
                write_context(
                    summary,
                    observation,
                    rules.kind_index,
                    per_scale if scale else _ABSTAINING_PER_SCALE,
                    inputs.context,
                )
                encode_tick(weights, work, inputs.context, series.hidden)
            matured.point = point
            matured.scale = scale
            correction.base = point
            correction.scale = scale
            correction.usual_scale = math.sqrt((errors.slow_variance + scale**2) / 2) if errors.count else scale

            offsets, has_cycle = head[OFFSETS], seasonal[i, k].flags[CYCLE_SHARE] > 0
            write_plain_candidates(summary, observation.value, drift_steps[k], point, per_scale, offsets)
            for j, expert in enumerate(rules.expert_indices):
                forecast = experts[expert, i, k]
                offsets[_FIRST_EXPERT_CANDIDATE + j] = 0.0 if math.isnan(forecast) else (forecast - point) * per_scale
            write_scalars(errors, horizon, point, widths[i, k], spreads[i, k], per_scale, one_step_scale, head[SCALARS])
            if has_cycle:
                _write_seasonal_inputs(seasonal[i, k], observation.value - point, per_scale, head)
            else:
                _clear_seasonal_inputs(head)
            write_skills(errors, statistics, head)
            if not has_cycle:  # inference skips these skills, so training must see zeros
                _clear_seasonal_inputs(head)
            store_vector(head[SCALARS], clip_inputs(load_vector(head[SCALARS], CANDIDATE_COUNT)))
            candidates = load_vector(offsets, CANDIDATE_COUNT)
            store_vector(matured.offsets, candidates)
            if has_cycle and observation.interval == DAY:
                limit_calendar_candidates(head)
            correction.point = predict_horizon(weights, work, head, has_cycle, correction.quantiles)
            correction.adapted = correction.point
            if adapters[observation.row].is_live:
                gates = load_vector(adapter_gates[observation.row, k], CANDIDATE_COUNT)
                correction.adapted += sum_lanes(gates * min(max(candidates, -MAX_ADAPTER_INPUT), MAX_ADAPTER_INPUT))
