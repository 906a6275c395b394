"""Removing the observations whose times proved wrong from a forecaster."""

from contextlib import nullcontext

import numpy as np

from ..batches import TIME, Array, Ticks
from ..forecaster import Forecaster
from .reject_log import RejectLog

WRONG_TIME = "later ticks showed its time to be wrong; correct the time and send it again"


def drop_observations_after(forecaster: Forecaster, reject_log: RejectLog, series: Array, time: int) -> Ticks:
    """Dead-letter the observations after `time`. Relearn the others in a new epoch, and return them."""
    table = forecaster.table
    rows = table.get_or_create_rows(series)
    observations = forecaster.window.read_observations(rows)
    names = series[np.searchsorted(rows, observations["row"])]
    stored = Ticks(
        names, observations["time"].copy().view(TIME), observations["value"] * forecaster.units(observations["row"])
    )
    reject_log.reject_ticks(stored[observations["time"] > time], "forgotten", WRONG_TIME)

    # The stages before the forecaster have seen the whole batch already.
    upstream = [column for key in table.restart_keys for column in vars(table.columns[key]).values()]
    upstream_cells = [column[rows] for column in upstream]
    forecaster.reset(series)
    for column, cells in zip(upstream, upstream_cells, strict=True):
        column[rows] = cells

    kept = stored[observations["time"] <= time]
    with getattr(forecaster.observer, "mute_alarms", nullcontext)():  # their events have been reported
        forecaster.observe_ticks(kept.series, kept.time, kept.value)
    forecaster.window.state.head["seq"][rows] = forecaster.refits.records["version"][rows] = 0
    return kept
