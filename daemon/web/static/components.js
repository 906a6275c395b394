// Components that the overview and the detail page share.

import { h, setChildren } from "./dom.js";
import { formatEventType } from "./format.js";
import { buildSeriesLink } from "./route.js";
import { stabilizeOrder } from "./stable_order.js";
import { formatZonedTime } from "./times.js";

const STATUS_CLASSES = { ok: "success", warming: "muted", degraded: "warning" };
const SEVERITY_CLASSES = { info: "muted", warning: "warning" };

export const renderBadge = (text, className) => h(`span.badge.${className}`, null, text);

export const renderStat = (label, value, className = "") => [
  h("span", null, label),
  h(`strong.${className}`, null, value),
];

const renderEventBadge = (type, severity) => renderBadge(formatEventType(type), SEVERITY_CLASSES[severity]);

export function renderStateBadges({ status, firing }) {
  const events = Object.entries(firing).map(([type, severity]) => renderEventBadge(type, severity));
  return [(status === "warming" || !events.length) && renderBadge(status, STATUS_CLASSES[status]), events];
}

/** `getTimezone` takes a stream's name. */
export function showEvents(id, events, getTimezone, emptyText) {
  const entries = events.map((event) => ({ ...event, timezone: getTimezone(event.stream) }));
  const displayed = stabilizeOrder(id, entries, (event) => `${event.id} ${event.state} ${event.severity}`);
  setChildren(id, displayed.length ? displayed.map(renderEvent) : h("li.empty", null, emptyText));
}

function renderEvent(event) {
  const { type, severity, state, time, timezone, summary } = event;
  const badge =
    state === "resolved" ? renderBadge(`${formatEventType(type)} resolved`, "success") : renderEventBadge(type, severity);
  const heading = h("div", null, badge, h("span.muted", null, formatZonedTime(time, timezone)));
  return h("li", null, heading, h("a", { href: buildSeriesLink(event) }, summary));
}
