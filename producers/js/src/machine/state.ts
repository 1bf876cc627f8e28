// What a device remembers, and the working data of one step. Times are Unix milliseconds, and 0 means never.

import { DAY } from "../definition.js";
import type { Manifest } from "../manifest.js";
import type { Memo } from "../mechanisms.js";
import type { App, Consent } from "../options.js";
import type { Dimensions, Recorded, Rule } from "../values.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
/** Clocks that differ by less than this count as equal. */
export const SLACK = 10 * MINUTE;
const MAX_HISTORY = 200;

export type Reason =
  | "no_consent"
  | "unknown_metric"
  | "already_reported"
  | "over_budget"
  | "over_cap"
  | "not_allowed"
  | "no_manifest"
  | "clock"
  | "too_late"
  | "outbox_full"
  | "rejected"
  | "edge"
  | "no_pass"
  | "storage"
  | "closed";

/** A reason, which a program can test with `startsWith`, and perhaps details for a person. */
export type Problem = Reason | `${Reason}: ${string}`;

export type Outcome = "held" | "kept locally" | "queued" | "acknowledged" | "refused" | "dropped";

/** What became of one value. */
export interface Entry {
  id: number;
  metric: string;
  at: number;
  outcome: Outcome;
  cause?: Problem;
  /** The true value, while it is held or kept locally. */
  value?: string;
}

/** A true value that is not randomized yet. It happened between `at` and `last`. */
export interface Pending extends Recorded {
  id: number;
  metric: string;
  at: number;
  last: number;
  /**
   * The value combined with the observations from outside its times, while its window is unknown. This replaces
   * the value if they all prove to be in that window. They cannot extend the times of the value itself,
   * because those decide whether a report is sent.
   */
  wider?: Pending;
  /** Only an observed value has a rule. */
  rule?: Rule;
  /** The clock was in doubt, so the value waits for the edge's next answer. */
  doubted?: boolean;
  publicValues?: Dimensions;
  /** These are 0 until the window is known. */
  start: number;
  end: number;
  due: number;
}

export interface Queued extends Pick<Pending, "id" | "metric" | "at" | "start" | "end"> {
  charged: number;
  deadline: number;
  sealed: string;
}

/** One metric's part of the ledger, across its versions. */
export interface Account {
  metric: string;
  /** These bound the last window reported. */
  start: number;
  end: number;
  reports: number;
  /** The ε of all reports with fresh noise. */
  spent: number;
  /** Each set of memoized answers with its ε∞, by memo key. */
  memos: Record<string, Memo & { epsilon: number }>;
}

export interface Retry {
  next: number;
  failures: number;
  cause?: Problem;
}

export const noRetry = (next = 0): Retry => ({ next, failures: 0 });

/** Returns the state of a new device. Its JSON is the stored format. */
export const newState = () => ({
  format: 1,
  /** Names the consent under which the waiting values were recorded. */
  consentId: "",
  lastId: 0,
  accounts: [] as Account[],
  /** The charges that count against the daily cap, or may turn out to if the clock is wrong. */
  charges: [] as { metric: string; at: number; epsilon: number }[],
  lastCharge: 0,
  /** What the edge says must be added to the device's clock, and when it last answered. */
  offset: 0,
  checked: 0,
  /** The highest serial seen from each signer. */
  serials: {} as Record<string, number>,
  fetched: 0,
  pending: [] as Pending[],
  outbox: [] as Queued[],
  history: [] as Entry[],
  /** The metric that goes next, once the daily cap has room for it. */
  nextMetric: "",
  drops: {} as Partial<Record<Reason, number>>,
  fetch: noRetry(),
  send: noRetry(),
  linger: noRetry(),
  /** The first and the latest day of the ready-made metrics. */
  usageDays: [] as number[],
});

export type State = ReturnType<typeof newState>;

/** What belongs to one process or tab, and is never stored. */
export interface Run {
  /** Readings of the device's clock. `awake` is when the process started or last resumed. */
  awake: number;
  lastStep: number;
  /** The first id given out since the process started or the clock last jumped. */
  firstId: number;
  wasBehind?: boolean;
  clockChecked?: boolean;
  fetched?: boolean;
}

export interface Step {
  app: App;
  run: Run;
  state: State;
  consent: Consent;
  manifest?: Manifest;
  /** What the device's clock says, and the corrected time. */
  reading: number;
  now: number;
  /** A clock that was behind has been set since the last step. */
  putRight?: boolean;
  /** Why the manifest or the clock cannot be trusted, and why values wait for the daily cap. */
  notReady?: Problem;
  overBudget?: Problem;
  fetchNeeded?: boolean;
}

export const reasonOf = (problem?: Problem) => problem?.split(":")[0] as Reason | undefined;
export const within = (limit: number, a: number, b: number): boolean => Math.abs(a - b) < limit;
export const dayOf = (time: number): number => Math.floor(time / DAY);
export const covers = (window: { start: number; end: number }, at: number) => at >= window.start && at < window.end;

export function erase(state: State): void {
  Object.assign(state, { pending: [], outbox: [], nextMetric: "", fetch: noRetry(), send: noRetry() });
}

/** Moves a value or a report to the history. */
export function finish({ state }: Step, item: Pending | Queued, outcome: Outcome, cause?: Problem): void {
  const { id, metric, at } = item;
  const reason = reasonOf(cause);
  if (reason && outcome === "dropped") state.drops[reason] = (state.drops[reason] ?? 0) + 1;
  state.history = [...state.history, { id, metric, at, outcome, cause }].slice(-MAX_HISTORY);
  forget(state, id);
  state.outbox = state.outbox.filter((report) => report.id !== id);
}

export function forget(state: State, id: number): void {
  state.pending = state.pending.filter((p) => p.id !== id);
}

export function dropReports(s: Step, cause: Problem, drop: (report: Queued) => boolean): void {
  for (const report of s.state.outbox.filter(drop)) finish(s, report, "dropped", cause);
}
