"""The column layout of a feature row."""

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.learners import MODEL_SPECS

from . import indicators

_MOVING_AVERAGE_COUNT = 2  # the leading indicators, which are in the units of the value

BAR_FIELDS = ("open", "high", "low")


class Channels:
    """Column 0 is the value. The attributes are slices of the other columns, empty if the settings request none."""

    def __init__(self, settings: Settings, horizons: Array) -> None:
        inputs = settings.inputs
        specs = [MODEL_SPECS[name] for name in settings.learners if settings.traits.is_traded]
        self._includes_bar = any(spec.ohlc for spec in specs) if inputs.ohlc is None else inputs.ohlc
        has_indicators = any(spec.indicators for spec in specs) if inputs.indicators is None else inputs.indicators
        planned_fields = inputs.planned_fields(settings.horizons)
        self.count = 1
        self.bar = self._add_columns(len(BAR_FIELDS) if self._includes_bar or has_indicators else 0)
        self.indicators = self._add_columns(indicators.COUNT if has_indicators else 0)
        self.fields = self._add_columns(len(inputs.fields))
        self.cross_series = self._add_columns(len(inputs.series))
        self.planned = self._add_columns(len(planned_fields))
        self.baseline = self._add_columns(len(horizons) if settings.learner.residuals else 0)
        # The channels that cannot be recomputed. Snapshots store these names, and a rebuild matches them.
        self.named_columns = {"value": 0}
        for prefix, names, columns in (
            ("bar", BAR_FIELDS[: self.bar.stop - self.bar.start], self.bar),
            ("field", inputs.fields, self.fields),
            ("series", inputs.series, self.cross_series),
            ("field", planned_fields, self.planned),
        ):
            self.named_columns |= {f"{prefix}:{name}": column for column, name in enumerate(names, columns.start)}

    @property
    def covariates(self) -> slice:
        """The columns whose last value is carried forward."""
        return slice(self.fields.start, self.cross_series.stop)

    @property
    def exogenous(self) -> Array:
        """The columns that a learner reads besides the series."""
        return np.arange(self.bar.start if self._includes_bar else self.bar.stop, self.planned.stop)

    @property
    def prices(self) -> Array:
        """The columns that a learner reads as differences from the value: the bar and the moving averages."""
        return np.arange(self.bar.start, min(self.indicators.start + _MOVING_AVERAGE_COUNT, self.indicators.stop))

    def _add_columns(self, column_count: int) -> slice:
        self.count += column_count
        return slice(self.count - column_count, self.count)
