// Compares two groups or two periods. The address names them as the API does: `a` and `b`, or `a_from` to `b_to`.

/** @import { Child, Comparison, MetricContext, Query, Side } from "./types.js" */
/** @import { Measure } from "./measure.js" */
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { bars } from "./bars.js";
import { html } from "./dom.js";
import { count, describe, period, units, visible } from "./format.js";
import { groupLabel } from "./groups.js";
import { measureMenu, measureName, measureOf, valuesOnOffer } from "./measure.js";
import { badge, card, menu, notice, orReason, quiet, tile, tiles } from "./parts.js";
import { latestOf, rangeMenus, windowBefore } from "./periods.js";

/** @typedef {{query: Query, menus: [Child, Child], groups: [string | null, string | null]}} Sides */

/** The dimension whose groups are compared, or undefined if periods are. @param {MetricContext} context */
export function comparedDimension({ address, metric }) {
  const between = address.get("between") ?? address.get("a")?.split("=")[0];
  if (between === "" || (between === undefined && address.has("a_from"))) return undefined;
  return metric.dimensions?.find(({ name }) => name === between) ?? metric.dimensions?.[0];
}

/** @param {MetricContext} context @param {{name: string, values: string[] | null}} dimension @returns {Sides} */
function groupSides({ address, period: chosen }, { name, values }) {
  /** @type {[string, string][]} */
  const offered = [...(values ?? []), ""].map((value) => [`${name}=${value}`, value ? visible(value) : "(other)"]);
  const [a, b] = [address.get("a") ?? offered[0][0], address.get("b") ?? (offered[1] ?? offered[0])[0]];
  /** @param {string} side @param {string} group */
  const groupMenu = (side, group) => {
    const options = offered.some(([key]) => key === group) ? offered : [[group, group], ...offered];
    return menu(
      side,
      name,
      options.map(([key, text]) => [linkTo(address, { a, b, [side]: key }), text, key === group]),
    );
  };
  return { query: { ...chosen, a, b }, menus: [groupMenu("a", a), groupMenu("b", b)], groups: [a, b] };
}

/** @param {MetricContext} context @returns {Sides} */
function periodSides(context) {
  const { address, windows } = context;
  const latest = latestOf(windows);
  const before = windowBefore(windows, latest) ?? windows[0];
  const range = {
    a_from: address.get("a_from") ?? before.start,
    a_to: address.get("a_to") ?? before.end,
    b_from: address.get("b_from") ?? latest.start,
    b_to: address.get("b_to") ?? latest.end,
  };
  return {
    query: range,
    menus: [rangeMenus(context, "a_", range.a_from, range.a_to), rangeMenus(context, "b_", range.b_from, range.b_to)],
    groups: [null, null],
  };
}

/** @param {Comparison} c @param {Measure} measure @param {Sides} sides */
function answer(c, measure, { groups }) {
  const isShare = c.statistic === "share";
  /** @param {string} letter @param {Side} side @param {string | null} group */
  const row = (letter, side, group) => ({
    label: [html("strong", {}, `${letter}: `), group && [groupLabel(group), ", "], period(side.window_start, side.window_end)],
    figure: side.unknown ? undefined : side,
    count: count(side.reports),
  });
  const headline = { higher: "B is higher than A", lower: "B is lower than A", unclear: "No clear difference" }[c.verdict];
  return [
    card(
      "verdict",
      [headline, " ", badge(c)],
      null,
      html("p", {}, c.verdict_text),
      bars(["Side", isShare ? "Share" : measureName(measure), "Reports"], isShare ? units.percent : units.number, [
        row("A", c.a, groups[0]),
        row("B", c.b, groups[1]),
      ]),
    ),
    tiles(
      tile("B minus A", describe(c.difference, isShare ? units.points : units.number)),
      tile("B divided by A", c.ratio ? describe(c.ratio, units.times) : { figure: "unknown", interval: "A is not surely above zero" }),
    ),
    html("p", { id: "notes", class: "quiet result" }, (c.notes ?? []).join(" ")),
  ];
}

/** @param {MetricContext} context */
export async function compareView(context) {
  const { address, metric, windows } = context;
  const dimension = comparedDimension(context);
  const sides = dimension ? groupSides(context, dimension) : periodSides(context);
  const values = await valuesOnOffer(context, dimension ? context.period : {});
  const measure = measureOf(context, values);
  const about = address.get("about") ?? "population";
  const ongoing = address.get("ongoing") ?? undefined;
  const between = (/** @type {string} */ name) => linkTo(address, { between: name, a: undefined, b: undefined });
  const question = html(
    "section",
    { id: "question", class: "card", "aria-label": "What to compare" },
    html(
      "div",
      { class: "controls" },
      measureMenu(context, values, measure),
      menu("between", "Between", [
        ...(metric.dimensions ?? []).map(
          ({ name }) => /** @type {[string, string, boolean]} */ ([between(name), `Groups of ${name}`, name === dimension?.name]),
        ),
        [between(""), "Two periods", !dimension],
      ]),
      menu("about", "About", [
        [linkTo(address, { about: undefined }), "The population", about === "population"],
        [linkTo(address, { about: "devices" }), "Only the devices that reported", about === "devices"],
      ]),
      menu("ongoing", "Looks", [
        [linkTo(address, { ongoing: undefined }), "One look", ongoing !== "true"],
        [linkTo(address, { ongoing: "true" }), "Ongoing", ongoing === "true"],
      ]),
    ),
    html(
      "div",
      { class: "pair" },
      ["A, the baseline", "B"].map((title, i) =>
        html("fieldset", {}, html("legend", {}, title), html("div", { class: "controls" }, sides.menus[i])),
      ),
    ),
    metric.memoized && quiet("Devices reuse their noise, so more windows may not make a comparison surer."),
  );
  if (!dimension && windows.length < 2)
    return [question, notice("Only one window so far", "Periods can be compared once there are two windows.")];
  return [
    question,
    await orReason(get("compare", context, { ...sides.query, ...measure, about, ongoing }).then((c) => answer(c, measure, sides))),
  ];
}
