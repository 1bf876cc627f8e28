// Turns the values that are due into sealed reports, as far as the daily cap allows.

import { toHex } from "../bytes.js";
import { type Version, windowOf } from "../definition.js";
import { newMemo } from "../mechanisms.js";
import { pause } from "../pause.js";
import { pick } from "../random.js";
import { payloadOf, seal, X25519 } from "../report.js";
import { accountOf, fitsBudget, forgetOldCharges, restsOnClock, spentInDay } from "./ledger.js";
import { assignWindows, giveUp, isRefusal, place } from "./pending.js";
import { dropReports, finish, forget, HOUR, type Pending, type Problem, type Step } from "./state.js";

export async function submitDue(s: Step): Promise<void> {
  const { state } = s;
  s.overBudget = undefined;
  if (s.notReady) return;
  dropReports(s, "too_late", ({ deadline }) => s.now > deadline);
  assignWindows(s);
  const due = dueValues(s);
  for (const _ of [...due]) {
    const p = pickNext(s, [...due.keys()]);
    const v = due.get(p) as Version;
    if (!fitsBudget(s, v.privacy.epsilon)) {
      // The metric stays next, or cheaper ones would take each bit of budget as it came free.
      state.nextMetric = p.metric;
      s.overBudget = `over_budget: ${p.metric}`;
      return;
    }
    if (restsOnClock(s, v.privacy.epsilon) && !state.fetch.failures) {
      s.fetchNeeded = true; // The answer has the edge's time. If the fetch fails, the clock is believed.
      return;
    }
    const refusal = await chargeAndQueue(s, p, v);
    if (refusal) finish(s, p, "refused", refusal);
    state.nextMetric = "";
    due.delete(p);
  }
  state.nextMetric = "";
}

/** Returns the values to submit, oldest first. It removes those that can no longer be sent. */
function dueValues(s: Step): Map<Pending, Version> {
  const due = new Map<Pending, Version>();
  for (const p of [...s.state.pending].sort((a, b) => a.at - b.at)) {
    // An app that started or woke after the window ended skips the random delay, because it may not run again in time.
    if (!p.due || (p.rule && s.now < p.due && s.run.awake + s.state.offset < p.end)) continue;
    const placed = { ...p };
    const v = place(s, placed); // An edit may have changed the window since the value was recorded.
    if (isRefusal(v)) giveUp(s, p, v);
    else if (v) due.set(placed, v);
  }
  return due;
}

/** Picks the oldest value of the metric that has spent least in 24 hours, at random among equals. No value plays a part. */
function pickNext({ state, now }: Step, due: Pending[]): Pending {
  const metrics = [...new Set(due.map((p) => p.metric))];
  const spent = metrics.map((metric) => (metric === state.nextMetric ? -1 : spentInDay(state, now, metric)));
  const least = Math.min(...spent);
  const chosen = pick(metrics.filter((_, i) => spent[i] === least));
  return due.find((p) => p.metric === chosen) as Pending;
}

async function chargeAndQueue(s: Step, p: Pending, v: Version): Promise<Problem | undefined> {
  const { state, now } = s;
  const { id, metric, at, start, end } = p;
  const { epsilon, epsilon_inf: longTerm = 0 } = v.privacy;
  const account = accountOf(state, metric);
  const key = s.manifest?.keys.find(({ kem, until }) => kem === X25519 && start <= until);
  if (start < account.end) return "already_reported";
  if (!key) return "no_manifest: it offers no X25519 key";

  await pause();
  const memo = account.memos[v.memoKey] ?? { ...newMemo(), epsilon: longTerm };
  // An observed metric ignores its values' dimensions here, since a group that came with an event would reveal it.
  const payload = await payloadOf(v, p, { ...p.publicValues, ...(p.rule ? {} : p.by) }, memo);
  await pause();
  const sealed = toHex(await seal(v, windowOf(v, at).number, key, payload));
  forget(state, id);
  state.outbox.push({ id, metric, at, start, end, charged: now, deadline: end + v.late_seconds * 1000, sealed });
  for (const oldest of state.outbox.slice(0, -s.app.outbox)) finish(s, oldest, "dropped", "outbox_full");

  if (longTerm) account.memos[v.memoKey] = memo;
  else account.spent += epsilon;
  if (!account.reports++) state.accounts.push(account);
  Object.assign(account, { start, end });
  forgetOldCharges(s);
  state.lastCharge = Math.max(now, state.lastCharge);
  // One entry for each metric and hour keeps the list short.
  const hour = Math.floor(state.lastCharge / HOUR);
  const charge = state.charges.find((c) => c.metric === metric && Math.floor(c.at / HOUR) === hour);
  if (charge) Object.assign(charge, { at: state.lastCharge, epsilon: charge.epsilon + epsilon });
  else state.charges.push({ metric, at: state.lastCharge, epsilon });
}
