// Builds and updates the document. Strings only ever become text nodes or attribute values.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

export const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** The page's content policy forbids the style attribute, but allows the style object. @param {Element} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  if (name === "style" && element instanceof HTMLElement) element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Element} element @param {Child} child */
function append(element, child) {
  if (Array.isArray(child)) for (const each of child) append(element, each);
  else if (child) element.append(child);
}

/** @param {Element} element @param {Attributes} attributes @param {Child} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) setAttribute(element, name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Gives an element new content by changing only what differs, so that the focus, selected text
 * and an open menu survive each refresh.
 * @param {Element} element @param {Child} content
 */
export const update = (element, content) => updateChildren(element, html("div", {}, content));

/** Nodes of one kind are updated in place. An id keeps a node apart from its siblings. @param {Node} node */
const kindOf = (node) => `${node.nodeName}#${node instanceof Element ? node.id : ""}`;

/** @param {Element} element @param {Element} model */
function updateChildren(element, model) {
  const wanted = [...model.childNodes];
  const kinds = new Set(wanted.map(kindOf));
  for (const child of [...element.childNodes]) if (!kinds.has(kindOf(child))) child.remove();
  /** @type {ChildNode | null} */
  let next = element.firstChild;
  for (const child of wanted) {
    if (next && kindOf(next) === kindOf(child)) {
      updateNode(next, child);
      next = next.nextSibling;
    } else {
      element.insertBefore(child, next);
    }
  }
  while (element.childNodes.length > wanted.length) element.lastChild?.remove();
}

/** @param {Node} node @param {Node} model */
function updateNode(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  // The reader, and not the view, decides whether a details element is open.
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  const chosen = model instanceof HTMLSelectElement || model instanceof HTMLInputElement ? model.value : "";
  updateChildren(node, model);
  if ((node instanceof HTMLSelectElement || node instanceof HTMLInputElement) && node.value !== chosen) node.value = chosen;
}
