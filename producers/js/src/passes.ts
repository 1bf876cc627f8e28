// Passes, as docs/passes.md defines them. This is a separate entry point, so that other apps do not ship blind RSA.

import { RSABSSA } from "@cloudflare/blindrsa-ts";
import { type Bytes, concat, fromBase64, fromHex, fromUtf8, sha256, toHex, utf8 } from "./bytes.js";
import type { Edge, Passes, Prepared } from "./edge.js";
import { dayOf, type Problem } from "./machine/state.js";
import { isSafeURL } from "./options.js";
import { writeJSON } from "./store.js";

const TOKEN_TYPE = [0, 2];
const SPENT: Problem = "rejected: the account's passes are used up";

/** One day's request, in hexadecimal. It is stored before it is sent, so a lost answer costs no pass. */
interface DayRequest {
  input: string;
  blinded: string;
  inverse: string;
  pass?: string;
}

/** The stored record `passes`. Its requests are filed under their keys. */
interface Wallet {
  format: number;
  requests: Record<string, DayRequest>;
}

const rsa = () => RSABSSA.SHA384.PSS.Deterministic();

/** WebCrypto cannot read the RFC's encoding, which ends with the modulus and the 5 bytes of the exponent 65537. */
function importKey(encoded: Bytes): Promise<CryptoKey> {
  const base64 = btoa(String.fromCharCode(...encoded.slice(-261, -5)));
  const n = base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return crypto.subtle.importKey("jwk", { kty: "RSA", n, e: "AQAB" }, { name: "RSA-PSS", hash: "SHA-384" }, true, [
    "verify",
  ]);
}

async function newRequest(key: Bytes): Promise<DayRequest> {
  const challenge = await sha256(TOKEN_TYPE, [0, 8], utf8("hushgram"), [0], [0, 4], utf8("edge"));
  const input = concat(TOKEN_TYPE, crypto.getRandomValues(new Uint8Array(32)), challenge, await sha256(key));
  const { blindedMsg, inv } = await rsa().blind(await importKey(key), input);
  return { input: toHex(input), blinded: toHex(concat(blindedMsg)), inverse: toHex(concat(inv)) };
}

/** Returns the request for a key, and makes one if no tab or process has. With `pass`, it also stores that. */
function keepRequest({ host, locked }: Edge, listed: string[], key: string, pass?: string): Promise<DayRequest> {
  return locked(async () => {
    const stored = await host.read("passes");
    const wallet: Wallet = stored ? JSON.parse(fromUtf8(stored)) : { format: 1, requests: {} };
    if (wallet.format !== 1) throw new Error("the passes are of a newer format");
    const found = wallet.requests[key];
    if (found && !pass) return found;
    const request = { ...(found ?? (await newRequest(fromBase64(key)))), pass };
    const current = Object.entries(wallet.requests).filter(([other]) => listed.includes(other));
    await writeJSON(host, "passes", { format: 1, requests: { ...Object.fromEntries(current), [key]: request } });
    return request;
  });
}

/**
 * Gets passes from an issuer, for the option `passes`. `signInToken` gives the user's current sign-in token. It is
 * called about once a day, and only while the manifest asks for passes. While it fails, reports stay queued.
 */
export function passesFrom(issuerURL: string, signInToken: () => string | Promise<string>): Passes {
  /** Returns a day's pass, or undefined if the account's allowance is used up. */
  async function obtain(edge: Edge, listed: string[], day: number, key: string): Promise<string | undefined> {
    if (!isSafeURL(issuerURL)) throw new Error("the issuer's URL must be HTTPS");
    const request = await keepRequest(edge, listed, key);
    if (request.pass) return request.pass;
    const headers = {
      Authorization: `Bearer ${await signInToken()}`,
      "Content-Type": "application/private-token-request",
    };
    const input = fromHex(request.input);
    const body = concat(TOKEN_TYPE, input.slice(-1), fromHex(request.blinded));
    const reply = await edge.host.request(
      `${issuerURL.replace(/\/$/, "")}/v1/passes/${day}`,
      headers,
      body,
      edge.signal,
    );
    if (reply.status === 403 && JSON.parse(fromUtf8(reply.body)).reason === "pass_spent") return undefined;
    if (reply.status !== 200) throw new Error(`the issuer answered ${reply.status}`);
    const signature = await rsa().finalize(
      await importKey(fromBase64(key)),
      input,
      reply.body,
      fromHex(request.inverse),
    );
    return (await keepRequest(edge, listed, key, toHex(concat(input, signature)))).pass;
  }

  return async (edge, keys, reports) => {
    const prepared: Prepared = { reports: [], settled: [] };
    for (const day of new Set(reports.map(({ start }) => dayOf(start)))) {
      const key = keys[day];
      try {
        // A report whose day has no key goes as it is, and the edge says whether it needs a pass.
        const pass = key ? await obtain(edge, Object.values(keys), day, key) : "";
        for (const report of reports.filter(({ start }) => dayOf(start) === day)) {
          if (pass === undefined) prepared.settled.push([report.id, SPENT]);
          else prepared.reports.push({ ...report, sealed: report.sealed + pass });
        }
        if (pass === undefined) prepared.problem = SPENT;
      } catch (error) {
        prepared.problem = `no_pass: ${error}`;
      }
    }
    return prepared;
  };
}
