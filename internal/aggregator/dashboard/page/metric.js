// The frame around the views of one metric: its name, its tabs and the choice of period.

/** @import { Metric, MetricContext } from "./types.js" */
import { linkTo, linkToMetric, withParameters } from "./address.js";
import { BadQuestion, get } from "./api.js";
import { comparedDimension, compareView } from "./compare.js";
import { html } from "./dom.js";
import { plural } from "./format.js";
import { notice, orReason, pageHeading } from "./parts.js";
import { periodMenus, periodOf } from "./periods.js";
import { resultsView } from "./results.js";

export const kindOf = (/** @type {Metric} */ { type, crowd, memoized }) => (crowd ? "crowd" : memoized ? `${type}, memoized` : type);

function noResultYet(/** @type {Metric} */ { live, min_batch }) {
  if (!live)
    return notice(
      "No final result yet",
      "This metric is published once for each window, after it has closed. Until then, not even the number of reports is shown.",
    );
  // A live result holds back min_batch reports, so that the final one differs from it by at least that many.
  const least = plural(min_batch > 1 ? 2 * min_batch : 1, "report");
  return notice(
    "Waiting for reports",
    `The first result appears once ${least} have arrived in one window. Fewer could single out a device.`,
  );
}

/** The manifest no longer lists a retired metric, so its last result has to describe it. @param {string} name @param {AbortSignal} signal @returns {Promise<Metric>} */
async function retiredMetric(name, signal) {
  const h = await get("histogram", { metric: { name }, signal }, { top: 1 });
  return {
    name,
    description: "This metric is no longer collected.",
    type: h.type ?? "enum",
    min_batch: h.min_batch ?? 0,
    live: false,
    crowd: Boolean(h.guarantee?.min_crowd),
    memoized: Boolean(h.guarantee?.epsilon_inf),
  };
}

/** @param {MetricContext} context @param {boolean} comparing */
function tabs({ address, metric }, comparing) {
  /** @param {string} text @param {string | undefined} view @param {boolean} isCurrent */
  const tab = (text, view, isCurrent) => html("a", { href: linkTo(address, { view }), "aria-current": isCurrent && "page" }, text);
  return html(
    "nav",
    { id: "tabs", "aria-label": "Views of this metric" },
    tab("Results", undefined, !comparing),
    !metric.crowd && tab("Compare", "compare", comparing),
  );
}

/** @param {URLSearchParams} address @param {Metric[]} metrics @param {AbortSignal} signal */
export async function metricView(address, metrics, signal) {
  const name = address.get("metric") ?? "";
  const metric =
    metrics.find((m) => m.name === name) ??
    (await retiredMetric(name, signal).catch((error) => {
      if (!(error instanceof BadQuestion)) throw error;
    }));
  if (!metric) {
    return [
      pageHeading("No such metric", null),
      notice(`There is no metric named “${name}”`, "It may have been renamed. ", html("a", { href: "#" }, "See all metrics")),
    ];
  }
  const title = [name, " ", html("span", { class: "badge" }, kindOf(metric))];
  const windows = await get("windows", { metric, signal });
  if (!windows.length) return [pageHeading(title, metric.description), noResultYet(metric)];

  const context = { metric, windows, address, signal, period: periodOf(address, windows) };
  const comparing = address.get("view") === "compare";
  const content = await orReason(
    comparing ? compareView(context) : resultsView(context),
    html("a", { href: linkToMetric(name) }, "Start again"),
  );
  const csv = withParameters(new URLSearchParams(), { ...context.period, by: address.get("by") ?? undefined });
  return [
    pageHeading(
      title,
      metric.description,
      (!comparing || comparedDimension(context)) && periodMenus(context),
      !comparing && html("button", { id: "download", type: "button", name, value: `${csv}` }, "Download CSV"),
    ),
    tabs(context, comparing),
    content,
  ];
}
