// Freezes the order of a list while it is hovered, so that a click opens the entry that was under the pointer.

import { getElement } from "./dom.js";

const displayed = new Map(); // by element id: the view's URL fragment and its entries

/**
 * Return the entries to display in the element `id`.
 * While its panel has the pointer or the keyboard focus, those are the displayed ones in their order. Each is updated
 * from `entries` by `getKey`, or marked `outdated` if it is no longer among them.
 */
export function stabilizeOrder(id, entries, getKey) {
  const panel = getElement(id).closest(".panel");
  const previous = displayed.get(id);
  const isInUse = panel.matches(":hover, :has(a:focus-visible)");
  let result = entries;
  if (isInUse && previous?.view === location.hash && previous.entries.length) {
    const current = new Map(entries.map((entry) => [getKey(entry), entry]));
    result = previous.entries.map((entry) => current.get(getKey(entry)) ?? { ...entry, outdated: true });
  }
  displayed.set(id, { view: location.hash, entries: result });
  getElement(`${id}-paused`).hidden = result.map(getKey).join() === entries.map(getKey).join();
  return result;
}
