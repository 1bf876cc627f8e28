// A metric's definition, its windows, and the way from a value to an item. docs/wire.md has the rules.

import { shortHash } from "./bytes.js";
import { check, type Item, integer, type Mechanism, newMechanism, PARAMS, type Params } from "./mechanisms.js";
import { pause } from "./pause.js";
import { cut, normalize } from "./text.js";
import { type Dimensions, parseNumber, type Recorded, words } from "./values.js";

export const DAY = 86_400_000;
const WEEK = 7 * DAY;
const FIRST_MONDAY = 4 * DAY;

interface Dimension {
  name: string;
  values: string[];
  public?: boolean;
}

export interface Definition {
  format: number;
  name: string;
  type: string;
  values?: string[];
  closed?: boolean;
  edges?: number[];
  min?: number;
  max?: number;
  max_flags?: number;
  max_bytes?: number;
  dimensions?: Dimension[];
  default?: string;
  window_seconds: number;
  late_seconds: number;
  calendar?: string;
  privacy: Params;
}

/** A definition that has been checked. */
export interface Version extends Definition {
  fingerprint: string;
  /** Versions with the same key share their memoized answers. */
  memoKey: string;
  mechanism: Mechanism;
}

/** The fields that decide which item a value has. An edit of any draws new memoized answers. */
const DOMAIN = "name type values closed edges min max max_flags max_bytes default";
const FIELDS = `${DOMAIN} format dimensions window_seconds late_seconds calendar privacy description candidates min_batch shards release`;

const hasOnly = (object: object, fields: string[]) => Object.keys(object).every((field) => fields.includes(field));

export const dimensionsOf = (d: Definition, isPublic: boolean): Dimension[] =>
  d.dimensions?.filter((dimension) => !dimension.public !== isPublic) ?? [];

const countGroups = (dimensions: Dimension[]) => dimensions.reduce((n, { values }) => n * (values.length + 1), 1);

export const groupOf = (dimensions: Dimension[], by: Dimensions = {}): number =>
  dimensions.reduce((group, { name, values }) => {
    const place = values.indexOf(normalize(String(by[name] ?? "")));
    return group * (values.length + 1) + (place < 0 ? values.length : place);
  }, 0);

/** Returns the number of items in one private group. */
function width({ type, values = [], edges = [], closed }: Definition): number | undefined {
  const other = closed ? 0 : 1;
  const widths = { boolean: 2, enum: values.length + other, number: edges.length + 1 + other };
  return { ...widths, set: values.length, mean: 1, string: 0 }[type];
}

/** Checks a definition, whose JSON in the manifest is `entry`. It throws if this package cannot report it. */
export async function compile(d: Definition, entry: string): Promise<Version> {
  const p = d.privacy;
  const privateDimensions = dimensionsOf(d, false);
  const groups = countGroups(privateDimensions);
  check(hasOnly(d, FIELDS.split(" ")) && hasOnly(p, PARAMS) && [undefined, "week", "month"].includes(d.calendar));
  check(d.dimensions?.every((dimension) => hasOnly(dimension, ["name", "values", "public"])) ?? true);
  // An item outside the mechanism's range would be sent with no noise.
  check((p.values ?? 0) === groups * (width(d) ?? NaN));
  check((p.groups ?? 0) === (d.type === "set" && groups > 1 ? groups : 0) && (!p.groups || p.mechanism === "privset"));
  check(d.type !== "mean" || (d.min ?? 0) < (d.max ?? 0));
  integer(countGroups(dimensionsOf(d, true)), 1, 1000);
  integer(d.window_seconds, 1, 366 * 86400);
  integer(d.late_seconds, 1, 366 * 86400);
  const mechanism = newMechanism(d.type, p);
  await pause();
  const fingerprint = await shortHash(`hushgram definition v1\0${entry}`);
  await pause();
  const domain = DOMAIN.split(" ").map((field) => d[field as keyof Definition]);
  const params = PARAMS.map((field) => p[field as keyof Params]);
  return {
    ...d,
    mechanism,
    fingerprint,
    memoKey: await shortHash(JSON.stringify([domain, privateDimensions.map((x) => [x.name, x.values]), params])),
  };
}

export interface Window {
  number: number;
  start: number;
  end: number;
}

/** Returns the window that holds a time. A unit is a length in milliseconds, or a period of the UTC calendar. */
export function windowAt(unit: string | number, time: number): Window {
  const date = new Date(time);
  const [length, origin] = unit === "week" ? [WEEK, FIRST_MONDAY] : [Number(unit), 0];
  const monthly = unit === "month";
  const number = monthly
    ? 12 * (date.getUTCFullYear() - 1970) + date.getUTCMonth()
    : Math.floor((time - origin) / length);
  const startOf = (n: number) => (monthly ? Date.UTC(1970, n) : origin + n * length);
  return { number, start: startOf(number), end: startOf(number + 1) };
}

export const windowOf = (d: Definition, time: number): Window => windowAt(d.calendar ?? d.window_seconds * 1000, time);

/** Says whether some values have no item, because there is neither a catch-all nor a default. */
export const needsDefault = (d: Definition): boolean =>
  !d.default && (d.type === "mean" || (d.type !== "boolean" && !!d.closed));

/** Returns a value's place among the cells of one group, or undefined if the default must stand in. */
function placeOf({ type, values = [], edges = [], closed }: Definition, text: string): number | undefined {
  if (type === "boolean") {
    const has = (pattern: RegExp) => words(text).some((word) => pattern.test(word));
    return has(/^(true|yes|on|1)$/i) ? 1 : has(/^(false|no|off|0)$/i) ? 0 : undefined;
  }
  if (type === "enum") return values.includes(text) ? values.indexOf(text) : closed ? undefined : values.length;
  const x = parseNumber(text);
  if (x === undefined || (Number.isNaN(x) && closed)) return undefined;
  return Number.isNaN(x) ? edges.length + 1 : edges.filter((edge) => edge <= x).length;
}

/** Every value has an item, because a device that sent nothing for some values would reveal them. */
export function itemOf(d: Definition, value: Recorded, standIn: number): Item {
  const fallback = d.default && normalize(d.default);
  const text = value.text === undefined ? fallback : normalize(value.text);
  const group = groupOf(dimensionsOf(d, false), value.by);
  const anyCell = Math.floor(standIn * (d.privacy.values ?? 0));
  if (d.type === "string") return { index: 0, text: cut(text ?? "", Math.min(d.max_bytes ?? 0, 1024)) };
  if (d.type === "set") {
    const on = new Set(words(text ?? ""));
    return { index: group, flags: d.values?.flatMap((flag, i) => (on.has(flag) ? [i] : [])) };
  }
  if (d.type === "mean") {
    const { min = 0, max = 0 } = d;
    const x = [text, fallback].map((t) => parseNumber(t) ?? NaN).find((n) => !Number.isNaN(n));
    if (x === undefined) return { index: anyCell, fraction: 0.5 };
    return { index: group, fraction: Math.min(Math.max((x - min) / (max - min) || 0, 0), 1) };
  }
  const cells = width(d) as number;
  const nothing = d.type === "boolean" ? 0 : d.closed ? undefined : cells - 1;
  const find = (t?: string) => (t === undefined ? undefined : placeOf(d, t));
  const place = find(text) ?? find(fallback) ?? nothing;
  return { index: place === undefined ? anyCell : group * cells + place };
}
