// True values, from when they are recorded until they have a version, a window and a time to be sent.

import { DAY, type Version, windowAt, windowOf } from "../definition.js";
import { below } from "../random.js";
import { combine, type Recorded, type Rule } from "../values.js";
import { doubtClock, isDoubted } from "./clock.js";
import { accountOf, refusalOf } from "./ledger.js";
import type { Pending, Problem, Step } from "./state.js";
import { covers, dayOf, finish, forget, HOUR, MINUTE, reasonOf, SLACK, within } from "./state.js";

const MAX_PER_METRIC = 8;
const MAX_PENDING = 2000;
const RETENTION_WEEKS = 13;
/**
 * These stand in for a metric's window until the manifest gives it. Observations are kept apart
 * by the shortest, and combined within the longer ones only when there are too many.
 */
const LIKELY_WINDOWS = [15 * MINUTE, HOUR, 6 * HOUR, DAY];

/** A call of `observe` or `report` that no step has had yet. `at` is a reading of the device's clock. */
export interface Call extends Recorded {
  metric: string;
  at: number;
  /** Only an observation has a rule. */
  rule?: Rule;
  /** The entry only says that the app ran, so its time does not depend on any observation. */
  ran?: boolean;
}

/** A version to report under, a refusal, or undefined if the value must wait. */
type Placement = Version | Problem | undefined;

export const isRefusal = (placement: Placement): placement is Problem => typeof placement === "string";

const samePeriod = (length: number, a: number, b: number) => Math.floor(a / length) === Math.floor(b / length);
const newPending = (call: Call): Pending => ({ ...call, id: 0, last: call.at, start: 0, end: 0, due: 0 });

/** Returns the newest offered version that the app allows. */
function chooseVersion(s: Step, { metric, rule }: Pending): Placement {
  const choices = (s.manifest?.versions ?? [])
    .filter(({ name }) => name === metric)
    .map(({ version }): Placement => {
      if (!version) return `not_allowed: ${metric} has a definition that this client cannot report`;
      return refusalOf(s, version, !!rule) ?? version;
    });
  if (choices.length) return choices.find((choice) => !isRefusal(choice)) ?? choices[0];
  // Only a recent manifest shows that a metric does not exist.
  if (within(HOUR, s.state.fetched, s.now) && (rule || s.run.fetched)) return `unknown_metric: ${metric}`;
}

/** Gives a value its version, and the window in which it happened. */
export function place(s: Step, p: Pending): Placement {
  if (reasonOf(s.notReady) === "no_manifest") return;
  const v = chooseVersion(s, p);
  if (isRefusal(v)) return v;
  if (!v || s.notReady || p.doubted) {
    s.fetchNeeded = true;
    return;
  }
  if (p.at > s.now + SLACK) return;
  const { start, end } = windowOf(v, p.at);
  const late = v.late_seconds * 1000;
  Object.assign(p, { start, end });
  // The margin leaves time to deliver the report.
  if (p.last >= end || s.now >= end + late - Math.min(late / 4, MINUTE)) return "too_late";
  return start < accountOf(s.state, p.metric).end ? "already_reported" : v;
}

function schedule(s: Step, p: Pending): Placement {
  const v = place(s, p);
  if (typeof v === "object") {
    const wider = p.wider ?? p;
    if (covers(p, wider.at) && covers(p, wider.last)) {
      p.text = wider.text;
      p.by = wider.by;
    }
    p.wider = undefined;
    // The limit leaves half of the late period for retries, and keeps the windows' reports in order.
    p.due = p.rule ? p.end + below(Math.min(v.window_seconds * 1000, v.late_seconds * 500)) : p.at;
  }
  return v;
}

export const giveUp = (s: Step, p: Pending, cause: Problem): void =>
  finish(s, p, cause === "too_late" ? "dropped" : "refused", cause);

function add(s: Step, p: Pending): number {
  const { pending } = s.state;
  pending.push(Object.assign(p, { id: ++s.state.lastId, doubted: isDoubted(s), publicValues: s.app.publicDimensions }));
  const same = pending.filter(({ metric }) => metric === p.metric);
  const oldest = same.length > MAX_PER_METRIC ? same[0] : pending.length > MAX_PENDING && pending[0];
  if (oldest && !combineWindowless(s, p.metric)) finish(s, oldest, "dropped", "outbox_full");
  return p.id;
}

/** Adds a value that is due now. It returns the value's id, or a refusal. */
export function addReport(s: Step, call: Call): number | Problem {
  const p = newPending(call);
  const v = schedule(s, p);
  if (isRefusal(v)) return v;
  // Without a window, values less than a minute apart count as one window's.
  const waits = (other: Pending) => covers(other, p.at) || (!other.due && within(MINUTE, other.at, p.at));
  return s.state.pending.some((other) => other.metric === p.metric && waits(other)) ? "already_reported" : add(s, p);
}

/** Stores a value for the user to see. Each metric keeps one, for one UTC day. */
export function keepLocally(s: Step, call: Call): number {
  const kept = s.state.pending.find(({ metric }) => metric === call.metric);
  if (!kept) return add(s, newPending({ ...call, at: s.now }));
  if (!samePeriod(DAY, kept.at, s.now)) Object.assign(kept, { text: undefined, by: undefined });
  kept.at = s.now;
  combine(call.rule, kept, call);
  return kept.id;
}

const observedOf = ({ state }: Step, metric: string) => state.pending.filter((p) => p.rule && p.metric === metric);

/** Finds a metric's observed value for the window at a time, or else one without a window that shares the shortest period. */
function observedAt(s: Step, metric: string, at: number, periods: number[]): Pending | undefined {
  const all = observedOf(s, metric);
  const windowless = periods.map((period) => all.findLast((p) => !p.due && samePeriod(period, p.at, at)));
  return all.find((p) => covers(p, at)) ?? windowless.find(Boolean);
}

/** Makes room by combining the oldest two of a metric's values that have no window and share the shortest period. */
function combineWindowless(s: Step, metric: string): boolean {
  const windowless = observedOf(s, metric).filter(({ due }) => !due);
  for (const period of LIKELY_WINDOWS) {
    for (const [i, p] of windowless.entries()) {
      const earlier = windowless[i - 1];
      if (earlier && samePeriod(period, earlier.at, p.last)) {
        absorb(s, earlier, p);
        return true;
      }
    }
  }
  return false;
}

/** Combines a later value with one that is kept, whose times then include both. */
function merge(kept: Pending, later: Pending): void {
  combine(kept.rule, kept, later);
  kept.at = Math.min(kept.at, later.at);
  kept.last = Math.max(kept.last, later.last);
}

/** Combines later observations with the wider value only. A value that has its window needs none. */
function widen(p: Pending, later: Pending): void {
  if (p.due) return;
  p.wider ??= { ...p };
  merge(p.wider, later);
}

/** Adds an observation, and leaves the value's own times as they are. */
function observe(p: Pending, call: Call): void {
  widen(p, newPending(call));
  if (p.due || (p.at <= call.at && call.at <= p.last)) combine(p.rule, p, call);
}

function absorb(s: Step, kept: Pending, later: Pending): void {
  widen(kept, later.wider ?? later);
  merge(kept, later);
  forget(s.state, later.id);
}

/** Schedules the values that were recorded without a manifest or a right clock. */
export function assignWindows(s: Step): void {
  for (const p of s.state.pending.filter(({ due }) => !due)) {
    const placed = { ...p };
    const v = schedule(s, placed);
    const kept = p.rule && observedAt(s, p.metric, p.at, []);
    if (isRefusal(v)) {
      giveUp(s, p, v);
    } else if (v && kept?.due) {
      absorb(s, kept, placed);
    } else if (v) {
      Object.assign(p, placed);
    }
  }
}

/** Records a refusal that no caller hears of, unless it repeats the metric's last entry in the history. */
function refuseOnce(s: Step, call: Call, cause: Problem): void {
  const previous = s.state.history.findLast(({ metric }) => metric === call.metric);
  if (cause === "already_reported" || cause === "too_late" || reasonOf(previous?.cause) === reasonOf(cause)) return;
  finish(s, { ...newPending(call), id: ++s.state.lastId }, "refused", cause);
}

function addUnheardReport(s: Step, call: Call): void {
  const result = addReport(s, call);
  if (typeof result === "string") refuseOnce(s, call, result);
}

/** Makes sure that a metric has a value for the window at a time. */
function noteRunning(s: Step, { metric, rule, at }: Call): void {
  const found = observedAt(s, metric, at, LIKELY_WINDOWS.slice(0, 1));
  const p = newPending({ metric, rule, at });
  if (found) {
    merge(found, p);
    return;
  }
  const v = schedule(s, p);
  if (isRefusal(v)) refuseOnce(s, p, v);
  else add(s, p);
}

/** Adds each call to its own window. Only steps start an observed value: if an observation could, the report would reveal it. */
export function addCalls(s: Step, calls: Call[]): void {
  assignWindows(s);
  const dated = calls.map((call) => ({
    ...call,
    at: s.putRight && within(MINUTE, call.at, s.run.lastStep) ? s.now : call.at + s.state.offset,
  }));
  for (const call of dated) if (call.ran) noteRunning(s, call);
  for (const [metric, rule] of Object.entries(s.app.observed)) noteRunning(s, { metric, rule, at: s.now });
  for (const call of dated) {
    const p = observedAt(s, call.metric, call.at, LIKELY_WINDOWS);
    if (!call.rule) addUnheardReport(s, call);
    else if (p) observe(p, call);
  }
}

/** Records each ready-made metric at the first step in its period. */
export function addUsage(s: Step): void {
  const { state, now } = s;
  const today = dayOf(now) * DAY;
  // A device that reported before the app asked for these metrics is not new.
  const [earliest = state.accounts.length ? 0 : today, lastDay = 0] = state.usageDays;
  if (!s.app.usageMetrics || doubtClock(s)) return;
  const stored = Math.min(earliest, today);
  // A date in 1970 comes from a missing value or an unset clock.
  const given = +new Date(s.app.firstUse ?? 0);
  const firstUse = given >= Date.UTC(1971) ? Math.min(given + state.offset, stored) : stored;
  // A device that was not counted in a cohort's first week would inflate its retention, so it joins none.
  const firstDay = firstUse < windowAt("week", stored).start ? 0 : stored;
  const units = { active_daily: DAY, active_weekly: "week", active_monthly: "month", retention: "week" };
  for (const [metric, unit] of Object.entries(units)) {
    const period = (day: number) => windowAt(unit, day).number;
    const cohort =
      period(today) - period(firstDay) < RETENTION_WEEKS ? `cohort-${period(firstDay) % RETENTION_WEEKS}` : "earlier";
    const text = metric === "retention" ? cohort : period(firstUse) < period(today) ? "returning" : "new";
    if (period(today) !== period(lastDay)) addUnheardReport(s, { metric, text, at: now });
  }
  state.usageDays = [firstDay, today];
}
