// Shows the view that the address names, and keeps it up to date.
//
// A view is a function from the address to elements. It fetches all it needs before any of it is
// shown, so figures and labels always change together. Views are polled: a stream would take one of
// the six connections that a browser allows for each server, and the sixth tab would freeze them all.

/** @import { Metric } from "./types.js" */
import { currentAddress, linkToMetric, replaceAddress, withParameters } from "./address.js";
import { downloadCSV, forgetToken, get, hasToken, setToken, TokenRefused } from "./api.js";
import { auditView } from "./audit.js";
import { byId, html, update } from "./dom.js";
import { metricView } from "./metric.js";
import { overview } from "./overview.js";
import { notice, pageHeading } from "./parts.js";

const pollMs = 2000;
const hiddenPollMs = 30_000;
const patienceMs = 4000;
const tokenHint = "It is in analyst/analyst.token in the project's folder.";

let loading = new AbortController();
let nextPoll = 0;
/** The address whose figures are on the screen, and when they were fetched. @type {{address: string, time: Date} | undefined} */
let shown;

/** @param {URLSearchParams} address @param {Metric[]} metrics */
function navigation(address, metrics) {
  /** @param {string} href @param {string} text @param {boolean} isCurrent */
  const item = (href, text, isCurrent) => html("li", {}, html("a", { href, "aria-current": isCurrent && "page" }, text));
  const [metric, isAudit] = [address.get("metric"), address.get("view") === "audit"];
  return [
    html("ul", {}, item("#", "Overview", metric === null && !isAudit), item("#view=audit", "Audit", isAudit)),
    html(
      "ul",
      { id: "metric-links", "aria-label": "Metrics" },
      metrics.map(({ name }) => item(linkToMetric(name), name, name === metric)),
    ),
  ];
}

/** A view may write its defaults into the address. @param {URLSearchParams} address @param {AbortSignal} signal */
async function draw(address, signal) {
  const asked = `${address}`;
  const metrics = await get("metrics", { signal });
  const [title, view] = address.has("metric")
    ? [address.get("metric"), metricView(address, metrics, signal)]
    : address.get("view") === "audit"
      ? ["Audit", auditView(signal)]
      : ["Overview", overview(address, metrics, signal)];
  const content = await view;
  // The address changes a moment before its event arrives.
  if (signal.aborted || asked !== `${currentAddress()}`) return;
  replaceAddress(address);
  document.title = `${title} · Hushgram`;
  update(byId("navigation"), navigation(address, metrics));
  update(byId("view"), content);
  shown = { address: `${address}`, time: new Date() };
  byId("view").ariaBusy = null;
  showTrouble(null);
}

/** @param {string | null} text */
function showTrouble(text) {
  byId("trouble").hidden = !text;
  update(byId("trouble"), text);
}

/** Keeps figures that are merely old, and removes those of another view. @param {string} reason */
function showFailure(reason) {
  if (shown?.address === `${currentAddress()}`) {
    showTrouble(`Out of date: these figures are from ${shown.time.toLocaleTimeString()}, because ${reason}. Trying again.`);
    return;
  }
  shown = undefined;
  showTrouble(null);
  byId("view").ariaBusy = null;
  update(byId("view"), [
    pageHeading("Not loaded yet", null),
    notice("This view has not loaded", `That is because ${reason}. Trying again.`),
  ]);
}

/** The last view stays while the next is on its way, so that its controls can still be used. */
function showDelay() {
  if (!shown || shown.address === `${currentAddress()}`) return showFailure("the server is slow to answer");
  byId("view").ariaBusy = "true";
  showTrouble("Still loading, because the server is slow to answer. The faded figures belong to the previous view.");
}

function stopLoading() {
  loading.abort();
  clearTimeout(nextPoll);
}

async function refresh() {
  stopLoading();
  if (!hasToken()) return;
  loading = new AbortController();
  const { signal } = loading;
  const started = performance.now();
  const overdue = setTimeout(() => signal.aborted || showDelay(), patienceMs);
  try {
    await draw(currentAddress(), signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof TokenRefused) return signOut(`That token was refused. ${tokenHint}`);
    showFailure(`the request failed (${error instanceof Error ? error.message : error})`);
  } finally {
    clearTimeout(overdue);
  }
  // A view that is costly to make is refreshed less often.
  const rest = Math.min(Math.max(pollMs, 3 * (performance.now() - started)), 5 * pollMs);
  if (!signal.aborted) nextPoll = setTimeout(refresh, document.hidden ? hiddenPollMs : rest);
}

/** The address stays, so that signing in leads back to the same view. @param {string} note */
function signOut(note) {
  stopLoading();
  forgetToken();
  shown = undefined;
  for (const id of ["view", "navigation"]) byId(id).replaceChildren();
  document.title = "Hushgram";
  byId("sign-in-note").textContent = note;
  byId("app").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function navigate() {
  const address = currentAddress();
  const token = address.get("token");
  if (token !== null) {
    setToken(token);
    replaceAddress(withParameters(address, { token: undefined }));
  }
  if (!hasToken()) return signOut(tokenHint);
  if (new URLSearchParams(shown?.address).get("metric") !== address.get("metric")) scrollTo(0, 0);
  byId("sign-in").hidden = true;
  byId("app").hidden = false;
  byId("view").ariaBusy = "true";
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (byId("token"));
  setToken(field.value.trim());
  field.value = "";
  navigate();
});
byId("sign-out").addEventListener("click", () => signOut(`You are signed out. The token is needed to sign in again. ${tokenHint}`));
byId("skip").addEventListener("click", () => byId("main").focus());
byId("view").addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement) location.hash = target.value;
});
byId("view").addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement)) return;
  const address = currentAddress();
  const searched = withParameters(address, { q: target.value || undefined });
  // A whole search is one step in the history.
  if (address.has("q")) replaceAddress(searched);
  else history.pushState(null, "", `#${searched}`);
  refresh();
});
byId("view").addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement && target.id === "download")) return;
  downloadCSV(target.name, Object.fromEntries(new URLSearchParams(target.value))).catch((error) =>
    showTrouble(`The download failed (${error.message}). Try again.`),
  );
});
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || document.activeElement?.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", navigate);
navigate();
