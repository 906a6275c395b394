"""The tests of `tickcast diagnose` on each series' stored window, run with its refits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..batches import Array
from ..settings import Settings
from ..state.columns import Columns, define_record
from ..state.window import Window

_TESTS = ("adf", "terasvirta", "ljung_box", "arch_lm", "jarque_bera")
_STATISTICS = ("box_cox", "gph_d", "zero_one", "ssa_noise_share", *_TESTS, *(f"{name}_p" for name in _TESTS))
_RESULTS = define_record(observations=np.int64, statistics=(np.float64, (len(_STATISTICS),)))


class WindowTests:
    snapshot_key = "WindowTests"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.state = Columns(results=_RESULTS)

    def create_fit_task(self, rows: Array, window: Window, nets: bool) -> Callable[[], Array]:
        return partial(_test_windows, window.get_values(rows), self._settings)

    def install_fits(self, rows: Array, fits: Array) -> Array:
        """All results are valid: an undefined statistic is no fault of the series' model."""
        self.state.results[rows] = fits
        return np.ones(len(rows), np.bool_)

    def get_diagnostics(self, rows: Array) -> dict[str, Array]:
        results = self.state.results[rows]
        statistics = np.where(results["observations"] > 0, results["statistics"].T, np.nan)
        columns = {"observations": results["observations"]} | dict(zip(_STATISTICS, statistics, strict=True))
        return {f"window_{name}": column for name, column in columns.items()}


def _test_windows(windows: list[Array], settings: Settings) -> Array:
    from .analysis import AnalysisOptions, analyze_window  # statsmodels takes seconds to load

    options = AnalysisOptions(percent=settings.traits.is_percentage, criterion=settings.criterion, garch=False)
    options = options._replace(significance=settings.significance or options.significance)
    results = np.zeros(len(windows), _RESULTS)
    for i, window in enumerate(windows):
        analysis = analyze_window(window, options)
        statistics = {
            "box_cox": analysis.box_cox and analysis.box_cox.power,
            "gph_d": analysis.gph and analysis.gph.d,
            "zero_one": analysis.zero_one,
            "ssa_noise_share": analysis.ssa and analysis.ssa.fractions[-1],
        }
        for name, test_result in analysis.tests.items():
            statistics[name], statistics[f"{name}_p"] = test_result
        results[i] = len(window), np.array([statistics.get(name) for name in _STATISTICS], np.float64)
    return results
