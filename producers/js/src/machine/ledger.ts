import { sum } from "../bytes.js";
import { DAY, dimensionsOf, needsDefault, type Version } from "../definition.js";
import { type Account, type Problem, SLACK, type State, type Step, within } from "./state.js";

/** Allows for the rounding in a sum such as 0.1 + 0.2. A limit that is not a number allows nothing. */
const fits = (amount: number, limit: number) => amount <= limit * (1 + 1e-12);

/** Later charges count too, so setting the clock back frees nothing. */
export const spentInDay = (state: State, now: number, metric?: string): number =>
  sum(state.charges.map((c) => (now - c.at < DAY && (!metric || c.metric === metric) ? c.epsilon : 0)));

export const fitsBudget = (s: Step, cost: number, now = s.now): boolean =>
  fits(spentInDay(s.state, now) + cost, s.app.caps.daily);

/** Says whether a cost fits the daily cap only if the clock has been right since the edge last answered. */
export const restsOnClock = (s: Step, cost: number): boolean =>
  s.state.checked > 0 && !within(SLACK, s.state.checked, s.now) && !fitsBudget(s, cost, s.state.checked);

/** Keeps the last 24 hours, and the 24 before the clock was checked, which count again if it has run ahead since. */
export function forgetOldCharges({ state, now }: Step): void {
  state.charges = state.charges.filter(({ at }) => now - at < DAY || within(DAY, at, state.checked));
}

export const accountOf = (state: State, metric: string): Account =>
  state.accounts.find((a) => a.metric === metric) ?? { metric, start: 0, end: 0, reports: 0, spent: 0, memos: {} };

export const memoized = (account: Account): number => sum(Object.values(account.memos).map((memo) => memo.epsilon));

/** Says why the app does not allow a version, if it does not. The answer must not depend on any value. */
export function refusalOf({ app, state, manifest, now }: Step, v: Version, observed: boolean): Problem | undefined {
  const { name } = v;
  const { epsilon, epsilon_inf: longTerm = 0 } = v.privacy;
  const expiry = manifest?.expiries.get(name);
  const bounded = app.longitudinal?.includes(name);
  const publicNames = dimensionsOf(v, true).map((dimension) => dimension.name);
  if (expiry && now >= Date.parse(expiry)) return `not_allowed: ${name} expired on ${expiry}`;
  if (bounded && !longTerm) return `not_allowed: ${name} is not longitudinal`;
  if (observed && needsDefault(v)) return `not_allowed: ${name} needs a default`;
  if (!publicNames.every((n) => Object.hasOwn(app.publicDimensions ?? {}, n))) {
    return `not_allowed: ${name} needs publicDimensions`;
  }
  const pinned = app.pin?.metrics[name];
  const covered =
    pinned?.type === v.type &&
    fits(epsilon, pinned.epsilon) &&
    (!pinned.epsilon_inf || fits(longTerm || Infinity, pinned.epsilon_inf)) &&
    publicNames.every((n) => pinned.public_dimensions?.includes(n));
  if (app.pin && !covered) return `not_allowed: ${name} exceeds the pin`;

  const account = accountOf(state, name);
  // An app that promises a lifetime bound counts the earlier reports with fresh noise too.
  const total = memoized(account) + (bounded ? account.spent : 0) + longTerm;
  const overLifetime = longTerm && !account.memos[v.memoKey] && !fits(total, app.caps.lifetime);
  if (overLifetime || !fits(epsilon, Math.min(app.caps.report, app.caps.daily))) return `over_cap: ${name}`;
}
