"""The plots of a diagnosed series."""

import numpy as np
from scipy.special import ndtri

from tickcast.pipelines.batches import Array
from tickcast.pipelines.diagnostics import estimates, hypothesis_tests
from tickcast.pipelines.diagnostics.analysis import Spectrum
from tickcast.pipelines.estimators.ssa import GROUPS

from .diagnosis_tables import SeriesDiagnosis
from .html_page import ACCENT_COLOR, DANGER_COLOR, MUTED_COLOR, TEXT_COLOR, Section

_ANGLE = 1.7  # of the p-s plot; any angle that is not resonant with a period of the series
_MAX_MARKED_VALUES = 40  # a shorter series has point markers
_QQ_POINT_COUNT = 150  # bounds the size of the SVG


def draw_charts(section: Section, diagnosis: SeriesDiagnosis) -> None:
    analysis, times = diagnosis.analysis, diagnosis.times
    with section.add_chart("Values", is_wide=True, height=2.4) as figure:
        figure.subplots().plot(
            times, analysis.values, color=TEXT_COLOR, marker="." if len(times) < _MAX_MARKED_VALUES else ""
        )
    for title, correlations in (("Autocorrelation", analysis.acf), ("Partial autocorrelation", analysis.pacf)):
        if correlations is not None:
            _draw_correlogram(section, title, correlations, len(times))
    if analysis.gph:
        _draw_periodogram(section, analysis.values)
    if analysis.residuals is not None:
        with section.add_chart(f"Residuals of {analysis.arma_orders[0].name}", is_wide=True, height=2) as figure:
            figure.subplots().plot(times[1:], analysis.residuals, color=ACCENT_COLOR, linewidth=0.7)
        _draw_qq_plot(section, analysis.residuals)
    if analysis.zero_one is not None:
        with section.add_chart("0-1 test: p-s plot") as figure:
            centered_values = analysis.values - analysis.values.mean()
            trajectory = hypothesis_tests.compute_translation_variables(centered_values, _ANGLE)
            axes = figure.subplots()
            axes.plot(trajectory.real, trajectory.imag, color=ACCENT_COLOR, linewidth=0.4)
            axes.set(xlabel="p", ylabel="s")
    if analysis.ssa:
        _draw_ssa(section, analysis.ssa, times)


def _draw_correlogram(section: Section, title: str, correlations: Array, sample_size: int) -> None:
    with section.add_chart(title) as figure:
        axes, noise_bound = figure.subplots(), 1.96 / np.sqrt(sample_size)
        axes.axhspan(-noise_bound, noise_bound, color=MUTED_COLOR, alpha=0.15, linewidth=0)
        axes.bar(np.arange(1, len(correlations) + 1), correlations, 0.55, color=ACCENT_COLOR)
        axes.set_xlabel("lag (grey: 95% band of white noise)")


def _draw_periodogram(section: Section, values: Array) -> None:
    with section.add_chart("GPH regression: the slope is -d") as figure:
        (x, y), axes = estimates.compute_log_periodogram(values), figure.subplots()
        axes.plot(x, y, ".", color=ACCENT_COLOR)
        axes.plot(x, np.polyval(np.polyfit(x, y, 1), x), color=DANGER_COLOR)
        axes.set(xlabel="log 4 sin²(ω/2)", ylabel="log periodogram", xmargin=0.04)


def _draw_qq_plot(section: Section, residuals: Array) -> None:
    with section.add_chart("Residuals against the normal") as figure:
        normal_quantiles, axes = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals)), figure.subplots()
        indices = np.unique(
            np.searchsorted(normal_quantiles, np.linspace(normal_quantiles[0], normal_quantiles[-1], _QQ_POINT_COUNT))
        )
        axes.axline((0, 0), slope=1, color=DANGER_COLOR)
        axes.plot(
            normal_quantiles[indices],
            np.sort(residuals / residuals.std())[indices],
            ".",
            color=ACCENT_COLOR,
            markersize=4,
        )
        axes.set(xlabel="normal quantile", ylabel="standardised residual", xmargin=0.04)


def _draw_ssa(section: Section, ssa: Spectrum, times: Array) -> None:
    with section.add_chart("SSA: size of the w-correlations") as figure:
        axes, upper_extent = figure.subplots(), len(ssa.singular_values) + 0.5
        image = axes.imshow(
            np.abs(ssa.w_correlations), "Blues", vmin=0, vmax=1, extent=(0.5, upper_extent, upper_extent, 0.5)
        )
        axes.grid(False)
        axes.set_xlabel("component")
        figure.colorbar(image)
    with section.add_chart(
        "SSA groups, which look ahead and so cannot be used to forecast", is_wide=True, height=4
    ) as figure:
        for group_axes, name, series in zip(figure.subplots(len(GROUPS), sharex=True), GROUPS, ssa.series, strict=True):
            group_axes.plot(times, series, color=ACCENT_COLOR, linewidth=0.8)
            group_axes.set_ylabel(name)
        figure.align_ylabels()
