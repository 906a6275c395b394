"""The covariates in a snapshot, read by name into the channels of other settings."""

import numpy as np

from ..batches import Array
from ..models.features.buffer import FeatureBuffer
from ..models.features.channels import Channels
from .stored_state import Members, StateMismatchError, unpack_json
from .trimming import restore_trimmed


class StoredFeatures:
    def __init__(self, members: Members) -> None:
        self._columns: dict[str, int] = unpack_json(members["channels"])
        self._members = members.select(f"table/{FeatureBuffer.snapshot_key}/")
        if not self._members and self._columns.keys() == {
            "value"
        }:  # no covariate is lost, and the window has the values
            self._columns = {}
        self._word_ends = {
            name.removesuffix(".lengths"): np.cumsum(lengths)
            for name, lengths in self._members.items()
            if name.endswith(".lengths")
        }
        self._shape = self._members["feature_rows"].shape[1:] if self._columns else (0, 0)  # [feature row, channel]
        if any(column >= self._shape[1] for column in self._columns.values()):
            raise StateMismatchError(
                f"{self._members.prefix}feature_rows has too few channels for {', '.join(self._columns)}"
            )

    @property
    def row_bytes(self) -> int:
        return int(np.prod(self._shape)) * np.dtype(np.float64).itemsize

    def read_feature_rows(self, row: int, channels: Channels) -> tuple[Array, Array]:
        """Return the times and feature rows of `row`, oldest first. A channel that was not stored is NaN."""
        if not self._columns:
            return np.zeros(0, np.int64), np.zeros((0, channels.count))
        count, capacity = self._members["counts"][row], self._shape[0]
        slots = np.arange(max(count - capacity, 0), count) % capacity
        stored, feature_rows = self._read_row("feature_rows", row)[slots], np.full((len(slots), channels.count), np.nan)
        for name in channels.named_columns.keys() & self._columns.keys():
            feature_rows[:, channels.named_columns[name]] = stored[:, self._columns[name]]
        return self._read_row("times", row)[slots], feature_rows

    def _read_row(self, name: str, row: int) -> Array:
        """Expand one row only: a whole column of new series can be far larger than the snapshot."""
        stored = self._members[name]
        if name not in self._word_ends:
            return stored[row]
        column, lengths = (
            np.zeros((1, *stored.shape[1:]), stored.dtype),
            self._members[f"{name}.lengths"][row : row + 1],
        )
        end = self._word_ends[name][row]
        restore_trimmed(column, self._members[f"{name}.words"][end - lengths[0] : end], lengths)
        return column[0]
