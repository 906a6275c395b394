"""Converting resent or corrected sales lines into changes to their bars."""

from dataclasses import replace

import numpy as np

from ..batches import TIME, Array, Ticks
from ..calendars.bar_grid import BarGrid
from .line_log import CORRECTION, DUPLICATE, IN_HISTORY, MAX_LINES, NEW, UNVERIFIABLE
from .reject_log import RejectLog
from .watermark import NO_ROW

_UNVERIFIABLE_DETAIL = (
    f"its id is not among the last {MAX_LINES:,} kept, and lines of its time may have been counted already; "
    "send it without an id to add it"
)
_REPLACED_DETAIL = 'a line in another bar has the same id; if ids do not identify lines, set fields.id = ""'


def apply_line_matches(
    ticks: Ticks, rows: Array, match_types: Array, replaced: Array, grid: BarGrid, reject_log: RejectLog
) -> tuple[Ticks, Array, Array]:
    """Return the changes, their rows and their indices in `ticks`. A line that changes nothing gets NO_ROW."""
    reject_log.count_skips("duplicate", (match_types == DUPLICATE).sum())
    reject_log.count_skips("in_history", (match_types == IN_HISTORY).sum())
    reject_log.reject_ticks(ticks[match_types == UNVERIFIABLE], "too_old", _UNVERIFIABLE_DETAIL)
    corrected = np.flatnonzero(match_types == CORRECTION)
    old_times, old_values = replaced["time"][corrected], replaced["value"][corrected]
    is_moved = grid.find_bars(old_times) != grid.find_bars(ticks.time.view(np.int64)[corrected])
    values = ticks.value.copy()
    values[corrected[~is_moved]] -= old_values[~is_moved]

    moved = corrected[is_moved]
    old_lines = Ticks(ticks.series[moved], old_times[is_moved].view(TIME), old_values[is_moved])
    reject_log.reject_ticks(replace(old_lines, extra={"id": ticks.extra["id"][moved]}), "replaced", _REPLACED_DETAIL)
    changes = Ticks.join([replace(old_lines, value=-old_lines.value), replace(ticks, value=values)])
    indices = np.concatenate([moved, np.arange(len(ticks))])
    order = np.argsort(indices, kind="stable")
    rows = np.where((match_types == NEW) | (match_types == CORRECTION), rows, NO_ROW)
    return changes[order], rows[indices[order]], indices[order]
