// A breakdown's groups side by side. In the address, `by` lists the dimensions kept and `group` names the chosen group.

/** @import { Group, Histogram, MetricContext } from "./types.js" */
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { bars, countOf } from "./bars.js";
import { html } from "./dom.js";
import { count, units } from "./format.js";
import { measureMenu, measureName, measureOf, statisticIn, valuesOnOffer } from "./measure.js";
import { card, quiet, valueLabel } from "./parts.js";

const mostGroups = 1000;

/** Names a group as the API does, such as "os=linux;version=". @param {Histogram} h @param {Group} group */
export const groupName = (h, { dimensions }) =>
  (h.dimensions ?? []).map((name) => `${name}=${Object.hasOwn(dimensions, name) ? dimensions[name] : ""}`).join(";");

export const groupLabel = (/** @type {string} */ name) =>
  name.split(/;(?=\w+=)/).map((pair, i) => {
    const [dimension, ...rest] = pair.split("=");
    const value = rest.join("=");
    return [i > 0 && ", ", `${dimension} `, value ? valueLabel(value) : "(other)"];
  });

/** The parameters that narrow a request to the chosen group. @param {URLSearchParams} address */
export const groupQuery = (address) => ({ by: address.get("by") ?? undefined, group: address.get("group") ?? undefined });

/** Links that add a dimension to the breakdown or roll it up. One dimension always stays. @param {MetricContext} context @param {string[]} kept */
function dimensionLinks({ address, metric }, kept) {
  const all = (metric.dimensions ?? []).map(({ name }) => name);
  if (all.length < 2) return null;
  return html(
    "div",
    { id: "dimensions", class: "chips" },
    all.map((name) => {
      const isKept = kept.includes(name);
      const toggled = all.filter((other) => (other === name ? !isKept : kept.includes(other)));
      const href = toggled.length > 0 && linkTo(address, { by: toggled.join(","), group: undefined });
      return html(
        "a",
        { href, class: "chip", "aria-current": isKept && "true", title: href && `${isKept ? "Add up over" : "Split by"} ${name}` },
        name,
      );
    }),
  );
}

/** @param {MetricContext} context */
export async function groupsCard(context) {
  const { address, period } = context;
  const values = await valuesOnOffer(context, period);
  const measure = measureOf(context, values);
  const h = await get("histogram", context, { ...period, by: groupQuery(address).by, value: measure.value, top: mostGroups });
  const [groups, dimensions] = [h.groups ?? [], h.dimensions ?? []];
  // Groups that may be empty go last, and the others keep their order.
  const rows = groups
    .toSorted((a, b) => Number(b.total.detected) - Number(a.total.detected))
    .map((group) => {
      const name = groupName(h, group);
      const isChosen = name === address.get("group");
      const value = group.values?.find((v) => v.value === measure.value);
      return {
        label: html(
          "a",
          { href: linkTo(address, { ...measure, group: isChosen ? undefined : name }), "aria-current": isChosen && "true" },
          groupLabel(name),
        ),
        figure: measure.statistic ? statisticIn(group.summary, measure.statistic) : value?.share,
        base: value?.out_of ? "in the versions that list it" : undefined,
        undetected: value && !value.detected,
        catchAll: dimensions.some((dimension) => !Object.hasOwn(group.dimensions, dimension)),
        count: countOf(group.total),
      };
    });
  return card(
    "groups",
    `${measureName(measure)} by ${dimensions.join(" and ")}`,
    [dimensionLinks(context, dimensions), measureMenu(context, values, measure)],
    bars(
      ["Group", measure.statistic ? measureName(measure) : "Share", "Group size"],
      measure.statistic ? units.number : units.percent,
      rows,
    ),
    quiet(
      "Each figure is within its own group. Choose a group to see it alone.",
      groups.length === mostGroups && ` These are the ${count(mostGroups)} largest groups, and the CSV has all.`,
    ),
  );
}
