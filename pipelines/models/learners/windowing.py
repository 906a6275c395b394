"""Conversion of feature rows to a learner's windows and targets, and of its outputs to forecasts.

A series is one part, or with SSA one part per group. Each part has a learner, which forecasts the difference
from an anchor: the latest value, the recent mean for demand, or ARFIMA's forecast.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import factors, ssa
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.learners import ModelSpec
from tickcast.pipelines.state.columns import define_record

from ..features.channels import Channels
from .protocol import Examples

_REFERENCE_QUANTILE = 0.9  # of the deviations, for the outlier limit
_CHANGE, _LEVEL, _EXOGENOUS = range(3)  # feature indices
_DIFFERENCING_THRESHOLD = 0.1  # a covariate is differenced if that leaves less than this fraction of its variance
_MIN_WIDTH_FRACTION = 0.2  # of the median width

_MAX_Z_SCORE = 8.0  # standardized values are clipped to this
_OUTLIER_RATIO = 5.0  # deviations are clipped to this multiple of the upper decile of the nonzero ones

_GROUP_COUNT = len(ssa.GROUPS)


class WindowBuilder:
    def __init__(self, spec: ModelSpec, lags: int, settings: Settings, horizons: Array) -> None:
        self._spec = spec
        self._lags = lags
        self._settings = settings
        self._horizons = horizons
        self._channels = Channels(settings, horizons)
        self._exogenous = self._channels.exogenous
        self._is_relative = np.isin(self._exogenous, self._channels.prices)
        self.part_count = _GROUP_COUNT if spec.ssa else 1
        self.span = lags + (settings.learner.ssa_window if spec.ssa else 2)  # feature rows per window
        self.feature_count = _EXOGENOUS + len(self._exogenous)
        self.output_count = len(horizons) * (1 + spec.fuzzy)
        self.transform_dtype = define_record(
            filters=(np.float64, (self.part_count, self.span, lags + 1) if spec.ssa else (1,)),
            differenced=(np.bool_, (self.feature_count,)),
            dropped=(np.bool_, (self.feature_count,)),
            inputs=(np.float64, (self.part_count, 2, self.feature_count)),  # centers and scales
            outputs=(np.float64, (self.part_count, 2, self.output_count)),
        )

    def select_inputs(self, transform: Array, feature_rows: Array) -> None:
        """Select the SSA groups and the inputs. `transform` is a one-record array of type `transform_dtype`."""
        if self._spec.ssa:
            transform["filters"] = build_ssa_filters(
                feature_rows[:, 0], self._settings.learner.ssa_window, self._lags + 1
            )
        for feature, channel in enumerate(self._exogenous, _EXOGENOUS):
            finite_values = feature_rows[np.isfinite(feature_rows[:, channel]), channel]
            if self._channels.covariates.start <= channel < self._channels.covariates.stop and len(finite_values) > 1:
                transform["differenced"][0, feature] = (
                    np.diff(finite_values).var() < _DIFFERENCING_THRESHOLD * finite_values.var()
                )
        if self._settings.inputs.screen and (screened_count := (self._exogenous < self._channels.planned.start).sum()):
            # Planned inputs are always kept.
            exogenous = self._extract_exogenous(transform, feature_rows[None, None])[0, 0, :, :screened_count]
            transform["dropped"][0, _EXOGENOUS : _EXOGENOUS + screened_count] = ~factors.screen_inputs(exogenous)

    def build_examples(self, transform: Array, feature_rows: Array) -> list[Examples]:
        """Write the centers and scales to `transform`, and return each part's examples."""
        padded = np.concatenate([np.repeat(feature_rows[:1], self.span - 1, 0), feature_rows])
        recent_rows = sliding_window_view(padded, self.span, 0).swapaxes(1, 2)[None]
        features, latest, anchors = (array[0] for array in self._extract_features(transform, recent_rows))
        examples = []
        for part in range(self.part_count):
            targets = self._build_targets(latest[part], anchors[part])
            inputs = estimate_scaling(features[part, :, -1], np.arange(self.feature_count) != _CHANGE)
            inputs[1, transform["dropped"][0]] = 0
            if self._settings.traits.is_traded and part == 0 and not self._settings.learner.residuals:
                inputs[1, _LEVEL] = 0  # a price is not stationary, so its level is no input
            outputs = estimate_scaling(targets, np.arange(self.output_count) >= len(self._horizons))
            transform["inputs"][0, part] = inputs
            transform["outputs"][0, part] = outputs
            windows = np.nan_to_num(standardize_values(features[part, :-1], *inputs), copy=False)
            examples.append(Examples(windows, standardize_values(targets[:-1], *outputs)))
        return examples

    def build_windows(self, transforms: Array, recent_rows: Array) -> tuple[Array, Array]:
        """Map `recent_rows` [series, tick, row, channel] to windows [series, part, tick, lag, feature] and anchors."""
        features, _, anchors = self._extract_features(transforms, recent_rows[:, :, -self.span :])
        center, scale = np.moveaxis(transforms["inputs"], 2, 0)[:, :, :, None, None]
        return np.nan_to_num(standardize_values(features, center, scale), copy=False), anchors

    def compute_forecasts(self, transforms: Array, anchors: Array, outputs: Array) -> Array:
        """Map `outputs` [series, part, tick, output] to points, followed by any widths: [series, tick, output]."""
        center, scale = np.moveaxis(transforms["outputs"], 2, 0)[:, :, :, None]
        values, horizon_count = center + scale * outputs, len(self._horizons)
        values[..., :horizon_count] += anchors
        values[..., horizon_count:] = np.maximum(
            values[..., horizon_count:], _MIN_WIDTH_FRACTION * center[..., horizon_count:]
        )
        values = values.sum(1)
        if self._settings.traits.is_flow:
            values[..., :horizon_count] = np.maximum(values[..., :horizon_count], 0)
        return values

    def _extract_features(self, transforms: Array, recent_rows: Array) -> tuple[Array, Array, Array]:
        """Return features [series, part, tick, lag, feature], latest values [..., tick], anchors [..., horizon]."""
        values = recent_rows[:, None, :, :, 0]
        signal = values @ transforms["filters"] if self._spec.ssa else values[..., 1:]
        latest = signal[..., -1]
        anchors = (signal[..., 1:].mean(-1) if self._settings.traits.is_flow else latest)[..., None]
        if self._settings.learner.residuals:
            baseline = recent_rows[:, None, :, :, self._channels.baseline]
            baseline = np.where(np.isnan(baseline), values[..., None], baseline)
            signal, anchors = signal - baseline[..., :-1, 0], baseline[..., -1, :]
        features = np.empty((*latest.shape, self._lags, self.feature_count))
        features[..., _CHANGE] = np.diff(signal)
        features[..., _LEVEL] = signal[..., 1:]
        features[..., _EXOGENOUS:] = self._extract_exogenous(transforms, recent_rows[:, :, -self._lags - 1 :])[:, None]
        return features, latest, anchors

    def _extract_exogenous(self, transforms: Array, feature_rows: Array) -> Array:
        """Return exogenous inputs [series, tick, row, input], for all rows but the first."""
        exogenous = feature_rows[..., self._exogenous] - feature_rows[..., :1] * self._is_relative
        return np.where(
            transforms["differenced"][:, None, None, _EXOGENOUS:], np.diff(exogenous, axis=2), exogenous[:, :, 1:]
        )

    def _build_targets(self, latest: Array, anchors: Array) -> Array:
        """Return targets [example, output]: for a fuzzy model, the mean and deviation of a span from each horizon."""
        span = self._settings.learner.fuzzy_span if self._spec.fuzzy else 1
        padded = np.concatenate([latest, np.full(self._horizons[-1] + span, np.nan)])
        future_values = (
            sliding_window_view(padded, span)[np.arange(len(latest))[:, None] + self._horizons] - anchors[..., None]
        )
        if self._spec.fuzzy:
            return np.hstack([future_values.mean(-1), future_values.std(-1, ddof=1)])
        return future_values[..., 0]


def estimate_scaling(values: Array, is_centered: Array) -> Array:
    """Return the robust center and scale of each column of `values`, as [2, column]. A constant has scale 0."""
    scaling = np.zeros((2, values.shape[1]))
    for index, column in enumerate(values.T):
        finite_values = column[np.isfinite(column)]
        scaling[0, index] = np.median(finite_values) if is_centered[index] and len(finite_values) else 0.0
        deviations = np.abs(finite_values - scaling[0, index])
        if deviations.any():
            limit = _OUTLIER_RATIO * np.quantile(deviations[deviations > 0], _REFERENCE_QUANTILE)
            scaling[1, index] = np.sqrt(np.mean(np.minimum(deviations, limit) ** 2))
    return scaling


def standardize_values(values: Array, center: Array, scale: Array) -> Array:
    """Return clipped float32 z-scores. NaN stays NaN, and a `scale` of 0 gives 0."""
    with np.errstate(over="ignore"):
        z_scores = (values - center) / np.where(scale > 0, scale, np.inf)
    return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE).astype(np.float32)


def build_ssa_filters(values: Array, window: int, length: int) -> Array:
    """Return matrices [group, length + window - 1, length] from a segment to its groups' last `length` values.

    They project the segment's lagged vectors on the SSA groups of `values`, and average the diagonals. As a filter on
    the latest values, SSA sees only each origin's past, in training as in forecasting.
    """
    decomposition, span = ssa.decompose_series(values, window), length + window - 1
    matrices, overlap_counts = np.zeros((_GROUP_COUNT, span, span)), np.zeros(span)
    projections = [
        decomposition.vectors[group].T @ decomposition.vectors[group] for group in ssa.group_components(decomposition)
    ]
    for start in range(length):
        matrices[:, start : start + window, start : start + window] += projections
        overlap_counts[start : start + window] += 1
    return (matrices / overlap_counts)[..., -length:]
