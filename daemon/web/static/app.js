// The entry point: page selection, polling and the theme.

import { ApiError } from "./api.js";
import { redrawCharts } from "./charts.js";
import { renderBadge } from "./components.js";
import { loadDetail } from "./detail.js";
import { getElement, setChildren } from "./dom.js";
import { loadOverview } from "./overview.js";
import { buildLink, buildSeriesLink, getRoute } from "./route.js";

const POLL_INTERVAL_MS = 1000;

let latestRequestId = 0; // responses to earlier requests are discarded
let pollTimer;
let displayedLink;

async function refreshPage() {
  clearTimeout(pollTimer);
  if (document.hidden) return;
  const requestId = ++latestRequestId;
  const route = getRoute();
  const pageId = route.series ? "detail" : "overview";
  const link = route.series ? buildSeriesLink(route) : "#";
  try {
    const renderPage = await (route.series ? loadDetail : loadOverview)(route);
    if (requestId !== latestRequestId) return;
    showPage(pageId, "");
    renderPage();
    if (link !== displayedLink) scrollTo(0, 0);
    displayedLink = link;
    document.title = route.series ? `${route.series} · tickcast` : "tickcast";
    setChildren("connection", renderBadge("live", "success"));
  } catch (error) {
    if (requestId !== latestRequestId) return;
    const isApiError = error instanceof ApiError;
    const message = isApiError ? error.message : "The daemon is not responding, so this page may be out of date.";
    showPage(link === displayedLink ? pageId : null, message);
    setChildren("connection", isApiError ? renderBadge("waiting", "warning") : renderBadge("offline", "danger"));
  }
  pollTimer = setTimeout(refreshPage, POLL_INTERVAL_MS);
}

function showPage(pageId, errorMessage) {
  for (const id of ["overview", "detail"]) getElement(id).hidden = id !== pageId;
  getElement("error").hidden = !errorMessage;
  setChildren("error", errorMessage);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  setChildren("theme", theme === "dark" ? "Light" : "Dark");
  redrawCharts();
}

getElement("theme").addEventListener("click", () => {
  const useDark = document.documentElement.dataset.theme !== "dark";
  if (useDark === prefersDark.matches) localStorage.removeItem("theme");
  else localStorage.setItem("theme", useDark ? "dark" : "light");
  applyTheme();
});
getElement("search").addEventListener("input", ({ target }) =>
  location.replace(buildLink({ ...getRoute(), q: target.value, offset: 0 })),
);
prefersDark.addEventListener("change", applyTheme);
addEventListener("hashchange", refreshPage);
document.addEventListener("visibilitychange", refreshPage);

applyTheme();
refreshPage();
