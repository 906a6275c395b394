"""The learned models of an ensemble. One shared feature buffer is their only input."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.models import MODELS
from tickcast.pipelines.state.columns import Columns, define_record
from tickcast.pipelines.state.window import Window

from ..features.buffer import FeatureBuffer
from ..features.channels import Channels
from ..learners.model import LearnedModel
from .arfima_net import ArfimaNet

_CHUNK_TICKS = 2048  # ticks whose windows are in memory at once


class LearnedExperts:
    snapshot_key = "Learned"

    def __init__(self, settings: Settings, horizons: Array, arfima: ArfimaNet | None) -> None:
        self.names = settings.learners
        self._models = {name: LearnedModel(name, settings, horizons) for name in self.names}
        self._channels = Channels(settings, horizons)
        self._arfima = arfima if settings.learner.residuals else None
        self._span = max(model.window_builder.span for model in self._models.values())
        self._is_optional = MODELS[settings.model].weighted  # a replay may skip the training
        self.fit_seconds = sum(model.fit_seconds for model in self._models.values())
        self.feature_buffer = FeatureBuffer(self._channels, settings.learner.history)
        self.state = Columns(fits=define_record(**{name: model.fit_dtype for name, model in self._models.items()}))

    def plan_calls(
        self, calls: CallPlan, observations: Array, baseline: Array | None, out: Array
    ) -> tuple[Array, Array | None]:
        """Add the call that fills `out`. `baseline` has ARFIMA's forecasts. Return `Combination`'s last two fields."""
        features = np.empty((len(observations), self._channels.count))
        widths = np.empty(out.shape[1:])
        calls.add(self._forecast_batch, observations, features, baseline, out, widths)
        return features, None if self._is_optional else widths

    def _forecast_batch(
        self, observations: Array, features: Array, baseline: Array | None, out: Array, widths: Array
    ) -> None:
        if self._arfima:
            features[:, self._channels.baseline] = baseline
        widths[:] = np.nan
        for start in range(0, len(observations), _CHUNK_TICKS):
            chunk = slice(start, start + _CHUNK_TICKS)
            recent_rows = self.feature_buffer.append(observations[chunk], features[chunk], self._span)
            for points, (name, model) in zip(out, self._models.items(), strict=True):
                outputs = model.forecast(self.state.fits[name], observations["row"][chunk], recent_rows)
                points[chunk] = outputs[:, : out.shape[2]]
                if outputs.shape[1] > out.shape[2]:
                    widths[chunk] = outputs[:, out.shape[2] :]

    def create_fit_task(self, rows: Array, window: Window, nets: bool) -> Callable[[], Array]:
        models = self._models if nets or not self._is_optional else {}
        histories = [self.feature_buffer.read_history(row) for row in rows.tolist()]
        baseline_task = self._arfima.create_baseline_task(rows, window) if self._arfima else None
        return partial(
            _refit_rows, models, self.state.fits[rows], histories, window.counts[rows], baseline_task, self._channels
        )

    def install_fits(self, rows: Array, fits: Array) -> Array:
        is_valid = np.ones(len(rows), np.bool_)
        for name in self.names:
            for values in (
                fits[name]["weights"],
                fits[name]["transform"]["inputs"],
                fits[name]["transform"]["outputs"],
            ):
                is_valid &= np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        self.state.fits[rows[is_valid]] = fits[is_valid]
        return is_valid

    @property
    def is_fitted(self) -> Array:
        return self.state.fits[self.names[0]]["training_count"] > 0

    def get_training_counts(self, rows: Array) -> Array:
        return self.state.fits[self.names[0]]["training_count"][rows]

    def compute_diagnostics(self, rows: Array) -> dict[str, Array]:
        """Return the grid search's choices, and the number of covariates that have never had a value."""
        diagnostics = {}
        if (latest := self.feature_buffer.get_latest_rows(rows)[:, self._channels.covariates]).shape[1]:
            diagnostics["missing_covariates"] = np.isnan(latest).sum(1)
        for name, model in self._models.items():
            is_fitted = self.state.fits[name]["training_count"][rows] > 0
            candidate_indices = self.state.fits[name]["candidate_index"][rows]
            for key, values in zip(model.candidates[0]._fields, zip(*model.candidates, strict=True), strict=True):
                if len(set(values)) > 1:
                    diagnostics[f"{name}_{key}"] = np.where(is_fitted, np.array(values)[candidate_indices], np.nan)
        return diagnostics


def _refit_rows(
    models: dict[str, LearnedModel],
    fits: Array,
    histories: list[Array],
    counts: Array,
    baseline_task: Callable[[], list[Array]] | None,
    channels: Channels,
) -> Array:
    if baseline_task and models:  # train on the residuals of the ARFIMA that the same job fits
        for history, forecasts in zip(histories, baseline_task(), strict=True):
            history[-len(forecasts) :, channels.baseline] = forecasts[-len(history) :]
    for name, model in models.items():
        model.fit(fits[name], histories, counts)
    return fits
