// Checks the vectors that producers/testdata/README.md describes.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as HPKE from "hpke";
import { concat, fromHex, toHex, utf8 } from "../dist/bytes.js";
import { windowOf } from "../dist/definition.js";
import { openManifest } from "../dist/manifest.js";
import { newMemo } from "../dist/mechanisms.js";
import { payloadOf, seal } from "../dist/report.js";

const file = JSON.parse(readFileSync(new URL("../../testdata/vectors.json", import.meta.url), "utf8"));

/** By Bernstein's inequality, one such check fails by chance less than once in 1e11 runs. */
function expectCount(what, count, samples, p) {
  const logOdds = 26;
  const tolerance = Math.sqrt(2 * samples * p * (1 - p) * logOdds) + logOdds;
  assert.ok(Math.abs(count - samples * p) <= tolerance, `${what} came ${count} times, want about ${samples * p}`);
}

async function count(samples, draw) {
  const counts = new Map();
  for (let done = 0; done < samples; done += 500) {
    for (const payload of (await Promise.all(Array.from({ length: 500 }, draw))).map(toHex)) {
      counts.set(payload, (counts.get(payload) ?? 0) + 1);
    }
  }
  return counts;
}

async function unseal(report) {
  const suite = new HPKE.CipherSuite(HPKE.KEM_DHKEM_X25519_HKDF_SHA256, HPKE.KDF_HKDF_SHA256, HPKE.AEAD_AES_128_GCM);
  const key = await suite.DeserializePrivateKey(fromHex(file.private_key), true);
  const info = concat(utf8("application/vnd.hushgram.report\0"), report.slice(18, 25));
  return toHex(await suite.Open(key, report.slice(25, 57), report.slice(57), { info, aad: report.slice(0, 18) }));
}

for (const vector of file.vectors) {
  test(vector.name, async () => {
    const manifest = await openManifest(fromHex(vector.manifest), file.signer).catch(() => undefined);
    const version = manifest?.versions[0]?.version;
    assert.equal(!version, !!vector.refused);
    if (!version) return;
    assert.equal(version.fingerprint, vector.fingerprint);

    const likely = vector.likely.split(" ");
    const window = windowOf(version, Date.parse(file.time)).number;
    const sealed = await seal(version, window, manifest.keys[0], fromHex(likely[0]));
    assert.equal(toHex(sealed.slice(0, 25)), vector.report.slice(0, 50));
    assert.deepEqual([await unseal(sealed), await unseal(fromHex(vector.report))], [likely[0], likely[0]]);

    // With this share, the worst likelihood ratio of the distribution below is exactly e^ε.
    const { epsilon, epsilon_inf: longTerm } = version.privacy;
    assert.ok(Math.abs(version.mechanism.share / vector.share - 1) < 2 ** -45);
    const signal = (e) => 1 - 1 / (1 + Math.expm1(e) * vector.share);
    const uniform = (1 - signal(epsilon)) / vector.outputs;
    const favoured = uniform + signal(epsilon) / likely.length;
    const draw = (memo) => payloadOf(version, { text: vector.value, by: vector.by }, vector.by ?? {}, memo);
    const samples = longTerm || version.type === "string" ? 5000 : 10_000;
    const counts = await count(samples, () => draw(newMemo()));
    assert.ok(counts.size <= vector.outputs);
    for (const payload of new Set([...likely, ...counts.keys()])) {
      expectCount(payload, counts.get(payload) ?? 0, samples, likely.includes(payload) ? favoured : uniform);
    }
    const hits = likely.reduce((total, payload) => total + (counts.get(payload) ?? 0), 0);
    expectCount("a likely payload", hits, samples, favoured * likely.length);
    if (!longTerm) return;

    const memo = newMemo();
    await draw(memo);
    const [answer] = Object.values(memo.answers);
    const repeats = [...(await count(2000, () => draw(memo)))].find(([payload]) => payload.endsWith(answer))[1];
    const kept = signal(epsilon) / signal(longTerm);
    // A device keeps one of loloha's hash functions, and so has few outputs.
    const ownOutputs = version.privacy.mechanism === "loloha" ? version.privacy.hash_range : vector.outputs;
    assert.deepEqual(Object.values(memo.answers), [answer]);
    expectCount("the memoized answer", repeats, 2000, kept + (1 - kept) / ownOutputs);
  });
}
