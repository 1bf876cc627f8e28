import assert from "node:assert/strict";
import { createHash, generateKeyPairSync, sign } from "node:crypto";
import { test } from "node:test";
import { deflateRawSync } from "node:zlib";
import { compile } from "../dist/definition.js";
import { openManifest } from "../dist/manifest.js";
import { newMemo } from "../dist/mechanisms.js";
import { payloadOf } from "../dist/report.js";

const enumOf = (values, privacy) => ({
  format: 1,
  name: "entry",
  type: "enum",
  values,
  closed: true,
  window_seconds: 60,
  late_seconds: 60,
  privacy: { mechanism: "grr", epsilon: 1, values: values.length, ...privacy },
});

test("a value that has no cell keeps one memoized answer, as any other does", async () => {
  const version = await compile(enumOf([..."abcdefgh"], { mechanism: "l-grr", epsilon_inf: 2 }), "");
  const memo = newMemo();
  for (let i = 0; i < 50; i++) await payloadOf(version, { text: "unlisted" }, {}, memo);
  assert.equal(Object.keys(memo.answers).length, 1);
});

test("a fingerprint covers the entry's own bytes, whatever its text and spacing", async () => {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const signer = `ed25519:${Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url").toString("hex")}`;
  const pieces = ["{", "}", '"', "\\", '"entry":', "é", "😀", "<", "\n", "\u2028"];
  let seed = 1;
  const below = (n) => {
    seed = (seed * 48271) % 2147483647;
    return seed % n;
  };
  const text = () => Array.from({ length: below(6) }, () => pieces[below(pieces.length)]).join("");
  for (let round = 0; round < 100; round++) {
    const values = Array.from({ length: 2 + below(1500) }, text);
    const entry = JSON.stringify(enumOf(values), null, below(3));
    const body = deflateRawSync(`{"serial":1,"issued":"2027-01-01T00:00:00Z","expires":"2027-02-01T00:00:00Z",
      "reviews":{"entry":{"purpose":${JSON.stringify(text())},"expires":"2027-01-15"}},
      "versions":[{"offered":true,"entry" : ${entry}}]}`);
    const signature = sign(null, Buffer.concat([Buffer.from("hushgram manifest v1\0"), body]), privateKey);
    const { versions, expiries } = await openManifest(Buffer.concat([Buffer.of(1), signature, body]), signer);
    const digest = createHash("sha256").update(`hushgram definition v1\0${entry}`).digest("hex");
    assert.deepEqual([versions[0].version.fingerprint, versions[0].version.values], [digest.slice(0, 24), values]);
    assert.equal(expiries.get("entry"), "2027-01-15");
  }
});
