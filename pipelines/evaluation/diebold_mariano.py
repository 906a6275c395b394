"""The Diebold-Mariano test of a model against no-change.

Series that share a time share its shocks, so their loss differentials are summed and count as one observation.
"""

import math

import numpy as np
from scipy.special import stdtr

from ..batches import TIME, Array

_MAX_PERIODS = 20_000  # beyond this, adjacent periods are merged
_MAX_PENDING_TICKS = 5 * _MAX_PERIODS  # amortizes the sort in a merge
_MIN_PERIODS = 10  # with fewer, the variance estimate is unreliable
_MIN_PERIODS_PER_LAG = 3  # likewise for the autocovariances


class LossDifferentials:
    """The squared error of no-change minus that of the model, summed by period."""

    def __init__(self, horizon_count: int) -> None:
        self._times = [np.zeros(0, np.int64)]
        self._sums = [np.zeros((0, 2, horizon_count))]  # sums, and their counts
        self._pending_count = 0
        self._times_per_period = 1

    def add_differentials(self, times: Array, differentials: Array) -> None:
        """`differentials` is [tick, horizon], NaN where there was no forecast."""
        self._times.append(times)
        self._sums.append(np.stack([np.nan_to_num(differentials), ~np.isnan(differentials)], axis=1))
        self._pending_count += len(times)
        if self._pending_count > _MAX_PENDING_TICKS:
            self._merge_periods()

    def sum_by_period(self, horizon_index: int) -> tuple[Array, Array]:
        """Return the periods that have an outcome at `horizon_index`, and their summed differentials."""
        self._merge_periods()
        is_scored = self._sums[0][:, 1, horizon_index] > 0
        return self._times[0][is_scored].view(TIME), self._sums[0][is_scored, 0, horizon_index]

    def run_test(self, horizon_index: int, horizon: int, outcomes_per_series: int) -> tuple[float, float]:
        """Return the Diebold-Mariano statistic, positive if the model is better, and its two-sided p-value.

        Applies the small-sample correction of Harvey, Leybourne and Newbold (1997).
        """
        differentials = self.sum_by_period(horizon_index)[1]
        n = len(differentials)
        # The number of periods over which forecast errors overlap.
        lag_count = math.ceil((horizon - 1) * n / max(outcomes_per_series, 1))
        if n < max(_MIN_PERIODS, _MIN_PERIODS_PER_LAG * lag_count) or not np.ptp(differentials):
            return math.nan, math.nan
        centred = differentials - differentials.mean()
        covariances = np.array(
            [(1 + (lag > 0)) * centred[lag:] @ centred[: n - lag] / n for lag in range(lag_count + 1)]
        )
        variance = covariances.sum()
        if variance <= 0:  # Bartlett's weights keep the variance nonnegative
            variance = covariances @ (1 - np.arange(lag_count + 1) / (lag_count + 1))
        statistic = differentials.mean() * math.sqrt(
            (n - 1 - 2 * lag_count + lag_count * (lag_count + 1) / n) / variance
        )
        return float(statistic), float(2 * stdtr(n - 1, -abs(statistic)))

    def _merge_periods(self) -> None:
        merged_count = len(self._times[0])
        times, sums = np.concatenate(self._times), np.concatenate(self._sums)
        order = np.argsort(times, kind="stable")
        distinct_times, starts = np.unique(times[order], return_index=True)
        old_time_count = np.searchsorted(distinct_times, self._times[0][-1], "right") if merged_count else 0
        starts = np.concatenate([starts[:old_time_count], starts[old_time_count :: self._times_per_period]])
        while len(starts) > _MAX_PERIODS:
            starts = starts[::2]
            self._times_per_period = 2 * self._times_per_period
        self._times = [times[order][starts]]
        self._sums = [np.add.reduceat(sums[order], starts)]
        self._pending_count = 0
