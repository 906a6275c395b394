"""Upgrades of stored state, from each snapshot version to the next. docs/snapshots.md says how to add one."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from ..settings.kinds import KINDS
from ..state.columns import define_record
from .migration_from_1 import upgrade_time_rules
from .stored_state import StoredState, pack_json


class Migration(NamedTuple):
    """`steps` run in order, on the old names. `renames` is applied after them.

    A key of `renames` is a path of old names, `STAGE/COLUMN/FIELD/NESTED_FIELD` or a prefix of that, in which `*`
    matches any text. Its value is the new name of the path's last part. Paths that a snapshot lacks are skipped.
    """

    steps: Sequence[Callable[[StoredState], None]]
    renames: Mapping[str, str]


def _add_weights_fingerprints(state: StoredState) -> None:
    """Version 1 has no stage with pretrained weights."""
    state.arrays["weights_fingerprints"] = pack_json({})


def _add_channel_names(state: StoredState) -> None:
    """Version 1's channel order is value, bar, indicators, fields, other series, plans, ARFIMA's forecasts."""
    columns = {}
    if state.has_column("Tape/lines"):
        inputs, suffixes = state.settings["inputs"], ["", *(f"+{horizon}" for horizon in state.settings["horizons"])]
        names = [f"field:{name}" for name in inputs["fields"]] + [f"series:{name}" for name in inputs["series"]]
        names += [f"field:{name}{suffix}" for name in inputs["planned"] for suffix in suffixes]
        first = state.get_member("table/Tape/lines").shape[2] - len(names)
        if state.settings["learner"]["residuals"]:
            first -= state.get_member("table/Weighting/weights").shape[1]  # one for each horizon
        leading = ["value", "bar:open", "bar:high", "bar:low"][:first]
        columns = {name: column for column, name in (*enumerate(leading), *enumerate(names, first))}
    state.arrays["channels"] = pack_json(columns)


def _add_placement(state: StoredState) -> None:
    """Version 1 records neither when a series arrived on its partition, nor when the partition's feed began."""
    flags = [("is_dated", "?"), ("has_moved_twice", "?")]
    numbers = [("first_time", "i8"), ("move_count", "i8"), ("partition_count", "i8")]
    state.add_column("Placement/arrivals", np.dtype(flags + numbers, align=True))
    state.arrays["live_since"] = np.array(np.iinfo(np.int64).min)


def _widen_forecast_history(state: StoredState) -> None:
    """Version 1 holds widths as float32, and bounds as float32 offsets from the point."""
    shape = (len(state.settings["levels"]),)
    old_entry = define_record(time="i8", point="f8", version="i4", width="f4", lower=("f4", shape), upper=("f4", shape))
    new_entry = define_record(time="i8", point="f8", version="i8", width="f8", lower=("f8", shape), upper=("f8", shape))
    old = state.read_column("Trail/words").view(old_entry)
    new = old.astype(new_entry)
    for side in ("lower", "upper"):
        bounds = new["point"][..., None] + new[side]
        # A whole number within the offset's rounding error was the published bound, as demand's bounds usually are.
        is_whole = np.abs(bounds.round() - bounds) <= np.spacing(np.abs(old[side])) / 2
        new[side] = np.where(is_whole, bounds.round() + 0.0, bounds)  # adding 0.0 turns -0.0 into 0.0
    state.write_column("Trail/words", new.view(np.int64))


def _restart_drift_detectors(state: StoredState) -> None:
    """Version 1 holds the detectors in a private format of river. Event counts and cooldowns are kept."""
    for name in [name for name in state.arrays if name.startswith("table/Drift/detectors.")]:
        del state.arrays[name]
    state.arrays["table/Drift/detectors.input_counts"] = np.zeros(state.row_count, np.int64)
    state.arrays["table/Drift/detectors.inputs"] = np.zeros(0, np.float32)


def _add_expiry_run(state: StoredState) -> None:
    """Version 1 does not count the run of times that are far from the expiry clock."""
    state.arrays["roster"] = np.append(state.get_member("roster"), [0, 0])


def _add_forecast_constraints(state: StoredState) -> None:
    """Version 1 does not record negative values, so the stored observations stand for a series' whole history."""
    if KINDS[state.settings["kind"]].is_flow:
        return
    layout = define_record(
        has_been_negative="?",
        average="f8",
        low_count="f8",
        observation_count="i8",
        last_value="f8",
        repeat_count="i8",
        jump_count="i8",
        jump_size="f8",
    )
    constraints = state.add_column("ForecastConstraints/constraints", layout)
    constraints["has_been_negative"] = (state.read_column("Window/values") < 0).any(axis=1)


def _add_lead_time_biases(state: StoredState) -> None:
    """Version 1 does not store the bias at a pending forecast's origin. The current one replaces it."""
    if state.has_column("LeadTimeDemand/pending"):
        biases = state.read_column("LeadTimeDemand/demand")["sizes"]["mean"]
        state.add_field("LeadTimeDemand/pending", "bias", "f8", biases[:, None])


_STEPS_FROM_1: list[Callable[[StoredState], None]] = [
    _add_weights_fingerprints,
    _add_channel_names,
    upgrade_time_rules,
    _add_placement,
    _add_expiry_run,
    _widen_forecast_history,
    _restart_drift_detectors,
    _add_forecast_constraints,
    _add_lead_time_biases,
]
_RENAMES_FROM_1: dict[str, str] = {
    "Clock/clock": "frequencies",
    "Clock/clock/ticks": "tick_count",
    "Clock/clock/local": "local_time",
    "Clock/clock/regular": "is_regular",
    "Clock/clock/off_hours": "has_off_hours_ticks",
    "Clock/clock/dating_hits": "day_rule_hits",
    "Clock/clock/days": "day_count",
    "Clock/clock/opens": "opening_times",
    "Clock/clock/closes": "closing_times",
    "Surprises/watches": "detectors",
    "Surprises/watches/observations": "observation_count",
    "Surprises/watches/evidence": "miss_evidence",
    "Surprises/watches/error": "mean_absolute_error",
    "Surprises/watches/recent_size": "recent_log_error",
    "Surprises/watches/usual_size": "baseline_log_error",
    "Surprises/watches/usual_width": "baseline_width",
    "Surprises/watches/alarms/calm": "clear_count",
    "Surprises/watches/alarms/quiet_until": "cooldown_until",
    "RefitAlarms/alarms/calm": "clear_count",
    "RefitAlarms/alarms/quiet_until": "cooldown_until",
    "Staleness/paces": "arrivals",
    "Staleness/paces/ticks": "tick_count",
    "Staleness/paces/expected": "expected_time",
    "Staleness/paces/due": "deadline",
    "Staleness/paces/quiet_until": "cooldown_until",
    "Staleness/paces/lateness": "max_lateness",
    "Staleness/paces/busy": "active_time",
    "Staleness/paces/busy_gap": "mean_active_gap",
    "Staleness/paces/alarm/calm": "clear_count",
    "Staleness/paces/alarm/quiet_until": "cooldown_until",
    "pace/pace": "progress",
    "pace/pace/seen": "has_ticks",
    "pace/pace/proven": "is_gap_verified",
    "pace/pace/gap": "max_gap",
    "latest/latest/seen": "has_ticks",
    "latest/latest/ran_out": "had_stockout",
    "latest/latest/ran_out_at": "stockout_time",
    "latest/latest/turn": "pass_number",
    "span/span/selling": "has_bars",
    "span/span/first": "first_bar",
    "readings/readings/taken": "is_set",
    "history/history/seeded": "is_seeded",
    "history/history/until": "end_time",
    "Refitting/records/tried_at": "count_at_attempt",
    "Refitting/records/fitted_at": "count_at_fit",
    "Refitting/records/drifted": "has_drifted",
    "RefitPlanner/times/due": "due_time",
    "RefitPlanner/times/fitted": "fit_time",
    "RefitPlanner/times/current": "up_to_date_time",
    "RefitPlanner/times/running": "is_running",
    "Window/head/began": "start_time",
    "identity/identity/resets": "reset_count",
    "Window/head/repeats": "repeat_count",
    "Window/head/first": "base_time",
    "Window/head/fine": "has_remainders",
    "Window/rest": "remainders",
    "WindowTests/results/figures": "statistics",
    "Drift/drift/events": "event_count",
    "Drift/drift/seen": "error_count",
    "Drift/drift/watch_from": "cooldown_end",
    "Drift/drift/size": "size_sum",
    "Drift/drift/bias": "bias_sum",
    "Drift/drift/usual_size": "typical_size",
    "*/*/tamer": "winsorizer",
    "*/*/tamer/started": "has_value",
    "*/*/tamer/moves": "change_count",
    "*/*/tamer/raw": "last_value",
    "*/*/tamer/returned": "reverted_excess",
    "*/regression/slots": "season_length",
    "ArfimaNet/hybrid/limit": "max_scales",
    "ArfimaNet/hybrid/filter/memory": "lags",
    "ArfimaNet/hybrid/filter/tamer": "winsorizer",
    "ArfimaNet/hybrid/filter/tamer/started": "has_value",
    "ArfimaNet/hybrid/filter/tamer/moves": "change_count",
    "ArfimaNet/hybrid/filter/tamer/raw": "last_value",
    "ArfimaNet/hybrid/filter/tamer/returned": "reverted_excess",
    "Learned/fits/*/trainings": "training_count",
    "Learned/fits/*/design": "candidate_index",
    "Learned/fits/*/frame": "transform",
    "Tape/lines": "feature_rows",
    "OtherSeries/past": "history",
    "Volatility/volatility/wild": "outlier",
    "Volatility/volatility/mean_move": "mean_absolute_error",
    "Volatility/volatility/memory": "garch_state",
    "Volatility/volatility/day/breaks/seen": "count",
    "Volatility/volatility/day/breaks/closes": "close_time",
    "Volatility/volatility/day/breaks/opens": "open_time",
    "*/scales/outcomes": "outcome_count",
    "*/sides/move": "adjustment",
    "*/sides/evidence": "miss_score",
    "TailRisk/tally": "breach_counts",
    "DemandIntervals/sales/usual": "mean_size",
    "DemandIntervals/sales/lot": "lot_size",
    "DemandIntervals/sales/broken_lots": "has_partial_lots",
    "DemandIntervals/missed": "missed_sales",
    "DemandIntervals/pending/chance": "probability",
    "DemandIntervals/moves": "adjustments",
    "LeadTimeDemand/demand/sales/usual": "mean_size",
    "LeadTimeDemand/demand/sales/lot": "lot_size",
    "LeadTimeDemand/demand/sales/broken_lots": "has_partial_lots",
    "LeadTimeDemand/demand/swings": "deviations",
    "LeadTimeDemand/demand/swings/usual": "mean_forecast",
    "LeadTimeDemand/demand/swings/forecast": "sum_squares",
    "LeadTimeDemand/demand/swings/fulfilled": "sum_products",
    "LeadTimeDemand/pending/chance": "probability",
    "LeadTimeDemand/pending/usual": "mean_forecast",
    "LeadTimeDemand/pending/swing": "deviation",
    "LeadTimeDemand/moves": "adjustments",
}

MIGRATIONS = {1: Migration(_STEPS_FROM_1, _RENAMES_FROM_1)}  # by the version that each upgrades from
VERSION = max(MIGRATIONS) + 1


def upgrade_state(state: StoredState, version: int) -> None:
    """Bring `state` from `version` to VERSION, in place."""
    for migration in (MIGRATIONS[number] for number in range(version, VERSION)):
        for step in migration.steps:
            step(state)
        apply_renames(state, migration.renames)


def apply_renames(state: StoredState, renames: Mapping[str, str]) -> None:
    renamed = {}
    for member, array in state.arrays.items():
        if match := re.fullmatch(r"table/([^/]+)/([^.]+)(.*)", member):
            stage, column, suffix = match.groups()
            new_member = f"table/{_find_name((stage,), renames)}/{_find_name((stage, column), renames)}{suffix}"
            renamed[new_member] = array.view(_rename_fields(array.dtype, (stage, column), renames))
        else:
            renamed[member] = array
    state.arrays.clear()
    state.arrays.update(renamed)


def _find_name(path: tuple[str, ...], renames: Mapping[str, str]) -> str:
    for pattern, new_name in renames.items():
        if len(parts := pattern.split("/")) == len(path) and all(map(fnmatchcase, path, parts, strict=True)):
            return new_name
    return path[-1]


def _rename_fields(dtype: np.dtype, path: tuple[str, ...], renames: Mapping[str, str]) -> np.dtype:
    """Return a dtype with the memory layout of `dtype` and the new field names."""
    if dtype.subdtype:
        return np.dtype((_rename_fields(dtype.base, path, renames), dtype.shape))
    if not dtype.fields:
        return dtype
    return np.dtype(
        {
            "names": [_find_name((*path, name), renames) for name in dtype.fields],
            "formats": [_rename_fields(dtype[name], (*path, name), renames) for name in dtype.fields],
            "offsets": [field[1] for field in dtype.fields.values()],
            "itemsize": dtype.itemsize,
        }
    )
