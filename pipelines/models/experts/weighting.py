"""Exponential weighting of experts, per series and horizon, by their recent out-of-sample loss."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import Record, kernel
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.durations import DAY, MINUTE
from tickcast.pipelines.settings.expert_parameters import WeightingParameters
from tickcast.pipelines.settings.models import MODELS
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.observations import compute_pending_offsets, get_pending_slot, prefetch_pending

_MAX_LOSS_RATIO = 25  # limits one loss to this multiple of the mean squared error
_WARM_UP_OUTCOMES = 5  # outcomes before that limit applies
_MAX_REGRET_STEP = 10.0  # keeps one outcome from deciding the weights
# Errors that come from a daily cycle do not accumulate, so at long horizons they overlap less than a random walk's.
_MIN_INTRADAY_LOSS_WEIGHT = 0.25
_MIN_CYCLIC_INTERVAL = 5 * MINUTE

_PARAMETERS = define_record(
    is_weighted=np.bool_,  # False: the last expert with a finite forecast has weight 1
    floor=np.float64,  # lower bound of every forecast
    **dict.fromkeys(WeightingParameters._fields, np.float64),
)


class Weighting:
    snapshot_key = "Weighting"

    def __init__(self, priors: Array, settings: Settings, horizons: Array) -> None:
        expert_count = len(priors)
        self._priors = priors
        self._offsets = compute_pending_offsets(horizons)
        floor = 0.0 if settings.traits.is_flow else -math.inf
        self._parameters = np.array([(MODELS[settings.model].weighted, floor, *settings.traits.weighting)], _PARAMETERS)
        self._loss_weights = 1 / horizons ** self._parameters["overlap_exponent"]
        self.state = Columns(
            pending=(np.float64, (self._offsets[-1], expert_count + 1)),  # last: the combination
            regret=(np.float64, (len(horizons), expert_count + 1)),  # last: the combination's mean squared error
            weights=(np.float64, (len(horizons), expert_count)),
        )

    def plan_calls(self, calls: CallPlan, observations: Array, forecasts: Array) -> tuple[Array, Array]:
        """Return the combined forecasts [tick, horizon], and the error of the previous one-step forecast."""
        point = np.empty(forecasts.shape[1:])
        errors = np.empty(len(observations))
        state = self.state
        constants = self._priors, self._parameters, self._loss_weights, self._offsets
        calls.add(
            _update_batch,
            observations,
            forecasts,
            *constants,
            state.pending,
            state.regret,
            state.weights,
            point,
            errors,
        )
        return point, errors


@kernel
def _update_regrets(
    outcome: float, pending_forecasts: Array, regret: Array, outcome_count: int, loss_weight: float, parameters: Record
) -> None:
    """Add each expert's excess loss over the combination to its regret. An expert that abstained adds 0."""
    combined_loss = (outcome - pending_forecasts[-1]) ** 2
    clipped_loss = (
        min(combined_loss, _MAX_LOSS_RATIO * regret[-1])
        if regret[-1] > 0 and outcome_count > _WARM_UP_OUTCOMES
        else combined_loss
    )
    regret[-1] += (clipped_loss - regret[-1]) / min(outcome_count, parameters.scale_window)
    for expert in range(len(pending_forecasts) - 1):
        loss = (outcome - pending_forecasts[expert]) ** 2
        regret[expert] *= 1 - 1 / parameters.effective_window
        if abs(loss - combined_loss) > 0:
            regret[expert] += (
                min(
                    max((loss - combined_loss) / max(regret[-1], combined_loss / _MAX_LOSS_RATIO), -_MAX_REGRET_STEP),
                    _MAX_REGRET_STEP,
                )
                * loss_weight
            )


@kernel
def _update_batch(
    observations: Array,
    forecasts: Array,
    priors: Array,
    parameter_records: Array,
    loss_weights: Array,
    offsets: Array,
    pending: Array,
    regrets: Array,
    all_weights: Array,
    point: Array,
    errors: Array,
) -> None:
    expert_count, parameters = len(priors), parameter_records[0]
    for i in range(len(observations)):
        observation, errors[i] = observations[i], 0.0
        is_intraday = _MIN_CYCLIC_INTERVAL <= observation.interval < DAY
        prefetch_pending(pending, observations, i + 1, offsets)
        for k in range(len(offsets) - 1):
            horizon = offsets[k + 1] - offsets[k]
            pending_forecasts = pending[observation.row, get_pending_slot(observation, offsets, k)]
            regret = regrets[observation.row, k]
            if observation.is_observed and observation.count > horizon:
                _update_regrets(
                    observation.value,
                    pending_forecasts,
                    regret,
                    observation.count - horizon,
                    max(loss_weights[k], _MIN_INTRADAY_LOSS_WEIGHT) if is_intraday else loss_weights[k],
                    parameters,
                )
                if k == 0:
                    errors[i] = observation.value - pending_forecasts[-1]
            min_regret, last_ready = math.inf, 0
            for expert in range(expert_count):
                pending_forecasts[expert] = (
                    parameters.floor if forecasts[expert, i, k] < parameters.floor else forecasts[expert, i, k]
                )
                if math.isfinite(pending_forecasts[expert]):
                    min_regret, last_ready = min(min_regret, regret[expert]), expert
            weights, total, change = all_weights[observation.row, k], 0.0, 0.0
            for expert in range(expert_count):
                weights[expert] = 0.0
                if math.isfinite(pending_forecasts[expert]) and (parameters.is_weighted or expert == last_ready):
                    weights[expert] = (
                        priors[expert] * math.exp(parameters.learning_rate * (min_regret - regret[expert]))
                        if parameters.is_weighted
                        else 1.0
                    )
                    total += weights[expert]
                    change += weights[expert] * (pending_forecasts[expert] - observation.value)
            for expert in range(expert_count):
                weights[expert] /= total
            point[i, k] = pending_forecasts[-1] = max(observation.value + change / total, parameters.floor)
