// The results of one metric for the chosen period: its main figures, trend, values, groups and guarantee.

/** @import { Histogram, Metric, MetricContext } from "./types.js" */
import { linkTo } from "./address.js";
import { get } from "./api.js";
import { html } from "./dom.js";
import { count, describe, epsilon, period, plural, statisticNames, units } from "./format.js";
import { groupLabel, groupName, groupQuery, groupsCard } from "./groups.js";
import { statisticIn, statisticsOf } from "./measure.js";
import { badge, card, notice, orReason, quiet, tile, tiles } from "./parts.js";
import { chooseFirstLines, sharesCard, statisticsCard } from "./trend.js";
import { valuesCard, valuesQuery } from "./values.js";

/** @param {Metric} metric @param {Histogram} h */
function reportsTile(metric, h) {
  const omitted = (h.omitted ?? []).reduce((sum, version) => sum + version.reports, 0);
  const scope = metric.crowd
    ? "estimated, of the values found"
    : omitted
      ? `and ${count(omitted)} of versions left out`
      : h.incomplete
        ? "and others may have been lost"
        : h.groups?.length
          ? "of all groups"
          : h.final
            ? "in all"
            : "so far";
  return tile("Reports", { figure: count(h.reports), interval: scope });
}

/** @param {Metric} metric @param {Histogram} h */
function privacyTile(metric, { epsilon: perReport, guarantee, mechanism }) {
  const more = metric.crowd
    ? `central; ${epsilon(guarantee?.change_epsilon ?? perReport)} to change a value`
    : guarantee?.epsilon_inf
      ? `and ${epsilon(guarantee.epsilon_inf)} in all for an unchanging value`
      : `local, by ${mechanism}`;
  return tile("Privacy of a report", { figure: `ε = ${epsilon(perReport)}`, interval: more });
}

/** @param {MetricContext} context @param {Histogram} h */
function figures({ metric, address }, h) {
  const name = address.get("group");
  const group = h.groups?.find((g) => groupName(h, g) === name);
  const scope = () => name && ["for ", groupLabel(name)];
  const statistics = statisticsOf(metric).map((key) => {
    const statistic = statisticIn(h.summary, key);
    return tile(
      statisticNames[key],
      statistic ? describe(statistic, units.number) : { figure: "unknown", interval: "too few reports" },
      scope(),
    );
  });
  const rate = metric.type === "boolean" && h.values.find(({ value }) => value === "true");
  return tiles(
    statistics,
    rate && tile("Share of true", describe(rate.share, units.percent), scope()),
    !statistics.length &&
      !rate &&
      tile("Values", { figure: count(h.listed), interval: metric.crowd ? "found" : h.other ? "and a catch-all" : "in all" }),
    group ? tile("Reports", describe({ ...group.total, low: Math.max(group.total.low, 0) }, units.count), scope()) : reportsTile(metric, h),
    privacyTile(metric, h),
  );
}

/** Says how to read this kind of metric. @param {MetricContext} context @param {Histogram} h */
function notes({ metric }, h) {
  const least = h.guarantee?.min_crowd;
  const all = [
    metric.crowd &&
      `Only values that many devices sent${least ? ` (at least ${count(least)})` : ""} are found. A missing value may be rare rather than absent.`,
    metric.memoized &&
      "Devices reuse their noise, so its error repeats from window to window, and a longer range may not narrow the intervals.",
    ...(h.notes ?? []),
  ].filter(Boolean);
  return all.length > 0 && html("p", { id: "notes", class: "quiet result" }, all.join(" "));
}

/** The figures carry their own label, which comes from the same answer as they do. @param {MetricContext} context @param {Histogram} h */
function scopeLine({ address, period: chosen }, h) {
  const followsLatest = chosen.window && !address.has("window");
  return html(
    "p",
    { id: "scope", class: "result" },
    html("strong", {}, period(h.window_start, h.window_end)),
    badge(h),
    address.has("group") &&
      html(
        "a",
        { class: "chip", href: linkTo(address, { group: undefined }), title: "Show all groups together" },
        groupLabel(address.get("group") ?? ""),
        " ×",
      ),
    followsLatest &&
      Date.parse(h.window_end) < Date.now() &&
      html("span", { class: "quiet" }, "This window has ended, and no later one has a result yet."),
  );
}

/** @param {MetricContext} context */
export async function resultsView(context) {
  const { address, metric } = context;
  const h = await get("histogram", context, { ...context.period, ...groupQuery(address), ...valuesQuery(context) });
  if (h.too_small) {
    const least = plural(h.min_batch ?? metric.min_batch, "report");
    return [
      scopeLine(context, h),
      notice("Too few reports", `With fewer than ${least} in a window, nothing about it is published, not even their number.`),
    ];
  }
  chooseFirstLines(context, h.values);
  const hasTrend = context.windows.length > 1;
  const [statistics, shares, groups] = await Promise.all([
    hasTrend && orReason(statisticsCard(context)),
    hasTrend && orReason(sharesCard(context)),
    h.groups?.length ? orReason(groupsCard(context)) : null,
  ]);
  return [
    scopeLine(context, h),
    figures(context, h),
    statistics,
    shares,
    metric.type !== "mean" && valuesCard(context, h),
    groups,
    notes(context, h),
    h.guarantee_text &&
      card("guarantee", "What this reveals about one device", null, quiet(h.guarantee_text.replaceAll(" = ", "\u00a0=\u00a0"))),
  ];
}
