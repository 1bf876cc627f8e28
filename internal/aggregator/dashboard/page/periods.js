// Chooses a window or a range. An address has `window`, `last`, or `from` and `to`. With none, it follows the latest window.

/** @import { MetricContext, MetricWindow, Query } from "./types.js" */
import { linkTo } from "./address.js";
import { period } from "./format.js";
import { menu } from "./parts.js";

export const noPeriod = { window: undefined, last: undefined, from: undefined, to: undefined };

/** The server chooses the latest window. After an edit of the windows' length it may not be the last. @param {MetricWindow[]} windows */
export const latestOf = (windows) => windows.find((w) => w.latest) ?? windows[windows.length - 1];

const lengthOf = (/** @type {MetricWindow} */ w) => Date.parse(w.end) - Date.parse(w.start);

/** The last window to end by the start of another, and of its length if there is a choice. @param {MetricWindow[]} windows @param {MetricWindow} next */
export const windowBefore = (windows, next) =>
  windows.find((w) => w.end === next.start && lengthOf(w) === lengthOf(next)) ??
  windows.findLast((w) => Date.parse(w.end) <= Date.parse(next.start));

/** Names the windows outright, so that all requests of one view are about the same ones. @param {URLSearchParams} address @param {MetricWindow[]} windows */
export function periodOf(address, windows) {
  const [{ end }, last] = [windows[windows.length - 1], Math.floor(Number(address.get("last")))];
  if (address.has("from") || address.has("to")) return { from: address.get("from") ?? windows[0].start, to: address.get("to") ?? end };
  if (last > 0) return { from: windows[Math.max(windows.length - last, 0)].start, to: end };
  return { window: address.get("window") ?? latestOf(windows).id };
}

/** @param {MetricContext} context */
export function periodMenus(context) {
  const { address, windows, period: chosen } = context;
  const [latest, { end: lastEnd }] = [latestOf(windows), windows[windows.length - 1]];
  const isRange = address.has("from") || address.has("to");
  const last = isRange || chosen.window ? 0 : Number(address.get("last"));
  const named = chosen.window && address.get("window");
  /** @param {Query} changes @param {string} text @param {boolean} isChosen @returns {[string, string, boolean]} */
  const option = (changes, text, isChosen) => [linkTo(address, { ...noPeriod, ...changes }), text, isChosen];
  const sums = [...new Set([7, 30, 90, 365, last])].filter((n) => n > 0 && (n <= windows.length || n === last));
  const options = [
    option({}, `Latest: ${period(latest.start, latest.end)}`, !isRange && !last && !named),
    ...sums.map((n) => option({ last: n }, `Last ${n} windows together`, n === last)),
    option({ from: chosen.from ?? windows[0].start, to: chosen.to ?? lastEnd }, "A range of windows", isRange),
    ...windows.toReversed().map(({ id, start, end }) => option({ window: id }, period(start, end), id === named)),
    ...(named && !windows.some(({ id }) => id === named) ? [option({ window: named }, "An unknown window", true)] : []),
  ];
  return [menu("period", "Period", options), isRange && rangeMenus(context, "", chosen.from ?? "", chosen.to ?? "")];
}

/** Menus for a range's first and last window. @param {MetricContext} context @param {string} prefix @param {string} from @param {string} to */
export function rangeMenus({ address, windows }, prefix, from, to) {
  /** @param {string} name @param {string} label @param {"start" | "end"} edge @param {string} chosen */
  const edgeMenu = (name, label, edge, chosen) => {
    /** @type {[string, string, boolean][]} */
    const options = windows.toReversed().map((w) => {
      // A choice that passes the other end takes that end along.
      const start = edge === "start" || Date.parse(w.end) <= Date.parse(from) ? w.start : from;
      const end = edge === "end" || Date.parse(w.start) >= Date.parse(to) ? w.end : to;
      return [
        linkTo(address, { [`${prefix}from`]: start, [`${prefix}to`]: end }),
        period(w.start, w.end),
        Date.parse(w[edge]) === Date.parse(chosen),
      ];
    });
    if (!options.some(([, , isChosen]) => isChosen)) options.unshift([`#${address}`, chosen, true]);
    return menu(prefix + name, label, options);
  };
  return [edgeMenu("from", "From", "start", from), edgeMenu("to", "Through", "end", to)];
}
