"""Every test and estimate for one window of a series."""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from statsmodels.tsa.stattools import acf, levinson_durbin

from ..batches import Array
from ..estimators import information_criteria, ssa
from ..models.linear import selection
from ..models.volatility import fitting
from ..settings.models import MIN_FIT_OBSERVATIONS, Criterion
from . import hypothesis_tests
from .estimates import BoxCox, GphEstimate, estimate_gph, fit_box_cox
from .hypothesis_tests import TestResult

_MAX_ACF_LAG = 40  # covers three years of monthly data

# Relative tolerances, below which a quantity is rounding error.
_CONSTANT_TOLERANCE = 1e-13  # range / magnitude
_LINEAR_TOLERANCE = 1e-9  # range of the changes / range
_RESIDUAL_TOLERANCE = 1e-6  # standard deviation of the residuals / that of the changes


class AnalysisOptions(NamedTuple):
    percent: bool = False  # the values are rates, so Box-Cox takes 1 + x / 100
    transform: bool = False  # the later steps analyze the Box-Cox transform
    criterion: Criterion = "bic"
    significance: float = 0.05
    ssa_window: int = ssa.DEFAULT_WINDOW
    garch: bool = True  # its order table costs more than the rest together

    @property
    def rule(self) -> information_criteria.SelectionRule:
        return information_criteria.make_rule(self.criterion, self.significance)

    @property
    def critical_value(self) -> float:
        """The minimum absolute t-statistic of a significant term."""
        return self.rule[1]


class Spectrum(NamedTuple):
    singular_values: Array
    w_correlations: Array
    groups: list[list[int]]  # in the order of ssa.GROUPS
    fractions: Array  # of the sum of squares, by group
    series: Array  # [group, time]


@dataclass
class WindowAnalysis:
    """A result that could not be computed is None or empty, and `notes` gives the reason."""

    values: Array  # as they were tested
    notes: list[str] = field(default_factory=list)
    transformed: bool = False
    box_cox: BoxCox | None = None
    gph: GphEstimate | None = None  # before Box-Cox
    gph_box_cox: GphEstimate | None = None
    tests: dict[str, TestResult] = field(default_factory=dict)
    acf: Array | None = None  # from lag 1
    pacf: Array | None = None
    arma_orders: list[information_criteria.Candidate] = field(default_factory=list)
    residuals: Array | None = None
    garch_orders: list[information_criteria.Candidate] = field(default_factory=list)
    ssa: Spectrum | None = None
    zero_one: float | None = None


def analyze_window(values: Array, options: AnalysisOptions) -> WindowAnalysis:
    analysis = WindowAnalysis(values)
    if len(values) < MIN_FIT_OBSERVATIONS:
        analysis.notes.append(f"Too short to test: it needs {MIN_FIT_OBSERVATIONS} values.")
    elif np.ptp(values) <= _CONSTANT_TOLERANCE * np.abs(values).max():
        analysis.notes.append("Constant, so there is nothing to test.")
    elif np.ptp(np.diff(values)) <= _LINEAR_TOLERANCE * np.ptp(values):
        analysis.notes.append("A straight line, so there is nothing to test.")
    else:
        with warnings.catch_warnings(action="ignore"):  # of singular regressions, whose results are NaN
            _apply_box_cox(analysis, options)
            _describe_values(analysis, options)
            _fit_models(analysis, options)
    return analysis


def _apply_box_cox(analysis: WindowAnalysis, options: AnalysisOptions) -> None:
    analysis.gph = estimate_gph(analysis.values)
    positive_values = 1 + analysis.values / 100 if options.percent else analysis.values
    if positive_values.min() <= 0:
        analysis.notes.append("No Box-Cox: it needs values above " + ("-100%." if options.percent else "0."))
        return
    analysis.box_cox = fit_box_cox(positive_values)
    analysis.gph_box_cox = estimate_gph(analysis.box_cox.values)
    if options.transform:
        analysis.values = analysis.box_cox.values
        analysis.transformed = True


def _describe_values(analysis: WindowAnalysis, options: AnalysisOptions) -> None:
    values = analysis.values
    analysis.tests |= {
        "adf": hypothesis_tests.run_adf_test(values),
        "terasvirta": hypothesis_tests.run_terasvirta_test(values),
    }
    correlations = acf(values, nlags=min(_MAX_ACF_LAG, len(values) // 4))
    analysis.acf = correlations[1:]
    analysis.pacf = levinson_durbin(correlations, len(correlations) - 1, isacov=True)[2][1:]
    analysis.zero_one = hypothesis_tests.run_zero_one_test(values - values.mean())
    decomposition = ssa.decompose_series(values, min(options.ssa_window, len(values) // 2))
    groups, squares = ssa.group_components(decomposition), decomposition.singular_values**2
    fractions = np.array([squares[group].sum() for group in groups]) / squares.sum()
    w_correlations = ssa.compute_w_correlations(decomposition.components, len(squares))
    analysis.ssa = Spectrum(
        singular_values=decomposition.singular_values,
        w_correlations=w_correlations,
        groups=groups,
        fractions=fractions,
        series=decomposition.reconstruct(groups),
    )


def _fit_models(analysis: WindowAnalysis, options: AnalysisOptions) -> None:
    arma_orders, residuals = selection.build_order_table(analysis.values, options.rule)
    analysis.arma_orders = arma_orders
    if not residuals.std() > _RESIDUAL_TOLERANCE * np.diff(analysis.values).std():
        analysis.notes.append("The model leaves no residuals to test.")
        return
    analysis.residuals = residuals
    analysis.tests |= {
        "ljung_box": hypothesis_tests.run_ljung_box_test(residuals, len(analysis.arma_orders[0].terms.keys() - {"d"})),
        "arch_lm": hypothesis_tests.run_arch_lm_test(residuals),
        "jarque_bera": hypothesis_tests.run_jarque_bera_test(residuals),
    }
    if not options.garch:
        return
    if np.count_nonzero(residuals) < fitting.MIN_ERROR_COUNT:
        analysis.notes.append(f"No GARCH orders: they need {fitting.MIN_ERROR_COUNT} residuals.")
    else:
        analysis.garch_orders = fitting.build_order_table(residuals / np.sqrt(np.mean(residuals**2)), options.rule)
