// The two requests of docs/wire.md. Only the edge's own answers settle a report or give the time.

import { type Bytes, bigEndian, concat, fromHex, fromUtf8 } from "./bytes.js";
import type { Host, Reply } from "./host.js";
import { HOUR, type Problem, type Queued } from "./machine/state.js";
import type { Answer } from "./machine/step.js";
import { openManifest } from "./manifest.js";
import type { App } from "./options.js";

/** A browser allows 64 KiB in all for requests that outlive their page. */
const MAX_BATCH_BYTES = 30_000;

interface Refusal {
  time?: number;
  reason?: string;
  retry?: boolean;
  refused?: { index: number; reason: string; retry: boolean }[];
  rest_stored?: boolean;
}

export interface Edge {
  host: Host;
  app: App;
  signal: AbortSignal;
  /** Does the work under the lock of the device's storage. */
  locked<T>(work: () => Promise<T>): Promise<T>;
}

/** The reports that are ready to send, those that never will be, and why any is missing. */
export interface Prepared {
  reports: Queued[];
  settled: [id: number, cause?: Problem][];
  problem?: Problem;
}

/** Appends a pass to each report. It does not reject. */
export type Passes = (edge: Edge, keys: Record<number, string>, reports: Queued[]) => Promise<Prepared>;

async function request({ host, app, signal }: Edge, path: string, body?: Bytes): Promise<Reply | undefined> {
  const headers: Record<string, string> = { Authorization: `Bearer ${app.token}` };
  if (body) headers["Content-Type"] = "application/vnd.hushgram.reports";
  return host.request(`${app.url.replace(/\/$/, "")}/v1/${path}`, headers, body, signal).catch(() => undefined);
}

const timeOf = (reply: Reply) => Date.parse(reply.header("date") ?? "") || 0;

const failure = (reply?: Reply): Answer => ({
  time: 0,
  problem: `edge: ${reply?.status ?? "no answer"}; check url and token`,
  retryAfter: Math.min(Math.max(Number(reply?.header("retry-after")) * 1000 || 0, 0), 24 * HOUR),
});

export async function fetchManifest(edge: Edge): Promise<Answer & { signed?: Bytes }> {
  const reply = await request(edge, "manifest");
  if (reply?.status !== 200) return failure(reply);
  return openManifest(reply.body, edge.app.signer).then(
    (manifest) => ({ time: timeOf(reply), manifest, signed: reply.body }),
    () => ({ time: 0, problem: "no_manifest: it is not valid; check signer" }),
  );
}

function parseRefusal(reply?: Reply): Refusal {
  try {
    const refusal: Refusal = JSON.parse(fromUtf8(reply?.body as Bytes));
    return typeof refusal.retry === "boolean" && Array.isArray(refusal.refused ?? []) ? refusal : {};
  } catch {
    return {}; // A proxy or a portal has answered.
  }
}

/** Sends as many of the oldest reports as fit one request. */
export async function sendReports(edge: Edge, reports: Queued[]): Promise<Answer> {
  let size = 0;
  const batch = reports.filter(({ sealed }) => {
    size += 4 + sealed.length / 2;
    return size <= MAX_BATCH_BYTES;
  });
  const body = concat(...batch.flatMap(({ sealed }) => [bigEndian(sealed.length / 2, 4), fromHex(sealed)]));
  const reply = await request(edge, "reports", body);
  if (reply?.status === 204) return { time: timeOf(reply), settled: batch.map(({ id }) => [id]) };

  const refusal = parseRefusal(reply);
  const settled = batch.flatMap(({ id }, i): [number, Problem?][] => {
    const own = refusal.refused ? refusal.refused.find((r) => r?.index === i) : refusal;
    if (own?.retry === false) return [[id, `rejected: ${own.reason}`]];
    return !own && refusal.rest_stored === true ? [[id]] : [];
  });
  const answer = { ...failure(reply), settled };
  return refusal.reason
    ? { ...answer, time: Number(refusal.time) * 1000 || 0, problem: `edge: ${refusal.reason}` }
    : answer;
}
