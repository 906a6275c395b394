// The overview's chart. It shows the last hovered row while that row is listed, and otherwise the first row.

import { fetchApi } from "./api.js";
import { getElement, h, setChildren } from "./dom.js";
import { plotFan } from "./plots.js";
import { buildSeriesLink } from "./route.js";

let listedEntries = [];
let selectedEntry;
let isLoading = false;

const isSelected = (entry) => entry.stream === selectedEntry?.stream && entry.series === selectedEntry?.series;

export function updatePreview(entries) {
  listedEntries = entries;
  if (entries.length && !entries.some(isSelected)) selectedEntry = entries[0];
  if (!selectedEntry) return;
  getElement("preview-panel").hidden = false; // before the chart loads, to avoid a layout shift
  loadPreview();
}

async function loadPreview() {
  if (isLoading) return;
  isLoading = true;
  const { stream, series } = selectedEntry;
  const detail = await fetchApi("detail", { stream, series }).catch(() => null); // the page's refresh reports errors
  isLoading = false;
  if (!isSelected({ stream, series })) return loadPreview();
  if (!detail) return;
  const link = h("a", { href: buildSeriesLink(detail) }, series);
  setChildren("preview-title", link, h("span.muted", null, ` in ${stream}`));
  plotFan("preview", detail);
}

getElement("list").addEventListener("pointerover", ({ target }) => {
  const entry = listedEntries[target.closest("tbody tr")?.sectionRowIndex];
  if (entry && !isSelected(entry)) {
    selectedEntry = entry;
    loadPreview();
  }
});
