// A metric over time. The address keeps each line's value in `line0` to `line4`, and the number is its colour.

/** @import { MetricContext, Query, TrendPoint, Value } from "./types.js" */
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { chart, legend } from "./chart.js";
import { period, statisticNames, units } from "./format.js";
import { groupLabel, groupQuery } from "./groups.js";
import { largestFirst, statisticsOf } from "./measure.js";
import { card, quiet, valueLabel } from "./parts.js";

const slots = ["line0", "line1", "line2", "line3", "line4"];
const mostWindows = 400;

export const linesOf = (/** @type {URLSearchParams} */ address) =>
  slots.flatMap((slot, colour) =>
    address
      .getAll(slot)
      .slice(0, 1)
      .map((value) => ({ value, colour })),
  );

/** Writes the leading values into an address that has chosen none, so that their colours stay. @param {MetricContext} context @param {Value[]} values */
export function chooseFirstLines({ address, metric }, values) {
  if (linesOf(address).length || address.has("lines") || address.has("q") || statisticsOf(metric).length) return;
  const leading = values.filter((v) => (metric.type === "boolean" ? v.value === "true" : v.detected));
  for (const [i, { value }] of largestFirst(leading).slice(0, 3).entries()) address.set(slots[i], value);
}

/** Links to the view with a value's line added or removed. With every colour in use, it replaces the last. @param {URLSearchParams} address @param {string} value */
export function toggleLine(address, value) {
  const used = slots.find((slot) => address.get(slot) === value);
  if (used) return linkTo(address, { [used]: undefined, lines: "chosen" });
  return linkTo(address, { [slots.find((slot) => !address.has(slot)) ?? slots[slots.length - 1]]: value });
}

/** @param {MetricContext} context @param {Query} what */
const getTrend = (context, what) =>
  get("trend", context, {
    ...context.period,
    ...groupQuery(context.address),
    ...what,
    windows: context.period.window ? undefined : mostWindows,
  });

const pointsOf = (/** @type {TrendPoint[]} */ trend) => trend.map((point) => ({ ...point, label: period(point.start, point.end) }));

/** @param {string} title @param {URLSearchParams} address */
const titled = (title, address) => [title, address.has("group") && [" for ", groupLabel(address.get("group") ?? "")]];

const key = (/** @type {TrendPoint[]} */ trend) =>
  quiet(
    "Bands are 95% intervals, and rings mark provisional windows.",
    trend.length === mostWindows && ` The chart holds the last ${mostWindows} windows.`,
  );

/** @param {MetricContext} context */
export async function sharesCard(context) {
  const { address } = context;
  const chosen = linesOf(address);
  if (!chosen.length) return null;
  const trend = await getTrend(context, { value: chosen.map(({ value }) => value) });
  const lines = chosen.map(({ value, colour }) => ({
    colour,
    label: () => valueLabel(value),
    figures: trend.map((point) => point.values?.find((v) => v.value === value)?.share),
    removeLink: toggleLine(address, value),
  }));
  return card("trend", titled("Share over time", address), legend(lines), chart(pointsOf(trend), lines, units.percent), key(trend));
}

/** @param {MetricContext} context */
export async function statisticsCard(context) {
  // The 99th percentile would flatten the other lines.
  const names = statisticsOf(context.metric).slice(0, 3);
  if (!names.length) return null;
  const trend = await getTrend(context, { statistic: names });
  const lines = names.map((name, colour) => ({
    colour,
    label: () => statisticNames[name],
    figures: trend.map((point) => point.statistics?.[name]),
  }));
  return card(
    "statistics",
    titled(names.length > 1 ? "Mean and quantiles over time" : "Mean over time", context.address),
    legend(lines),
    chart(pointsOf(trend), lines, units.number),
    key(trend),
  );
}
