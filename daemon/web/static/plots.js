// The three charts of a series. The x axis counts observations, as horizons do, so nights and weekends leave no gaps.

import { drawChart, makeColor, makeLineStyle, makePointStyle } from "./charts.js";
import { formatFixed, formatLevel, formatNumber, makeValueFormatter } from "./format.js";
import { formatZonedTime, getZoneName, toLocalTime } from "./times.js";

const INTEGER_AXIS = { incrs: [1, 2, 5, 10, 15, 20, 25, 50, 100, 200, 500] };
const AXIS_DIGITS = 12; // enough to distinguish adjacent labels, and few enough to hide rounding error
const DAY_MS = 86_400_000;
const MAX_DAYS_WITH_TIME_LABELS = 14;
// A membership curve is sampled out to 3.6 widths from its center, where it is indistinguishable from 0.
const SAMPLES_PER_SIDE = 40;
const SAMPLES_PER_WIDTH = 11;

/** Shift one-step forecasts from their origins to their targets. */
const shiftToTargets = (values) => [null, ...values.slice(0, -1)];

/** Return a formatter of dates if `times` span days, and otherwise of times of day. */
function makeTimeFormatter(times, timezone) {
  const dayCount = (Date.parse(times.at(-1)) - Date.parse(times[0])) / DAY_MS;
  const areDates = times.every((time) => toLocalTime(time, timezone).endsWith(" 00:00:00"));
  const [start, end] = areDates || dayCount > MAX_DAYS_WITH_TIME_LABELS ? [0, 10] : dayCount > 1 ? [5, 16] : [11, 19];
  return (time) => time && toLocalTime(time, timezone).slice(start, end);
}

export function plotFan(id, { past, forecasts, horizons, levels, timezone }) {
  const formatValue = makeValueFormatter(past);
  const lastIndex = past.time.length - 1;
  const times = [...past.time, ...forecasts.time];
  const padPast = (values) => [...values, ...horizons.map(() => null)];
  const padFuture = (values) => [...Array(lastIndex).fill(null), past.value[lastIndex], ...values];
  const curves = [];
  const bands = [];
  const addBand = (upperValues, lowerValues, opacity) => {
    bands.push({ upper: curves.length, lower: curves.length + 1, fill: makeColor("accent", opacity) });
    for (const values of [upperValues, lowerValues]) {
      curves.push({ style: makeLineStyle("accent", { width: 0.01, stroke: makeColor("accent", 0) }), values });
    }
  };
  for (const index of levels.keys()) {
    addBand(padPast(shiftToTargets(past.upper[index])), padPast(shiftToTargets(past.lower[index])), 0.09);
    addBand(padFuture(forecasts.upper[index]), padFuture(forecasts.lower[index]), 0.2);
  }
  const outliers = past.value.map((value, index) =>
    index > 0 && (value < past.lower.at(-1)[index - 1] || value > past.upper.at(-1)[index - 1]) ? value : null,
  );
  curves.push(
    { style: makeLineStyle("accent"), values: padPast(shiftToTargets(past.point)) },
    { style: makeLineStyle("accent", { width: 2, dash: [6, 4] }), values: padFuture(forecasts.point) },
    { style: makeLineStyle("text", { points: makePointStyle("text", 4).points }), values: padPast(past.value) },
    { style: makePointStyle("danger", 9), values: padPast(outliers) },
  );
  const refitMarkers = past.refitted.flatMap((refitted, x) =>
    refitted ? [{ x, color: "success", heightFraction: 0.04 }] : [],
  );
  const formatTimeLabel = makeTimeFormatter(past.time, timezone);
  drawChart(id, {
    x: [...past.time.keys(), ...horizons.map((horizon) => lastIndex + horizon)],
    curves,
    bands,
    markers: [{ x: lastIndex, color: "border", heightFraction: 1 }, ...refitMarkers],
    xAxis: INTEGER_AXIS,
    // The label at 0 would be clipped.
    formatX: (x) => (x > lastIndex ? `+${x - lastIndex}` : x > 0 && formatTimeLabel(times[x])) || "",
    formatY: (value) => formatNumber(value, AXIS_DIGITS),
    legend: [
      { color: "text", label: "Outcome" },
      { color: "accent", label: "Forecast" },
      { shape: "area", color: "accent", label: `${levels.map(formatLevel).join(", ")} intervals` },
      { shape: "dot", color: "danger", label: "Outside them" },
      { shape: "marker", color: "success", label: "Refit" },
      { shape: "none", color: "muted", label: `Times in ${getZoneName(timezone)}` },
    ],
    getTooltipLines(index) {
      const isFuture = index > lastIndex;
      const { point, lower, upper } = isFuture ? forecasts : past;
      const column = isFuture ? index - lastIndex - 1 : index - 1;
      const formatInterval = (level, row) =>
        `${formatLevel(level)}: ${formatValue(lower[row][column])} to ${formatValue(upper[row][column])}`;
      return [
        formatZonedTime(times[index], timezone),
        isFuture ? `${horizons[column]} ahead` : `Outcome: ${formatValue(past.value[index])}`,
        ...(column < 0 ? [] : [`Forecast: ${formatValue(point[column])}`, ...levels.map(formatInterval)]),
      ];
    },
  });
}

const computeMembership = ({ center, width }, x) => (x === center ? 1 : Math.exp(-0.5 * ((x - center) / width) ** 2));

export function plotMembership({ past, value }) {
  const formatValue = makeValueFormatter(past);
  const getFuzzyNumber = (index) => ({ center: past.point.at(index) ?? past.point[0], width: past.width.at(index) ?? 0 });
  const next = getFuzzyNumber(-1);
  const last = getFuzzyNumber(-2);
  // Each curve has its own sample points, so that a narrow curve is resolved beside a wide one.
  const samplePoints = ({ center, width }) =>
    Array.from(
      { length: 2 * SAMPLES_PER_SIDE + 1 },
      (_, index) => center + ((index - SAMPLES_PER_SIDE) / SAMPLES_PER_WIDTH) * (width || next.width || 1),
    );
  const points = [...new Set([...samplePoints(next), ...samplePoints(last), value])].sort((a, b) => a - b);
  const nextMemberships = points.map((x) => computeMembership(next, x));
  const lastMemberships = points.map((x) => computeMembership(last, x));
  const outcomeMembership = computeMembership(last, value);
  drawChart("membership", {
    x: points,
    curves: [
      { style: makeLineStyle("muted", { dash: [4, 4], width: 1 }), values: lastMemberships },
      { style: makeLineStyle("accent", { width: 2, fill: makeColor("accent", 0.14) }), values: nextMemberships },
      { style: makePointStyle("text", 8), values: points.map((x) => (x === value ? outcomeMembership : null)) },
    ],
    yRange: [0, 1.05],
    xAxis: { space: 70 },
    formatX: (x) => formatNumber(x, AXIS_DIGITS),
    formatY: (membership) => formatNumber(membership),
    legend: [
      { color: "accent", label: "Next" },
      { color: "muted", label: "Last" },
      { shape: "dot", color: "text", label: `Outcome ${formatFixed(outcomeMembership)}` },
    ],
    getTooltipLines: (index) => [
      formatValue(points[index]),
      `Next: ${formatFixed(nextMemberships[index])}`,
      `Last: ${formatFixed(lastMemberships[index])}`,
    ],
  });
}

export function plotVolatility({ past, timezone }) {
  const errors = shiftToTargets(past.point).map((point, index) =>
    point == null ? null : Math.abs(past.value[index] - point),
  );
  const formatTimeLabel = makeTimeFormatter(past.time, timezone);
  const barStyle = {
    paths: uPlot.paths.bars({ size: [0.6, 10] }),
    fill: makeColor("muted", 0.35),
    width: 0,
    points: { show: false },
  };
  drawChart("volatility", {
    x: [...past.time.keys()],
    curves: [
      { style: barStyle, values: errors },
      { style: makeLineStyle("accent", { width: 2 }), values: past.width },
    ],
    yRange: (_plot, _minimum, maximum) => [0, 1.08 * maximum || 1],
    xAxis: INTEGER_AXIS,
    formatX: (index) => (index > 0 ? formatTimeLabel(past.time[index]) : ""),
    formatY: (value) => formatNumber(value),
    legend: [
      { color: "accent", label: "One step ahead" },
      { shape: "area", color: "muted", label: "Size of error" },
    ],
    getTooltipLines: (index) => [
      formatZonedTime(past.time[index], timezone),
      `Volatility: ${formatNumber(past.width[index], 3)}`,
      `Error: ${formatNumber(errors[index], 3)}`,
    ],
  });
}
