"""The steps that upgrade the event-time state from snapshot version 1. Layouts are literal: they are version 2's."""

import numpy as np

from ..batches import NAT
from ..settings.kinds import KINDS
from ..state.columns import define_record
from .stored_state import StoredState

_TIME_COUNT = 64
_RECENT_TIMES = define_record(count="i8", streak="i8", streak_time="i8", times=("i8", (_TIME_COUNT,)))
_ROW_FILTER = define_record(has_rows="?", first_time="i8", words=("i8", (128,)))
_SERIES_LINES = define_record(
    salt="i8",
    rescaled_unit="f8",
    first_id="i8",
    first_time="i8",
    has_other_ids="?",
    is_first_id_constant="?",
    has_lost_ids="?",
    lost_until="i8",
)


def upgrade_time_rules(state: StoredState) -> None:
    traits, has_bars = KINDS[state.settings["kind"]], bool(state.settings["every"])
    state.add_field("identity/identity", "degraded_count", "i8")
    state.add_field("Volatility/volatility", "outlier_age", "i8", 1)  # only the previous error can be pending
    state.add_field("latest/latest", "id_hash", "i8")
    state.add_field("latest/latest", "is_resending", "?")
    _add_recent_times(state, has_bars)
    if traits.is_traded:
        _add_times_to_ids(state)
    elif traits.is_flow and has_bars:
        _add_sales_state(state)
    else:
        _add_row_filter(state)
    if has_bars:
        state.add_column("date_only/had_time_of_day", "?")[:] = True  # so that the next tick closes no bar early
        state.arrays["pipeline/bars.last_times"] = np.zeros(0, np.int64)
        state.arrays["pipeline/bars.first"] = np.array([True, NAT])  # the first bar needs no check


def _add_recent_times(state: StoredState, has_bars: bool) -> None:
    """Only the latest times are known. A full ring buffer of the latest one lets no earlier tick roll anything back."""
    state.drop_field("pace/pace", "behind")
    state.arrays["pipeline/gate.recent"] = partition = np.zeros(1, _RECENT_TIMES)
    if has_bars:
        if (event_time := state.get_member("pipeline/gate.time")[0]) != NAT:
            partition["count"] = _TIME_COUNT + 1
            partition["times"] = event_time
        return
    gap_statistics, recent = state.read_column("pace/pace"), state.add_column("recent_times/times", _RECENT_TIMES)
    recent["count"] = np.where(
        gap_statistics["proven"], _TIME_COUNT + 1, gap_statistics["seen"].astype(int) + (gap_statistics["gap"] > 0)
    )
    recent["times"] = gap_statistics["time"][:, None]
    recent["times"][:, 0] -= np.where(gap_statistics["proven"], 0, gap_statistics["gap"])


def _add_times_to_ids(state: StoredState) -> None:
    """Ids were stored without times. Only a repeat at its series' latest time could count twice."""
    hashes, times = state.read_column("ids/hashes"), state.read_column("pace/pace")["time"]
    state.write_column("ids/hashes", np.where(hashes != 0, hashes + times[:, None], 0))


def _add_sales_state(state: StoredState) -> None:
    """No id of a sales line was kept. A flag holds if the series' latest bar had it."""
    gap_statistics, lines = state.read_column("pace/pace"), state.add_column("sales_lines/series", _SERIES_LINES)
    lines["has_lost_ids"] = gap_statistics["seen"]
    lines["lost_until"] = gap_statistics["time"]
    state.arrays["pipeline/lines.kept"] = np.zeros(0, define_record(key="i8", time="i8", value="f8"))
    state.arrays["pipeline/lines.bounds"] = np.array([0, NAT])
    latest = state.read_column("latest/latest")
    stockouts = state.add_column("stockouts/stockouts", define_record(is_known="?", is_out="?", bar_time="i8"))
    stockouts["is_known"] = stockouts["is_out"] = latest["ran_out"] & (latest["ran_out_at"] == latest["time"])
    stockouts["bar_time"] = latest["time"]


def _add_row_filter(state: StoredState) -> None:
    """The earlier rows are unknown, so any since the series' first time counts as unchanged."""
    heads, filters = state.read_column("Window/head"), state.add_column("row_filter/filters", _ROW_FILTER)
    filters["has_rows"] = heads["count"] > 0
    filters["first_time"] = heads["first"]
    filters["words"][heads["count"] > 0] = -1
