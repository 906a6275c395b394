"""Each series' recent one-step forecasts, and its latest forecast at every horizon."""

import numpy as np

from ..batches import Array
from ..jit.compilation import Record, kernel
from ..state.columns import Columns, define_record
from ..state.protocols import ForecastBatchView

HISTORY_LENGTH = 48  # observations in the dashboard's fan chart


class ForecastHistory:
    snapshot_key = "Trail"

    def __init__(self, horizon_count: int, level_count: int) -> None:
        self._horizon_count = horizon_count
        self._entry_dtype = define_record(
            time=np.int64,  # the origin in the ring buffer, the target in the latest forecasts
            point=np.float64,
            version=np.int64,
            width=np.float64,
            # Exactly as published: demand often equals a bound, and any rounding would put it outside.
            lower=(np.float64, (level_count,)),
            upper=(np.float64, (level_count,)),
        )
        # Stored as int64 words, because snapshots omit the zeros of such columns.
        word_count = (1 + horizon_count + HISTORY_LENGTH) * self._entry_dtype.itemsize // 8
        self.state = Columns(words=(np.int64, (word_count,)))

    def update(self, batch: ForecastBatchView) -> None:
        targets = batch.target.view(np.int64)
        _append_forecasts(
            batch.observations,
            batch.version,
            targets,
            batch.point,
            batch.width,
            batch.lower,
            batch.upper,
            self.state.words.view(self._entry_dtype),
        )

    def get_latest_forecasts(self, row: int) -> Array:
        """Return the latest forecast of `row` at each horizon."""
        return self._get_entries(row)[1 : 1 + self._horizon_count].copy()

    def get_past_forecasts(self, row: int) -> Array:
        """Return the one-step forecast from each recent observation of `row`, oldest first."""
        entries = self._get_entries(row)
        entry_count, ring_buffer = entries[0]["time"], entries[1 + self._horizon_count :]
        return ring_buffer[np.arange(max(entry_count - HISTORY_LENGTH, 0), entry_count) % HISTORY_LENGTH]

    def _get_entries(self, row: int) -> Array:
        """Return a header whose `time` counts the observations, the latest forecasts, and the ring buffer."""
        return self.state.words[row].view(self._entry_dtype)


@kernel
def _store_forecast(
    entry: Record, time: int, i: int, k: int, point: Array, width: Array, lower: Array, upper: Array
) -> None:
    entry.time = time
    entry.point = point[i, k]
    entry.width = width[i, k]
    for j in range(lower.shape[2]):
        entry.lower[j], entry.upper[j] = lower[i, k, j], upper[i, k, j]


@kernel
def _append_forecasts(
    observations: Array,
    versions: Array,
    targets: Array,
    point: Array,
    width: Array,
    lower: Array,
    upper: Array,
    rows: Array,
) -> None:
    horizon_count = point.shape[1]
    for i in range(len(observations)):
        observation, entries = observations[i], rows[observations[i].row]
        for k in range(horizon_count):
            _store_forecast(entries[1 + k], targets[i, k], i, k, point, width, lower, upper)
        entries[0].time += observation.is_observed
        if entries[0].time > 0:
            # A republished forecast replaces the previous one, and keeps its origin.
            entry = entries[1 + horizon_count + (entries[0].time - 1) % HISTORY_LENGTH]
            _store_forecast(
                entry, observation.time if observation.is_observed else entry.time, i, 0, point, width, lower, upper
            )
            entry.version = versions[i]
