// The detail page of one series.

import { fetchApi } from "./api.js";
import { renderStat, renderStateBadges, showEvents } from "./components.js";
import { listDiagnostics, listWindowTests } from "./diagnostics.js";
import { getElement, h, setChildren } from "./dom.js";
import {
  formatCount,
  formatLevel,
  formatNumber,
  formatPercent,
  formatPlural,
  formatRatio,
  formatSignedPercent,
  makeValueFormatter,
} from "./format.js";
import { plotFan, plotMembership, plotVolatility } from "./plots.js";
import { buildLink } from "./route.js";
import { findPrimaryLevelIndex, getCoverageClass, getSkillClass } from "./scores.js";
import { formatZonedTime } from "./times.js";

const EVENT_LIMIT = 20;

/** Fetch the page's data, and return a function that renders it. */
export async function loadDetail({ stream, series }) {
  const [detail, { events }] = await Promise.all([
    fetchApi("detail", { stream, series }),
    fetchApi("events", { stream, series, limit: EVENT_LIMIT }),
  ]);
  return () => {
    setChildren("title", renderTitle(detail));
    setChildren("stats", renderStats(detail));
    plotFan("fan", detail);
    plotMembership(detail);
    plotVolatility(detail);
    setChildren("weights", renderWeights(detail));
    getElement("network-section").hidden = !hasNetwork(detail.diagnostics);
    if (hasNetwork(detail.diagnostics)) setChildren("network", renderNetwork(detail));
    setChildren("coverage", renderScores(detail));
    setChildren("diagnostics", renderDefinitions(listDiagnostics(detail)));
    getElement("window-panel").hidden = !("window_observations" in detail.diagnostics);
    setChildren("window-tests", renderDefinitions(listWindowTests(detail)));
    setChildren("refits", renderDefinitions(listRefitDetails(detail)));
    showEvents("series-events", events, () => detail.timezone, "No recent events.");
  };
}

function renderTitle(detail) {
  const { stream, series, model, observations } = detail;
  const breadcrumbs = [h("a", { href: "#" }, "All streams"), " / ", h("a", { href: buildLink({ stream }) }, stream)];
  return [
    h("p.muted", null, breadcrumbs),
    h("h1.name", { title: series }, series),
    renderStateBadges(detail),
    h("span.muted", null, `${model} · ${formatPlural(observations, "observation")}`),
  ];
}

const computeSkill = ({ rmse, naive_rmse }, horizonIndex) =>
  naive_rmse[horizonIndex] > 0 ? 1 - rmse[horizonIndex] / naive_rmse[horizonIndex] : null;

function renderStats({ time, timezone, value, past, forecasts, horizons, levels, scores, drift, firing }) {
  const formatValue = makeValueFormatter(past);
  const levelIndex = findPrimaryLevelIndex(levels);
  const skill = computeSkill(scores, 0);
  return [
    renderStat(`Value at ${formatZonedTime(time, timezone)}`, formatNumber(value, 7)),
    renderStat(`Forecast, ${horizons[0]} ahead`, formatValue(forecasts.point[0])),
    renderStat(
      `${formatLevel(levels[levelIndex])} interval`,
      `${formatValue(forecasts.lower[levelIndex][0])} to ${formatValue(forecasts.upper[levelIndex][0])}`,
    ),
    renderStat("Volatility", formatNumber(past.width.at(-1), 3)),
    renderStat("Skill over no-change", formatSignedPercent(skill), getSkillClass(skill)),
    renderStat("Errors against usual", formatRatio(drift), firing.drift === "warning" ? "warning" : ""),
  ].map((stat) => h("div.panel.stat", null, stat));
}

/** Each of `rows` is a label and a function that renders the cell of a horizon index. */
function renderHorizonTable(horizons, rows) {
  const headerCells = horizons.map((horizon) => h("th", null, `${horizon} ahead`));
  const renderRow = ([label, renderCell]) => {
    const cells = horizons.map((_, horizonIndex) => h("td", null, renderCell(horizonIndex)));
    return h("tr", null, h("td.muted", null, label), cells);
  };
  return h("table", null, h("thead", null, h("tr", null, h("th"), headerCells)), h("tbody", null, rows.map(renderRow)));
}

function renderMeter(fraction, text, className = "", target = null) {
  const bar = h("i", { style: `width: ${100 * (fraction ?? 0)}%` });
  const track = h("span.track", null, bar, target && h("u", { style: `left: ${100 * target}%` }));
  return h("span.meter", null, track, h(`b.${className}`, null, text));
}

const renderWeight = (weight) => renderMeter(weight, formatPercent(weight, 0));
const renderSkill = (skill) => h(`span.${getSkillClass(skill)}`, null, formatSignedPercent(skill));

function renderWeights({ horizons, weights }) {
  const rows = Object.entries(weights).map(([expert, byHorizon]) => [
    expert,
    (horizonIndex) => renderWeight(byHorizon[horizonIndex]),
  ]);
  return renderHorizonTable(horizons, rows);
}

const hasNetwork = (diagnostics) => "network_weight" in diagnostics;

function renderNetwork({ horizons, diagnostics }) {
  const renderAdapter = (horizonIndex) =>
    diagnostics.adapter_live ? renderWeight(diagnostics.adapter_weight[horizonIndex]) : "not in use";
  return renderHorizonTable(horizons, [
    ["Weight", (horizonIndex) => renderWeight(diagnostics.network_weight[horizonIndex])],
    ["Skill", (horizonIndex) => renderSkill(diagnostics.network_skill[horizonIndex])],
    ["Adapter", renderAdapter],
  ]);
}

function renderScores({ horizons, levels, scores }) {
  const makeCoverageRenderer = (level, levelIndex) => (horizonIndex) => {
    const coverage = scores.coverage[horizonIndex][levelIndex];
    const independentCount = scores.outcomes[horizonIndex] / horizons[horizonIndex];
    return renderMeter(coverage, formatPercent(coverage), getCoverageClass(coverage, level, independentCount), level);
  };
  const makeScoreRenderer = (byHorizon) => (horizonIndex) => formatNumber(byHorizon[horizonIndex], 4);
  return renderHorizonTable(horizons, [
    ...levels.map((level, levelIndex) => [`${formatLevel(level)} interval`, makeCoverageRenderer(level, levelIndex)]),
    ["RMSE", makeScoreRenderer(scores.rmse)],
    ["No-change", makeScoreRenderer(scores.naive_rmse)],
    ["Skill", (horizonIndex) => renderSkill(computeSkill(scores, horizonIndex))],
    ["MAE", makeScoreRenderer(scores.mae)],
  ]);
}

function listRefitDetails({ status, refits, diagnostics }) {
  const formatAge = (count) => (count ? `${formatPlural(count, "observation")} ago` : "at the latest observation");
  return [
    ["Last good fit", refits.version ? formatAge(refits.observations_since_fit) : "none yet"],
    status === "degraded" && [
      "Last attempt",
      h("span.warning", null, `failed, ${formatAge(refits.observations_since_attempt)}`),
    ],
    ["Model version", formatCount(refits.version)],
    refits.wanted_by_drift && ["Next refit", "requested by drift"],
    hasNetwork(diagnostics)
      ? ["Adapter", diagnostics.adapter_live ? "live" : "not in use"]
      : "net_live" in diagnostics && ["Residual net", diagnostics.net_live ? "live" : "not in use"],
  ];
}

const renderDefinitions = (rows) =>
  rows.filter(Boolean).map(([term, value]) => h("div", null, h("dt", null, term), h("dd", null, value)));
