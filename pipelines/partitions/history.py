"""Past ticks, indexed by series, from which each partition seeds the series that arrive on it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..batches import Ticks


class History:
    def __init__(self, ticks: Ticks) -> None:
        self._ticks = ticks
        # The second latest time, so that a single mistyped year does not extend the history.
        self.end_time = np.sort(ticks.time)[-2] if len(ticks) > 1 else None
        indices: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(ticks.series.tolist()):
            indices[name].append(index)
        self._indices = {name: np.array(series_indices) for name, series_indices in indices.items()}

    @property
    def series(self) -> list[str]:
        return list(self._indices)

    def filter_names(self, names: Iterable[str]) -> set[str]:
        """Return those of `names` that have a history."""
        return self._indices.keys() & names

    def select_ticks(self, names: Iterable[str]) -> Ticks:
        return self._ticks[np.sort(np.concatenate([self._indices[name] for name in names]))]
