// The device's rules. This folder mirrors producers/internal/machine, and the shared scenarios hold the two together.

import { DAY } from "../definition.js";
import type { Manifest } from "../manifest.js";
import { fraction } from "../random.js";
import { checkClock, doubtClock, readClock } from "./clock.js";
import { addCalls, addUsage, type Call, keepLocally } from "./pending.js";
import { finish, HOUR, noRetry, type Problem, type Queued, type Retry, type Step, within } from "./state.js";
import { submitDue } from "./submit.js";

/** No retry is planned further ahead than this, so a longer wait means that the clock was set back. */
const LONGEST_WAIT = 26 * HOUR;
const LONGEST_LINGER_PAUSE = 8 * DAY;

/** What one request to the edge came to. */
export interface Answer {
  /** The edge's time, or 0 if the answer had none or was not the edge's own. */
  time: number;
  problem?: Problem;
  /** The least number of milliseconds to wait before trying again. */
  retryAfter?: number;
  manifest?: Manifest;
  /** The reports that are settled, each with its cause if the edge will never take it. */
  settled?: [id: number, cause?: Problem][];
}

/** Takes in the calls, and submits the values that have fallen due. Every step begins with this. */
export async function catchUp(s: Step, calls: Call[]): Promise<void> {
  readClock(s);
  if (s.consent === "on") {
    checkManifest(s);
    addCalls(s, calls);
    addUsage(s);
    await submitDue(s);
  } else {
    for (const call of calls) if (call.text !== undefined) keepLocally(s, call);
  }
}

/** Decides whether the manifest and the clock can be trusted in this step. If not, a fetch may mend either. */
function checkManifest(s: Step): void {
  const { manifest, state, app } = s;
  if (!manifest || manifest.serial < (state.serials[app.signer] ?? 0)) {
    s.notReady = "no_manifest";
  } else {
    state.serials[app.signer] = manifest.serial;
    s.notReady = s.now < manifest.expires ? doubtClock(s) : "no_manifest: the newest has expired";
  }
  s.fetchNeeded = !!s.notReady;
}

/** The wait is random, so that devices do not all return at once. */
function backOff(s: Step, retry: Retry, first: number, longest: number, { problem, retryAfter = 0 }: Answer): void {
  const wait = Math.min(first * 2 ** retry.failures++, longest);
  retry.next = s.now + (wait * (1 + fraction())) / 2 + retryAfter;
  retry.cause = problem;
}

export async function fetched(s: Step, answer: Answer): Promise<Problem | undefined> {
  const { state } = s;
  let { problem } = answer;
  if (answer.manifest && answer.manifest.serial < (state.serials[s.app.signer] ?? 0)) {
    problem = "no_manifest: this device has seen a newer one";
  } else if (answer.manifest) {
    s.manifest = answer.manifest;
    checkClock(s, answer.time);
    state.fetched = s.now;
    s.run.fetched = true;
  }
  // Even a failed attempt ends the doubt after a long absence, so that a device that is offline goes on sealing.
  state.fetch.next = s.now + (DAY * (1 + fraction())) / 2;
  checkManifest(s);
  problem ??= s.notReady;
  if (problem) backOff(s, state.fetch, 2000, HOUR, { ...answer, problem });
  else state.fetch = noRetry(state.fetch.next);
  await submitDue(s);
  return problem;
}

export async function sent(s: Step, answer: Answer): Promise<void> {
  const { state } = s;
  for (const [id, cause] of answer.settled ?? []) {
    const report = state.outbox.find((queued) => queued.id === id);
    if (report) finish(s, report, cause ? "dropped" : "acknowledged", cause);
  }
  if (answer.time) {
    checkClock(s, answer.time);
    checkManifest(s);
    await submitDue(s);
    // The edge's own refusal may mean that the manifest is out of date, so the routine fetch comes early.
    if (answer.problem && !state.fetch.failures && !within(HOUR, state.fetched, s.now)) state.fetch.next = s.now;
  }
  if (!answer.problem) state.linger = noRetry();
  if (answer.problem && state.outbox.length) backOff(s, state.send, 2000, HOUR, answer);
  else state.send = noRetry();
}

const reached = ({ now }: Step, { next }: Retry) => next <= now || next - now > LONGEST_WAIT;

/** Returns the reports that the collector would still count. */
export const sendable = (s: Step): Queued[] => s.state.outbox.filter(({ deadline }) => s.now <= deadline);

export const fetchIsDue = (s: Step): boolean =>
  reached(s, s.state.fetch) || (!!s.fetchNeeded && !s.state.fetch.failures);
export const sendIsDue = (s: Step): boolean => sendable(s).length > 0 && reached(s, s.state.send);

/** Says whether a program that is about to exit should wait for the edge. */
export function mayLinger(s: Step): boolean {
  const { linger, pending, outbox } = s.state;
  const paused = s.now < linger.next && linger.next - s.now <= LONGEST_LINGER_PAUSE;
  return !paused && (sendIsDue(s) || (!!s.fetchNeeded && fetchIsDue(s) && pending.length + outbox.length > 0));
}

/** Later runs skip the wait for a while. The pauses grow to days, so that they also spare an app that runs daily. */
export function lingerTimedOut(s: Step): void {
  if (s.fetchNeeded || sendable(s).length) backOff(s, s.state.linger, DAY / 2, LONGEST_LINGER_PAUSE, { time: 0 });
}
