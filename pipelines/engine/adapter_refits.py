"""Refitting adapters: each series' stored observations are replayed through the network, whose errors are regressed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..batches import Array
from ..models.pretrained.examples import Examples, convert_traces
from ..models.pretrained.network import ADAPTER, PretrainedNetwork, Trace
from ..state.observations import WINDOW_LENGTH
from ..state.window import Window

MIN_ADAPTER_OBSERVATIONS = 128  # with fewer, walk-forward validation cannot tell a pattern from noise
_MAX_REPLAY_FORECASTS = 2**16  # ticks times horizons in one replay, which bounds its memory to about 100 MB

# Takes observations, row by row from row 0. Returns what the network read and wrote for them.
type Replay = Callable[[Array], list[Trace]]


class AdapterRefits:
    def __init__(self, network: PretrainedNetwork, horizons: Array, replay: Replay) -> None:
        self._network = network
        self._horizons = horizons
        self._replay = replay

    def create_fit_task(self, rows: Array, window: Window, nets: bool) -> Callable[[], Array]:
        """An adapter that helps is refitted every time, and any other once half of the window is new."""
        state, counts = self._network.state, window.counts[rows]
        fits = np.zeros(len(rows), [("adapter", ADAPTER), ("gates", np.float32, state.adapter_gates.shape[1:])])
        fits["adapter"] = state.adapters[rows]
        fits["gates"] = state.adapter_gates[rows]
        adapters = fits["adapter"]
        is_renewed = counts - adapters["count_at_fit"] >= np.minimum(counts, WINDOW_LENGTH) / 2
        is_due = nets & (counts >= MIN_ADAPTER_OBSERVATIONS) & (is_renewed | adapters["is_live"])
        adapters["count_at_fit"][is_due] = counts[is_due]
        adapters["fit_count"][is_due] += 1
        observations = window.read_observations(rows[is_due])
        return partial(_fit_adapters, fits, np.flatnonzero(is_due), observations, self._horizons, self._replay)

    def install_fits(self, rows: Array, fits: Array) -> Array:
        is_valid = np.isfinite(fits["gates"]).all(axis=(1, 2))
        self._network.state.adapters[rows[is_valid]] = fits["adapter"][is_valid]
        self._network.state.adapter_gates[rows[is_valid]] = fits["gates"][is_valid]
        return is_valid


def _fit_adapters(fits: Array, due_indices: Array, observations: Array, horizons: Array, replay: Replay) -> Array:
    if not len(due_indices):
        return fits
    from ..models.pretrained.adapter import collect_regressions, fit_adapters  # torch takes seconds to import

    starts = np.flatnonzero(np.diff(observations["row"], prepend=-1))
    all_series = np.split(observations, starts[1:])
    group_size = max(_MAX_REPLAY_FORECASTS // (max(map(len, all_series)) * len(horizons)), 1)
    regressions = (
        collect_regressions(*_replay_group(all_series[start : start + group_size], horizons, replay))
        for start in range(0, len(all_series), group_size)
    )
    gates = fit_adapters(regressions, fits["gates"][due_indices], horizons)
    fits["gates"][due_indices] = gates
    fits["adapter"]["is_live"][due_indices] = gates.any(axis=(1, 2))
    return fits


def _replay_group(all_series: list[Array], horizons: Array, replay: Replay) -> tuple[Examples, Array]:
    """Return the examples, and the network's points [observation, horizon]."""
    observations = np.concatenate(all_series)
    observations["row"] = np.repeat(np.arange(len(all_series)), [len(series) for series in all_series])
    traces = replay(observations)
    return convert_traces(traces, horizons), np.concatenate([trace.corrections["point"] for trace in traces])
