// The overview page: the stream cards, the series table and the latest events.

import { fetchApi } from "./api.js";
import { renderBadge, renderStat, showEvents } from "./components.js";
import { getElement, h, setChildren } from "./dom.js";
import { formatCount, formatLevel, formatPercent, formatPlural, formatSignedPercent } from "./format.js";
import { buildLink } from "./route.js";
import { findPrimaryLevelIndex, getCoverageClass, getSkillClass } from "./scores.js";
import { PAGE_SIZE, showSeriesTable } from "./series_table.js";

const EVENT_LIMIT = 30;

/** Fetch the page's data, and return a function that renders it. */
export async function loadOverview(route) {
  const { stream, q, sort = "drift", reverse, offset = 0, severity } = route;
  const [{ streams }, page, { events }] = await Promise.all([
    fetchApi("streams"),
    fetchApi("series", { stream, q, sort, reverse, offset, limit: PAGE_SIZE }),
    fetchApi("events", { stream, severity, limit: EVENT_LIMIT }),
  ]);
  return () => {
    const streamsByName = new Map(streams.map((summary) => [summary.name, summary]));
    const cards = streams.map((summary) => renderStreamCard(summary, route));
    setChildren("streams", cards);
    if (document.activeElement !== getElement("search")) getElement("search").value = q ?? "";
    showSeriesTable(page, streamsByName, route, sort);
    const renderFilter = (text, value) =>
      h("a", { href: buildLink({ ...route, severity: value }), "aria-current": severity === value }, text);
    setChildren("event-filter", renderFilter("All"), renderFilter("Warnings", "warning"));
    const emptyText = page.waiting_for ? "Loading." : `No ${severity ? "warnings" : "events"} are firing or recent.`;
    showEvents("events", events, (name) => streamsByName.get(name)?.timezone ?? "UTC", emptyText);
  };
}

function renderStreamCard(stream, route) {
  const isSelected = stream.name === route.stream;
  const levelIndex = findPrimaryLevelIndex(stream.levels);
  const level = stream.levels[levelIndex];
  const coverage = stream.coverage[levelIndex];
  const coverageClass = getCoverageClass(coverage, level, stream.outcomes);
  const title = h("h3.name", { title: stream.name }, stream.name);
  const description = `${stream.kind} · ${stream.model} · ${formatPlural(stream.observations, "observation")}`;
  const stats = [
    renderStat("Series", formatCount(stream.series)),
    renderStat("Skill", formatSignedPercent(stream.skill), getSkillClass(stream.skill)),
    renderStat(`${formatLevel(level)} coverage`, formatPercent(coverage), coverageClass),
  ].map((stat) => h("div.stat", null, stat));
  return h(
    "a.panel",
    { href: buildLink({ ...route, stream: isSelected ? null : stream.name, offset: 0 }), "aria-current": isSelected },
    h("div.heading", null, title, renderHealthBadge(stream, Boolean(coverageClass))),
    h("p.muted", null, stream.waiting_for ?? description),
    h("div.stats", null, stats),
  );
}

function renderHealthBadge(stream, hasLowCoverage) {
  const warningCount = Object.values(stream.warnings).reduce((sum, count) => sum + count);
  if (stream.waiting_for) return renderBadge("not ready", "warning");
  if (hasLowCoverage) return renderBadge("low coverage", "danger");
  if (warningCount) return renderBadge(formatPlural(warningCount, "warning"), "warning");
  if (!stream.statuses.ok) return renderBadge(stream.series ? "warming" : "no ticks yet", "muted");
  if (getSkillClass(stream.skill) === "danger") return renderBadge("below no-change", "danger");
  return renderBadge("healthy", "success");
}
