// The small pieces that several views share.

/** @import { Child, State } from "./types.js" */
import { BadQuestion } from "./api.js";
import { html } from "./dom.js";
import { visible } from "./format.js";

/** Shows a user's value, isolated so that right-to-left text cannot reorder its neighbours. @param {string} value */
export const valueLabel = (value) => html("bdi", {}, visible(value));

export const quiet = (/** @type {Child[]} */ ...text) => html("p", { class: "quiet" }, text);

/** @param {Child} title @param {Child} description @param {Child[]} controls */
export const pageHeading = (title, description, ...controls) =>
  html(
    "div",
    { id: "heading", class: "heading" },
    html("div", {}, html("h1", {}, title), html("p", { id: "description", class: "quiet" }, description)),
    html("div", { class: "controls" }, controls),
  );

/** @param {string} id @param {Child} title @param {Child} controls @param {Child[]} content */
export const card = (id, title, controls, ...content) =>
  html(
    "section",
    { id, class: "card result", "aria-labelledby": `${id}-title` },
    html("div", { class: "heading" }, html("h2", { id: `${id}-title` }, title), html("div", { class: "controls" }, controls)),
    content,
  );

/** Stands in for a result that cannot be shown. @param {string} title @param {Child[]} text */
export const notice = (title, ...text) => html("section", { class: "card result notice" }, html("h2", {}, title), quiet(text));

/**
 * Waits for part of a view, and puts the server's reason in its place if the question was bad.
 * @param {Promise<Child>} part @param {Child} [wayOut]
 */
export const orReason = (part, wayOut) =>
  part.catch((error) => {
    if (!(error instanceof BadQuestion)) throw error;
    return notice("This cannot be shown", `The server says: ${error.message}. `, wayOut);
  });

/** @param {Child} name @param {{figure: string, interval: string}} text @param {Child} [scope] */
export const tile = (name, { figure, interval }, scope) =>
  html(
    "div",
    {},
    html("dt", {}, name),
    html("dd", { class: "figure" }, figure),
    interval && html("dd", { class: "quiet" }, interval),
    scope && html("dd", { class: "quiet" }, scope),
  );

export const tiles = (/** @type {Child[]} */ ...all) => html("dl", { id: "figures", class: "card result tiles" }, all);

export function badge(/** @type {State} */ state) {
  const [label, style, title] = state.incomplete
    ? ["Incomplete", "bad", "Storage lost data, so reports may be missing."]
    : state.too_small
      ? ["Too few reports", "", "Nothing about this window is published."]
      : state.final
        ? ["Final", "good", "This result will never change."]
        : ["Provisional", "warn", "Reports can still arrive, so these numbers may change."];
  return html("span", { class: `badge ${style}`, title }, label);
}

/**
 * A menu whose options are links: choosing one goes to its address.
 * @param {string} id @param {string} label @param {[link: string, text: string, chosen: boolean][]} options
 */
export const menu = (id, label, options) =>
  html(
    "label",
    { id: `${id}-menu`, class: "menu" },
    html("span", {}, label),
    html(
      "select",
      { id },
      options.map(([value, text, selected]) => html("option", { value, selected }, text)),
    ),
  );

/** A table that scrolls sideways where it does not fit. @param {string} label @param {Child[]} columns @param {Child[][]} rows */
export const table = (label, columns, rows) =>
  html(
    "div",
    { class: "scrolls", role: "group", tabindex: 0, "aria-label": label },
    html(
      "table",
      { class: "plain" },
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          columns.map((column) => html("th", { scope: "col" }, column)),
        ),
      ),
      html(
        "tbody",
        {},
        rows.map(([first, ...rest]) =>
          html(
            "tr",
            {},
            html("th", { scope: "row" }, first),
            rest.map((cell) => html("td", {}, cell)),
          ),
        ),
      ),
    ),
  );
