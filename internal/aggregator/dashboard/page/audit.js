// What the project collects and what that can reveal, for a privacy review.

/** @import { AuditedMetric, Child } from "./types.js" */
import { linkToMetric } from "./address.js";
import { get } from "./api.js";
import { html } from "./dom.js";
import { epsilon } from "./format.js";
import { card, pageHeading, quiet, table, tile, tiles } from "./parts.js";

/** @param {[term: string, text: Child][]} entries */
const definitions = (entries) =>
  html(
    "dl",
    { class: "definitions" },
    entries.map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]),
  );

const details = (/** @type {AuditedMetric} */ m) =>
  html(
    "details",
    {},
    html("summary", {}, m.metric),
    definitions([
      ["Purpose", m.purpose ?? "None given"],
      ["Mechanism", `${m.mechanism}${m.memoized ? ", memoized" : ""}`],
      ["Sent without noise", m.without_noise],
      ["Also reveals", m.reveals],
    ]),
  );

/** @param {AbortSignal} signal */
export async function auditView(signal) {
  const { metrics, totals, caps, who_learns_what: parties } = await get("audit", { signal });
  /** @param {string} name @param {number} total @param {string} note */
  const totalTile = (name, total, note) => tile(name, { figure: `ε = ${epsilon(total)}`, interval: note });
  const capped = /** @type {[string, number][]} */ ([
    ["one report", caps.report],
    ["a day", caps.daily],
    ["a lifetime", caps.lifetime],
  ])
    .filter(([, cap]) => cap > 0)
    .map(([what, cap]) => `${epsilon(cap)} for ${what}`);
  const rows = (metrics ?? []).map((m) => [
    [html("a", { href: linkToMetric(m.metric) }, m.metric), m.purpose && html("small", {}, m.purpose)],
    ...[m.report_epsilon, m.daily_epsilon, m.unchanging_epsilon, m.year_epsilon].map(epsilon),
    m.owner ?? "None",
    m.expired ? html("span", { class: "badge bad" }, `Expired ${m.expires}`) : (m.expires ?? "Never"),
  ]);
  return [
    pageHeading("Privacy audit", "What someone could learn who sees one device's reports and can link them. A smaller ε reveals less."),
    tiles(
      totalTile("One report of each metric", totals.report_epsilon, "all metrics together"),
      totalTile("A day", totals.daily_epsilon, "at most"),
      totalTile("A year, unchanging", totals.unchanging_epsilon, "if no value changes"),
      totalTile("A year, changing", totals.year_epsilon, "however values change"),
    ),
    card(
      "audited",
      "ε of each metric",
      null,
      table("ε of each metric", ["Metric", "Report", "Day", "Year, unchanging", "Year, changing", "Owner", "Expires"], rows),
      capped.length > 0 && quiet(`This audit assumes that the app caps ε at ${capped.join(", ")}.`),
    ),
    card("parties", "Who learns what", null, definitions(parties.map(({ party, learns }) => [party.replaceAll("`", ""), learns]))),
    card("reveals", "What each metric reveals", null, (metrics ?? []).map(details)),
  ];
}
