// Keeps the page's state, and fetches what it needs.

import { coalesced, follow, get, getJSON, hasToken, setToken, signedOut } from "./api.js";
import { byId, element, setText } from "./text.js";
import { drawHealth, drawMetrics, drawResult, drawTrend, drawWindows } from "./view.js";

const [firstRows, eventRows, mostRows, mostLines, overviewMs] = [20, 100, 1000, 5, 5000];

let metrics = [];
// state belongs to one metric, and is replaced with it. An empty window stands for the latest.
let state;

function complain(error) {
  if (error?.name === "AbortError") return;
  byId("trouble").hidden = !error;
  if (error) setText(byId("trouble"), `These results may be out of date: ${error.message}. Trying again.`);
}

const path = (rest) => `metrics/${state.metric.name}/${rest}`;
const choice = () => ({ window: state.window, group: state.group });

const actions = {
  canShowMore: () => state.rows < mostRows,
  toggleTrend(value) {
    const { followed } = state;
    state.followed = followed.includes(value) ? followed.filter((other) => other !== value) : [...followed, value].slice(-mostLines);
    state.picked = true;
    show(state.histogram);
  },
  chooseGroup(group, groupLabel) {
    Object.assign(state, { group, groupLabel });
    loadHistogram();
  },
};

function show(histogram) {
  state.histogram = histogram;
  if (!state.picked && !state.search && !histogram.too_small) {
    const largest = histogram.values.filter((value) => value.detected).sort((a, b) => b.estimate - a.estimate).slice(0, 3).map((value) => value.value);
    // Lines keep their colours for as long as the same values lead.
    if (largest.some((value) => !state.followed.includes(value))) state.followed = largest;
  }
  drawResult(state, actions);
  loadTrend();
}

const loadHistogram = coalesced(async () => {
  if (!state.windows.length) return complain(null);
  const query = { ...choice(), q: state.search, top: Math.max(state.rows, eventRows) };
  show(await getJSON(path("histogram"), query, state.stop.signal));
  complain(null);
}, complain);

const loadTrend = coalesced(async () => {
  if (!state.followed.length || state.windows.length < 2) return drawTrend(state, null);
  const { followed, windows } = state;
  const query = Object.entries({ group: state.group, format: "svg", width: byId("trend-note").clientWidth || 800 });
  const response = await get(path("trend"), [...query, ...followed.map((value) => ["value", value])], state.stop.signal);
  drawTrend({ followed, windows }, await response.blob());
}, complain, 1000);

async function loadWindows() {
  state.windows = await getJSON(path("windows"), {}, state.stop.signal);
  state.loaded = true;
  drawWindows(state);
  drawResult(state, actions);
  loadHistogram();
}

function received(histogram) {
  if (!state.windows.some(({ id }) => id === histogram.window)) return loadWindows().catch(complain);
  if (histogram.window !== (state.window || state.windows.at(-1).id)) return loadTrend();
  return state.search || state.group || state.rows > eventRows ? loadHistogram() : show(histogram);
}

function openMetric() {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("metric");
  const metric = metrics.find(({ name }) => name === wanted) ?? metrics[0];
  drawMetrics(metrics, metric?.name);
  if (!metric) return setText(byId("name"), "No metrics yet");
  if (metric.name === state?.metric.name) return;
  state?.stop.abort();
  const rows = metric.type === "number" ? eventRows : firstRows;
  state = { metric, windows: [], window: "", group: "", search: "", rows, followed: [], stop: new AbortController() };
  byId("search").value = "";
  drawResult(state, actions);
  drawTrend(state, null);
  follow(path("events"), state.stop.signal, { opened: loadWindows, received, lost: complain });
}

const loadOverview = coalesced(async () => {
  if (!hasToken()) return;
  metrics = await getJSON("metrics");
  byId("sign-in").hidden = true;
  byId("app").hidden = false;
  openMetric();
  drawHealth(await getJSON("health"));
  if (state && !byId("trouble").hidden) await loadWindows();
}, (error) => {
  drawHealth(null);
  if (!hasToken()) return;
  byId("app").hidden = false;
  byId("sign-in").hidden = true;
  complain(error);
});

function askForToken() {
  state?.stop.abort();
  byId("app").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function navigate() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) {
    setToken(fragment.get("token"));
    fragment.delete("token");
    history.replaceState(null, "", fragment.size ? `#${fragment}` : location.pathname);
  }
  if (hasToken()) loadOverview();
  else askForToken();
}

async function download() {
  const response = await get(path("histogram"), { window: state.histogram.window, format: "csv" });
  const name = response.headers.get("Content-Disposition").split('"')[1];
  const link = element("a", { href: URL.createObjectURL(await response.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

const on = (id, type, handle) => byId(id).addEventListener(type, handle);
const change = (changes) => {
  Object.assign(state, changes);
  loadHistogram();
};

on("sign-in", "submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  state = undefined;
  loadOverview();
});
on("skip", "click", () => byId("main").focus());
on("window", "change", (event) => change({ window: event.target.value, group: "" }));
on("search", "input", (event) => change({ search: event.target.value }));
on("more", "click", () => change({ rows: Math.min(5 * state.rows, mostRows) }));
on("all-groups", "click", () => change({ group: "" }));
on("download", "click", () => download().catch(complain));
signedOut.addEventListener("refused", () => {
  setText(byId("sign-in-note"), "That token was refused. The right one is in analyst/analyst.token in the project's folder.");
  askForToken();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || !byId("search").checkVisibility()) return;
  event.preventDefault();
  byId("search").focus();
});
addEventListener("resize", () => state && loadTrend());
addEventListener("hashchange", navigate);
setInterval(loadOverview, overviewMs);
navigate();
