// The route: all view state, stored as query parameters in the URL fragment.

export const getRoute = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Falsy values are omitted. */
export const encodeQuery = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

export const buildLink = (parameters) => `#${encodeQuery(parameters)}`;

export const buildSeriesLink = ({ stream, series }) => buildLink({ stream, series });
