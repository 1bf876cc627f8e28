import { memoized, spentInDay } from "./machine/ledger.js";
import type { Entry, Outcome, Pending, Problem, Queued, Reason, Step } from "./machine/state.js";
import type { Consent } from "./options.js";

/** What a device has sent and spent, for its user to see. */
export interface Status {
  consent: Consent;
  /** The ε charged in the last 24 hours. */
  spentToday: number;
  /** For each metric, what all its reports reveal about a value that never changes. */
  spending: { metric: string; reports: number; epsilon: number }[];
  /** All that waits, and the last 200 values that are finished. */
  records: Entry[];
  drops: Partial<Record<Reason, number>>;
  /** The faults of background work, and the app's mistakes. */
  problems: Problem[];
}

export function statusOf(s: Step): Status {
  const { state, consent } = s;
  const notReady = s.notReady ?? state.fetch.cause;
  const entry = (item: Pending | Queued, outcome: Outcome, cause?: Problem, value?: string): Entry => {
    return { id: item.id, metric: item.metric, at: item.at, outcome, cause, value };
  };
  const records = [
    ...state.history,
    ...state.outbox.map((report) => entry(report, "queued", state.send.cause)),
    ...state.pending.map((p) => {
      const cause = p.due ? (p.rule ? undefined : (s.overBudget ?? notReady)) : notReady;
      return entry(p, consent === "local" ? "kept locally" : "held", cause, p.text);
    }),
  ].sort((a, b) => a.id - b.id);
  // Nobody hears the refusal of an observed metric, so it is shown here.
  const refusals = Object.keys(s.app.observed).map((metric) => {
    const last = records.findLast((r) => r.metric === metric && r.outcome !== "held");
    return last?.outcome === "refused" && last.cause !== "already_reported" ? last.cause : undefined;
  });
  return {
    consent,
    spentToday: spentInDay(state, s.now),
    spending: state.accounts.map((a) => ({ metric: a.metric, reports: a.reports, epsilon: a.spent + memoized(a) })),
    records,
    drops: state.drops,
    problems: [s.notReady, s.overBudget, state.fetch.cause, state.send.cause, ...refusals].filter(
      (p) => p !== undefined,
    ),
  };
}
