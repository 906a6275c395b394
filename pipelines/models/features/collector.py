"""Collection of each tick's inputs into one feature row."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from tickcast.pipelines.batches import MAX_VALUE, Array
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.state.series_table import SeriesTable

from .channels import BAR_FIELDS, Channels
from .cross_series import CrossSeriesFeatures


class FeatureCollector:
    def __init__(self, settings: Settings, horizons: Array, table: SeriesTable) -> None:
        self._channels = channels = Channels(settings, horizons)
        columns = np.r_[channels.bar, channels.fields, channels.planned].tolist()
        names = (*BAR_FIELDS[: channels.bar.stop - channels.bar.start], *settings.covariate_fields)
        self._columns = dict(zip(names, columns, strict=True))
        self._cross_series = CrossSeriesFeatures(settings, table) if settings.inputs.series else None
        if self._cross_series:
            table.attach_columns("OtherSeries", self._cross_series.state, depends_on_settings=True)

    def collect_inputs(self, inputs: Mapping[str, ArrayLike], tick_count: int) -> Array:
        """Return the ticks' own `inputs` as [tick, channel], with NaN for absent or out-of-range values."""
        features = np.full((tick_count, self._channels.count), np.nan)
        for name, column in self._columns.items():
            if name in inputs:
                values = np.asarray(inputs[name], np.float64)
                if values.shape != (tick_count,):
                    raise ValueError(f"inputs: {name!r} must have one value for each of the {tick_count} ticks")
                features[:, column] = np.where(np.abs(values) <= MAX_VALUE, values, np.nan)
        return features

    def complete_inputs(
        self, features: Array, rows: Array, times: Array, values: Array, is_observed: Array, units: Array
    ) -> None:
        """Convert the bar in `features` to stored units, and fill in the values of other series."""
        features[:, self._channels.bar] /= units[:, None]
        if self._cross_series:
            features[:, self._channels.cross_series] = self._cross_series.update(rows, times, values, is_observed)
