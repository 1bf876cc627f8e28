// A project with the real `hushgram serve`, and an app outside the checkout that has installed the packed package.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
export const ROOT = join(PACKAGE, "../..");

export async function eventually(condition) {
  const deadline = performance.now() + 60_000;
  for (;;) {
    const result = await condition();
    if (result) return result;
    assert.ok(performance.now() < deadline, `${condition} never held`);
    await sleep(50);
  }
}

const DAY = 86_400_000;
const timeLeft = (window) => window - (Date.now() % window);

/** A window that will not end while the tests run. */
export const LONG_WINDOW = timeLeft(366 * DAY) > DAY ? "366d" : "359d";

/** Lets midnight UTC pass if it is near, for a test that must run within one day. */
export async function avoidMidnight() {
  while (timeLeft(DAY) < 60_000) await sleep(100);
}

/** Waits until `serve` has started, and returns the URL of each of its listeners. */
async function listenersOf(serve) {
  let log = "";
  serve.stderr.setEncoding("utf8").on("data", (text) => {
    log += text;
  });
  await eventually(() => log.includes('"started"') || serve.exitCode !== null);
  assert.equal(serve.exitCode, null, log);
  const lines = log.matchAll(/"url":"([^"]+)".*"(\w+) is listening"/g);
  return Object.fromEntries([...lines].map(([, url, listener]) => [listener, url]));
}

export async function startProject(metrics, caps, more = {}) {
  const dir = mkdtempSync(join(tmpdir(), "hushgram-js-"));
  const env = { ...process.env, CI: "", DO_NOT_TRACK: "" };
  const run = async (program, args, options) =>
    (await promisify(execFile)(program, args, { cwd: dir, env, maxBuffer: 64 << 20, ...options })).stdout;
  const hushgram = (...args) => run(join(dir, "hushgram"), args);
  const write = (name, content) => writeFileSync(join(dir, name), content);
  const read = (name) => readFileSync(join(dir, name), "utf8");

  // The server picks its own ports, since a port that the test found free could be taken by then.
  const settings = { metrics, caps, page_listen: "off", ...more };
  for (const listener of ["edge", "core", "http", "health"]) settings[`${listener}_listen`] = "127.0.0.1:0";
  write("hushgram.yaml", JSON.stringify(settings));
  write("package.json", '{"type": "module"}');
  const install = ["install", "--install-links", "--ignore-scripts", "--offline", "--no-audit"];
  await Promise.all([
    run("go", ["build", "-buildvcs=false", "-o", dir, "./cmd/hushgram", "./cmd/hushgram-device"], { cwd: ROOT }),
    run("npm", ["pack", "--ignore-scripts", PACKAGE]).then(() =>
      run("npm", [...install, "./hushgram-0.0.0.tgz", join(PACKAGE, "node_modules/hpke")]),
    ),
  ]);
  await hushgram("init");
  const serve = spawn(join(dir, "hushgram"), ["serve"], { cwd: dir, env, stdio: ["ignore", "ignore", "pipe"] });
  const urls = await listenersOf(serve);
  Object.assign(env, { HUSHGRAM_EDGE_URL: urls.edge, HUSHGRAM_CORE_URL: urls.core });
  const options = {
    url: urls.http,
    token: read("device/device.token").trim(),
    signer: read("device/signer.pub").trim(),
    consent: "on",
    caps,
  };
  const headers = { Authorization: `Bearer ${options.token}` };
  await eventually(async () => (await fetch(`${options.url}/v1/manifest`, { headers }).catch(() => {}))?.ok);

  return {
    dir,
    env,
    options,
    urls,
    run,
    hushgram,
    write,
    /** Runs a program that starts with `open` and `options` at hand. It waits long for the edge, as a busy machine needs. */
    node(code, more) {
      const given = JSON.stringify({ ...options, linger: 60_000, ...more });
      const prelude = `import { open } from "hushgram"; const options = ${given};`;
      return run("node", ["--input-type=module", "-e", prelude + code]);
    },
    /** Ends a metric's window, and returns its result. */
    result: async (metric) => JSON.parse(await hushgram("close", metric, "--format", "json")),
    async stop() {
      serve.kill();
      await once(serve, "exit");
      rmSync(dir, { recursive: true });
    },
  };
}
