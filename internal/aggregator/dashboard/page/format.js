// Turns numbers, times and users' values into text.

/** @import { Figure, Statistic } from "./types.js" */

const dayMs = 86_400_000;

const withDecimals = Array.from(
  { length: 13 },
  (_, digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" }),
);

export const count = withDecimals[0].format;
export const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 12 }).format;
export const epsilon = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
}).format;

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @typedef {{scale: number, suffix: string, whole?: boolean}} Unit */
/** @type {Record<"number" | "count" | "percent" | "points" | "times", Unit>} */
export const units = {
  number: { scale: 1, suffix: "" },
  count: { scale: 1, suffix: "", whole: true },
  percent: { scale: 100, suffix: "%" },
  points: { scale: 100, suffix: " points" },
  times: { scale: 1, suffix: "×" },
};

/** Returns a format with the decimals that show an interval's width to two digits. @param {Figure} figure @param {Unit} unit */
export function formatFor({ low, high }, { scale, suffix, whole }) {
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10((high - low) * scale)), 0), withDecimals.length - 1);
  const format = whole ? count : high > low ? withDecimals[decimals].format : exact;
  return (/** @type {number} */ n) => format(n * scale) + suffix;
}

/** Gives a figure and its interval. Where only a range is known, that is the figure. @param {Statistic} s @param {Unit} unit */
export function describe(s, unit) {
  if (s.at_least && s.at_most) return { figure: "unknown", interval: "may lie beyond the buckets" };
  if (unit === units.percent && s.low === 0 && s.high === 1) return { figure: "unknown", interval: "0% to 100%" };
  const format = formatFor(s, unit);
  if (s.low === s.high && !s.at_least && !s.at_most) return { figure: format(s.estimate), interval: "" };
  const interval = s.at_least
    ? `at least ${format(s.low)}`
    : s.at_most
      ? `at most ${format(s.high)}`
      : `${format(s.low)} to ${format(s.high)}`;
  if ((s.at_least || s.at_most) && s.low < s.high)
    return { figure: interval, interval: `about ${format(s.estimate)} if cut to the buckets` };
  return s.coarse ? { figure: interval, interval: "only a range is known" } : { figure: format(s.estimate), interval };
}

/** Makes visible whatever would hide, reorder its line or pass for the catch-all. @param {string} value */
export function visible(value) {
  /** @type {Record<string, string>} */
  const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  const quoted = value === "" || value === "(other)" || value !== value.trim() ? `"${value}"` : value;
  return quoted.replace(
    /[\p{Cc}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/gu,
    (c) => escapes[c] ?? `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

const dateFormat = (/** @type {Intl.DateTimeFormatOptions} */ options) =>
  new Intl.DateTimeFormat("en", { hourCycle: "h23", timeZone: "UTC", ...options });
const days = dateFormat({ dateStyle: "medium" });
const minutes = dateFormat({ dateStyle: "medium", timeStyle: "short" });
const seconds = dateFormat({ dateStyle: "medium", timeStyle: "medium" });

/** Picks the shortest format that loses nothing of these times. @param {number[]} times */
const formatOf = (times) => (times.every((t) => t % dayMs === 0) ? days : times.every((t) => t % 60_000 === 0) ? minutes : seconds);

export const moment = (/** @type {string} */ time) => formatOf([Date.parse(time)]).format(Date.parse(time));

/** Names a range in UTC. A range of whole days is named by its first and last day. @param {string} start @param {string} end */
export function period(start, end) {
  const [from, to] = [Date.parse(start), Date.parse(end)];
  const format = formatOf([from, to]);
  return format === days ? days.formatRange(from, to - 1) : `${format.formatRange(from, to)} UTC`;
}

export function duration(/** @type {number} */ elapsed) {
  /** @type {[number, string][]} */
  const sizes = [
    [86_400, "day"],
    [3600, "hour"],
    [60, "minute"],
  ];
  const [size, unit] = sizes.find(([size]) => elapsed >= size) ?? [1, "second"];
  return plural(Math.round(elapsed / size), unit);
}

/** The statistics that the page offers for a number, by their names in the API. @type {Record<string, string>} */
export const statisticNames = { mean: "Mean", p50: "Median", p90: "90th percentile", p99: "99th percentile" };
