// Draws the state that app.js keeps.

import { drawBars } from "./bars.js";
import { byId, count, duration, element, figure, period, plural, setText, shown } from "./text.js";

// A dictionary this short keeps its order, so that its bars do not trade places.
const shortDictionary = 12;
const windowsOffered = 1000;

export function drawMetrics(metrics, current) {
  for (const link of byId("metrics").querySelectorAll("a")) link.ariaCurrent = link.hash === `#metric=${current}` ? "page" : null;
  if (byId("metrics").dataset.names === metrics.map((metric) => metric.name).join()) return;
  byId("metrics").dataset.names = metrics.map((metric) => metric.name).join();
  byId("metrics").replaceChildren(...metrics.map(({ name, type }) => element("li", {},
    element("a", { href: `#metric=${name}`, ariaCurrent: name === current ? "page" : null }, element("span", {}, name), element("small", {}, type)))));
}

export function drawHealth(health) {
  const line = (ok, name, text) => element("li", { className: ok ? "good" : "bad" }, element("span", {}, name), element("small", {}, text));
  if (!health) return byId("health").replaceChildren(line(false, "Collector", "not answering"));
  const sources = health.sources.map(({ ok, name, watermark_age_seconds: age }) =>
    line(ok, name, ok ? `heard ${count(age)} s ago` : `silent for ${duration(age)}`));
  byId("health").replaceChildren(...(sources.length ? sources : [line(false, "Relays", "none heard yet")]),
    line(health.aggregators > 0, "Aggregators", `${health.aggregators || "none"} running`));
}

export function drawWindows({ windows, window }) {
  const options = windows.slice(-windowsOffered).reverse().map(({ id, start, end }) => element("option", { value: id }, period(start, end)));
  const newest = options.length ? [element("option", { value: "" }, `Latest · ${options[0].text}`)] : [];
  byId("window").replaceChildren(...newest, ...options);
  byId("window").value = window;
}

export function drawResult(state, actions) {
  const { metric, histogram: h } = state;
  document.title = `${metric.name} · Hushgram`;
  setText(byId("name"), metric.name);
  setText(byId("description"), metric.description ?? "");
  byId("controls").hidden = byId("state").hidden = !h;
  byId("result").hidden = !h || h.too_small;
  byId("empty").hidden = !byId("result").hidden || !h && !state.loaded;
  if (h) {
    const [label, style, meaning] = h.incomplete ? ["Incomplete", "provisional", "Storage lost data, so reports may be missing and counts may be too low."]
      : h.final ? ["Final", "final", "This result will never change."]
      : ["Provisional", "provisional", "Reports can still arrive, so these numbers may change."];
    setText(byId("state"), label);
    byId("state").className = `badge ${style}`;
    byId("state").title = meaning;
  }
  if (byId("result").hidden) return drawEmpty(metric, h);
  drawFigures(h);
  byId("notes").hidden = !h.notes;
  setText(byId("notes"), (h.notes ?? []).join(" "));
  drawValues(state, actions);
  drawGroups(state, actions);
  setText(byId("guarantee"), (h.guarantee_text ?? "").replaceAll(" = ", "\u00a0=\u00a0"));
}

function drawEmpty(metric, h) {
  const minBatch = h?.min_batch ?? metric.min_batch;
  const least = plural(minBatch, "report");
  // A live result holds back min_batch reports, so that the final one differs from it by a crowd.
  const leastLive = plural(minBatch > 1 ? 2 * minBatch : 1, "report");
  const [title, text] = h ? ["Too few reports", `This window has fewer than ${least}, so nothing about it is published, not even their number.`]
    : metric.live ? ["Waiting for reports", `The first result appears here once ${leastLive} have arrived in one window. Fewer could single out a device.`]
    : ["No final result yet", "This metric is published once for each window, after the window has closed. Until then, not even the number of reports is shown."];
  setText(byId("empty-title"), title);
  setText(byId("empty-text"), text);
}

// statisticText gives a figure and its note. Where only a range is known, that is the figure.
function statisticText(s) {
  if (s.at_least && s.at_most) return ["Unknown", "may lie beyond the buckets"];
  const interval = s.at_least ? `at least ${figure(s.low)}` : s.at_most ? `at most ${figure(s.high)}` : `${figure(s.low)} – ${figure(s.high)}`;
  return s.coarse ? [interval, "only a range is known"] : [figure(s.estimate), interval];
}

function drawFigures(h) {
  const tile = (name, value, note) => element("div", { className: "card" },
    element("dt", {}, name), element("dd", { className: "figure" }, value), element("dd", { className: "quiet" }, note));
  const statistic = (name, s) => tile(name, ...statisticText(s));
  const quantiles = (h.summary?.quantiles ?? []).filter(({ rank }) => [0.5, 0.9, 0.99].includes(rank));
  const uncounted = (h.omitted ?? []).reduce((sum, version) => sum + version.reports, 0);
  const isCrowd = Boolean(h.guarantee?.min_crowd);
  const scope = isCrowd ? "estimated, of the values found" : h.incomplete ? "and others may have been lost" : h.final ? "in all" : "so far";
  byId("figures").replaceChildren(
    tile("Reports", count(h.reports), uncounted ? `and ${count(uncounted)} of versions left out` : scope),
    ...(h.summary ? [statistic("Mean", h.summary.mean)] : [tile("Values", count(h.listed), h.other ? "and a catch-all" : isCrowd ? "found" : "in all")]),
    ...quantiles.map((q) => statistic(q.rank === 0.5 ? "Median" : `${Math.round(100 * q.rank)}th percentile`, q)),
    tile("Privacy", `ε = ${figure(h.epsilon)}`,
      isCrowd ? `central, to add a report · ${figure(h.guarantee.change_epsilon)} to change a value` : `local · ${h.mechanism}`));
}

function drawValues(state, actions) {
  const { histogram: h, search, rows, followed } = state;
  // A mean has no values to list or to follow.
  for (const id of ["values", "chart"]) byId(id).closest("section").hidden = h.type === "mean";
  const dot = state.windows.length > 1 ? "line" : "";
  const ordered = h.type === "number" || h.listed <= shortDictionary;
  const ranked = h.values.toSorted((a, b) => b.estimate - a.estimate).slice(0, rows);
  const values = ordered ? h.values.filter((value) => ranked.includes(value)) : ranked;
  const items = values.map((value) => {
    const line = followed.indexOf(value.value);
    return {
      key: `=${value.value}`, label: shown(value.value), value, chosen: line >= 0,
      color: line >= 0 ? `${dot} line-${line}` : dot, choose: dot ? () => actions.toggleTrend(value.value) : null,
    };
  });
  if (h.other && !search) items.push({ key: "other", label: "(other)", value: h.other, catchAll: true, color: dot });
  drawBars(byId("values"), h.type === "number" ? "Range" : "Value", items);

  setText(byId("values-title"), state.group ? `Distribution for ${state.groupLabel}, as shares of that group` : "Distribution");
  byId("search").hidden = h.listed <= shortDictionary && !search;
  byId("search").placeholder = `Search ${plural(h.listed, "value")}`;
  byId("more").hidden = values.length === h.matches || !actions.canShowMore();
  setText(byId("shown"), h.matches === 0 ? (search ? "No value contains that text." : "No value is listed.")
    : values.length < h.matches ? `The ${count(values.length)} largest of ${count(h.matches)}${search ? " that match" : ""}.`
    : search ? `${count(h.matches)} of ${plural(h.listed, "value")}.` : "");
}

function drawGroups({ histogram: h, group }, actions) {
  byId("breakdown").hidden = !h.groups?.length;
  byId("all-groups").hidden = !group;
  if (!h.groups?.length) return;
  const items = h.groups.map(({ dimensions, total }) => {
    const valueOf = (name) => (Object.hasOwn(dimensions, name) ? dimensions[name] : "");
    const key = h.dimensions.map((name) => `${name}=${valueOf(name)}`).join(";");
    const label = h.dimensions.map((name) => (valueOf(name) ? shown(valueOf(name)) : "(other)")).join(" · ");
    return { key, label, value: total, chosen: key === group, choose: () => actions.chooseGroup(key === group ? "" : key, label) };
  });
  setText(byId("breakdown-title"), `By ${h.dimensions.join(" and ")}`);
  drawBars(byId("groups"), "Group", items);
}

// drawTrend shows the picture, or says why there is none.
export function drawTrend({ followed, windows }, picture) {
  const chart = byId("chart");
  URL.revokeObjectURL(chart.src);
  chart.hidden = !picture;
  if (picture) chart.src = URL.createObjectURL(picture);
  chart.alt = `Shares of ${followed.map(shown).join(", ")} over recent windows. Choose a window above to read its numbers.`;
  byId("legend").replaceChildren(...(picture ? followed : []).map((value, line) => element("li", { className: `line line-${line}` }, element("bdi", {}, shown(value)))));
  setText(byId("trend-note"), windows.length < 2 ? "A trend appears once there are two windows."
    : picture ? "Bands are 95% intervals, and rings mark provisional windows. Choose a value above to add or remove its line."
    : "Choose a value above to follow it over time.");
}
