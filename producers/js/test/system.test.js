// The installed package, in Node and in real browsers, against `hushgram serve`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { gzipSync } from "node:zlib";
import { openIn, skipWithout, startBrowser } from "./browsers.js";
import { avoidMidnight, eventually, LONG_WINDOW, PACKAGE, ROOT, startProject } from "./project.js";

const numbered = (count) => Array.from({ length: count }, (_, i) => `value-${i}`);

/** Each type, with the value that every device of the fleet holds and its name in the result. */
const FLEET = [
  { metric: { name: "on", type: "boolean" }, value: true, label: "true" },
  { metric: { name: "large", values: numbered(10_000) }, value: "value-1234", label: "value-1234" },
  { metric: { name: "load", buckets: { edges: [0, 10, 100] } }, value: 12.5, label: "[10, 100)" },
  { metric: { name: "site", type: "string", candidates: ["café", "tea"] }, value: "café", label: "café" },
  { metric: { name: "flags", type: "set", values: numbered(20), max_flags: 2 }, value: ["value-3"], label: "value-3" },
  { metric: { name: "hours", type: "mean", min: 0, max: 40 }, value: 30 },
];
const BOOLEANS = ["first_run", "processes", "tabs", "opted_out", "closing", "worker", "other"];
const METRICS = [
  ...FLEET.map(({ metric }) => metric),
  ...BOOLEANS.map((name) => ({ name, type: "boolean" })),
  { name: "activity", values: ["walking", "running"] },
  { name: "activity_in_page", values: ["walking", "running"] },
  { name: "large_alone", values: numbered(10_000) },
].map((metric) => ({ epsilon: 6, min_batch: 1, window: LONG_WINDOW, ...metric }));

const needsChromium = { skip: skipWithout("chromium") };
let project;
let chromium;

before(async () => {
  [project, chromium] = await Promise.all([
    startProject(METRICS, { daily: 1000 }),
    needsChromium.skip ? undefined : startBrowser("chromium"),
  ]);
});
after(() => Promise.all([project?.stop(), chromium?.stop()]));

const reportsOf = async (metric) => (await project.result(metric)).reports;
const all = (count, work) => Promise.all(Array.from({ length: count }, (_, i) => work(i)));

test("the page in the docs reports", needsChromium, async (t) => {
  const [, example] = readFileSync(join(ROOT, "docs/javascript.md"), "utf8").match(/```html\n(.*?)```/s);
  const page = example
    .replace('"http://127.0.0.1:8470"', `"${project.options.url}", allowCI: true`)
    .replace('"activity"', '"activity_in_page"');
  const inProject = (path) => readFileSync(join(project.dir, path));
  const files = {
    "/": ["text/html", page],
    "/hushgram.min.js": ["text/javascript", inProject("node_modules/hushgram/dist/hushgram.min.js")],
    "/device/device.token": ["text/plain", inProject("device/device.token")],
    "/device/signer.pub": ["text/plain", inProject("device/signer.pub")],
  };
  const site = createServer((request, response) => {
    const [type, body] = files[request.url] ?? ["text/plain", ""];
    response.setHeader("Content-Type", type).end(body);
  }).listen(0, "127.0.0.1");
  t.after(() => site.close().closeAllConnections());
  await once(site, "listening");

  const tab = await chromium.newTab();
  await tab.goto(`http://127.0.0.1:${site.address().port}/`);
  await eventually(() => tab.evaluate('document.querySelector("button").onclick !== null'));
  const isReport = (response) => response.request().method() === "POST" && response.status() === 204;
  await Promise.all([tab.waitForResponse(isReport, { timeout: 120_000 }), tab.click("button")]);
  await tab.close();
  assert.equal(await reportsOf("activity_in_page"), 1);
});

test("the Node program in the docs reports", async () => {
  const [, example] = readFileSync(join(ROOT, "docs/javascript.md"), "utf8").match(/```js\n(.*?)```/s);
  assert.ok(example.trim().split("\n").length <= 10);
  // The default wait for the edge is too short for a machine that is busy with other tests.
  const patient = example.replace("open({", "open({ linger: 60_000,");
  project.write("first.js", patient.replace("http://127.0.0.1:8470", project.options.url));
  await project.run("node", ["first.js"]);
  assert.equal(await reportsOf("activity"), 1);
});

test("a misspelt metric or value fails in tsc", async () => {
  await project.hushgram("generate", "typescript", "metrics.ts");
  project.write(
    "app.ts",
    `import { open } from "hushgram";
    import { type Metrics, pin } from "./metrics.js";
    const device = open<Metrics>({ url: "", token: "", signer: "", pin, observed: { on: "any" } });
    device.report("activity", "walking");
    device.observe("flags", ["value-1"]);
    device.report("activty", "walking");
    device.report("activity", "wlking");
    device.report("load", "12");
    device.report("on", true, { os: "linux" });
    open<Metrics>({ url: "", token: "", signer: "", observed: { no: "any" } });`,
  );
  const tsc = project.run(join(PACKAGE, "node_modules/.bin/tsc"), [
    "--strict",
    "--noEmit",
    "--module",
    "nodenext",
    "app.ts",
  ]);
  const { stdout } = await tsc.catch((error) => error);
  const places = [...stdout.matchAll(/^(\S+)\((\d+),/gm)].map(([, file, line]) => `${file}:${line}`);
  assert.deepEqual(places, ["app.ts:6", "app.ts:7", "app.ts:8", "app.ts:9", "app.ts:10"], stdout);
});

test("each of 100 first runs that exit at once reports", async () => {
  await all(4, async (lane) => {
    for (let i = 0; i < 25; i++)
      await project.node('open(options).report("first_run", true)', { dir: `first-${lane}-${i}` });
  });
  assert.equal(await reportsOf("first_run"), 100);
});

test("processes that share a folder give one report, even after one died with the lock", async () => {
  mkdirSync(join(project.dir, "shared/js-lock/1_0_dead"), { recursive: true });
  const code = 'const device = open(options); await device.report("processes", true); await device.flush()';
  await all(6, () => project.node(code, { dir: "shared" }));
  assert.equal(await reportsOf("processes"), 1);
});

test("observations outlast process.exit, even those of an exit handler", async () => {
  const options = { dir: "exits", observed: { load: "sum" } };
  const observe = `const device = open(options);
    process.on("exit", () => device.observe("load", 1));
    await device.status();
    device.observe("load", 2);
    process.exit()`;
  await avoidMidnight(); // Until a device has the manifest, it keeps the values of each day apart.
  await project.node(observe, options);
  await project.node(observe, options);
  assert.equal(await project.node("console.log((await open(options).status()).records[0].value)", options), "6\n");
});

test("observations outlast a kill, in their order", async () => {
  const options = { dir: "killed", observed: { load: "latest" } };
  const code = `import { readdirSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    const notes = () => readdirSync("killed").filter((name) => name.startsWith("note-")).length;
    // Without the regular steps, only a note can store a value.
    globalThis.setInterval = () => setTimeout(() => {}, 2 ** 30);
    const device = open(options);
    await device.refresh();
    await device.flush();
    for (const value of [1, 2, 3]) {
      device.observe("load", value);
      while (notes() < value) await sleep(10);
    }
    process.kill(process.pid, "SIGKILL");`;
  await assert.rejects(project.node(code, options), { signal: "SIGKILL" });
  assert.equal(await project.node("console.log((await open(options).status()).records[0].value)", options), "3\n");
});

test("without consent, valid options or its state, a device sends nothing and says why", async () => {
  const report = async (options) =>
    project.node('console.log((await open(options).report("other", true)).cause)', options);
  assert.match(await report({ dir: "never", consent: undefined }), /^no_consent/);
  assert.match(await report({ dir: "never", url: "http://edge.test" }), /option url/);
  assert.match(await report({ dir: "never", signer: "ed25519:12" }), /option signer/);
  assert.ok(!existsSync(join(project.dir, "never")));
  assert.match(await report({}), /^storage.*option dir/);
  await project.node("open(options)", { dir: "damaged" });
  project.write("damaged/js-state", "{");
  assert.match(await report({ dir: "damaged" }), /^storage/);
  rmSync(join(project.dir, "damaged/js-state"));
  assert.match(await report({ dir: "damaged" }), /^storage.*missing/);
});

test("a silent edge does not keep a program running, and hears the usual headers", async (t) => {
  const heard = [];
  const edge = createServer((request) => {
    heard.push(request.headers);
    project.write("heard", "");
  }).listen(0, "127.0.0.1");
  t.after(() => edge.close().closeAllConnections());
  await once(edge, "listening");
  const code = `import { existsSync } from "node:fs";
    open(options).report("other", true);
    const waiting = setInterval(() => existsSync("heard") && clearInterval(waiting), 10);`;
  await project.node(code, { dir: "silent", url: `http://127.0.0.1:${edge.address().port}`, linger: undefined });
  // Had the program waited for its request to time out, that failure would be on record.
  const state = JSON.parse(readFileSync(join(project.dir, "silent/js-state")));
  assert.deepEqual([state.linger.failures, state.fetch.failures], [1, 0]);
  assert.deepEqual(Object.keys(heard[0]).sort(), ["accept", "authorization", "connection", "host", "user-agent"]);
  assert.equal(heard[0]["user-agent"], "hushgram");
});

test("a mixed fleet gives exact counts and right estimates", {
  skip: skipWithout("chromium", "firefox-esr", "python3"),
}, async (t) => {
  const each = 12;
  const values = FLEET.map(({ metric, value }) => [metric.name, value]);
  const play = async (open, options, values, each) => {
    for (let i = 0; i < each; i++) {
      const device = open({ ...options, dir: `fleet-${i}`, allowCI: true });
      for (const [metric, value] of values) device.report(metric, value);
      const problem = await device.flush();
      if (problem) throw new Error(problem);
      await device.close();
    }
  };
  const call = (open) => `(${play})(${open}, ...${JSON.stringify([project.options, values, each])})`;
  const inBrowser = async (browser) =>
    (await browser.newTab()).evaluate(`import("/hushgram.js").then((m) => ${call("m.open")})`);
  const python = `
import hushgram, json, sys
options, values, each = json.loads(sys.argv[1])
for i in range(each):
    device = hushgram.Device(dir=f"python-{i}", program="./hushgram-device", **options)
    for metric, value in values:
        device.report(metric, value)
    assert device.flush(60)`;
  const firefox = await startBrowser("firefox-esr");
  t.after(firefox.stop);
  await Promise.all([
    inBrowser(chromium),
    inBrowser(firefox),
    project.node(`await ${call("open")}`),
    project.run("python3", ["-c", python, JSON.stringify([project.options, values, 3])], {
      env: { ...project.env, PYTHONPATH: join(ROOT, "producers/python/src") },
    }),
    all(values.length, (i) => project.hushgram("send", values[i][0], String(values[i][1]), "--new-device")),
  ]);

  const devices = 3 * each + 3 + 1;
  await all(FLEET.length, async (i) => {
    const { metric, value, label } = FLEET[i];
    const result = await project.result(metric.name);
    const { low, high } = label ? result.values.find((v) => v.value === label) : result.summary.mean;
    const truth = label ? devices : value;
    t.diagnostic(`${metric.name} by ${result.mechanism}: ${low} to ${high}, for ${truth}`);
    assert.deepEqual([result.reports, result.rejected], [devices, undefined]);
    // The noise of 40 reports is far from normal. By their binomial tails, a miss of two widths needs at
    // least 5 false booleans or at most 4 true answers of the large dictionary, each under 1e-7 by chance.
    assert.ok(Math.abs((low + high) / 2 - truth) <= 2 * (high - low));
  });
});

test("twenty tabs give one report, and an opt-out in one stops the others", needsChromium, async () => {
  const tabs = [];
  while (tabs.length < 20) tabs.push(await chromium.newTab());
  const inAll = (code) => Promise.all(tabs.map((tab) => tab.evaluate(code)));
  await Promise.all(tabs.map((tab) => openIn(tab, project.options)));
  const entries = await inAll('device.report("tabs", true)');
  await inAll("device.flush()");
  assert.equal(entries.filter(({ outcome }) => outcome !== "refused").length, 1);
  assert.equal(await reportsOf("tabs"), 1);

  await tabs[0].evaluate('device.setConsent("off")');
  for (const { cause } of await inAll('device.report("opted_out", true)')) assert.equal(cause, "no_consent");
  await Promise.all(tabs.map((tab) => tab.close()));
});

test("what a page records as it closes counts on the next visit", needsChromium, async () => {
  const options = { ...project.options, dir: "closing", observed: { load: "sum" } };
  const tab = await chromium.newTab();
  // A tab that is hidden already gets no such event as it closes.
  await tab.evaluate('addEventListener("visibilitychange", (event) => event.stopImmediatePropagation())');
  await openIn(tab, options);
  await tab.evaluate(`device.refresh().then(() => addEventListener("pagehide", () => {
    device.observe("load", 5);
    device.report("closing", true);
  }))`);
  await tab.reload();
  await openIn(tab, options);
  assert.equal(await tab.evaluate("device.flush()"), undefined);
  const { records } = await tab.evaluate("device.status()");
  assert.equal(records.find(({ metric }) => metric === "load").value, "5");
  assert.equal(await reportsOf("closing"), 1);
});

test("a worker reports", needsChromium, async () => {
  const code = `import { open } from "${chromium.url}hushgram.js";
    const device = open(${JSON.stringify({ ...project.options, dir: "worker" })});
    device.report("worker", true);
    postMessage(await device.flush());`;
  const problem = await (await chromium.newTab()).evaluate((source) => {
    const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
    return new Promise((resolve) => worker.addEventListener("message", ({ data }) => resolve(data)));
  }, code);
  assert.equal(problem, undefined);
  assert.equal(await reportsOf("worker"), 1);
});

test(
  "a browser with Global Privacy Control, without storage or under automation sends nothing",
  needsChromium,
  async () => {
    const cases = [
      ["navigator.globalPrivacyControl = true", {}, /^no_consent/],
      ["indexedDB.open = () => { throw new DOMException('blocked', 'SecurityError') }", {}, /^storage/],
      ["", { allowCI: false }, /^no_consent/],
    ];
    for (const [setUp, options, cause] of cases) {
      const tab = await chromium.newTab();
      const requests = [];
      tab.on("request", (request) => requests.push(request.url()));
      await tab.evaluate(setUp);
      await openIn(tab, { ...project.options, dir: "silent", ...options });
      assert.match(
        await tab.evaluate('device.report("other", true).then((e) => device.flush().then(() => e.cause))'),
        cause,
      );
      assert.ok(!requests.some((url) => url.startsWith(project.options.url)));
      const problems = await tab.evaluate("device.status().then((status) => status.problems.join())");
      assert.equal(problems.includes("allowCI"), options.allowCI === false);
    }
  },
);

test("a private window of Firefox sends nothing", { skip: skipWithout("firefox-esr") }, async (t) => {
  const firefox = await startBrowser("firefox-esr", { "browser.privatebrowsing.autostart": true });
  t.after(firefox.stop);
  const tab = await firefox.newTab();
  await openIn(tab, project.options);
  assert.match((await tab.evaluate('device.report("other", true)')).cause, /^storage.*private window/);
  assert.deepEqual(await tab.evaluate("indexedDB.databases()"), []);
});

test("no task takes the main thread for 5 ms with a dictionary of 10,000 values", needsChromium, async (t) => {
  // Other work on the machine slows even a thread's own clock, so one quiet run in fifty is enough.
  let longest = Infinity;
  for (let attempt = 0; attempt < 50 && longest >= 5; attempt++) {
    const tab = await chromium.newTab();
    await tab.tracing.start({ categories: ["devtools.timeline", "disabled-by-default-devtools.timeline"] });
    await openIn(tab, { ...project.options, dir: `timed-${attempt}` });
    await tab.evaluate('device.report("large_alone", "value-9999")');
    assert.equal(await tab.evaluate("device.flush()"), undefined);
    const { traceEvents } = JSON.parse(Buffer.from(await tab.tracing.stop()));
    const { pid, tid } = traceEvents.find(
      (e) => e.name === "ResourceSendRequest" && e.args.data.url.endsWith("/v1/reports"),
    );
    const tasks = traceEvents.filter((e) => e.name === "RunTask" && e.pid === pid && e.tid === tid);
    assert.ok(tasks.some((e) => e.tdur > 0));
    longest = Math.max(...tasks.map((e) => e.tdur ?? 0)) / 1000;
    t.diagnostic(`the longest task took ${longest} ms of CPU`);
    await tab.close();
  }
  assert.ok(longest < 5);
});

test("the bundle keeps to the size in the docs", (t) => {
  const size = gzipSync(readFileSync(join(PACKAGE, "dist/hushgram.min.js")), { level: 9 }).length;
  t.diagnostic(`${size} bytes`);
  assert.ok(size <= 18_000);
});
