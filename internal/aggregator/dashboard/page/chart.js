// Draws lines over time. The plot stretches to its box and all text is HTML, so it fits any width.

/** @import { Child, Statistic } from "./types.js" */
/** @import { Unit } from "./format.js" */
import { html, svg } from "./dom.js";
import { describe, exact, moment } from "./format.js";
import { table } from "./parts.js";

/** @typedef {{start: string, label: string, final: boolean, incomplete?: boolean}} Point */
/** @typedef {{label: () => Child, colour: number, figures: (Statistic | undefined)[], removeLink?: string}} Line */

const mostDots = 45;

/** Returns round numbers, evenly spaced, that enclose a range. @param {number} low @param {number} high @param {Unit} unit */
function ticksFor(low, high, unit) {
  const rough = Math.max((high - low) / 4 || 1 / unit.scale, unit.whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

/** Splits a line where a window has no figure, so that a gap stays a gap. @param {Line} line */
function runsOf({ figures }) {
  /** @type {{index: number, figure: Statistic}[][]} */
  const runs = [];
  for (const [index, figure] of figures.entries()) {
    if (!figure) continue;
    if (!figures[index - 1]) runs.push([]);
    runs[runs.length - 1].push({ index, figure });
  }
  return runs;
}

/** @param {Statistic | undefined} s @param {Unit} unit */
function reading(s, unit) {
  if (!s) return "no result";
  const { figure, interval } = describe(s, unit);
  return interval ? `${figure} (${interval})` : figure;
}

const pointLabel = (/** @type {Point} */ p) => p.label + (p.incomplete ? ", incomplete" : p.final ? "" : ", provisional");

/** @param {Line[]} lines */
export const legend = (lines) =>
  html(
    "ul",
    { class: "legend" },
    lines.map(({ label, colour, removeLink }) =>
      html(
        "li",
        { class: `keyed colour-${colour}` },
        label(),
        removeLink && html("a", { href: removeLink, class: "remove", "aria-label": "Remove this line" }, "×"),
      ),
    ),
  );

/** @param {Point[]} points @param {Line[]} lines @param {Unit} unit @param {{fromZero?: boolean}} [options] */
export function chart(points, lines, unit, { fromZero = true } = {}) {
  const figures = lines.flatMap((line) => line.figures).filter((figure) => figure !== undefined);
  if (!figures.length) return html("p", { class: "quiet" }, "These windows have no result to draw.");
  const ticks = ticksFor(Math.min(fromZero ? 0 : Infinity, ...figures.map((s) => s.low)), Math.max(...figures.map((s) => s.high)), unit);
  const [bottom, top] = [ticks[0], ticks[ticks.length - 1]];
  const times = points.map((point) => Date.parse(point.start));
  const x = (/** @type {number} */ i) => (times.length > 1 ? (100 * (times[i] - times[0])) / (times[times.length - 1] - times[0]) : 50);
  const y = (/** @type {number} */ n) => (100 * (top - n)) / (top - bottom);

  const shapes = lines.flatMap((line) =>
    runsOf(line).map((run) => {
      const trace = (/** @type {"estimate" | "low" | "high"} */ key) => run.map(({ index, figure }) => `${x(index)},${y(figure[key])}`);
      return svg(
        "g",
        { class: `colour-${line.colour}` },
        svg("polygon", { class: run.length > 1 ? "band" : "band single", points: [...trace("high"), ...trace("low").reverse()].join(" ") }),
        svg("polyline", { points: trace("estimate").join(" ") }),
      );
    }),
  );
  const dots = lines.flatMap((line) =>
    runsOf(line).flatMap((run) =>
      run.map(
        ({ index, figure }) =>
          (points.length <= mostDots || run.length === 1 || !points[index].final) &&
          html("i", {
            class: `dot colour-${line.colour} ${points[index].final ? "" : "open"}`,
            style: `left:${x(index)}%;top:${y(figure.estimate)}%`,
          }),
      ),
    ),
  );
  const tooltips = points.map((point, i) => {
    const [from, to] = [i > 0 ? (x(i - 1) + x(i)) / 2 : 0, i + 1 < points.length ? (x(i) + x(i + 1)) / 2 : 100];
    return html(
      "div",
      { class: `column ${x(i) > 50 ? "late" : ""}`, style: `left:${from}%;width:${to - from}%` },
      html(
        "div",
        { class: "tooltip" },
        html("strong", {}, pointLabel(point)),
        lines.map((line) => html("p", { class: `keyed colour-${line.colour}` }, line.label(), `: ${reading(line.figures[i], unit)}`)),
      ),
    );
  });
  const tickLabels = ticks.map((tick) => exact(tick * unit.scale) + unit.suffix);
  const margin = Math.max(...tickLabels.map((label) => label.length)) + 1;

  return [
    html(
      "div",
      { class: "chart", "aria-hidden": "true", style: `margin-left:${margin}ch` },
      html(
        "div",
        { class: "area" },
        ticks.map((tick, i) => html("div", { class: "tick", style: `top:${y(tick)}%` }, html("span", {}, tickLabels[i]))),
        svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, shapes),
        dots,
        tooltips,
      ),
      html(
        "div",
        { class: "dates" },
        [...new Set([0, points.length - 1])].map((i) => html("span", {}, moment(points[i].start))),
      ),
    ),
    html(
      "details",
      {},
      html("summary", {}, "Show the numbers"),
      table(
        "The chart's numbers",
        ["Window", ...lines.map((line) => line.label())],
        points.map((point, i) => [pointLabel(point), ...lines.map((line) => reading(line.figures[i], unit))]).reverse(),
      ),
    ),
  ];
}
