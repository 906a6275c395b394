"""The mapping from series names to rows, shared by all columns of per-series state."""

from typing import Any, TypedDict, Unpack

import numpy as np

from ..batches import Array
from .columns import Columns
from .protocols import Stage

_GROWTH_FACTOR = 1.5  # of the capacity; keeps the amortized cost of adding a series constant


class _PlanCache(dict[tuple[int, bool], Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the cache is empty, because copied views would not share memory with the copied columns."""
        return _PlanCache, ()


class Retention(TypedDict, total=False):
    """What happens to a set of columns when other state is discarded."""

    kept_on_rebuild: bool  # False for model state, which is learned again from the stored observations
    kept_on_restart: bool  # survives the reset of a series whose first time proved wrong
    depends_on_settings: bool  # under other settings it may be absent or have another layout, and is then zeroed


class SeriesTable:
    def __init__(self) -> None:
        self.row_by_name: dict[str, int] = {}
        self.columns: dict[str, Columns] = {}  # by snapshot key
        self.retention: dict[str, Retention] = {}
        self.weights_fingerprints: dict[str, str] = {}  # of the stages that have pretrained weights
        self.plan_cache = _PlanCache()  # by batch layout; plans reference the columns, so growth invalidates them
        self._capacity = 0

    def __len__(self) -> int:
        return len(self.row_by_name)

    @property
    def names(self) -> list[str]:
        """The series' names, in row order."""
        return list(self.row_by_name)

    def attach_columns(self, snapshot_key: str, columns: Columns, **retention: Unpack[Retention]) -> Columns:
        """Give `columns` a row for every series. By default a rebuild keeps them, and a snapshot must hold them."""
        columns.grow(self._capacity)
        self.columns[snapshot_key] = columns
        self.retention[snapshot_key] = {"kept_on_rebuild": True, **retention}
        return columns

    def attach_stage[AnyStage: Stage](self, stage: AnyStage, **retention: Unpack[Retention]) -> AnyStage:
        """Attach a stage of the forecaster. By default its columns are model state.

        A stage with pretrained weights has a string `weights_fingerprint`. When that changes, the models are rebuilt.
        """
        retention.setdefault("kept_on_rebuild", False)
        self.attach_columns(stage.snapshot_key, stage.state, **retention)
        if fingerprint := getattr(stage, "weights_fingerprint", None):
            self.weights_fingerprints[stage.snapshot_key] = fingerprint
        return stage

    @property
    def model_keys(self) -> list[str]:
        return [key for key, retention in self.retention.items() if not retention["kept_on_rebuild"]]

    @property
    def restart_keys(self) -> list[str]:
        return [key for key, retention in self.retention.items() if retention.get("kept_on_restart")]

    def get_or_create_rows(self, series: Array) -> Array:
        """Return the row of each name in `series`, appending rows for new names."""
        names, row_by_name = series.tolist(), self.row_by_name
        try:
            return np.fromiter(map(row_by_name.__getitem__, names), np.int64, len(names))
        except KeyError:
            rows = np.array([row_by_name.setdefault(name, len(row_by_name)) for name in names], np.int64)
        if len(row_by_name) > self._capacity:
            self._capacity = int(len(row_by_name) * _GROWTH_FACTOR)
            self.plan_cache.clear()
            for columns in self.columns.values():
                columns.grow(self._capacity)
        return rows

    def clear_rows(self, rows: Array) -> None:
        for columns in self.columns.values():
            columns.clear_rows(rows)

    def remove_rows(self, rows: Array) -> None:
        """Remove the series of the distinct `rows`. The last series move into the gaps, invalidating row indices."""
        names = np.array(self.names, object)
        tail_rows = np.arange(len(names) - len(rows), len(names))
        target_rows, source_rows = np.setdiff1d(rows, tail_rows), np.setdiff1d(tail_rows, rows)
        for column in (names, *(column for columns in self.columns.values() for column in vars(columns).values())):
            column[target_rows] = column[source_rows]
        self.clear_rows(tail_rows)
        self.row_by_name = {name: row for row, name in enumerate(names[: len(names) - len(rows)].tolist())}


def get_or_attach_columns(
    table: SeriesTable, snapshot_key: str, columns: Columns, **retention: Unpack[Retention]
) -> Columns:
    """Return the columns that `table` has under `snapshot_key`, attaching `columns` if it has none."""
    return table.columns.get(snapshot_key) or table.attach_columns(snapshot_key, columns, **retention)
