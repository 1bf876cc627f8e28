// Plays the scenarios that producers/testdata/scenarios/README.md describes.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { openDevice } from "../dist/device.js";
import { splitReports, startCollector } from "./collector.js";

const FOLDER = new URL("../../testdata/scenarios/", import.meta.url);
const DAY = 86_400_000;
const START = Date.parse("2027-03-01T12:00:00Z");
const collector = startCollector();

const page = (status) => ({ status, body: "<h1>Not the edge</h1>" });
const refusal = (reason, retry) => ({ status: 400, json: { error: { code: 400 }, reason, retry }, own: true });
const EDGES = {
  up: undefined,
  down: page(502),
  stores_and_fails: { ...page(502), stores: true },
  rejects: refusal("closed", false),
  postpones: refusal("unknown_key", true),
  proxy_400: page(400),
  proxy_413: page(413),
  proxy_json: { status: 400, body: '{"error":{"code":400},"reason":"policy","time":1}' },
  portal: page(200),
};

function known(table, name) {
  assert.ok(name in table, `the scenario uses the unknown name ${name}`);
  return table[name];
}

function duration(text) {
  const parts = [...text.matchAll(/([\d.]+)([hms])/g)].map(([, n, unit]) => n * { h: 3600e3, m: 60e3, s: 1e3 }[unit]);
  assert.ok(parts.length, `${text} is not a duration`);
  return (text.startsWith("-") ? -1 : 1) * parts.reduce((a, b) => a + b);
}

function argumentsOf({ text, bool, number, flags, written, by = [], ...unknown } = {}) {
  assert.deepEqual(unknown, {});
  const [plain, ...pairs] = written?.split(";") ?? [];
  const dimensions = [...by, ...pairs.map((pair) => pair.split("=").map((word) => word.trim()))];
  return [
    text ?? bool ?? flags ?? plain ?? (number === undefined ? undefined : Number(number)),
    Object.fromEntries(dimensions),
  ];
}

class World {
  time = START;
  clockError = 0;
  edgeClockError = 0;
  variables = {};
  records = new Map();
  notes = [];
  devices = {};
  receipts = {};
  reports = [];
  requests = 0;
  options = { url: "https://edge.test", token: "token", consent: "on", linger: 0 };

  async publish(request) {
    const { signer, manifest } = await collector({ ...request, time: Math.floor(this.time / 1000) });
    this.options.signer = signer;
    this.manifest = Buffer.from(manifest, "hex");
    this.firstManifest ??= this.manifest;
  }

  setOptions(given = {}) {
    const same = (name) => (value) => ({ [name]: value });
    const conversions = {
      consent: (consent) => ({ consent: consent || undefined }),
      bundled: (bundled) => ({ manifest: bundled ? new Uint8Array(this.firstManifest) : undefined }),
      caps: (caps) => ({ caps: Object.fromEntries(Object.entries(caps).map(([name, cap]) => [name, Number(cap)])) }),
      linger: (linger) => ({ linger: duration(linger) }),
      first_use: (time) => ({ firstUse: new Date(time) }),
      allow_ci: same("allowCI"),
      public_dimensions: same("publicDimensions"),
      usage_metrics: same("usageMetrics"),
      ...Object.fromEntries(["pin", "observed", "longitudinal", "outbox"].map((name) => [name, same(name)])),
    };
    for (const [name, value] of Object.entries(given)) Object.assign(this.options, known(conversions, name)(value));
  }

  answer(body) {
    this.requests++;
    const { status = body ? 204 : 200, own = !this.edge, stores = !this.edge, json, ...rest } = this.edge ?? {};
    const edgeTime = Math.floor((this.time + this.edgeClockError) / 60e3) * 60e3;
    const date = own ? edgeTime : this.time + 20 * DAY;
    if (body && stores) this.reports.push(...splitReports(body));
    const content = json ? JSON.stringify({ ...json, time: edgeTime / 1000 }) : (rest.body ?? this.manifest);
    const header = (name) => (name === "date" && date ? new Date(date).toUTCString() : undefined);
    return { status, header, body: new Uint8Array(Buffer.from(content)) };
  }

  async open({ process = "", options }) {
    this.setOptions(options);
    const isSet = (name) => this.variables[name] === "true" || this.variables[name] === "1";
    let hooks;
    const host = {
      now: () => this.time + this.clockError,
      doNotTrack: () => isSet("DO_NOT_TRACK"),
      automated: isSet("CI"),
      read: async (name) => this.records.get(name),
      write: async (name, content) => this.records.set(name, content),
      lock: (work) => work(),
      leaveNote: (_name, text) => this.notes.push(text),
      takeNotes: async () => this.notes.splice(0),
      request: async (_url, _headers, body) => this.answer(body),
      start(given) {
        hooks = given;
        return () => {};
      },
    };
    this.devices[process] = { ...openDevice({ ...this.options }, host, false), hooks };
    await new Promise(setImmediate); // Opening waits only for storage, which is in memory here.
  }

  clockErrorOf(to) {
    return to === "right" ? 0 : to.includes("T") ? Date.parse(to) - this.time : duration(to);
  }

  /** Does one step, and returns its problem. */
  async do(step) {
    const { process = "", metric, to } = step;
    const device = this.devices[process];
    const set = (fields) => void Object.assign(this, fields);
    const actions = {
      open: () => this.open(step),
      run: async () => {
        await this.open(step);
        await this.play([...(step.steps ?? []), { do: "flush", process }, { do: "close", process }]);
      },
      report: async () => {
        const { id, cause } = await device.report(metric, ...argumentsOf(step.value));
        this.receipts[step.receipt] = { device, id };
        return id ? undefined : cause;
      },
      observe: () => device.observe(metric, ...argumentsOf(step.value)),
      flush: () => device.flush(),
      refresh: () => device.refresh(),
      close: () => device.close(),
      // Node calls this hook after an uncaught exception or process.exit, and a browser as a page closes.
      crash: () => device.hooks.leave(true),
      set_consent: () => device.setConsent(to),
      set_ci: () => set({ variables: { ...this.variables, CI: to } }),
      set_do_not_track: () => set({ variables: { ...this.variables, DO_NOT_TRACK: to } }),
      advance: () => set({ time: this.time + duration(step.by) }),
      set_time: () => set({ time: Date.parse(to) }),
      set_clock: () => set({ clockError: this.clockErrorOf(to) }),
      set_edge_clock: () => set({ edgeClockError: to === "none" ? NaN : this.clockErrorOf(to) }),
      set_edge: () => set({ edge: known(EDGES, to) }),
      publish: () => this.publish({ do: "publish", metrics: step.metrics }),
      renew: () => this.publish({ do: "renew" }),
      retire: () => this.publish({ do: "retire", version: step.version }),
      serve_first_manifest: () => set({ manifest: this.firstManifest }),
      lose_saved_manifest: () => void this.records.delete("manifest"),
      repeat: () => this.play(Array(step.times).fill(step.steps).flat()),
      expect: () => this.expect(step, device),
    };
    return known(actions, step.do)();
  }

  async play(steps) {
    for (const [i, step] of steps.entries()) {
      try {
        const problem = await this.do(step);
        const reason = step.error === "any" && problem ? "any" : problem?.split(":")[0];
        assert.equal(reason, step.error, `${step.do} gave ${problem}`);
        assert.ok(problem?.includes(step.mentions ?? "") ?? true, problem);
      } catch (error) {
        throw new Error(`step ${i + 1}: ${error.message}`, { cause: error });
      }
    }
  }

  async expect({ do: _do, note: _note, process: _process, receipt, ...expected }, device) {
    const opened = async () => {
      const all = [];
      for (const report of this.reports) all.push(await collector({ do: "open", report }));
      return all;
    };
    const record = async () => {
      const { device: owner, id } = this.receipts[receipt];
      return (await owner.status()).records.find((r) => r.id === id);
    };
    const only = (want, get) => Object.fromEntries(Object.keys(want).map((name) => [name, get(name)]));
    const fromStatus = (get) => async (want) => get(await device.status(), want);
    const stored = () =>
      [...this.notes, ...["state", "consent"].map((name) => Buffer.from(this.records.get(name) ?? ""))].join();
    // The order is that of the Go runner, since asking for the status takes a step.
    const readers = {
      reports: () => this.reports.length,
      distinct_reports: () => new Set(this.reports).size,
      distinct_lengths: () => new Set(this.reports.map((report) => report.length)).size,
      requests: () => {
        const { requests } = this;
        this.requests = 0;
        return requests;
      },
      last_version: async () => (await opened()).at(-1).version,
      days: async () => (await opened()).map(({ start }) => Math.floor((start * 1000) / DAY) - Math.floor(START / DAY)),
      cells: async () => (await opened()).map(({ cells }) => Math.min(...cells)),
      not_stored: (texts) => texts.filter((text) => !stored().includes(text)),
      outcome: async () => (await record()).outcome,
      cause: async () => (await record()).cause?.split(":")[0],
      consent: fromStatus((s) => s.consent),
      spent_today: fromStatus((s) => s.spentToday),
      records: fromStatus((s) => s.records.length),
      shown: fromStatus((s) => s.records.map((r) => r.value ?? "")),
      spending: fromStatus((s) =>
        Object.fromEntries(s.spending.map((m) => [m.metric, { reports: m.reports, epsilon: +m.epsilon.toFixed(9) }])),
      ),
      reports_of: fromStatus((s, want) => only(want, (name) => s.spending.find((m) => m.metric === name)?.reports)),
      drops: fromStatus((s, want) => only(want, (reason) => s.drops[reason] ?? 0)),
      problems: fromStatus((s, want) => want.filter((reason) => s.problems.some((p) => p.startsWith(reason)))),
      mentions: fromStatus((s, want) => (s.problems.join().includes(want) ? want : s.problems)),
    };
    for (const name of Object.keys(expected)) known(readers, name);
    for (const [name, read] of Object.entries(readers)) {
      if (name in expected) assert.deepEqual({ [name]: await read(expected[name]) }, { [name]: expected[name] });
    }
  }
}

for (const file of readdirSync(FOLDER).filter((name) => name.endsWith(".json"))) {
  for (const scenario of JSON.parse(readFileSync(new URL(file, FOLDER), "utf8"))) {
    const { name, metrics, options, steps } = scenario;
    const skip = /"(crowds|public_labels)":/.test(JSON.stringify(scenario)) && "this client reports no crowds";
    test(`${file}: ${name}`, { skip }, async () => {
      const world = new World();
      await world.publish({ do: "start", metrics, usage_metrics: options?.usage_metrics });
      world.setOptions({ bundled: true, ...options });
      await world.play(steps);
    });
  }
}
