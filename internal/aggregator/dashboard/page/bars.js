// Bars are rows of a real table, so a screen reader gets the numbers and a keyboard the buttons.

import { count, element, percent, setText } from "./text.js";

const rowsOf = new WeakMap();

function start(table) {
  const header = (className, text) => element("th", { scope: "col", className }, text);
  const head = element("tr", {}, header("label", ""), header("plot", element("span", { className: "unseen" }, "Chart")),
    header("share", "Share"), header("count", "Reports"), header("range", "95% interval"));
  table.append(element("thead", {}, head), element("tbody"));
  rowsOf.set(table, new Map());
}

function newRow() {
  const button = element("button", { type: "button" });
  const bar = element("i", { className: "bar" });
  const whisker = element("i", { className: "whisker" });
  const [share, total, range] = ["share", "count", "range"].map((className) => element("td", { className }));
  const tr = element("tr", {}, element("th", { scope: "row", className: "label" }, button),
    element("td", { className: "plot" }, element("div", { className: "track" }, bar, whisker)), share, total, range);
  return { tr, button, bar, whisker, share, total, range };
}

// drawBars updates rows in place, so that bars glide and the focus stays. An item has a key, a
// label and a value, and may have choose, chosen, color and catchAll.
export function drawBars(table, heading, items) {
  if (!rowsOf.has(table)) start(table);
  setText(table.tHead.rows[0].cells[0], heading);
  const [old, rows, body] = [rowsOf.get(table), new Map(), table.tBodies[0]];
  // A catch-all can dwarf every value, so it sets the scale only when it is alone.
  const scaling = items.some((item) => !item.catchAll) ? items.filter((item) => !item.catchAll) : items;
  const widest = (list) => Math.max(1e-12, ...list.map(({ value }) => value.share.high));
  const scale = widest(items) < 3 * widest(scaling) ? widest(items) : widest(scaling);
  const focused = document.activeElement;

  for (const [index, item] of items.entries()) {
    const { value } = item;
    const { share } = value;
    const unknown = share.low === 0 && share.high === 1;
    const row = old.get(item.key) ?? newRow();
    const place = (part) => Math.min(100 * part / scale, 100);
    rows.set(item.key, row);
    row.tr.classList.toggle("faint", !value.detected);
    row.tr.classList.toggle("catch-all", Boolean(item.catchAll));
    row.tr.classList.toggle("overflows", share.estimate > scale);
    setText(row.button, item.label);
    Object.assign(row.button, { title: item.label, disabled: !item.choose, onclick: item.choose, className: item.color ?? "" });
    row.button.ariaPressed = item.choose ? String(item.chosen) : null;
    row.bar.style.width = `${unknown ? 0 : place(share.estimate)}%`;
    row.whisker.style.left = `${place(share.low)}%`;
    row.whisker.style.width = `${place(share.high) - place(share.low)}%`;
    setText(row.share, unknown ? "unknown" : value.detected ? percent(share.estimate) : `< ${percent(share.high)}`);
    setText(row.total, value.detected ? count(value.estimate) : "may be 0");
    setText(row.range, `${percent(share.low)} – ${percent(share.high)}${value.out_of ? ` in ${count(value.out_of)} reports` : ""}`);
    row.total.title = `${count(Math.max(value.low, 0))} – ${count(value.high)}`;
    if (body.rows[index] !== row.tr) body.insertBefore(row.tr, body.rows[index] ?? null);
  }
  for (const [key, row] of old) if (!rows.has(key)) row.tr.remove();
  if (table.contains(focused)) focused.focus({ preventScroll: true });
  rowsOf.set(table, rows);
}
