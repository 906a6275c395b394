// uPlot charts that track their container's size and the theme, with a legend and a tooltip.

import { getElement, h, setChildren } from "./dom.js";

const FONT = "12px system-ui, sans-serif";
const CHARACTER_WIDTH_PX = 7.5; // of a digit in FONT
const Y_AXIS_PADDING_PX = 14;
const TOOLTIP_OFFSET_PX = 12;
const MARKER_WIDTH_PX = 1.5;

const charts = new Map(); // by container id

/** Return a function that resolves the CSS variable `name`, so that each redraw uses the current theme. */
export const makeColor =
  (name, opacity = 1) =>
  () =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`) +
    Math.round(255 * opacity)
      .toString(16)
      .padStart(2, "0");

export const makeLineStyle = (color, options) => ({
  stroke: makeColor(color),
  width: 1.5,
  points: { show: false },
  ...options,
});

export const makePointStyle = (color, size) => ({
  paths: () => null,
  points: { show: true, size, width: 0, fill: makeColor(color) },
});

export function redrawCharts() {
  for (const { plot } of charts.values()) plot.redraw(true, true);
}

/**
 * Draw or update the chart in the container `id`. The fields of `spec`:
 * - `curves`: {style, values} over `x`
 * - `bands`: {upper, lower, fill}, where `upper` and `lower` index `curves`
 * - `markers`: vertical lines, {x, color, heightFraction}
 * - `legend`: {shape, color, label}
 * - `formatX`, `formatY`: axis labels
 * - `getTooltipLines`: takes an index into `x`
 */
export function drawChart(id, spec) {
  const data = [spec.x, ...spec.curves.map(({ values }) => values)];
  setChildren(`${id}-legend`, spec.legend.map(renderLegendEntry));
  let chart = charts.get(id);
  if (chart?.spec.curves.length === spec.curves.length) {
    chart.spec = spec;
    chart.plot.setData(data);
    return;
  }
  chart?.plot.destroy();
  const container = getElement(id);
  if (!chart) {
    new ResizeObserver(() => container.clientWidth && charts.get(id).plot.setSize(getSize(id))).observe(container);
  }
  chart = { spec };
  charts.set(id, chart);
  chart.plot = new uPlot(buildOptions(id, chart), data, container);
}

const renderLegendEntry = ({ shape = "", color, label }) =>
  h("span", null, h(`i.${shape}`, { style: `--color: var(--${color})` }), label);

const getSize = (id) => ({ width: getElement(id).clientWidth, height: getElement(id).clientHeight });

const measureYAxis = (_, labels) =>
  Y_AXIS_PADDING_PX + CHARACTER_WIDTH_PX * Math.max(1, ...(labels ?? []).map((label) => label.length));

function buildOptions(id, chart) {
  const { curves, bands = [], xAxis, yRange } = chart.spec;
  const tooltip = h("div.tooltip", { hidden: true });
  const buildAxis = (formatterName) => ({
    font: FONT,
    stroke: makeColor("muted"),
    ticks: { show: false },
    grid: { stroke: makeColor("border"), width: 1 },
    values: (_, splits) => splits.map((value) => chart.spec[formatterName](value) ?? ""),
  });
  return {
    ...getSize(id),
    pxAlign: 0,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    scales: { x: { time: false }, y: yRange ? { range: yRange } : {} },
    axes: [
      { ...buildAxis("formatX"), size: 26, space: 90, grid: { show: false }, ...xAxis },
      { ...buildAxis("formatY"), size: measureYAxis },
    ],
    series: [{}, ...curves.map(({ style }) => style)],
    bands: bands.map(({ upper, lower, fill }) => ({ series: [upper + 1, lower + 1], fill })),
    hooks: {
      init: [(plot) => plot.over.append(tooltip)],
      setCursor: [(plot) => updateTooltip(plot, tooltip, chart.spec)],
      drawAxes: [(plot) => drawMarkers(plot, chart.spec.markers ?? [])],
    },
  };
}

function updateTooltip(plot, tooltip, spec) {
  const { idx, left } = plot.cursor;
  const lines = idx == null ? [] : spec.getTooltipLines(idx).filter(Boolean);
  tooltip.hidden = !lines.length;
  tooltip.textContent = lines.join("\n");
  const plotWidth = plot.over.clientWidth;
  const preferredLeft = left > plotWidth / 2 ? left - tooltip.offsetWidth - TOOLTIP_OFFSET_PX : left + TOOLTIP_OFFSET_PX;
  tooltip.style.left = `${Math.max(Math.min(preferredLeft, plotWidth - tooltip.offsetWidth), 0)}px`;
}

function drawMarkers(plot, markers) {
  const { ctx, bbox } = plot;
  const width = MARKER_WIDTH_PX * devicePixelRatio;
  ctx.save();
  for (const { x, color, heightFraction } of markers) {
    ctx.fillStyle = makeColor(color)();
    ctx.fillRect(plot.valToPos(x, "x", true), bbox.top + bbox.height, width, -heightFraction * bbox.height);
  }
  ctx.restore();
}
