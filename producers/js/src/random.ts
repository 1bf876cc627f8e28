// Every random choice comes from the system's cryptographic generator. There is no seed.

const GRID = 2 ** 53;
const words = new Uint32Array(256);
let left = 0;

function word(): number {
  if (!left) left = crypto.getRandomValues(words).length;
  return words[--left] as number;
}

const bits53 = (): number => (word() >>> 11) * 2 ** 32 + word();

/** Returns a uniform number from 0 to below 1. */
export const fraction = (): number => bits53() / GRID;

/** Returns a uniform integer from 0 to below n. */
export function below(n: number): number {
  const x = bits53();
  return x < GRID - (GRID % n) ? x % n : below(n);
}

/** Is true with a probability just under p. The margin exceeds the rounding error of p, so errors add noise. */
export const chance = (p: number): boolean => bits53() + 1 <= p * (1 - 2 ** -40) * GRID;

export const pick = <T>(list: T[]): T => list[below(list.length)] as T;

/** Adds uniform numbers below n to a set until it has the given size. */
export function fill(set: Set<number>, size: number, n: number): number[] {
  while (set.size < size) set.add(below(n));
  return [...set];
}
