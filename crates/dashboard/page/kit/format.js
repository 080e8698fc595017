// Numbers and times as people read them.

const WHOLE = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @param {number} number */
export const grouped = (number) => WHOLE.format(number);

/** @param {number} number */
export const compact = (number) => (number < 10_000 ? grouped(number) : COMPACT.format(number));

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {Spend} spend */
export const tokensOf = (spend) => spend.input_tokens + spend.output_tokens;

/** @param {number} nanos */
export function dollars(nanos) {
  const amount = nanos / 1e9;
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  const maximumFractionDigits = amount < 0.1 ? 4 : amount < 1 ? 3 : 2;
  return `$${amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits })}`;
}

/**
 * A call that reported no usage counts at its worst case, which makes a figure an estimate.
 * @param {Spend} spend
 */
const roughly = (spend) => (spend.estimated_tokens ? "~" : "");

/** @param {Spend} spend */
export const tokensIn = (spend) => roughly(spend) + grouped(tokensOf(spend));

/**
 * What is left of `whole`.
 * @type {(whole: Spend, parts: Spend[]) => Spend}
 */
export function without(whole, parts) {
  const keys = /** @type {(keyof Spend)[]} */ (Object.keys(whole));
  const rest = { ...whole };
  for (const key of keys)
    rest[key] = parts.reduce((left, it) => left - (it[key] ?? 0), whole[key] ?? 0);
  return rest;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * A call on a model with no known price makes the cost a lower bound.
 * @param {Spend} spend
 */
export function costOf(spend) {
  if (!spend.unpriced_calls) return roughly(spend) + dollars(spend.cost_nanos);
  return spend.cost_nanos ? `≥ ${roughly(spend)}${dollars(spend.cost_nanos)}` : "unpriced";
}

/** @param {number} millis */
export function duration(millis) {
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 59_950) return `${(millis / 1000).toFixed(1)} s`;
  const seconds = Math.round(millis / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @type {(unixMs: number, timeZone?: string) => string} */
export const day = (unixMs, timeZone) =>
  new Date(unixMs).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone });

/** @param {number} unixMs */
export function ago(unixMs) {
  const minutes = Math.floor((Date.now() - unixMs) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : day(unixMs);
}

/**
 * `budget_exhausted` as `Budget exhausted`.
 * @param {string} word
 */
export const sentence = (word) =>
  word.replace(/[-_]/g, " ").replace(/^./, (it) => it.toUpperCase());

/** @param {string} id That of a job's run keeps its number. */
export const shortId = (id) => id.replace(/^(\w{8})\w*/, "$1");

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
