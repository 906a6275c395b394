// The overview's table of series, with its sort headers and pagination.

import { renderStateBadges } from "./components.js";
import { h, setChildren } from "./dom.js";
import { formatCount, formatLevel, formatNumber, formatPercent, formatRatio, formatSignedPercent } from "./format.js";
import { updatePreview } from "./preview.js";
import { buildLink, buildSeriesLink } from "./route.js";
import { findPrimaryLevelIndex, getCoverageClass, getSkillClass } from "./scores.js";
import { stabilizeOrder } from "./stable_order.js";
import { formatTime, formatZonedTime, getZoneName } from "./times.js";

export const PAGE_SIZE = 25;
const COLUMN_COUNT = 9;

/** `page` is the response of /api/series. */
export function showSeriesTable(page, streamsByName, route, sort) {
  setChildren("list-title", route.stream ? `Series of ${route.stream}` : "Series");
  const fetchedEntries = page.series.map((entry) => {
    const { levels, timezone } = streamsByName.get(entry.stream);
    return { ...entry, levels, timezone };
  });
  const entries = stabilizeOrder("list", fetchedEntries, buildSeriesLink);
  const zones = new Set(entries.map((entry) => getZoneName(entry.timezone)));
  const [sharedZone] = zones.size === 1 ? zones : [];
  const rows = entries.map((entry) => renderRow(entry, sharedZone));
  const emptyRow = h("tr", null, h("td.empty", { colspan: COLUMN_COUNT }, describeEmptyList(page, route.q)));
  const header = h("thead", null, renderHeaderRow({ ...route, sort }, sharedZone));
  setChildren("list", header, h("tbody", null, rows.length ? rows : emptyRow));
  updatePreview(entries);
  setChildren("pagination", renderPagination(route, page));
}

function describeEmptyList({ waiting_for }, query) {
  if (waiting_for) return `Waiting for the series: ${waiting_for}.`;
  return query ? "No series matches." : "This daemon holds no series yet.";
}

function renderHeaderRow(route, sharedZone) {
  const renderSortHeader = (tag, text, sort, title) => {
    const isActive = route.sort === sort;
    const isAscending = ["name", "skill"].includes(sort) !== Boolean(route.reverse);
    const href = buildLink({ ...route, sort, reverse: isActive && !route.reverse, offset: 0 });
    const label = h("a", { href, title }, text, isActive && (isAscending ? " ↑" : " ↓"));
    return h(tag, { "aria-sort": isActive && (isAscending ? "ascending" : "descending") }, label);
  };
  return h(
    "tr",
    null,
    renderSortHeader("th", "Series", "name"),
    h("th.left.desktop", null, "Stream"),
    renderSortHeader("th.left", "State", "events", "Events that are firing"),
    [sharedZone ? `Latest (${sharedZone})` : "Latest", "Value", "Next"].map((text) => h("th.desktop", null, text)),
    renderSortHeader("th", "Drift", "drift", "The size of recent errors over their usual size"),
    renderSortHeader("th", "Skill", "skill", "How far the recent RMSE is below that of no-change"),
    h("th.desktop", { title: "The fraction of recent outcomes inside the interval, and its level" }, "Coverage"),
  );
}

function renderRow(entry, sharedZone) {
  const { stream, series, levels, timezone } = entry;
  const levelIndex = findPrimaryLevelIndex(levels);
  const level = levels[levelIndex];
  const coverage = entry.coverage[levelIndex];
  const coverageLabel = [formatPercent(coverage), h("span.muted", null, ` / ${formatLevel(level)}`)];
  return h(
    entry.outdated ? "tr.outdated" : "tr",
    null,
    h("td", null, h("a.name", { href: buildSeriesLink(entry), title: series }, series)),
    h("td.left.desktop.muted", null, h("div.name", { title: stream }, stream)),
    h("td.left", null, renderStateBadges(entry)),
    h("td.desktop.muted", null, (sharedZone ? formatTime : formatZonedTime)(entry.time, timezone)),
    h("td.desktop", null, formatNumber(entry.value, 6)),
    h("td.desktop", null, formatNumber(entry.next, 6)),
    h(entry.firing.drift === "warning" ? "td.warning" : "td", null, formatRatio(entry.drift)),
    h(`td.${getSkillClass(entry.skill)}`, null, formatSignedPercent(entry.skill)),
    h(`td.desktop.${getCoverageClass(coverage, level, entry.outcomes)}`, null, coverageLabel),
  );
}

function renderPagination(route, { total, series }) {
  const offset = Number(route.offset ?? 0);
  const range = series.length ? `${formatCount(offset + 1)}–${formatCount(offset + series.length)}` : "0";
  return [
    h("span", null, `${range} of ${formatCount(total)}`),
    offset > 0 && h("a", { href: buildLink({ ...route, offset: Math.max(offset - PAGE_SIZE, 0) }) }, "← Previous"),
    offset + PAGE_SIZE < total && h("a", { href: buildLink({ ...route, offset: offset + PAGE_SIZE }) }, "Next →"),
  ];
}
