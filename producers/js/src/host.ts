import type { Bytes } from "./bytes.js";

export interface Reply {
  status: number;
  header(name: string): string | null | undefined;
  body: Bytes;
}

/** What a device needs from a browser or from Node. */
export interface Host {
  now(): number;
  /** Whether the user has asked all software not to track them. */
  doNotTrack(): boolean;
  /** Whether this is a CI job or an automated browser. */
  automated: boolean;

  read(name: string): Promise<Bytes | undefined>;
  /** Replaces a record whole, and resolves once it is on the disk. */
  write(name: string, content: Bytes): Promise<void>;
  /** Does the work while no other tab or process with the same storage does any. */
  lock<T>(work: () => Promise<T>): Promise<T>;
  /** Stores text without waiting, even as the page or process ends. It throws if it cannot. */
  leaveNote(name: string, text: string): void;
  /** Returns and removes what `leaveNote` stored in any tab or process, in the order of the names. */
  takeNotes(): Promise<string[]>;

  /** Sends a GET, or a POST if there is a body, with no cookie, referrer or redirect. */
  request(url: string, headers: Record<string, string>, body: Bytes | undefined, signal: AbortSignal): Promise<Reply>;
  /** Starts the background work, and returns the function that stops it. */
  start(hooks: Hooks): () => void;
}

export interface Hooks {
  /** Takes a step, and contacts the edge if that is due. */
  work(): void;
  /** Stores the calls that no step has had yet. While the page or process is `ending`, later calls are stored at once. */
  leave(ending: boolean): void;
  /** Waits briefly for the edge, if a report is ready. */
  linger(): Promise<void>;
}

/** The longest time between steps, in milliseconds. */
export const HEARTBEAT = 30_000;

/** How many milliseconds a request waits for the edge. */
export const TIMEOUT = 60_000;
