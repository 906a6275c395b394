// Number formatting.

const MISSING = "–";
const DEFAULT_DIGITS = 5;
const MAX_DIGITS = 15; // the precision of a double
const MIN_FIXED_POINT = 1e-5; // magnitudes outside this range use exponential notation
const MAX_FIXED_POINT = 1e12;
const MIN_SIGNED_FRACTION = 0.0005; // less rounds to 0.0%, which has no sign

export function formatNumber(value, digits = DEFAULT_DIGITS) {
  if (value == null) return MISSING;
  const magnitude = Math.abs(value);
  if (magnitude >= MAX_FIXED_POINT || (magnitude > 0 && magnitude < MIN_FIXED_POINT)) {
    return value.toExponential(Math.min(digits, 4) - 1);
  }
  const integerDigits = Math.floor(Math.log10(magnitude)) + 1;
  return value.toLocaleString("en", { maximumSignificantDigits: Math.min(Math.max(digits, integerDigits), MAX_DIGITS) });
}

/** Return a formatter with enough digits to show a tenth of the series' volatility. */
export function makeValueFormatter(past) {
  const digits = Math.ceil(Math.log10(Math.abs(past.value.at(-1)) / past.width.at(-1))) + 2;
  return (value) => formatNumber(value, Number.isFinite(digits) ? Math.min(Math.max(digits, 4), 12) : DEFAULT_DIGITS);
}

export const formatCount = (count) => count.toLocaleString("en");
export const formatPlural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatFixed = (value, decimals = 2) => (value == null ? MISSING : value.toFixed(decimals));
export const formatRatio = (ratio) => (ratio == null ? MISSING : `${ratio.toFixed(2)}×`);
export const formatLevel = (level) => `${+(100 * level).toFixed(4)}%`;
export const formatEventType = (type) => type.replace("_", " ");

export function formatPercent(fraction, decimals = 1) {
  return fraction == null ? MISSING : `${(100 * fraction).toFixed(decimals)}%`;
}

export function formatSignedPercent(fraction) {
  if (fraction == null) return MISSING;
  const sign = fraction >= MIN_SIGNED_FRACTION ? "+" : fraction <= -MIN_SIGNED_FRACTION ? "−" : "";
  return sign + formatPercent(Math.abs(fraction));
}
