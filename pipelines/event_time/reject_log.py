"""The rejects and skip counts: ticks that became neither an observation nor part of a bar."""

import json
from collections import Counter

import numpy as np

from ..batches import COVARIATE, HEARTBEAT, RESCALE, RESET, TICK, Reject, Ticks

_ACTION_FIELDS = {HEARTBEAT: {"type": "heartbeat"}, RESCALE: {"control": "rescale"}, RESET: {"control": "reset"}}


class RejectLog:
    def __init__(self) -> None:
        self._rejects: list[Reject] = []
        self._skip_counts: Counter[str] = Counter()

    def count_skips(self, reason: str, count: int | np.integer) -> None:
        if count:
            self._skip_counts[reason] += int(count)

    def reject_ticks(self, ticks: Ticks, reason: str, detail: str) -> None:
        """Dead-letter `ticks` as JSON records in the input format, so that they can be sent again."""
        if not len(ticks):
            return
        times = np.where(np.isnat(ticks.time), "", np.datetime_as_string(ticks.time, timezone="UTC"))
        columns = {"series": ticks.series, "time": times, "value": ticks.value} | ticks.extra
        for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
            record = {
                name.removeprefix(COVARIATE): cell
                for name, cell in zip(columns, cells, strict=True)
                if cell not in (None, "") and cell is not False and cell == cell  # NaN differs from itself
            }
            action = record.pop("action", TICK)
            if action == RESCALE:
                record["factor"] = record.pop("value", None)
            record |= _ACTION_FIELDS.get(action, {})
            self._rejects.append(Reject(reason, detail, json.dumps(record, ensure_ascii=False)))

    def drain_rejects(self) -> tuple[list[Reject], dict[str, int]]:
        """Return and clear the rejects and the skip counts."""
        result = self._rejects, dict(self._skip_counts)
        self._rejects = []
        self._skip_counts = Counter()
        return result
