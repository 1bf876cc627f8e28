// The stored records of a device: `consent`, `state` and `manifest`. Every function needs the host's lock.

import { fromUtf8, utf8 } from "./bytes.js";
import type { Host } from "./host.js";
import { erase, newState, type State } from "./machine/state.js";
import type { Consent } from "./options.js";
import { fraction } from "./random.js";

export interface StoredConsent {
  /** The most that the user has allowed, and the level in force. */
  choice: Consent;
  level: Consent;
  /** Changes with the level, so that a tab notices if consent was withdrawn and given again between its steps. */
  id: string;
}

export const stricter = (a: Consent, b: Consent): Consent => (a === "off" || b === "on" ? a : b);

export async function readText(host: Host, name: string): Promise<string | undefined> {
  const content = await host.read(name);
  return content && fromUtf8(content);
}

const parse = <T>(json?: string): T | undefined => (json === undefined ? undefined : JSON.parse(json));

export const readConsent = async (host: Host) => parse<StoredConsent>(await readText(host, "consent"));

/** A state that is missing or damaged is an error, because starting afresh would forget the privacy spent. */
export function parseState(json: string | undefined, consentId: string): State {
  const state = parse<State>(json);
  if (state?.format !== 1) throw new Error("the state is missing or of a newer format");
  if (state.consentId !== consentId) erase(state);
  state.consentId = consentId;
  return state;
}

export const writeJSON = (host: Host, name: string, content: object) => host.write(name, utf8(JSON.stringify(content)));

/** Stores a level, as far as the user's choice allows it. A change erases all that waits, and keeps the ledger. */
export async function writeConsent(host: Host, wanted: Consent, chosen?: Consent): Promise<void> {
  const stored = await readConsent(host);
  const choice = chosen ?? stored?.choice ?? "on";
  const level = stricter(wanted, choice);
  const same = stored?.level === level;
  if (same && stored.choice === choice) return;
  const id = same ? stored.id : String(fraction());
  if (!stored && !(await host.read("state"))) await writeJSON(host, "state", { ...newState(), consentId: id });
  // The consent goes first, so that an opt-out holds even beside a damaged state.
  await writeJSON(host, "consent", { choice, level, id });
  if (!stored || same) return;
  await host.takeNotes();
  await writeJSON(host, "state", parseState(await readText(host, "state"), id));
}
