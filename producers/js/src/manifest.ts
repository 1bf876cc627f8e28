import { type Bytes, concat, fromHex, fromUtf8, utf8 } from "./bytes.js";
import { compile, type Definition, type Version } from "./definition.js";
import { check, integer } from "./mechanisms.js";
import { pause } from "./pause.js";

export interface Key {
  id: number;
  kem: number;
  key: string;
  until: number;
}

export interface Manifest {
  serial: number;
  issued: number;
  expires: number;
  /** The offered versions, newest first. One that this package cannot report has only its name. */
  versions: { name: string; version?: Version }[];
  /** The offered keys, newest first. */
  keys: Key[];
  /** The key of each day's passes, if reports need them. */
  passKeys?: Record<number, string>;
  /** The day from which each metric may not be reported. */
  expiries: Map<string, string | undefined>;
}

interface Listing {
  entry: number;
  offered?: boolean;
  until: string;
  position: number;
}

/** The manifest's JSON, in which each object at the third level has been replaced by a number. */
interface Outline {
  serial: number;
  issued: string;
  expires: string;
  versions?: Listing[];
  newer_versions?: Listing[];
  keys?: Listing[];
  pass_keys?: Record<number, string>;
  reviews?: Record<string, number>;
}

const MAX_BYTES = 64 << 20;

export async function readAll(stream: ReadableStream<Bytes> | null): Promise<Bytes> {
  const reader = stream?.getReader();
  const chunks: Bytes[] = [];
  let size = 0;
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    size += chunk.value.length;
    check(size <= MAX_BYTES);
    chunks.push(chunk.value);
  }
  return concat(...chunks);
}

/** Takes the entries out as text, because a fingerprint covers a definition's bytes as they stand. */
async function split(json: string): Promise<[Outline, string[]]> {
  const entries: string[] = [];
  let outline = "";
  let copied = 0;
  let depth = 0;
  // The second pattern skips strings, which may hold braces. Its bound limits the matcher's stack.
  for (const { 0: token, index } of json.matchAll(/[{}]|(?:"[^"\\]*(?:\\.[^"\\]*)*"|[^{}"]){1,999}/g)) {
    if (token.length >= 999) await pause();
    if (token === "{" && ++depth === 3) {
      outline += json.slice(copied, index) + entries.length;
      copied = index;
    } else if (token === "}" && depth-- === 3) {
      entries.push(json.slice(copied, index + 1));
      copied = index + 1;
    }
  }
  return [JSON.parse(outline + json.slice(copied)), entries];
}

/** Verifies a signed manifest, and only then reads it. It throws if the manifest is not valid. */
export async function openManifest(signed: Bytes, signer: string): Promise<Manifest> {
  const body = signed.slice(65);
  const key = await crypto.subtle.importKey("raw", fromHex(signer.slice(8)), "Ed25519", false, ["verify"]);
  const message = concat(utf8("hushgram manifest v1\0"), body);
  check(signed[0] === 1 && (await crypto.subtle.verify("Ed25519", key, signed.slice(1, 65), message)));
  await pause();
  const inflated = await readAll(new Blob([body]).stream().pipeThrough(new DecompressionStream("deflate-raw")));
  const [outline, entries] = await split(fromUtf8(inflated));
  const parse = (entry: number) => JSON.parse(entries[entry] as string);
  const offered = (listings?: Listing[]) => listings?.filter((listing) => listing.offered).reverse() ?? [];

  const listings = outline.versions ?? [];
  integer(listings.length + (outline.newer_versions?.length ?? 0), 0, 10_000);
  for (const newer of outline.newer_versions ?? []) listings.splice(newer.position, 0, newer);
  const versions: Manifest["versions"] = [];
  for (const { entry } of offered(listings)) {
    await pause();
    const d: Definition = parse(entry);
    if (d.format !== 1 && d.format !== 2) continue;
    versions.push({ name: d.name, version: await compile(d, entries[entry] as string).catch(() => undefined) });
  }
  await pause();
  const [issued, expires] = [Date.parse(outline.issued), Date.parse(outline.expires)];
  check(issued < expires);
  return {
    serial: integer(outline.serial, 0, Number.MAX_SAFE_INTEGER),
    issued,
    expires,
    versions,
    keys: offered(outline.keys).map(({ entry, until }) => ({ ...parse(entry), until: Date.parse(until) })),
    passKeys: outline.pass_keys,
    expiries: new Map(Object.entries(outline.reviews ?? {}).map(([name, entry]) => [name, parse(entry).expires])),
  };
}
