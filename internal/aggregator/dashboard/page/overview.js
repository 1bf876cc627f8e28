// The first screen: what the ready-made metrics say, the state of every metric, and the pipeline's health.

/** @import { ActiveDevices, Cohort, Health, Metric, Usage, UsagePeriod } from "./types.js" */
import { linkTo, linkToMetric } from "./address.js";
import { get } from "./api.js";
import { chart, legend } from "./chart.js";
import { html } from "./dom.js";
import { count, describe, duration, moment, period, units } from "./format.js";
import { kindOf } from "./metric.js";
import { badge, card, menu, pageHeading, quiet, table, tile, tiles } from "./parts.js";

const defaultDays = 90;

const soFar = (/** @type {UsagePeriod} */ p) => (p.incomplete ? ", incomplete" : p.final ? "" : ", so far");
const pointsOf = (/** @type {UsagePeriod[]} */ periods) => periods.map((p) => ({ ...p, label: moment(p.start) }));

/** @param {string} name @param {string} preposition @param {ActiveDevices | undefined} p */
const activeTile = (name, preposition, p) =>
  p && tile(name, { figure: count(p.active), interval: `${preposition} ${moment(p.start)}${soFar(p)}` });

/** @param {Usage} usage */
function usageCards({ daily, weekly, monthly, crash_free: crashFree, cohorts }) {
  const lastDay = crashFree.at(-1);
  const headline = [
    activeTile("Daily active devices", "on", daily.at(-1)),
    activeTile("Weekly active", "from", weekly.at(-1)),
    activeTile("Monthly active", "from", monthly.at(-1)),
    lastDay && tile("Crash-free devices", describe(lastDay.share, units.percent), `on ${moment(lastDay.start)}${soFar(lastDay)}`),
  ].filter(Boolean);
  if (!headline.length && !cohorts.length) {
    return html(
      "p",
      { id: "no-usage", class: "quiet result" },
      "Active devices, crash-free share and retention appear here once the ready-made metrics have results.",
    );
  }
  const active = [
    { colour: 0, label: () => "Active", figures: daily.map((p) => ({ estimate: p.active, low: p.active, high: p.active })) },
    { colour: 1, label: () => "New", figures: daily.map((p) => p.new) },
  ];
  const stable = [{ colour: 2, label: () => "Crash-free", figures: crashFree.map((p) => p.share) }];
  return [
    headline.length > 0 && tiles(headline),
    html(
      "div",
      { id: "usage", class: "pair" },
      daily.length > 0 && card("active", "Devices each day", legend(active), chart(pointsOf(daily), active, units.count)),
      crashFree.length > 0 &&
        card("crash-free", "Crash-free devices", null, chart(pointsOf(crashFree), stable, units.percent, { fromZero: false })),
    ),
    cohorts.length > 0 && retentionCard(cohorts),
  ];
}

/** @param {Cohort[]} cohorts */
function retentionCard(cohorts) {
  const weeks = Array.from({ length: Math.max(0, ...cohorts.flatMap((c) => c.retained.map(({ week }) => week))) }, (_, i) => i + 1);
  /** @param {{figure: string, interval: string}} text @param {UsagePeriod} p @param {number} strength */
  const cell = ({ figure, interval }, p, strength) =>
    html(
      "div",
      { class: "heat", style: `--strength:${figure === "unknown" ? 0 : 45 * strength}%` },
      figure,
      html("small", {}, interval, soFar(p)),
    );
  const rows = cohorts.toReversed().map((cohort) => [
    moment(cohort.start),
    cell(describe(cohort.size, units.count), cohort, 0),
    ...weeks.map((week) => {
      const retained = cohort.retained.find((r) => r.week === week);
      return retained && cell(describe(retained.share, units.percent), retained, retained.share.estimate);
    }),
  ]);
  return card(
    "retention",
    "Retention",
    null,
    table("Retention by first week", ["First week", "New devices", ...weeks.map((week) => `Week ${week}`)], rows),
    quiet("The share of each week's new devices that was active in a later week, with its 95% interval."),
  );
}

/** @param {Metric[]} metrics */
function metricsCard(metrics) {
  const rows = metrics.map((metric) => {
    const { name, description, latest, live } = metric;
    return [
      [html("a", { href: linkToMetric(name) }, name), description && html("small", {}, description)],
      latest ? badge(latest) : html("span", { class: "badge" }, live ? "Waiting for reports" : "No final result yet"),
      latest && period(latest.start, latest.end),
      latest && !latest.too_small && count(latest.reports),
      kindOf(metric),
    ];
  });
  return card(
    "metrics",
    "Metrics",
    null,
    rows.length
      ? table("All metrics", ["Metric", "State", "Latest window", "Reports", "Kind"], rows)
      : quiet("No metric has been published yet."),
  );
}

/** @param {Health} health */
function healthCard({ sources, aggregators }) {
  /** @param {boolean} ok @param {string} name @param {string} text */
  const item = (ok, name, text) =>
    html("li", { class: `keyed ${ok ? "good" : "bad"}` }, html("bdi", {}, name), " ", html("span", { class: "quiet" }, text));
  return card(
    "health",
    "Pipeline",
    html(
      "ul",
      { class: "legend" },
      sources.map(({ ok, name, watermark_age_seconds: age }) =>
        item(ok, name, ok ? `heard ${count(age)} s ago` : `silent for ${duration(age)}`),
      ),
      !sources.length && item(false, "Relays", "none heard yet"),
      item(aggregators > 0, "Aggregators", `${aggregators || "none"} running`),
    ),
  );
}

/** @param {URLSearchParams} address @param {Metric[]} metrics @param {AbortSignal} signal */
export async function overview(address, metrics, signal) {
  const offered = [30, defaultDays, 365];
  const days = offered.find((n) => `${n}` === address.get("days")) ?? defaultDays;
  const from = new Date(Date.now() - (days - 1) * 86_400_000).toISOString().slice(0, 10);
  const [usage, health] = await Promise.all([get("usage", { signal }, { from }), get("health", { signal })]);
  return [
    pageHeading(
      "Overview",
      "Days and weeks are in UTC.",
      menu(
        "days",
        "Period",
        offered.map((n) => [linkTo(address, { days: n }), `Last ${n} days`, n === days]),
      ),
    ),
    usageCards(usage),
    metricsCard(metrics),
    healthCard(health),
  ];
}
