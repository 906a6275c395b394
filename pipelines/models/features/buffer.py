"""A ring buffer of each series' latest feature rows, which learners train on and forecast from."""

import math

import numpy as np

from tickcast.pipelines.batches import Array
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import kernel
from tickcast.pipelines.state.columns import Columns, define_record

from . import indicators
from .channels import Channels

_LAYOUT = define_record(
    indicators=np.bool_, covariates=np.int64, planned=np.int64, baseline=np.int64, plan_gap=np.float64
)


class FeatureBuffer:
    snapshot_key = "Tape"

    def __init__(self, channels: Channels, length: int, keeps_plan_gaps: bool = False) -> None:
        """A missing planned value is stored as 0, or as NaN if `keeps_plan_gaps`."""
        self._length = length
        self._channel_count = channels.count
        has_indicators = channels.indicators.stop > channels.indicators.start
        layout = has_indicators, channels.covariates.start, channels.planned.start, channels.baseline.start
        self._layout = np.array([(*layout, math.nan if keeps_plan_gaps else 0.0)], _LAYOUT)
        self.state = Columns(
            counts=np.int64,
            indicators=indicators.INDICATORS,
            times=(np.int64, (length,)),
            feature_rows=(np.float64, (length, channels.count)),
        )

    def append(self, observations: Array, features: Array, span: int) -> Array:
        """Store `features` [tick, channel] of new observations. Return each tick's last rows [tick, span, channel].

        A series with fewer than `span` rows is padded with copies of its first.
        """
        recent_rows = np.empty((len(observations), span, self._channel_count))
        state = self.state
        _append_rows(
            observations,
            features,
            self._layout,
            state.counts,
            state.indicators,
            state.times,
            state.feature_rows,
            recent_rows,
        )
        return recent_rows

    def plan_calls(self, calls: CallPlan, observations: Array, features: Array) -> None:
        """Add a call that only stores `features`."""
        state, no_rows = self.state, np.empty((len(observations), 0, self._channel_count))
        columns = state.counts, state.indicators, state.times, state.feature_rows
        calls.add(_append_rows, observations, features, self._layout, *columns, no_rows)

    def read_history(self, row: int) -> Array:
        """Return a copy of the feature rows of series `row`, oldest first."""
        return self.state.feature_rows[row, self._list_slots(row)]

    def get_latest_rows(self, rows: Array) -> Array:
        return self.state.feature_rows[rows, (self.state.counts[rows] - 1) % self._length]

    def apply_revision(self, history: Array) -> None:
        """Replace each series' latest values with those in `history`. Other features stay with their timestamps."""
        for row in np.unique(history["row"]).tolist():
            revised = history[history["row"] == row]
            feature_rows = self.read_history(row)
            times = self.state.times[row]
            times = times[self._list_slots(row)]
            older_indices = np.flatnonzero(times < revised["time"][0])
            indices = np.minimum(np.searchsorted(times, revised["time"]), len(times) - 1)
            features = np.concatenate(
                [
                    feature_rows[older_indices],
                    np.where((times[indices] == revised["time"])[:, None], feature_rows[indices], np.nan),
                ]
            )
            observations = np.concatenate([revised[np.zeros(len(older_indices), int)], revised])
            observations["time"][: len(older_indices)] = times[older_indices]
            observations["value"][: len(older_indices)] = feature_rows[older_indices, 0]
            self.state.clear_rows(np.array([row]))
            self.append(observations, features, 0)

    def _list_slots(self, row: int) -> Array:
        count = self.state.counts[row]
        return np.arange(max(count - self._length, 0), count) % self._length


@kernel
def _append_rows(
    observations: Array,
    features: Array,
    layouts: Array,
    counts: Array,
    states: Array,
    times: Array,
    feature_rows: Array,
    recent_rows: Array,
) -> None:
    layout = layouts[0]
    length = feature_rows.shape[1]
    channel_count = feature_rows.shape[2]
    span = recent_rows.shape[1]
    for i in range(len(observations)):
        observation = observations[i]
        ring_buffer, count = feature_rows[observation.row], counts[observation.row]
        if observation.is_observed:
            feature_row = ring_buffer[count % length]
            feature_row[0] = observation.value
            times[observation.row, count % length] = observation.time
            for channel in range(1, channel_count):
                feature_row[channel] = features[i, channel]
                if math.isnan(feature_row[channel]) and layout.covariates <= channel < layout.baseline:
                    if channel >= layout.planned:
                        feature_row[channel] = layout.plan_gap
                    else:  # carry the last value forward
                        feature_row[channel] = ring_buffer[(count - 1) % length, channel] if count else math.nan
            if layout.indicators:
                high = feature_row[2] if feature_row[2] > observation.value else observation.value
                low = feature_row[3] if feature_row[3] < observation.value else observation.value
                indicators.update_indicators(states[observation.row], observation.value, high, low, feature_row[4:])
            counts[observation.row] = count = count + 1
        for j in range(span):
            for channel in range(channel_count):
                recent_rows[i, j, channel] = ring_buffer[max(count - span + j, 0) % length, channel]
        if span and not observation.is_observed:  # the value is unchanged, but covariates and the baseline are current
            for channel in range(layout.covariates, channel_count):
                if not math.isnan(features[i, channel]):
                    recent_rows[i, span - 1, channel] = features[i, channel]
