// The rules for a wrong clock, which producers/testdata/scenarios/README.md summarizes.

import { DAY } from "../definition.js";
import { fitsBudget, forgetOldCharges } from "./ledger.js";
import { covers, dropReports, finish, HOUR, MINUTE, type Problem, SLACK, type Step, within } from "./state.js";

/** A clock before 2020 has not been set since the machine started. */
const isUnset = (reading: number) => reading < Date.UTC(2020);
const isOfThisRun = ({ run }: Step, id: number) => id >= run.firstId;

/** Says whether the time is before something that is known to have happened. */
export const isBehind = ({ now, state, manifest }: Step): boolean =>
  isUnset(now + SLACK) || now + SLACK < Math.max(state.lastCharge, manifest?.issued ?? 0);

export const isDoubted = (s: Step): boolean => isBehind(s) || (s.state.offset !== 0 && !s.run.clockChecked);

/** Says why the time cannot be trusted, if it cannot. Nothing is then randomized or dropped as late. */
export function doubtClock(s: Step): Problem | undefined {
  const { next } = s.state.fetch;
  if (isDoubted(s) || (next && s.now - next > DAY)) return "clock: waiting for the edge's time";
}

/** Notices that the app was suspended or the clock was set. */
export function readClock(s: Step): void {
  const { run, reading } = s;
  const jumped = !within(MINUTE, reading, run.lastStep);
  s.putRight = jumped && (run.wasBehind || isUnset(run.lastStep)) && !isBehind(s) && !isUnset(reading);
  if (s.putRight && run.firstId) redate(s, reading - run.lastStep);
  if (jumped) run.awake = reading;
  if (!run.firstId || (jumped && !s.putRight)) run.firstId = s.state.lastId + 1;
}

/** Moves the values that this run recorded since the clock last jumped, because one error applies to them all. */
function redate(s: Step, by: number): void {
  for (const p of s.state.pending.flatMap((p) => (isOfThisRun(s, p.id) ? [p, p.wider] : []))) {
    if (p) Object.assign(p, { at: p.at + by, last: p.last + by, doubted: false, start: 0, end: 0, due: 0 });
  }
}

/** Takes in the time of an answer from the edge. Without one, the device's own clock is all that there is. */
export function checkClock(s: Step, edgeTime: number): void {
  const { state, run, reading } = s;
  let { offset } = state;
  if (!edgeTime || within(SLACK, edgeTime, reading)) offset = 0;
  else if (!within(SLACK, edgeTime, s.now)) offset = edgeTime - reading;
  const change = offset - state.offset;
  if (change) {
    // The edge's word must not age the charges, or it could refill the budget. A clock that was
    // never set cannot age them either, so there the edge is believed once in each run.
    if (change > 0 && (!isUnset(reading) || run.clockChecked)) {
      for (const charge of state.charges) {
        charge.at += change;
        state.lastCharge = Math.max(state.lastCharge, charge.at);
      }
    }
    state.offset = offset;
    s.now = reading + offset;
    redate(s, change);
    dropReports(s, "clock", (report) => isOfThisRun(s, report.id) && !covers(report, report.at + change));
  }
  const latest = s.now + SLACK;
  if (edgeTime && state.lastCharge > latest) pullBack(s);
  run.clockChecked = true;
  if (isBehind(s)) return;
  state.checked = s.now;
  forgetOldCharges(s);
  // A value's date is unknown if it is in the future, or if an earlier run doubted an offset that is not confirmed now.
  const confirmed = offset && !change;
  for (const p of state.pending) {
    if (p.at > latest || (p.doubted && !confirmed && !isOfThisRun(s, p.id))) finish(s, p, "dropped", "clock");
    p.doubted = false;
  }
}

/** Dates now whatever was charged while the clock ran ahead, and drops the reports that should not have been sealed. */
function pullBack(s: Step): void {
  const { state, now } = s;
  state.lastCharge = now;
  for (const charge of state.charges) charge.at = Math.min(charge.at, now);
  for (const account of state.accounts) {
    // The edge cannot have counted this window yet, so the current one is spent in its place.
    if (account.start > now + HOUR) Object.assign(account, { start: now, end: now });
  }
  const overspent = !fitsBudget(s, 0);
  dropReports(s, "clock", ({ charged, start }) => charged > now + SLACK && (overspent || start > now + SLACK));
}
