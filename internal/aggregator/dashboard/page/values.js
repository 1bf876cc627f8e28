// A histogram's values. In the address, `q` searches, `rows` says how many to list, and `add` adds up those in the trend.

/** @import { Histogram, MetricContext, Value } from "./types.js" */
import { linkTo } from "./address.js";
import { bars, countOf } from "./bars.js";
import { html } from "./dom.js";
import { count, plural, units } from "./format.js";
import { groupLabel } from "./groups.js";
import { largestFirst } from "./measure.js";
import { card, quiet, valueLabel } from "./parts.js";
import { linesOf, toggleLine } from "./trend.js";

const firstRows = 20;
const mostRows = 1000;
// A list this short keeps its order, so that its bars do not trade places.
const shortList = 12;

const canAdd = (/** @type {MetricContext} */ { metric, address }) => !metric.crowd && metric.type !== "set" && linesOf(address).length > 1;

/** @param {MetricContext} context */
export function valuesQuery(context) {
  const { address, metric } = context;
  return {
    q: address.get("q") ?? undefined,
    // A distribution with buckets missing would mislead, so a number shows them all.
    top: metric.type === "number" ? undefined : (address.get("rows") ?? firstRows),
    add: address.has("add") && canAdd(context) ? linesOf(address).map(({ value }) => value) : undefined,
  };
}

/** @param {MetricContext} context @param {Histogram} h */
function ordered({ address, metric }, h) {
  if (address.has("q")) return h.values; // The API puts an exact match first.
  return metric.type === "number" || (h.listed <= shortList && !metric.crowd) ? h.values : largestFirst(h.values);
}

/** @param {Histogram} h @param {Value} v */
function baseOf(h, { out_of, share }) {
  if (share.of === "group") return out_of ? "of the group, in the versions that list it" : "of the whole group";
  return out_of ? `of ${count(out_of)} reports that list it` : `of all ${count(h.reports)} reports`;
}

/** @param {MetricContext} context @param {Histogram} h */
function footer(context, h) {
  const { address } = context;
  const [listed, isSearch] = [h.values.length, address.has("q")];
  const extent =
    h.matches === 0
      ? isSearch
        ? "No value contains that text."
        : "No value was found."
      : listed < h.matches
        ? `The ${count(listed)} largest of ${count(h.matches)}${isSearch ? " that match" : ""}.`
        : isSearch && `${count(h.matches)} of ${plural(h.listed, "value")}.`;
  return html(
    "div",
    { class: "foot" },
    quiet(
      context.windows.length > 1 ? "Choose a value to follow it over time. " : "A trend appears once there are two windows. ",
      canAdd(context) &&
        html(
          "a",
          { id: "add", href: linkTo(address, { add: h.sum ? undefined : "lines" }) },
          h.sum ? "Hide the sum" : "Add up the marked values",
        ),
    ),
    html(
      "p",
      { id: "shown", class: "quiet", role: "status" },
      extent,
      " ",
      listed < Math.min(h.matches, mostRows) && html("a", { href: linkTo(address, { rows: Math.min(5 * listed, mostRows) }) }, "Show more"),
    ),
  );
}

/** @param {MetricContext} context @param {Histogram} h */
export function valuesCard(context, h) {
  const { address, metric } = context;
  const lines = linesOf(address);
  const basesDiffer = [...h.values, h.sum].some((v) => v?.out_of);
  const row = (/** @type {Value} */ v) => ({
    figure: v.share,
    count: countOf(v),
    undetected: !v.detected,
    base: basesDiffer ? baseOf(h, v) : undefined,
  });
  const rows = [
    ...(h.sum ? [{ ...row(h.sum), label: html("strong", {}, "Marked values together") }] : []),
    ...ordered(context, h).map((v) => {
      const line = lines.find(({ value }) => value === v.value);
      const link = {
        href: toggleLine(address, v.value),
        class: line ? `keyed colour-${line.colour}` : "keyed",
        "aria-current": line && "true",
      };
      return { ...row(v), label: html("a", link, valueLabel(v.value)) };
    }),
    ...(h.other && !address.has("q") ? [{ ...row(h.other), label: html("span", { class: "keyed" }, "(other)"), catchAll: true }] : []),
  ];
  const title = [metric.crowd ? "Values found" : "Distribution", address.has("group") && [" for ", groupLabel(address.get("group") ?? "")]];
  const search =
    (h.listed > shortList || address.has("q")) &&
    html("input", {
      id: "search",
      type: "search",
      value: address.get("q") ?? "",
      maxlength: 1024,
      placeholder: `Search ${plural(h.listed, "value")}`,
      "aria-label": "Search the values",
      "aria-keyshortcuts": "/",
    });
  return card(
    "values",
    title,
    search,
    bars([metric.type === "number" ? "Range" : "Value", metric.crowd ? "Share of found" : "Share", "Reports"], units.percent, rows),
    footer(context, h),
  );
}
