// A true value is kept as text, in the form that `hushgram send` takes, because its metric's type may not be known yet.

/** What an app can report. `undefined` means that nothing happened. */
export type Value = string | number | boolean | readonly string[] | undefined;

/** How the observations of one window combine. */
export type Rule = "latest" | "any" | "sum" | "max";

export type Dimensions = Record<string, string>;

export interface Recorded {
  text?: string;
  by?: Dimensions;
}

const MAX_TEXT = 65536;

export function record(value: Value, by?: Dimensions): Recorded {
  // BigInt writes a large integer without an exponent, as a dictionary would list it.
  const text = value == null ? undefined : String(Number.isInteger(value) ? BigInt(value as number) : value);
  return { text: text?.slice(0, MAX_TEXT), by: by && { ...by } };
}

export const words = (text: string): string[] => text.split(",").map((word) => word.trim());

/** Returns undefined for text that is not a number. */
export function parseNumber(text = ""): number | undefined {
  const number = Number(text.replace(/inf(inity)?/i, "Infinity"));
  return /nan/i.test(text) || (text.trim() && !Number.isNaN(number)) ? number : undefined;
}

/** Adds a later value to the one that is kept. */
export function combine(rule: Rule | undefined, kept: Recorded, { text, by = {} }: Recorded): void {
  if (Object.keys(by).length) kept.by = by;
  if (text === undefined) return;
  if (rule === "any") {
    kept.text = [...new Set(words(`${kept.text ?? ""},${text}`))].filter(Boolean).join().slice(0, MAX_TEXT);
  } else if (rule === "sum" || rule === "max") {
    const numbers = [kept.text, text].map((t) => parseNumber(t) ?? NaN).filter((n) => !Number.isNaN(n));
    const [a = NaN, b] = numbers;
    kept.text = String(b === undefined ? a : rule === "sum" ? a + b : Math.max(a, b));
  } else {
    kept.text = text;
  }
}
