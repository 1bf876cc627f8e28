// Bars are rows of a real table, so that a screen reader gets the numbers.

/** @import { Child, Statistic, Value } from "./types.js" */
/** @import { Unit } from "./format.js" */
import { html } from "./dom.js";
import { count, describe, formatFor, units } from "./format.js";

/**
 * @typedef {object} Row
 * @property {Child} label
 * @property {Statistic} [figure] It is absent where the result has none for this row.
 * @property {Child} count
 * @property {string} [base] What the figure is a share of, where that differs between rows.
 * @property {boolean} [undetected]
 * @property {boolean} [catchAll]
 */

export const countOf = (/** @type {Value} */ v) => (!v.detected ? "may be 0" : `${v.censored ? "at least " : ""}${count(v.estimate)}`);

/** An unknown figure has no bar, and must not stretch the scale of the others. @param {Statistic | undefined} s @param {Unit} unit */
const ifKnown = (s, unit) => (s && describe(s, unit).figure !== "unknown" ? s : undefined);

/** Returns a function that places a number on the bars' common scale, in percent. @param {Row[]} rows @param {Unit} unit */
function scaleOf(rows, unit) {
  const highest = (/** @type {Row[]} */ some) => Math.max(0, ...some.map((row) => ifKnown(row.figure, unit)?.high ?? 0));
  // A catch-all can dwarf every value, and is then cut off.
  const [ofAll, ofValues] = [highest(rows), highest(rows.filter((row) => !row.catchAll))];
  const top = ofValues > 0 && ofAll > 3 * ofValues ? ofValues : ofAll;
  const bottom = Math.min(0, ...rows.map((row) => row.figure?.low ?? 0));
  return (/** @type {number} */ n) => Math.min((100 * (n - bottom)) / (top - bottom || 1), 100);
}

/** @param {[label: string, figure: string, count: string]} headings @param {Unit} unit @param {Row[]} rows */
export function bars([labelHeading, figureHeading, countHeading], unit, rows) {
  const place = scaleOf(rows, unit);
  /** @param {string} name @param {number} from @param {number} to */
  const mark = (name, from, to) =>
    html("i", { class: name, style: `left:${place(Math.min(from, to))}%;width:${Math.abs(place(to) - place(from))}%` });
  /** @param {string} name @param {Child} text */
  const heading = (name, text) => html("th", { scope: "col", class: name }, text);

  const body = rows.map(({ label, figure: s, count, base, undetected, catchAll }) => {
    const { figure, interval } = s ? describe(s, unit) : { figure: "unknown", interval: "" };
    const known = ifKnown(s, unit);
    const upperBound = known && undetected && unit === units.percent && `< ${formatFor(known, unit)(known.high)}`;
    return html(
      "tr",
      { class: `${undetected ? "faint" : ""} ${catchAll ? "catch-all" : ""}` },
      html("th", { scope: "row", class: "label" }, label),
      html(
        "td",
        { class: "plot" },
        html("div", { class: "track" }, known && mark("bar", 0, known.estimate), known && mark("whisker", known.low, known.high)),
      ),
      html("td", { class: "share" }, upperBound || figure),
      html("td", { class: "range" }, interval, base && html("small", { class: "base" }, base)),
      html("td", { class: "count" }, count),
    );
  });
  return html(
    "table",
    { class: "bars" },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        heading("label", labelHeading),
        heading("plot", html("span", { class: "unseen" }, "Chart")),
        heading("share", figureHeading),
        heading("range", "95% interval"),
        heading("count", countHeading),
      ),
    ),
    html("tbody", {}, body),
  );
}
