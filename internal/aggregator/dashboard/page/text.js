// Everything from the server becomes a text node. The page's policy forbids any other way in.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// setText leaves an unchanged node alone, so that a selection survives and nothing is announced again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const numbers = (options) => new Intl.NumberFormat("en", options).format;
export const count = numbers({ maximumFractionDigits: 0 });
export const figure = numbers({ maximumSignificantDigits: 4 });
const coarse = numbers({ style: "percent", minimumFractionDigits: 1 });
const fine = numbers({ style: "percent", minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
export const percent = (share) => (share > 0 && share < 0.01 ? fine : coarse)(share);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

// shown makes visible what would hide, reorder its line or pass for the catch-all.
export function shown(value) {
  const escapes = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
  const quoted = value === "" || value === "(other)" || value !== value.trim() ? `"${value}"` : value;
  return quoted.replace(/[\p{Cc}\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/gu,
    (c) => escapes[c] ?? `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function period(start, end) {
  const [from, to] = [new Date(start), new Date(end)];
  const days = from % 864e5 === 0 && to % 864e5 === 0;
  const timeStyle = days ? undefined : (to - from) % 6e4 ? "medium" : "short";
  const format = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle, hourCycle: "h23", timeZone: "UTC" });
  return `${format.formatRange(from, days ? to - 1 : to)} UTC`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"], [1, "second"]].find(([size]) => seconds >= size) ?? [1, "second"];
  return plural(Math.round(seconds / size), unit);
}
