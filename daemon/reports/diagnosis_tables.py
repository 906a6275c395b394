"""Series diagnoses as tables that interpret each statistic, and as JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tickcast.connectors.encoding.local_times import format_local_time, format_zoned_time
from tickcast.pipelines.batches import Array
from tickcast.pipelines.diagnostics.analysis import AnalysisOptions, WindowAnalysis
from tickcast.pipelines.diagnostics.estimates import GphEstimate
from tickcast.pipelines.estimators.information_criteria import CRITERIA, Candidate
from tickcast.pipelines.estimators.ssa import GROUPS

from .text_table import MISSING, TextTable, format_number, format_p_value, format_utc_time

_MAX_ORDER_ROWS = 7  # the JSON lists every candidate
# The 0-1 test's K tends to 0 for regular dynamics and to 1 for chaos; values between these are inconclusive.
_MAX_REGULAR_K = 0.2
_MIN_IRREGULAR_K = 0.8


class _TestLabels(NamedTuple):
    name: str
    rejected: str
    not_rejected: str


_TESTS = {
    "adf": _TestLabels("ADF", rejected="stationary around a trend", not_rejected="a unit root is not ruled out"),
    "terasvirta": _TestLabels("Teräsvirta", rejected="nonlinear", not_rejected="no sign of nonlinearity"),
    "ljung_box": _TestLabels(
        "Ljung-Box, residuals", rejected="autocorrelation is left", not_rejected="no autocorrelation found"
    ),
    "arch_lm": _TestLabels("ARCH-LM, residuals", rejected="volatility clusters", not_rejected="no clustering found"),
    "jarque_bera": _TestLabels("Jarque-Bera, residuals", rejected="not normal", not_rejected="could be normal"),
}


class SeriesDiagnosis(NamedTuple):
    series: str
    times: Array
    omitted_count: int  # earlier values that were not tested
    analysis: WindowAnalysis
    timezone: str

    @property
    def span(self) -> str:
        count = len(self.times)
        values = f"the last {count:,} of {count + self.omitted_count:,}" if self.omitted_count else f"{count:,}"
        suffix = ", after Box-Cox" * self.analysis.transformed
        first, last = format_local_time(self.times[0], self.timezone), format_zoned_time(self.times[-1], self.timezone)
        return f"{values} value{'s' * (count > 1)} from {first} to {last}{suffix}"


def build_diagnosis_tables(analysis: WindowAnalysis, analysis_options: AnalysisOptions) -> list[TextTable]:
    tables = [
        TextTable(
            "Tests",
            ["Test", "Figure", "p", "Reading"],
            _build_test_rows(analysis, analysis_options),
            text_columns=(0, 3),
        ),
        _build_order_table("ARMA orders", analysis.arma_orders, analysis_options),
        _build_order_table("GARCH orders, on the standardised residuals", analysis.garch_orders, analysis_options),
    ]
    if ssa := analysis.ssa:
        rows = [
            [name, ", ".join(str(index + 1) for index in group), f"{fraction:.3%}"]
            for name, group, fraction in zip(GROUPS, ssa.groups, ssa.fractions, strict=True)
        ]
        title = f"SSA, window {len(ssa.singular_values)}"
        tables.append(TextTable(title, ["Group", "Components", "Share"], rows, text_columns=(0, 1)))
    return [table for table in tables if table.rows]


def build_overview_table(diagnoses: Sequence[SeriesDiagnosis]) -> TextTable:
    rows = []
    for series, times, _, analysis, _ in diagnoses:
        tests = [format_p_value(analysis.tests[name].p_value) if name in analysis.tests else MISSING for name in _TESTS]
        model = (
            analysis.arma_orders[0].name
            if analysis.arma_orders
            else analysis.notes[0].split(":")[0].split(",")[0].lower()
        )
        rows.append([series, f"{len(times):,}", format_number(analysis.gph and analysis.gph.d, ".2f"), *tests, model])
    note = "d is by GPH. The rest are p-values: ADF, Teräsvirta, Ljung-Box, ARCH-LM and Jarque-Bera."
    return TextTable(
        "All series", ["Series", "n", "d", "ADF", "Ter.", "LB", "ARCH", "JB", "Model"], rows, note, text_columns=(0, 8)
    )


def build_json_document(diagnosis: SeriesDiagnosis, analysis_options: AnalysisOptions) -> dict[str, Any]:
    analysis, ssa = diagnosis.analysis, diagnosis.analysis.ssa
    return {
        "series": diagnosis.series,
        "observations": len(diagnosis.times),
        "omitted": diagnosis.omitted_count,
        "start": format_utc_time(diagnosis.times[0]),
        "end": format_utc_time(diagnosis.times[-1]),
        "notes": analysis.notes,
        "transformed": analysis.transformed,
        "box_cox": analysis.box_cox and {"lambda": analysis.box_cox.power, "p_value": analysis.box_cox.p_value},
        "gph": analysis.gph and analysis.gph._asdict(),
        "gph_box_cox": analysis.gph_box_cox and analysis.gph_box_cox._asdict(),
        **{name: analysis.tests[name]._asdict() if name in analysis.tests else None for name in _TESTS},
        "zero_one": analysis.zero_one,
        "acf": analysis.acf,
        "pacf": analysis.pacf,
        "arma_orders": [_describe_candidate(candidate, analysis_options) for candidate in analysis.arma_orders],
        "garch_orders": [_describe_candidate(candidate, analysis_options) for candidate in analysis.garch_orders],
        "ssa": ssa
        and {
            "singular_values": ssa.singular_values,
            "w_correlations": ssa.w_correlations,
            "groups": {name: [index + 1 for index in group] for name, group in zip(GROUPS, ssa.groups, strict=True)},
            "shares": dict(zip(GROUPS, ssa.fractions, strict=True)),
        },
    }


def _build_test_rows(analysis: WindowAnalysis, analysis_options: AnalysisOptions) -> list[list[str]]:
    rows = []
    if box_cox := analysis.box_cox:
        name = "Box-Cox λ" + " of 1 + x/100" * analysis_options.percent
        interpretation = (
            "a transform helps" if box_cox.p_value < analysis_options.significance else "no transform is needed"
        )
        rows.append([name, f"{box_cox.power:.2f}", format_p_value(box_cox.p_value), interpretation])
    for name, estimate in (("GPH d", analysis.gph), ("GPH d after Box-Cox", analysis.gph_box_cox)):
        if estimate:
            interpretation = f"± {estimate.standard_error:.2f}: {_interpret_gph(estimate, analysis_options)}"
            rows.append([name, f"{estimate.d:.4f}", "", interpretation])
    for key, (statistic, p_value) in analysis.tests.items():
        labels = _TESTS[key]
        if p_value < analysis_options.significance:
            interpretation = labels.rejected
        else:
            interpretation = labels.not_rejected if p_value >= 0 else "undefined"
        rows.append([labels.name, format_number(statistic), format_p_value(p_value), interpretation])
    if (k_statistic := analysis.zero_one) is not None:
        if k_statistic > _MIN_IRREGULAR_K:
            interpretation = "irregular: chaos or noise"
        else:
            interpretation = "regular, or very smooth" if k_statistic < _MAX_REGULAR_K else "unclear"
        rows.append(["0-1 test K", format_number(k_statistic, ".3f"), "", interpretation])
    return rows


def _interpret_gph(estimate: GphEstimate, analysis_options: AnalysisOptions) -> str:
    if abs(estimate.d) < analysis_options.critical_value * estimate.standard_error:
        return "cannot be told from 0"
    return "antipersistent" if estimate.d < 0 else "long memory" if estimate.d < 0.5 else "not stationary"


def _build_order_table(title: str, candidates: list[Candidate], analysis_options: AnalysisOptions) -> TextTable:
    rows = [
        [
            candidate.name,
            *(f"{candidate.compute_score(index):.1f}" for index in range(len(CRITERIA))),
            "yes" if candidate.is_significant(analysis_options.critical_value) else "no",
            " ".join(f"{candidate.terms[name]:.3f}" for name in candidate.standard_errors if name != "d"),
        ]
        for candidate in candidates[:_MAX_ORDER_ROWS]
    ]
    criterion, significance = analysis_options.criterion.upper(), analysis_options.significance
    note = f"First: the lowest {criterion} with every term significant at {100 * significance:g}%."
    return TextTable(
        title,
        ["Model", *map(str.upper, CRITERIA), "Signif.", "Terms"],
        rows,
        note,
        text_columns=(0, 4, 5),
        highlighted_cells={(0, 0)},
    )


def _describe_candidate(candidate: Candidate, analysis_options: AnalysisOptions) -> dict[str, Any]:
    return {
        "model": candidate.name,
        "terms": candidate.terms,
        "standard_errors": candidate.standard_errors,
        "significant": candidate.is_significant(analysis_options.critical_value),
        "log_likelihood": candidate.log_likelihood,
    } | {name: candidate.compute_score(index) for index, name in enumerate(CRITERIA)}
