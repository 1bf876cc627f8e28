// A project with the real `hushgram serve`, and an app outside the checkout that has installed the packed package.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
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

export async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await promisify(server.close.bind(server))();
  return `127.0.0.1:${port}`;
}

export async function startProject(metrics, caps, more = {}) {
  const dir = mkdtempSync(join(tmpdir(), "hushgram-js-"));
  const env = { ...process.env, CI: "", DO_NOT_TRACK: "" };
  const run = async (program, args, options) =>
    (await promisify(execFile)(program, args, { cwd: dir, env, maxBuffer: 64 << 20, ...options })).stdout;
  const hushgram = (...args) => run(join(dir, "hushgram"), args);
  const write = (name, content) => writeFileSync(join(dir, name), content);
  const read = (name) => readFileSync(join(dir, name), "utf8");

  const settings = { metrics, caps, page_listen: "off", health_listen: "127.0.0.1:0", ...more };
  for (const listener of ["edge", "core", "http"]) settings[`${listener}_listen`] = await freeAddress();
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
  const serve = spawn(join(dir, "hushgram"), ["serve"], { cwd: dir, env, stdio: "ignore" });
  const options = {
    url: `http://${settings.http_listen}`,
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
    run,
    hushgram,
    write,
    /** Runs a program that starts with `open` and `options` at hand. */
    node(code, more) {
      const prelude = `import { open } from "hushgram"; const options = ${JSON.stringify({ ...options, ...more })};`;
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
