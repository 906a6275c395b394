"""The expert for ARFIMA and its residual net: state and refits."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from tickcast.pipelines.batches import Array
from tickcast.pipelines.estimators import information_criteria
from tickcast.pipelines.estimators.winsorization import winsorize_change
from tickcast.pipelines.jit.call_plan import CallPlan
from tickcast.pipelines.jit.compilation import compiled
from tickcast.pipelines.settings import Settings
from tickcast.pipelines.settings.models import MODELS, Cell
from tickcast.pipelines.state.columns import Columns
from tickcast.pipelines.state.observations import WINDOW_LENGTH
from tickcast.pipelines.state.window import Window

from ..linear import arfima, selection
from ..neural.residual_inference import GATE_WIDTH
from . import arfima_net_kernels

MIN_NET_OBSERVATIONS = 96  # fewer residuals leave too few to validate a net on
_LARGE_SALE_LEVEL = 0.95
_MAX_SALE_RATIO = 10.0  # over that quantile of the sales; one larger value would decide the fit


class ArfimaNet:
    snapshot_key = "ArfimaNet"

    def __init__(self, settings: Settings, horizons: Array) -> None:
        self._cell = (MODELS[settings.model].cell or settings.cell) if "net" in settings.expert_priors else None
        self._horizons = horizons
        self._seed = settings.learner.seed
        self._rule = information_criteria.make_rule(settings.criterion, settings.significance)
        self._max_scales = settings.traits.max_change_scales
        self._scratch = _allocate_scratch()
        self.names: tuple[str, ...] = ("arfima", "net") if self._cell else ("arfima",)
        self.state = Columns(hybrid=arfima_net_kernels.HYBRID)

    def plan_calls(self, calls: CallPlan, observations: Array, target_times: Array | None, out: Array) -> None:
        calls.add(
            arfima_net_kernels.update_forecasts,
            observations,
            self.state.hybrid,
            self._horizons,
            self._cell == "lstm",
            *self._scratch,
            out,
        )

    def clear_rows(self, rows: Array) -> None:
        self.state.hybrid["filter"][rows] = 0

    def create_fit_task(self, rows: Array, window: Window, nets: bool) -> Callable[[], Array]:
        states = self.state.hybrid[rows]
        states["max_scales"] = self._max_scales
        return partial(
            _refit_rows, states, window.get_values(rows), window.counts[rows], self._cell, self._seed, nets, self._rule
        )

    def create_baseline_task(self, rows: Array, window: Window) -> Callable[[], list[Array]]:
        """Return a picklable call that fits ARFIMA and forecasts from each stored observation of `rows`."""
        return partial(
            _forecast_in_sample,
            self.create_fit_task(rows, window, False),
            window.read_observations(rows),
            self._horizons,
        )

    def install_fits(self, rows: Array, fits: Array) -> Array:
        is_valid = np.isfinite(structured_to_unstructured(fits[["filter", "parameters", "net"]])).all(axis=1)
        self.state.hybrid[rows[is_valid]] = fits[is_valid]
        return is_valid

    @property
    def net_live(self) -> Array:
        return self.state.hybrid["net_live"]

    def get_training_counts(self, rows: Array) -> Array:
        return self.state.hybrid["net_trainings"][rows]

    def compute_diagnostics(self, rows: Array) -> dict[str, Array]:
        states = self.state.hybrid
        d = states["parameters"]["d"][rows] + states["parameters"]["integrated"][rows]
        return {"d": np.where(states["fitted"][rows], d, np.nan), "net_live": self.net_live[rows]}


def _clip_bad_prints(window: Array) -> Array:
    sales = window[window > 0]
    return np.minimum(window, _MAX_SALE_RATIO * np.quantile(sales, _LARGE_SALE_LEVEL)) if len(sales) else window


def _refit_rows(
    states: Array,
    windows: list[Array],
    counts: Array,
    cell: Cell | None,
    seed: int,
    nets: bool,
    rule: information_criteria.SelectionRule,
) -> Array:
    states["parameters"] = 0
    if np.isinf(states["max_scales"]).any():  # changes are not winsorized
        windows = [_clip_bad_prints(window) for window in windows]
    for i, window in enumerate(windows):
        states["filter"][i] = 0
        _fit_linear(states, i, window, rule)
    residuals = _refilter_windows(states, windows, cell)
    if cell and nets:
        _train_nets(states, residuals, counts, cell, seed)
        _refilter_windows(states, windows, cell)
    return states


def _forecast_in_sample(fit_task: Callable[[], Array], observations: Array, horizons: Array) -> list[Array]:
    states, forecasts = fit_task(), np.empty((1, len(observations), len(horizons)))
    states["filter"], states["net_live"] = 0, False
    is_first = np.diff(observations["row"], prepend=-1) != 0
    observations["row"] = np.cumsum(is_first) - 1
    arfima_net_kernels.update_forecasts(observations, states, horizons, False, *_allocate_scratch(), forecasts)
    return np.split(forecasts[0], np.flatnonzero(is_first)[1:])


def _allocate_scratch() -> tuple[Array, Array]:
    return np.zeros(GATE_WIDTH, np.float32), np.zeros(1, arfima.FILTER_STATE)


def _train_nets(states: Array, residuals: list[Array], counts: Array, cell: Cell, seed: int) -> None:
    """Train live nets at every refit, and the others only once half of their window is new."""
    is_cold = states["net_trainings"] == 0
    is_renewed = counts - states["net_trained_at"] >= np.minimum(counts, WINDOW_LENGTH) / 2
    is_due = (counts >= MIN_NET_OBSERVATIONS) & (is_cold | is_renewed | states["net_live"])
    if not is_due.any():
        return
    from ..neural import residual_training  # torch takes seconds to load

    states["net"][is_due & is_cold] = residual_training.initialize_weights(cell, seed)
    for mask, step_count in (
        (is_due & is_cold, residual_training.COLD_STEPS),
        (is_due & ~is_cold, residual_training.WARM_STEPS),
    ):
        if len(indices := np.flatnonzero(mask)):
            states["net"][indices], states["net_live"][indices] = residual_training.train_weights(
                cell, states["net"][indices], [residuals[i] for i in indices], step_count
            )
    states["net_trainings"][is_due] += 1
    states["net_trained_at"][is_due] = counts[is_due]


def _refilter_windows(states: Array, windows: list[Array], cell: Cell | None) -> list[Array]:
    states["filter"] = 0
    return [_run_filter(states, i, window, cell == "lstm") for i, window in enumerate(windows)]


@compiled
def _fit_linear(states: Array, i: int, window: Array, rule: information_criteria.SelectionRule) -> None:
    state, levels = states[i], np.empty(len(window))
    for t, value in enumerate(window):
        winsorize_change(state.filter.winsorizer, value, state.max_scales)
        levels[t] = state.filter.winsorizer.level
    selection.select_model(levels, state.parameters, rule)
    state.fitted = True
    state.start = window[0]


@compiled
def _run_filter(states: Array, i: int, window: Array, is_lstm: bool) -> Array:
    residuals, gates = np.empty(len(window)), np.empty(GATE_WIDTH, np.float32)
    for t, value in enumerate(window):
        residuals[t] = arfima_net_kernels.filter_value(states[i], value, is_lstm, gates)
    return residuals
