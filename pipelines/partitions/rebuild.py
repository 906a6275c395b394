"""Retraining a forecaster's models from its stored observations and covariates."""

import numpy as np

from ..batches import Array
from ..engine import fit_jobs
from ..engine.stages import StageChain
from ..forecaster import Forecaster
from ..models.features.channels import Channels
from ..settings.models import MIN_FIT_OBSERVATIONS
from ..state.identity import Identity
from ..state.observations import OBSERVATION, WINDOW_LENGTH
from ..state.series_table import SeriesTable
from .stored_columns import copy_rows
from .stored_features import StoredFeatures

_MAX_GROUP_BYTES = 32 * 2**20  # of the state of the series that are rebuilt together
_MAX_BATCH_INTERVALS = 2**16  # ticks times horizons times levels in one pass through the stages


def rebuild_models(forecaster: Forecaster, stored_features: StoredFeatures) -> None:
    """Fill the zeroed model stages of `forecaster`. Each series keeps its `seq`, `epoch`, units and time state."""
    table, window = forecaster.table, forecaster.window
    columns = [column for stage in table.columns.values() for column in vars(stage).values()]
    row_bytes = sum(column[:1].nbytes for column in columns) + stored_features.row_bytes
    group_size = min(max(_MAX_GROUP_BYTES // row_bytes, 1), fit_jobs.SERIES_PER_JOB)
    names = np.array(forecaster.series, object)
    for start in range(0, len(table), group_size):
        group = slice(start, min(start + group_size, len(table)))
        rows, heads = np.arange(group.start, group.stop), window.state.head[group].copy()
        observations = window.read_observations(rows)
        observations["row"] -= start
        rebuilder = _GroupRebuilder(forecaster, names[group])
        rebuilder.learn_observations(
            observations, rebuilder.load_covariates(stored_features, rows, np.minimum(heads["count"], WINDOW_LENGTH))
        )
        for key in table.model_keys:
            copy_rows(rebuilder.table.columns[key], table.columns[key], group)
        # The stages index their ring buffers by the window's counts, which restarted where the window had wrapped.
        wrapped_rows = np.flatnonzero(heads["count"] > WINDOW_LENGTH)
        for name, column in vars(rebuilder.chain.window.state).items():
            getattr(window.state, name)[rows[wrapped_rows]] = column[wrapped_rows]
        window.state.head["seq"][group] = heads["seq"]
        window.state.head["start_time"][group] = heads["start_time"]
        versions = forecaster.refits.records["version"][group]
        versions += np.where(versions > 0, heads["seq"] - rebuilder.chain.window.state.head["seq"][: len(rows)], 0)


def restart_numbering(forecaster: Forecaster, origin: int) -> None:
    """Start a new epoch for every series, and keep what was learned."""
    forecaster.identity.origin[...] = origin
    forecaster.window.state.head["seq"] = 0
    forecaster.refits.records["version"] = 0


class _GroupRebuilder:
    """New model stages for a group of series. Stored observations have been filtered and converted already."""

    def __init__(self, forecaster: Forecaster, names: Array) -> None:
        settings, identity = forecaster.settings, Identity()
        self.table = SeriesTable()
        self.table.attach_columns("identity", identity.state)
        self.chain = StageChain(settings, self.table, identity)
        self.table.get_or_create_rows(names)
        self._channels = Channels(settings, self.chain.horizons)
        self._batch_size = max(_MAX_BATCH_INTERVALS // (len(self.chain.horizons) * len(settings.levels)), 1)

    def load_covariates(
        self, stored_features: StoredFeatures, stored_rows: Array, observation_counts: Array
    ) -> Array | None:
        """Return the features [observation, channel] of each series' last `observation_counts`, or None if unused.

        Older stored feature rows are appended directly to the new feature buffer.
        """
        feature_buffer = self.chain.feature_buffer
        if feature_buffer is None:
            return None
        features = np.full((observation_counts.sum(), self._channels.count), np.nan)
        for row, (observation_count, end) in enumerate(
            zip(observation_counts, np.cumsum(observation_counts), strict=True)
        ):
            times, feature_rows = stored_features.read_feature_rows(stored_rows[row], self._channels)
            older_count = max(len(feature_rows) - observation_count, 0)
            features[end - len(feature_rows) + older_count : end] = feature_rows[older_count:]
            older = np.zeros(older_count, OBSERVATION)
            older["row"] = row
            older["is_observed"] = True
            older["time"] = times[:older_count]
            older["value"] = feature_rows[:older_count, 0]
            feature_buffer.append(older, feature_rows[:older_count], 0)
        return features

    def learn_observations(self, observations: Array, features: Array | None) -> None:
        """Fit once, halfway, so that weights and calibration are learned from forecasts of unseen data."""
        rows, refits = observations["row"], self.chain.refits
        lengths = np.bincount(rows)
        ordinal = np.arange(len(observations)) - (np.cumsum(lengths) - lengths)[rows]
        is_first_half = ordinal < np.maximum(lengths // 2, MIN_FIT_OBSERVATIONS)[rows]
        self._replay_observations(observations, features, np.flatnonzero(is_first_half))
        refits.fit_rows(np.flatnonzero(refits.count_since_attempt()), nets=False)
        self._replay_observations(observations, features, np.flatnonzero(~is_first_half))

    def _replay_observations(self, observations: Array, features: Array | None, indices: Array) -> None:
        for start in range(0, len(indices), self._batch_size):
            batch = indices[start : start + self._batch_size]
            self.chain.replay_observations(observations[batch], None if features is None else features[batch])
