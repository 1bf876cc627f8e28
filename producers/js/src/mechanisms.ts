// The mechanisms that `auto` can pick. docs/mechanisms.md defines their payloads.
//
// They all have one form. An item favours a share of the outputs, and a report is uniform over
// those with some probability, and otherwise uniform over all outputs.

import { type Bytes, bigEndian, fromHex, sha256, shortHash, sum, times, toHex, utf8 } from "./bytes.js";
import { below, chance, fill, fraction, pick } from "./random.js";

export const PARAMS =
  "mechanism epsilon epsilon_inf values run padding groups levels subset field hash_range rows width seed".split(" ");

export interface Params {
  mechanism: string;
  epsilon: number;
  epsilon_inf?: number;
  values?: number;
  run?: number;
  padding?: number;
  groups?: number;
  levels?: number;
  subset?: number;
  field?: number;
  hash_range?: number;
  rows?: number;
  width?: number;
  seed?: number;
}

/** A true value. For a set or a mean, `index` is the private group. */
export interface Item {
  index: number;
  text?: string;
  /** The places of the flags that are on, in ascending order. */
  flags?: number[];
  fraction?: number;
}

/** What a device keeps for life for one metric's domain and mechanism. */
export interface Memo {
  /** A uniform fraction. It rounds a mean, picks loloha's hash function and salts the keys of `answers`. */
  secret: number;
  /** Another, which picks the cell of a value that has none. A new pick for each report would show such a value. */
  standIn: number;
  answers: Record<string, string>;
}

export const newMemo = (): Memo => ({ secret: fraction(), standIn: fraction(), answers: {} });

export interface Mechanism {
  /** The share of the outputs that one item favours. */
  share: number;
  /** Reduces an item to the part that decides which outputs it favours. */
  reduce?(item: Item, secret: number): Item;
  /** Draws uniformly from the outputs that an item favours, or from all outputs if there is no item. */
  draw(item: Item | undefined, secret: number): number[] | Promise<number[]>;
}

const MAX_COUNTERS = 2 ** 21;
const MERSENNE = 2n ** 61n - 1n;

/** Throws unless a part of a definition is within its limits. */
export function check(valid: unknown): asserts valid {
  if (!valid) throw new RangeError();
}

export function integer(n: number | undefined, least: number, most: number): number {
  check(n !== undefined && Number.isInteger(n) && n >= least && n <= most);
  return n;
}

function isPrime(n: number): boolean {
  for (let d = 2; d * d <= n; d++) if (n % d === 0) return false;
  return true;
}

function prime(n: number | undefined): number {
  const valid = integer(n, 2, 1447);
  check(isPrime(valid));
  return valid;
}

const sizeBelow = (limit: number): number => (limit > 256 ? 1 + sizeBelow(limit / 256) : 1);
const numberBelow = (n: number, limit: number): number[] => bigEndian(n, sizeBelow(limit));
const points = (r: number, t: number): number => (r ** t - 1) / (r - 1);
const dot = (a: number[], b: number[], r: number): number => sum(a.map((x, i) => x * (b[i] as number))) % r;

function point(i: number, r: number, t: number): number[] {
  return i ? [...point(Math.floor((i - 1) / r), r, t - 1), (i - 1) % r] : times(t, (j) => Number(j === t - 1));
}

function scatter(x: number, n: number): number {
  let p = n;
  while (!isPrime(p)) p++;
  let y = x;
  do y = (y * Math.floor((p * 618034) / 1e6)) % p;
  while (y >= n);
  return y;
}

const direct = (k: number): Mechanism => ({ share: 1 / k, draw: (item) => numberBelow(item?.index ?? below(k), k) });

/** Sends w of n numbers, and favours the subsets that hold one of the device's m items. */
function subsets(n: number, w: number, m: number, itemsOf: (item: Item) => number[]): Mechanism {
  const bitmapSize = Math.ceil(n / 8);
  const listSize = w * sizeBelow(n);
  check(Math.min(bitmapSize, listSize) <= 4096);
  return {
    share: -Math.expm1(sum(times(m, (i) => Math.log1p(-w / (n - i))))),
    draw(item) {
      const own = item ? itemsOf(item) : [];
      let chosen: number[];
      // A subset with j of the device's items can be drawn in j ways, so it is kept once in j times.
      do chosen = fill(new Set(item && [pick(own)]), w, n);
      while (item && below(chosen.filter((x) => own.includes(x)).length));
      if (listSize < bitmapSize) return chosen.sort((a, b) => a - b).flatMap((x) => numberBelow(x, n));
      const bitmap = times(bitmapSize, () => 0);
      for (const x of chosen) bitmap[x >> 3] = (bitmap[x >> 3] as number) | (1 << (x % 8));
      return bitmap;
    },
  };
}

function geometry(k: number, r: number): Mechanism {
  let t = 2;
  while (points(r, t) < k) t++;
  const all = integer(points(r, t), 1, MAX_COUNTERS);
  return {
    share: points(r, t - 1) / all,
    draw(item) {
      if (!item) return numberBelow(below(all), all);
      const v = point(scatter(item.index, all), r, t).reverse();
      const pivot = v.indexOf(1);
      for (;;) {
        const u = times(t, (j) => (j === pivot ? 0 : below(r)));
        u[pivot] = (r - dot(u, v, r)) % r;
        const [lead, ...rest] = u.slice(u.findIndex(Boolean));
        if (!lead) continue;
        let inverse = 1;
        while ((inverse * lead) % r !== 1) inverse++;
        const index = rest.reduce((i, entry) => i * r + ((entry * inverse) % r) + 1, 0);
        return numberBelow(index, all);
      }
    },
  };
}

/** Local hashing of n values. With `lifelong`, which is loloha, a device keeps one hash function. */
function hashing(n: number, g: number, lifelong?: boolean): Mechanism {
  let d = 1;
  while (g ** d < n) d++;
  const functions = integer(points(g, d), 1, MAX_COUNTERS / g);
  const hash = (a: number, x: number) => {
    const scattered = scatter(x, g ** d);
    const digits = times(d, (i) => Math.floor(scattered / g ** i) % g);
    return (g - dot(point(a, g, d), digits, g)) % g;
  };
  return {
    share: 1 / g,
    reduce: (item, secret) => (lifelong ? { index: hash(Math.floor(secret * functions), item.index) } : item),
    draw(item, secret) {
      const a = lifelong ? Math.floor(secret * functions) : below(functions);
      const bucket = item ? (lifelong ? item.index : hash(a, item.index)) : below(g);
      return numberBelow(a * g + bucket, functions * g);
    },
  };
}

function sketch(rows: number, width: number, seed: number, inner: Mechanism): Mechanism {
  const part = (digest: Bytes, i: number) => new DataView(digest.buffer).getBigUint64(8 * i) % MERSENNE;
  return {
    share: inner.share,
    async draw(item) {
      const row = below(rows);
      const y = part(await sha256(utf8(item?.text ?? "")), 0);
      const c = await sha256(utf8("hushgram sketch row"), bigEndian(seed, 4), bigEndian(row, 4));
      const hash = ((part(c, 0) * y + part(c, 1)) * y + part(c, 2)) % MERSENNE;
      const index = Number((hash * BigInt(width)) >> 61n);
      return [...bigEndian(row, 2), ...(await inner.draw(item && { index }, 0))];
    },
  };
}

function forValues(p: Params, k: number): Mechanism {
  switch (p.mechanism) {
    case "ss":
      return subsets(k, integer(p.subset, 1, k / 2), 1, (item) => [item.index]);
    case "pgr":
      return geometry(k, prime(p.field));
    case "olh":
      return hashing(Math.max(k, prime(p.hash_range) + 1, 64), prime(p.hash_range));
    case "loloha":
      check(p.epsilon_inf && !p.padding);
      return hashing(k, prime(p.hash_range), true);
  }
  check(p.mechanism === "grr" || (p.mechanism === "l-grr" && p.epsilon_inf));
  return direct(k);
}

function forSet(p: Params, k: number): Mechanism {
  if (p.mechanism === "flags") {
    const run = integer(p.run, 1, Math.min(k, 24));
    return {
      share: 2 ** -run,
      draw(item) {
        const start = below(k);
        const bits = times(run, (j) => (item?.flags?.includes((start + j) % k) ? 2 ** j : 0));
        return [...numberBelow(start, k), ...numberBelow(item ? sum(bits) : below(2 ** run), 2 ** run)];
      },
    };
  }
  const padding = integer(p.padding, 1, k);
  if (p.mechanism !== "privset") {
    const inner = forValues(p, k + 1);
    const entry = ({ flags = [] }: Item) => ({ index: flags[below(Math.max(padding, flags.length))] ?? k });
    return { share: inner.share, draw: (item) => inner.draw(item && entry(item), 0) };
  }
  const groups = p.groups ?? 0;
  const m = groups ? padding + 1 : padding;
  return subsets(k + groups + m, integer(p.subset, 1, (k + groups) / m), m, ({ index, flags = [] }) => {
    const kept = fill(new Set(), Math.min(padding, flags.length), flags.length);
    const own = kept.map((i) => (index * k) / (groups || 1) + (flags[i] as number));
    if (groups) own.push(k + index);
    return [...own, ...times(m - own.length, (i) => k + groups + i)];
  });
}

function forMean(groups: number, levels: number): Mechanism {
  const outputs = integer(groups * (levels + 1), 4, MAX_COUNTERS);
  return {
    share: 2 / outputs,
    reduce: ({ index, fraction: place = 0 }, secret) => ({
      index: index * (levels + 1) + Math.min(Math.floor(place * (levels - 1) + secret), levels - 1),
    }),
    draw: (item) => numberBelow(item ? item.index + below(2) : below(outputs), outputs),
  };
}

/** Builds the mechanism for a type of metric. It throws if it does not know the mechanism, or if a parameter is out of range. */
export function newMechanism(type: string, p: Params): Mechanism {
  const longTerm = p.epsilon_inf ?? 0;
  check(Number.isFinite(p.epsilon) && p.epsilon >= 1e-6 && p.epsilon <= 20);
  check(longTerm === 0 || (Number.isFinite(longTerm) && longTerm > p.epsilon && longTerm <= 20));
  if (type === "string") {
    check(p.mechanism === "olh");
    const width = integer(p.width, 2, 65536);
    const seed = integer(p.seed ?? 0, 0, 2 ** 32 - 1);
    return sketch(integer(p.rows, 1, 4096), width, seed, hashing(width, prime(p.hash_range)));
  }
  const k = integer(p.values, 1, type === "set" ? 1e4 : 1e6);
  if (type === "set") return forSet(p, k);
  check(!p.padding);
  if (type !== "mean") return forValues(p, Math.max(k, 2));
  check(p.mechanism === "piecewise");
  return forMean(k, integer(p.levels, 3, 2047));
}

/** Returns the payload of one report. With `epsilon_inf` it updates the memo, which must be stored before the report leaves. */
export async function randomize(mechanism: Mechanism, p: Params, item: Item, memo: Memo): Promise<Bytes> {
  const input = mechanism.reduce?.(item, memo.secret) ?? item;
  const signal = (epsilon: number) => 1 / (1 + 1 / (Math.expm1(epsilon) * mechanism.share));
  const draw = async (favoured: boolean) =>
    new Uint8Array(await mechanism.draw(favoured ? input : undefined, memo.secret));
  if (!p.epsilon_inf) return draw(chance(signal(p.epsilon)));

  const key = await shortHash(JSON.stringify([memo.secret, input.index, input.text, input.flags]));
  const answer = memo.answers[key] ?? toHex(await draw(chance(signal(p.epsilon_inf))));
  memo.answers[key] = answer;
  return chance(signal(p.epsilon) / signal(p.epsilon_inf)) ? fromHex(answer) : draw(false);
}
