// The client of the daemon's JSON API.

import { encodeQuery } from "./route.js";

const REQUEST_TIMEOUT_MS = 15_000; // longer than the daemon's own timeouts, whose errors name the cause

/** The daemon responded with an error status. */
export class ApiError extends Error {}

export async function fetchApi(path, parameters = {}) {
  // Built from the origin, since fetch rejects a URL that contains credentials.
  const url = new URL(`api/${path}?${encodeQuery(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  const body = await response.json();
  if (!response.ok) throw new ApiError(body.error);
  return body;
}
