"""Pairing each forecast with its outcome during a replay, and keeping the latest pairs for fan charts."""

import math
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from typing import NamedTuple

import numpy as np

from ..batches import TIME, Array
from ..forecaster import Forecaster
from ..jit.compilation import kernel
from ..state.columns import Columns
from ..state.observations import compute_pending_offsets, get_pending_slot
from ..state.protocols import ForecastBatchView
from . import metrics
from .diebold_mariano import LossDifferentials

_FAN_LENGTH = 120  # observations; more are illegible in a chart


class Evaluator:
    """An observer that scores the outcomes from `since` on, and keeps fans of the first `charted_count` series."""

    def __init__(self, forecaster: Forecaster, since: datetime | None = None, charted_count: int = 0) -> None:
        forecaster.observer = self
        self.settings = forecaster.settings
        horizons = np.array(self.settings.horizons)
        self._levels = np.array(self.settings.levels)
        self._horizon_indices = np.searchsorted(forecaster.horizons, horizons)
        self._offsets = compute_pending_offsets(horizons)
        self._since = np.array(since or datetime.min, TIME).astype(np.int64)
        self._state = Columns(
            pending=(np.float64, (self._offsets[-1], metrics.BOUNDS + 2 * len(self._levels))),
            sums=(metrics.make_sums_dtype(len(self._levels)), (len(horizons),)),
        )
        self.loss_differentials = LossDifferentials(len(horizons))
        self.fans = Fans(charted_count)

    def observe_batch(self, batch: ForecastBatchView) -> None:
        observations, units, state = batch.observations, batch.units, self._state
        if len(observations) and (max_row := observations["row"].max()) >= len(state.sums):
            state.grow(2 * max_row + 1)
        origins = np.broadcast_to(observations["value"][:, None], batch.point.shape)
        issued = np.dstack([origins, batch.point, batch.lower, batch.upper]).take(self._horizon_indices, axis=1)
        matured = np.empty_like(issued)
        _swap_forecasts(observations, self._offsets, state.pending, issued, matured)
        outcomes, issued, matured = (
            observations["value"] * units,
            issued * units[:, None, None],
            matured * units[:, None, None],
        )
        self.fans.add_forecasts(observations, outcomes, matured, issued)
        is_scored = observations["is_observed"] & (observations["time"] >= self._since)
        differentials = metrics.accumulate_scores(
            observations["row"][is_scored], outcomes[is_scored], matured[is_scored], self._levels, state.sums
        )
        self.loss_differentials.add_differentials(observations["time"][is_scored], differentials)

    def expect_reordering(self) -> AbstractContextManager[None]:
        """Scores depend only on the order within each series."""
        return nullcontext()

    def observe_unfiltered(self, series: Array, rows: Array, times: Array) -> None:
        """Ticks under the threshold are not outcomes."""

    def clear_rows(self, rows: Array) -> None:
        """Keep the scores. A reset restarts the observation count, which invalidates pending forecasts."""

    def compute_scores(self, horizon_index: int = 0, forecast: str = "model") -> dict[str, float]:
        """Return the scores of `forecast`, "model" or "naive", over all series. An undefined score is NaN."""
        sums = self._state.sums[:, horizon_index]
        scores = metrics.compute_point_scores(sums, forecast)
        if forecast == "model":
            scores |= metrics.compute_model_scores(sums, self.settings.levels)
            max_outcome_count = sums["outcome_count"].max(initial=0)
            scores["dm"], scores["dm_p"] = self.loss_differentials.run_test(
                horizon_index, self.settings.horizons[horizon_index], max_outcome_count
            )
        return scores


@kernel
def _swap_forecasts(observations: Array, offsets: Array, pending: Array, issued: Array, matured: Array) -> None:
    """Store `issued` in `pending`, and write each observation's earlier forecasts, or NaN, to `is_matured`."""
    for i in range(len(observations)):
        observation = observations[i]
        for k in range(len(offsets) - 1):
            slot = pending[observation.row, get_pending_slot(observation, offsets, k)]
            is_matured = observation.is_observed and observation.count > offsets[k + 1] - offsets[k]
            for j in range(len(slot)):
                matured[i, k, j], slot[j] = slot[j] if is_matured else math.nan, issued[i, k, j]


class Fan(NamedTuple):
    """The data of one fan chart. Forecast rows have the columns of `metrics`."""

    times: Array
    outcomes: Array
    matured_forecasts: Array  # the forecast of each outcome at the shortest horizon, or NaN
    latest_forecasts: Array  # the forecast from the last outcome, at each horizon


class Fans:
    """The latest forecasts of the first few series, for fan charts."""

    def __init__(self, series_count: int) -> None:
        self._series_count = series_count
        self.by_row: dict[int, Fan] = {}

    def add_forecasts(self, observations: Array, outcomes: Array, matured: Array, issued: Array) -> None:
        charted_indices = np.flatnonzero((observations["row"] < self._series_count) & observations["is_observed"])
        for row in np.unique(observations["row"][charted_indices]).tolist():
            indices = charted_indices[observations["row"][charted_indices] == row][-_FAN_LENGTH:]
            times, values, forecasts = observations["time"][indices].view(TIME), outcomes[indices], matured[indices, 0]
            if previous := self.by_row.get(row):
                pairs = zip(previous[:3], (times, values, forecasts), strict=True)
                times, values, forecasts = (np.concatenate(pair)[-_FAN_LENGTH:] for pair in pairs)
            self.by_row[row] = Fan(times, values, forecasts, issued[indices[-1]].copy())
