// The API's UTC times in a stream's time zone.

const formatters = new Map();

function createFormatter(timeZone) {
  const digits = { month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  try {
    return new Intl.DateTimeFormat("en", { timeZone, year: "numeric", hourCycle: "h23", ...digits });
  } catch {
    return createFormatter("UTC"); // the zone is newer than the browser's database
  }
}

function getFormatter(timezone) {
  if (!formatters.has(timezone)) formatters.set(timezone, createFormatter(timezone));
  return formatters.get(timezone);
}

/** The name of the zone that `toLocalTime` uses for `timezone`. */
export const getZoneName = (timezone) => (getFormatter(timezone).resolvedOptions().timeZone === "UTC" ? "UTC" : timezone);

/** "YYYY-MM-DD hh:mm:ss", with milliseconds if `time` has a fraction. */
export function toLocalTime(time, timezone) {
  const parts = getFormatter(timezone).formatToParts(new Date(time));
  const { year, month, day, hour, minute, second } = Object.fromEntries(parts.map(({ type, value }) => [type, value]));
  return `${year.padStart(4, "0")}-${month}-${day} ${hour}:${minute}:${second}${time.match(/\.\d{3}/)?.[0] ?? ""}`;
}

/** Only the date at midnight. */
export const formatTime = (time, timezone) => time && toLocalTime(time, timezone).replace(/ 00:00:00$/, "");

export const formatZonedTime = (time, timezone) => time && `${formatTime(time, timezone)} ${getZoneName(timezone)}`;
