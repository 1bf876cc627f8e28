// Joins the rules to a host: each step takes the lock, reads the state, applies the rules and stores the result.

import { type Bytes, utf8 } from "./bytes.js";
import { type Edge, fetchManifest, sendReports } from "./edge.js";
import { HEARTBEAT, type Host } from "./host.js";
import { isBehind } from "./machine/clock.js";
import { restsOnClock } from "./machine/ledger.js";
import { addReport, type Call, keepLocally } from "./machine/pending.js";
import { type Entry, newState, type Problem, type Run, type Step } from "./machine/state.js";
import {
  type Answer,
  catchUp,
  fetched,
  fetchIsDue,
  lingerTimedOut,
  mayLinger,
  sendable,
  sendIsDue,
  sent,
} from "./machine/step.js";
import { submitDue } from "./machine/submit.js";
import { type Manifest, openManifest } from "./manifest.js";
import { type AnyMetrics, type Consent, findInvalid, type Options, withDefaults } from "./options.js";
import { fraction } from "./random.js";
import { type Status, statusOf } from "./status.js";
import { parseState, readConsent, readText, writeConsent } from "./store.js";
import { combine, type Dimensions, record, type Value } from "./values.js";

/** No method throws or rejects. */
export interface Device<Metrics extends AnyMetrics = AnyMetrics> {
  /**
   * Randomizes a value and sends it in the background. The edge sees when that happens, so never
   * call this for some values only. The result comes once the value is stored or refused.
   */
  report<Name extends keyof Metrics & string>(
    metric: Name,
    value: Metrics[Name]["value"] | undefined,
    by?: Partial<Metrics[Name]["by"]>,
  ): Promise<Entry>;
  /** Records a value of a metric in `observed`, for one report after the window ends. It does not wait for storage. */
  observe<Name extends keyof Metrics & string>(
    metric: Name,
    value: Metrics[Name]["value"] | undefined,
    by?: Partial<Metrics[Name]["by"]>,
  ): void;
  /** Stores the user's choice for every tab and process. If it gives a problem, tell the user. */
  setConsent(consent: Consent): Promise<Problem | undefined>;
  /** Tries the edge now. It gives a problem unless every reported value has been acknowledged or refused. */
  flush(): Promise<Problem | undefined>;
  /** Fetches the manifest now. */
  refresh(): Promise<Problem | undefined>;
  status(): Promise<Status>;
  /** Stores the observations, waits briefly for the edge if a report is ready, and stops the background work. */
  close(): Promise<void>;
}

/** Chooses whether to fetch the manifest, and whether to send reports. */
type Tasks = (s: Step) => [fetch: boolean, send: boolean];

const dueTasks: Tasks = (s) => [fetchIsDue(s), sendIsDue(s)];
const neededTasks: Tasks = (s) => {
  const send = sendable(s).length > 0;
  return [s.fetchNeeded || (send && fetchIsDue(s)), send];
};

/** Returns a function that runs one piece of work at a time, in order. */
function newQueue() {
  let last: Promise<unknown> = Promise.resolve();
  return <T>(work: () => Promise<T>): Promise<T> => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

/** Keeps Node running until a promise settles, which a request alone does not. */
function keepAlive<T>(promise: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, HEARTBEAT);
  return promise.finally(() => clearInterval(timer));
}

/** With `background` false, nothing happens between the app's calls, as the scenarios require. */
export function openDevice(options: Options, host: Host, background = true): Device {
  const app = withDefaults(options);
  const run: Run = { awake: host.now(), lastStep: host.now(), firstId: 0 };
  const [inOrder, oneContactAtATime] = [newQueue(), newQueue()];
  const invalid = findInvalid(app);
  const mistakes = new Set<Problem>();
  const offInCI = host.automated && !app.allowCI;
  if (offInCI) mistakes.add("no_consent: the device is off in CI and in automated browsers; set the option allowCI");
  let fault: Problem | undefined = invalid ? `not_allowed: the option ${invalid} is not valid` : undefined;
  let closed = false;
  let manifest: Manifest | undefined;
  let network = new AbortController();
  /** The consent under which the calls were made. It is unknown until the device has opened. */
  let consentId: string | undefined;
  let recording = false;
  let contactIsPlanned = false;
  let noteIsPlanned = false;
  let notesLeft = 0;
  /** The app's own handlers for the end of a page or process may run after ours, and no step follows them. */
  let ending = false;
  let calls = Object.entries(app.observed).map(([metric, rule]): Call => ({ metric, rule, at: run.awake, ran: true }));
  /** The calls of `report` whose step has not finished. */
  const reporting = new Set<Call>();

  const storageFault = (error: unknown): Problem => `storage: ${error}`;
  const newStep = (consent: Consent, state = newState()): Step => {
    const reading = host.now();
    return { app, run, state, consent, manifest, reading, now: reading + state.offset };
  };

  function stopNetwork(): void {
    network.abort();
    network = new AbortController();
  }

  /** Reads the consent in force. A change discards the calls and cancels the requests of the earlier one. */
  async function loadConsent(): Promise<Consent> {
    const stored = host.doNotTrack() ? undefined : await readConsent(host);
    const id = stored?.id ?? "";
    if ((consentId ?? id) !== id) {
      calls = [];
      stopNetwork();
    }
    const level = stored?.level ?? "off";
    consentId = id;
    recording = level !== "off";
    return level;
  }

  async function loadManifest(serialSeen = 0): Promise<void> {
    if (manifest && manifest.serial >= serialSeen) return;
    for (const signed of [await host.read("manifest"), app.manifest]) {
      const opened = signed && (await openManifest(signed as Bytes, app.signer).catch(() => undefined));
      if (opened && opened.serial > (manifest?.serial ?? -1)) manifest = opened;
    }
  }

  async function transact(event?: (s: Step) => unknown): Promise<Step> {
    const consent = await loadConsent();
    const before = await readText(host, "state");
    const state = parseState(before, consentId as string);
    if (consent === "on") await loadManifest(state.serials[app.signer]);
    const notes = (closed ? [] : await host.takeNotes()).flatMap((note): Call[] => {
      // A note is the id of its consent, and then its calls. One that was cut short is ignored.
      const [id, json, end] = note.split("\n");
      return id === consentId && end === "" ? JSON.parse(json as string) : [];
    });
    const taken = [...notes, ...calls.splice(0)];
    const s = newStep(consent, state);
    if (consent !== "off" && !closed) {
      await catchUp(s, taken);
      await event?.(s);
    }
    const after = JSON.stringify(state);
    if (after !== before) await host.write("state", utf8(after));
    manifest = s.manifest;
    Object.assign(run, { lastStep: s.reading, wasBehind: isBehind(s) });
    return s;
  }

  /** Takes a step. If there is no consent or the state cannot be stored, the step that it gives has the consent `off`. */
  const step = (event?: (s: Step) => unknown): Promise<Step> =>
    inOrder(async () => {
      try {
        // A device that has never had consent stores nothing.
        if (!fault && !offInCI && (await host.read("consent"))) return await host.lock(() => transact(event));
        calls = [];
        return { ...newStep("off"), notReady: fault };
      } catch (error) {
        return { ...newStep("off"), notReady: storageFault(error) };
      }
    });

  async function sendBatch(edge: Edge, s: Step): Promise<Answer> {
    const keys = s.manifest?.passKeys;
    if (!keys || !app.passes) return sendReports(edge, sendable(s));
    const { reports, settled, problem } = await app.passes(edge, keys, sendable(s));
    // The issuer may have taken a while, and another tab may have opted out meanwhile.
    const allowed = reports.length > 0 && (await step()).consent === "on";
    const answer: Answer = allowed ? await sendReports(edge, reports) : { time: 0 };
    return { ...answer, problem: answer.problem ?? problem, settled: [...settled, ...(answer.settled ?? [])] };
  }

  async function exchange(choose: Tasks, always?: boolean): Promise<Problem | undefined> {
    let s = await step();
    const edge: Edge = { host, app, signal: network.signal, locked: (work) => inOrder(() => host.lock(work)) };
    const active = () => s.consent === "on" && !closed && !edge.signal.aborted;
    let problem: Problem | undefined;
    const [fetch, send] = choose(s);
    // The fetch goes first, because its answer has the edge's time, which may show that reports are misdated.
    if (active() && (fetch || (send && restsOnClock(s, 0)))) {
      const answer = await fetchManifest(edge);
      s = await step(async (current) => {
        if (edge.signal.aborted) return;
        problem = await fetched(current, answer);
        if (answer.signed && current.manifest === answer.manifest) await host.write("manifest", answer.signed);
      });
      // A failed fetch is a problem only if the caller asked for it or something is waiting for it.
      if (!always && !s.fetchNeeded) problem = undefined;
    }
    while (active() && choose(s)[1]) {
      const answer = await sendBatch(edge, s);
      s = await step((current) => (edge.signal.aborted ? undefined : sent(current, answer)));
      if (answer.problem) return answer.problem;
    }
    const { pending, outbox } = s.state;
    const reported = pending.some((p) => !p.rule);
    if (s.consent === "off") return s.notReady;
    if (always) return problem;
    return problem ?? (reported ? (s.notReady ?? s.overBudget) : outbox.length ? s.notReady : undefined);
  }

  const contactEdge = (choose: Tasks, always?: boolean) => oneContactAtATime(() => exchange(choose, always));

  async function linger(): Promise<void> {
    const s = await step();
    if (s.consent !== "on" || app.linger <= 0 || !mayLinger(s)) return;
    let timer: ReturnType<typeof setTimeout> | undefined;
    const timedOut = await Promise.race([
      contactEdge(neededTasks).then(() => false),
      new Promise<boolean>((resolve) => {
        timer = setTimeout(resolve, app.linger, true);
      }),
    ]);
    clearTimeout(timer);
    if (timedOut) await step(lingerTimedOut);
  }

  const storeConsent = (wanted: Consent, chosen?: Consent): Promise<Problem | undefined> =>
    inOrder(async () => {
      try {
        await host.lock(async () => {
          await writeConsent(host, wanted, chosen);
          await loadConsent();
        });
      } catch (error) {
        fault = storageFault(error);
        stopNetwork();
        return fault;
      }
    });

  /** Contacts the edge if a step shows that this is due. One waiting contact serves all the steps before it starts. */
  function deliver(s: Step): void {
    if (!background || contactIsPlanned || s.consent !== "on" || !dueTasks(s).includes(true)) return;
    contactIsPlanned = true;
    void oneContactAtATime(() => {
      contactIsPlanned = false;
      return exchange(dueTasks);
    });
  }

  function work(): void {
    // The step does not wait for a silent edge, as the contact may.
    if (background) void step().then(deliver);
  }

  /** Moves the observations, and any other calls that are given, to a note for the next step of any process. */
  function leaveNote(others: Iterable<Call> = []): void {
    const left = [...calls, ...others];
    try {
      if (!recording || !left.length) return;
      // The names sort by time, and then by a count of fixed width. The random part keeps processes apart.
      const name = `${host.now()}-${1e9 + notesLeft++}-${fraction()}`;
      host.leaveNote(name, `${consentId}\n${JSON.stringify(left)}\n`);
      calls = [];
    } catch {
      // The storage is full, or this is a worker. The calls wait in memory for the next step.
    }
  }

  function leave(isEnding: boolean): void {
    ending = isEnding;
    leaveNote(reporting);
  }

  /** Keeps observations through a kill. A step could not, since its time must not depend on them. */
  function leaveNoteSoon(): void {
    if (noteIsPlanned || !background) return;
    noteIsPlanned = true;
    const leaveBetweenSteps = () =>
      inOrder(async () => {
        noteIsPlanned = false;
        leaveNote();
      });
    // Only Node has `unref`, which lets the program end first.
    setTimeout(leaveBetweenSteps, 1000).unref?.();
  }

  void inOrder(async () => {
    if (fault || offInCI) return;
    const { consent } = app;
    const allowed = consent && consent !== "off" && !host.doNotTrack();
    if (allowed || (consent === "off" && (await host.read("consent")))) {
      await host.lock(() => writeConsent(host, consent));
    }
    await loadConsent();
  }).catch((error) => {
    fault = storageFault(error);
  });
  const stop = host.start({ work, leave, linger });
  work();

  return {
    async report(metric: string, value: Value, by?: Partial<Dimensions>) {
      const call: Call = { ...record(value, by as Dimensions), metric, at: host.now() };
      let result: number | Problem = closed ? "closed" : "no_consent";
      const valid = /^\w[\w-]{0,63}$/.test(metric);
      if (valid && !app.observed[metric]) reporting.add(call);
      if (ending && !closed) leaveNote(reporting);
      const s = await step(async (current) => {
        const dated = { ...call, at: current.now };
        if (!valid) result = "unknown_metric";
        else if (app.observed[metric]) result = `not_allowed: ${metric} is observed`;
        else result = current.consent === "on" ? addReport(current, dated) : keepLocally(current, dated);
        if (current.consent === "on" && typeof result === "number") await submitDue(current);
      });
      reporting.delete(call);
      const entry = statusOf(s).records.find(({ id }) => id === result);
      if (entry) deliver(s);
      const cause = (s.consent === "off" && s.notReady) || (result as Problem);
      return entry ?? { id: 0, metric, at: s.now, outcome: "refused", cause };
    },

    observe(metric: string, value: Value, by?: Partial<Dimensions>) {
      const rule = app.observed[metric];
      if (!rule && mistakes.size < 10) mistakes.add(`not_allowed: ${metric} is not in the option observed`);
      if (!rule || closed) return;
      const at = host.now();
      // Windows begin on whole seconds, so the observations of one second can be combined.
      let call = calls.findLast((earlier) => earlier.metric === metric);
      if (!call || Math.floor(call.at / 1000) !== Math.floor(at / 1000)) {
        call = { metric, rule, at };
        calls.push(call);
      }
      combine(rule, call, record(value, by as Dimensions));
      if (ending) leaveNote();
      else leaveNoteSoon();
    },

    async setConsent(consent) {
      if (!/^(off|local|on)$/.test(consent)) return "not_allowed: use off, local or on";
      recording = false;
      if (consent !== "on") stopNetwork();
      const problem = await storeConsent(consent, consent);
      work();
      return problem;
    },

    flush: () => keepAlive(contactEdge(neededTasks)),
    refresh: () => keepAlive(contactEdge(() => [true, false], true)),

    async status() {
      const status = statusOf(await step());
      status.problems.push(...mistakes);
      return status;
    },

    async close() {
      if (closed) return;
      await linger();
      closed = true;
      leaveNote(reporting);
      stop();
      stopNetwork();
    },
  };
}
