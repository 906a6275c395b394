"""The forecasting engine shared by `run`, `backtest` and the Python API."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from .batches import DEGRADED, TIME, Array, Forecasts
from .engine.fit_jobs import FitSummary
from .engine.inline_refits import InlineRefits, forecast_and_refit
from .engine.input_batch import InputBatch, mark_valid_ticks
from .engine.stages import StageChain
from .engine.time_checks import OrderCheck, convert_times
from .estimators.moments import ChangeMoments
from .models.features.collector import FeatureCollector
from .models.volatility.realized import PRICE_INPUTS, collect_bars
from .models.volatility.threshold import ThresholdFilter
from .settings import Settings
from .state.identity import Identity
from .state.protocols import Observer
from .state.series_table import SeriesTable


class Forecaster:
    """Forecasts many series of one kind, tick by tick. It takes the fields of `Settings` as keywords.

    >>> forecaster = Forecaster(kind="price", horizons=(1, 5))
    >>> days = np.array(["2024-01-04", "2024-01-05"], "datetime64[D]")
    >>> forecaster.update(["WTI", "WTI"], days, [72.4, 74.0]).lower.shape
    (2, 2, 3)
    """

    def __init__(self, settings: Settings | None = None, /, **keywords: Any) -> None:
        settings = settings or msgspec.convert(keywords, Settings)
        self.settings = settings
        self.observer: Observer | None = None
        self._inline_refits: InlineRefits | None = None

        self.table = SeriesTable()
        self.identity = Identity()
        self.table.attach_columns("identity", self.identity.state)
        self._change_moments = self.table.attach_stage(ChangeMoments(), kept_on_rebuild=True)
        self._threshold_filter = self.table.attach_stage(
            ThresholdFilter(settings), kept_on_rebuild=True, depends_on_settings=True
        )
        self._chain = StageChain(settings, self.table, self.identity)
        self.horizons = self._chain.horizons
        self.window = self._chain.window
        self.seasonal_index = self._chain.seasonal_index
        self.ensemble = self._chain.ensemble
        self.network = self._chain.network
        self.refits = self._chain.refits
        self._order_check = OrderCheck(self.table)
        self._reads_bars = settings.has_realized_volatility
        self._feature_collector = (
            FeatureCollector(settings, self.horizons, self.table) if settings.reads_inputs else None
        )

    def count_live_nets(self) -> int:
        """Count the series that have the pretrained network, a live residual net or a fitted learned model."""
        return len(self.table) if self.network else self.ensemble.count_live_nets()

    @property
    def drift_events(self) -> int:
        return self._chain.drift_events

    @property
    def series(self) -> list[str]:
        """The names seen so far, in the order of the rows of `diagnostics` and `scores`."""
        return self.table.names

    def update(
        self,
        series: ArrayLike,
        time: ArrayLike,
        value: ArrayLike,
        out_of_stock: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
    ) -> Forecasts:
        """Process ticks, each series' in time order, and return a forecast for each observation. Never fits.

        A tick without a time or a valid value is skipped, as is one under the volatility threshold.
        `index` in the result lists the remaining ticks. A demand tick that is `out_of_stock` gets its
        forecast, but is not learned from. `inputs` has `open`, `high`, `low`, `realized_variance`
        and the covariate fields by name.

        Raise ValueError, and learn nothing, if `time` holds numbers, or a series' time is before its previous one,
        in this call or an earlier one.
        """
        series, time, value = np.array(series), convert_times(time), np.array(value, np.float64)
        if not (series.ndim == 1 and series.shape == time.shape == value.shape):
            shapes = f"{series.shape}, {time.shape} and {value.shape}"
            raise ValueError(f"series, time and value must be flat arrays of one length, not {shapes}")
        return self.observe_ticks(series, time, value, out_of_stock, inputs, check_order=True)

    def observe_ticks(
        self,
        series: Array,
        time: Array,
        value: Array,
        out_of_stock: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        check_order: bool = False,
    ) -> Forecasts:
        """`update` for contiguous arrays of the right types, as a pipeline passes them. The result shares them."""
        size, times = len(value), time.view(np.int64)
        index: Array = np.arange(size)
        is_observed: Array = np.empty(size, np.bool_)
        if not mark_valid_ticks(times, value, is_observed):
            index, series, time, value, is_observed = (
                column[is_observed] for column in (index, series, time, value, is_observed)
            )
            times = time.view(np.int64)
        if out_of_stock is not None and self.settings.traits.is_flow:
            is_observed = ~np.asarray(out_of_stock, np.bool_)[index]
        features = (
            self._feature_collector.collect_inputs(inputs or {}, size)[index] if self._feature_collector else None
        )
        bars = collect_bars(inputs, size) if inputs and self._reads_bars else None
        rows = self._order_check.admit_ticks(series, time) if check_order else self.table.get_or_create_rows(series)
        units, stored_values = self.identity.convert_values(rows, value)
        if bars is not None:
            bars = bars[index]
            bars[:, PRICE_INPUTS] /= units[:, None]
        if self._feature_collector and features is not None:
            self._feature_collector.complete_inputs(features, rows, times, stored_values, is_observed, units)
        self._change_moments.update(rows, stored_values)
        ticks = InputBatch(
            index=index,
            series=series,
            time=time,
            time_us=times,
            value=value,
            rows=rows,
            is_observed=is_observed,
            units=units,
            stored_value=stored_values,
            features=features,
            bars=bars,
        )
        if self.settings.is_filtered:
            if self.observer:
                self.observer.observe_unfiltered(series, rows, time)
            ticks = ticks[self._threshold_filter.update(rows, stored_values)]
        if self._inline_refits is None:
            return self._chain.forecast_batch(ticks, self.observer)
        return forecast_and_refit(self._chain, ticks, self.observer, self._inline_refits)

    def refit(self) -> FitSummary:
        """Fit every series that has enough data and new observations, synchronously in this process."""
        return self.refits.fit_rows(np.flatnonzero(self.refits.count_since_attempt()))

    def refitting_inline(self, nets: bool = True) -> AbstractContextManager[None]:
        """For replays: inside this block, `update` pauses to refit each series by its observation count."""
        return self.refitting_with(
            InlineRefits(self.refits.compute_replay_counts, partial(self.refits.fit_rows, nets=nets))
        )

    @contextmanager
    def refitting_with(self, refits: InlineRefits) -> Iterator[None]:
        """As `refitting_inline`, with the caller's choice of when and where to fit."""
        outer_refits = self._inline_refits
        self._inline_refits = refits
        try:
            yield
        finally:
            self._inline_refits = outer_refits

    def republish(self, series: Array) -> Forecasts:
        """After `window` was edited: refilter these distinct series, and forecast again from their latest origins.

        Calibration, expert weights and drift detection are not updated.
        """
        rows = self.table.get_or_create_rows(series)
        self.refits.invalidate_jobs(rows)
        self._chain.refilter(rows)
        (times, stored_values), units = self.window.get_latest(rows), self.units(rows)
        ticks = InputBatch(
            index=np.arange(len(rows)),
            series=series,
            time=times.view(TIME),
            time_us=times,
            value=stored_values * units,
            rows=rows,
            is_observed=np.zeros(len(rows), np.bool_),
            units=units,
            stored_value=stored_values,
        )
        return self._chain.forecast_batch(ticks, self.observer, is_revision=True)

    def rescale(self, series: Array, factor: float) -> None:
        """Declare that future values of `series` are multiplied by `factor`, as after a split or a rebasing."""
        self.identity.rescale_rows(self.table.get_or_create_rows(series), factor)

    def reset(self, series: Array) -> None:
        """Clear the state of `series`. Each starts a new epoch with its next tick."""
        rows = self.table.get_or_create_rows(series)
        if self.observer:
            self.observer.clear_rows(rows)
        identities, fits = self.identity.state.identity, self.refits.records
        reset_counts, generations = identities["reset_count"][rows], fits["generation"][rows]
        self.table.clear_rows(rows)
        self._order_check.clear_rows(rows)
        identities["reset_count"][rows] = reset_counts + 1
        fits["generation"][rows] = generations + 1

    def get_statuses(self) -> Array:
        """Return each series' index in STATUSES."""
        is_degraded = self.identity.state.identity["degraded_count"][: len(self.table)] > 0
        return np.where(is_degraded, DEGRADED, self.refits.records["status"])

    def units(self, rows: Array | slice) -> Array:
        """Return the factors that convert the stored values of `rows` to the input's units."""
        return self.identity.get_units(rows)

    def diagnostics(self, rows: Array | None = None) -> dict[str, Array]:
        """Return running statistics for every series, or for `rows`. Those that are not defined yet are NaN."""
        rows = np.arange(len(self.table)) if rows is None else rows
        with np.errstate(divide="ignore", invalid="ignore"):
            report = self._change_moments.compute_diagnostics(rows, self.units(rows)) | self._chain.compute_diagnostics(
                rows
            )
        return report | self.scores(rows=rows)

    def scores(self, recent: bool = True, rows: Array | None = None) -> dict[str, Array]:
        """Return model and naive errors [series, horizon] and coverage [series, horizon, level], recent or overall."""
        rows = np.arange(len(self.table)) if rows is None else rows
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._chain.compute_scores(rows, recent)
