// Passes, against the issuer of `hushgram serve` and a sign-in provider of the test's own.

import assert from "node:assert/strict";
import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { openManifest } from "../dist/manifest.js";
import { open } from "../dist/node.js";
import { passesFrom } from "../dist/passes.js";
import { avoidMidnight, eventually, startProject } from "./project.js";

async function startProvider(t) {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const server = createServer((_, response) => {
    // One document serves for both discovery and keys.
    const keys = [{ ...publicKey.export({ format: "jwk" }), kid: "1", alg: "RS256", use: "sig" }];
    response.setHeader("Content-Type", "application/json");
    response.end(
      JSON.stringify({ issuer: url, jwks_uri: url, id_token_signing_alg_values_supported: ["RS256"], keys }),
    );
  }).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  const signIn = (sub) => {
    const parts = [
      { alg: "RS256", kid: "1" },
      { iss: url, aud: "app", sub, exp: Math.floor(Date.now() / 1000) + 3600 },
    ];
    const text = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
    return `${text}.${sign("sha256", Buffer.from(text), privateKey).toString("base64url")}`;
  };
  return { url, signIn };
}

test("one account counts once, and a report waits for its pass", async (t) => {
  const provider = await startProvider(t);
  const metrics = ["a", "b"].map((name) => ({ name, type: "boolean", epsilon: 2, min_batch: 1, late: "1h" }));
  const settings = {
    issuer_listen: "127.0.0.1:0",
    signin_provider: provider.url,
    signin_audience: "app",
    pass_allowance: 1,
  };
  const project = await startProject(metrics, { daily: 16 }, settings);
  t.after(project.stop);
  const { url, token, signer } = project.options;
  await eventually(async () => {
    const response = await fetch(`${url}/v1/manifest`, { headers: { Authorization: `Bearer ${token}` } });
    return (await openManifest(new Uint8Array(await response.arrayBuffer()), signer)).passKeys;
  });

  async function report(dir, metric, signInToken) {
    const passes = signInToken && passesFrom(project.urls.issuer, signInToken);
    const device = open({ ...project.options, dir: join(project.dir, dir), allowCI: true, linger: 0, passes });
    await device.report(metric, true);
    let result;
    // Until it has read the passes that are spent, an edge that has just started asks for a retry.
    await eventually(async () => {
      await device.flush();
      const { outcome, cause } = (await device.status()).records.at(-1);
      result = `${outcome} ${cause ?? ""}`.trim();
      return result !== "queued edge: not_ready";
    });
    await device.close();
    return result;
  }
  const offline = () => Promise.reject(new Error("offline"));
  await avoidMidnight();
  assert.equal(await report("bare", "a"), "queued edge: pass_needed");
  assert.equal(await report("first", "a", offline), "queued no_pass: Error: offline");
  assert.equal(await report("first", "a", () => provider.signIn("one")), "acknowledged");
  assert.equal(await report("first", "b", offline), "acknowledged");
  assert.match(await report("second", "a", () => provider.signIn("one")), /^dropped rejected.*used up/);
  assert.equal(await report("third", "a", () => provider.signIn("two")), "acknowledged");
  assert.equal((await project.result("a")).reports, 2);
});
