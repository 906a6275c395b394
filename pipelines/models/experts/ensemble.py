"""A model's experts, combined into one point forecast."""

import pkgutil
from typing import NamedTuple

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.experts import EXPERT_SPECS
from tickcast.pipelines.state.protocols import Expert, Stage

from .arfima_net import ArfimaNet
from .learned import LearnedExperts
from .weighting import Weighting


class Combination(NamedTuple):
    point: Array  # [tick, horizon]
    errors: Array  # of the previous one-step forecast
    forecasts: Array  # [expert, tick, horizon]
    candidates: Array | None  # the seasonal expert's [tick, horizon]
    features: Array | None = None  # buffer for the learners' inputs [tick, channel]
    widths: Array | None = None  # of a fuzzy model that is not weighted with others; NaN before its first fit


class Ensemble:
    def __init__(self, settings: Settings, horizons: Array) -> None:
        priors = settings.expert_priors
        class_paths = dict.fromkeys(EXPERT_SPECS[name].class_path for name in priors if name in EXPERT_SPECS)
        self._experts: list[Expert] = [
            pkgutil.resolve_name(f"{__package__}.{path}")(settings, horizons) for path in class_paths
        ]
        self.names = [*(name for expert in self._experts for name in expert.names), *settings.learners]
        self._horizon_count = len(horizons)
        self._weighting = Weighting(np.array([priors.get(name, 0.0) for name in self.names]), settings, horizons)
        self._arfima = next((expert for expert in self._experts if isinstance(expert, ArfimaNet)), None)
        self._learned = LearnedExperts(settings, horizons, self._arfima) if settings.learners else None
        self.feature_buffer = self._learned.feature_buffer if self._learned else None
        self.stages: list[Stage] = [*self._experts, self._weighting]
        if self._learned:
            self.stages += [self._learned, self._learned.feature_buffer]

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array) -> Combination:
        forecasts = np.empty((len(self.names), len(observations), self._horizon_count))
        offset, candidates = 0, None
        for expert in self._experts:
            out = forecasts[offset : offset + len(expert.names)]
            if (result := expert.plan_calls(calls, observations, target_times, out)) is not None:
                candidates = result
            offset += len(expert.names)
        features = widths = None
        if self._learned:
            baseline = forecasts[self.names.index("arfima")] if self._arfima else None
            features, widths = self._learned.plan_calls(calls, observations, baseline, forecasts[offset:])
        return Combination(
            *self._weighting.plan_calls(calls, observations, forecasts), forecasts, candidates, features, widths
        )

    def catch_up(self, observations: Array, only: object = None) -> None:
        """Replay past `observations` through all experts, or through `only`. The weights are not updated."""
        calls = CallPlan()
        for expert in self._experts:
            if only is None or expert is only:
                expert.plan_calls(
                    calls, observations, None, np.empty((len(expert.names), len(observations), self._horizon_count))
                )
        calls.run()

    def refilter(self, rows: Array, history: Array) -> None:
        """Reset the experts' state for `rows`, and replay `history` through them."""
        for expert in self._experts:
            expert.clear_rows(rows)
        self.catch_up(history)
        if self._learned:
            self._learned.feature_buffer.apply_revision(history)

    def get_training_counts(self, rows: Array) -> Array:
        if self._learned:
            return self._learned.get_training_counts(rows)
        return self._arfima.get_training_counts(rows) if self._arfima else np.zeros(len(rows), np.int64)

    @property
    def fit_seconds(self) -> float:
        """The estimated time of the learners' first fit of one series. That of the other experts is negligible."""
        return self._learned.fit_seconds if self._learned else 0.0

    def count_live_nets(self) -> int:
        """Count the series that have a live residual net or a fitted learned model."""
        has_live_net = self._arfima.net_live if self._arfima else False
        return int(np.count_nonzero(has_live_net | (self._learned.is_fitted if self._learned else False)))

    def compute_diagnostics(self, rows: Array, horizons: slice | Array) -> dict[str, Array]:
        weights = self._weighting.state.weights[rows][:, horizons]
        diagnostics = {f"weight_{name}": weights[..., e] for e, name in enumerate(self.names)}
        for expert in (self._arfima, self._learned):
            diagnostics |= expert.compute_diagnostics(rows) if expert else {}
        return diagnostics
