// Chooses what is set side by side: a value's share (`value` in the address), or a number's statistic (`statistic`).

/** @import { MetricContext, Metric, Query, Summary, Value } from "./types.js" */
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { statisticNames, visible } from "./format.js";
import { menu } from "./parts.js";

/** @typedef {{value?: string, statistic?: string}} Measure */

export const statisticsOf = (/** @type {Metric} */ { type }) =>
  type === "number" ? Object.keys(statisticNames) : type === "mean" ? ["mean"] : [];

/** @param {Summary | undefined} summary @param {string} name */
export const statisticIn = (summary, name) =>
  name === "mean" ? summary?.mean : summary?.quantiles?.find(({ rank }) => `p${Math.round(1000 * rank) / 10}` === name);

/** @param {MetricContext} context @param {Query} period */
export const valuesOnOffer = async (context, period) => (await get("histogram", context, { ...period, top: 1000 })).values;

export const largestFirst = (/** @type {Value[]} */ values) => values.toSorted((a, b) => b.estimate - a.estimate);

/** @param {MetricContext} context @param {Value[]} values @returns {Measure} */
export function measureOf({ address, metric }, values) {
  if (address.has("value")) return { value: address.get("value") ?? "" };
  if (statisticsOf(metric).length) return { statistic: address.get("statistic") ?? "mean" };
  return { value: metric.type === "boolean" ? "true" : largestFirst(values)[0]?.value };
}

export const measureName = (/** @type {Measure} */ { value = "", statistic }) =>
  statistic ? (Object.hasOwn(statisticNames, statistic) ? statisticNames[statistic] : statistic) : `Share of ${visible(value)}`;

/** @param {MetricContext} context @param {Value[]} values @param {Measure} chosen */
export function measureMenu({ address, metric }, values, chosen) {
  /** @type {Measure[]} */
  const offered = [...statisticsOf(metric).map((statistic) => ({ statistic })), ...values.map(({ value }) => ({ value }))];
  const isChosen = (/** @type {Measure} */ m) => m.value === chosen.value && m.statistic === chosen.statistic;
  if (!offered.some(isChosen)) offered.unshift(chosen);
  return menu(
    "measure",
    "Measure",
    offered.map((m) => [linkTo(address, { value: m.value, statistic: m.statistic }), measureName(m), isChosen(m)]),
  );
}
