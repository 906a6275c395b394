"""Rejecting rows that bring a second dimension into a followed table, and would revise another series' values."""

from dataclasses import dataclass


@dataclass(slots=True)
class _SeriesLabel:
    label: str
    latest_time_us: int
    previous_label: str | None = None
    change_time_us: int = 0


class LabelGuard:
    """Tracks one unused column. A series keeps its label, but may change it once at a new time, as when renamed.

    A column that varies within a series without a conflict describes the observations, and the guard turns off.
    """

    def __init__(self, is_dimension: bool, detail: str) -> None:
        self.detail = detail  # of its rejects
        self.is_active = True
        self._is_dimension = is_dimension
        self._labels: dict[str, _SeriesLabel] = {}

    def accept_row(self, series: str, time_us: int, label: str, is_appended: bool) -> bool:
        """Return whether the row belongs to `series`. Rows that are not appended have passed the DimensionScan."""
        if not (label and self.is_active):
            return True
        state = self._labels.get(series)
        if state is None:
            self._labels[series] = _SeriesLabel(label, time_us)
        elif label == state.label:
            state.latest_time_us = max(state.latest_time_us, time_us)
        elif not is_appended:
            self.is_active = False
        elif time_us <= state.latest_time_us and label == state.previous_label:
            if time_us >= state.change_time_us:  # the change was another series' row, which came first
                self._is_dimension = True
                self._labels[series] = _SeriesLabel(label, time_us)
        elif time_us <= state.latest_time_us or self._is_dimension:
            self._is_dimension = True
            return False
        elif state.previous_label is None:
            self._labels[series] = _SeriesLabel(label, time_us, state.label, time_us)
        else:
            self.is_active = False
        return True
