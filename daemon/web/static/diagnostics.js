// A series' statistical tests, as terms and their values.

import { h } from "./dom.js";
import { formatCount, formatFixed, formatPercent, formatPlural } from "./format.js";

const MIN_P_VALUE = 0.001; // the smallest that three decimals show
const SIGNIFICANCE_LEVEL = 0.01; // strict, since the page shows several tests

function renderTestResult(pValue, conclusion, className = "") {
  if (pValue == null) return formatFixed(pValue);
  const text = pValue < MIN_P_VALUE ? `p < ${MIN_P_VALUE}` : `p = ${pValue.toFixed(3)}`;
  return pValue < SIGNIFICANCE_LEVEL ? h(`span.${className}`, null, `${conclusion}, ${text}`) : text;
}

export function listDiagnostics({ diagnostics }) {
  const { residual_skewness: skewness, residual_kurtosis: kurtosis } = diagnostics;
  return [
    ["Ljung-Box", renderTestResult(diagnostics.ljung_box_p, "autocorrelated", "warning")],
    ["ARCH effect", renderTestResult(diagnostics.arch_effect_p, "clusters remain", "warning")],
    ["Jarque-Bera", renderTestResult(diagnostics.jarque_bera_p, "not normal")],
    ["Residual mean", formatFixed(diagnostics.residual_mean)],
    ["Residual variance", formatFixed(diagnostics.residual_variance)],
    ["Skewness, kurtosis", `${formatFixed(skewness)}, ${formatFixed(kurtosis)}`],
    ["Order of integration, d", formatFixed(diagnostics.d)],
    ["Drifts detected", formatCount(diagnostics.drift_events)],
  ];
}

export function listWindowTests({ diagnostics }) {
  if (!diagnostics.window_observations) return [["Tested on", "nothing until the first refit"]];
  return [
    ["Tested on", formatPlural(diagnostics.window_observations, "observation")],
    ["ADF", renderTestResult(diagnostics.window_adf_p, "trend-stationary")],
    ["Teräsvirta", renderTestResult(diagnostics.window_terasvirta_p, "nonlinear")],
    ["Ljung-Box", renderTestResult(diagnostics.window_ljung_box_p, "autocorrelated")],
    ["ARCH-LM", renderTestResult(diagnostics.window_arch_lm_p, "volatility clusters")],
    ["Jarque-Bera", renderTestResult(diagnostics.window_jarque_bera_p, "not normal")],
    ["Box-Cox, λ", formatFixed(diagnostics.window_box_cox)],
    ["GPH, d", formatFixed(diagnostics.window_gph_d)],
    ["0-1 test, K", formatFixed(diagnostics.window_zero_one)],
    ["SSA's noise share", formatPercent(diagnostics.window_ssa_noise_share)],
  ];
}
