// The entry point for pages and workers. The state is in IndexedDB, under a Web Lock.

import type { Bytes } from "./bytes.js";
import { type Device, openDevice } from "./device.js";
import { HEARTBEAT, type Host, TIMEOUT } from "./host.js";
import { readAll } from "./manifest.js";
import type { AnyMetrics, Options } from "./options.js";

export type * from "./types.js";

const RECORDS = "records";

async function openDatabase(name: string): Promise<IDBDatabase> {
  // Firefox and Safari refuse this storage in a private window, where each visit would count as a new device.
  await navigator.storage?.getDirectory?.().catch(() => {
    throw new Error("it would not last, as in a private window");
  });
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(name);
    opening.onupgradeneeded = () => opening.result.createObjectStore(RECORDS);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
}

function browserHost(name: string): Host {
  const notePrefix = `${name}\n`;
  const flags: Partial<Navigator> & { globalPrivacyControl?: boolean } = globalThis.navigator ?? {};
  let database: Promise<IDBDatabase> | undefined;

  // There is no fallback to memory, in which each load of a page would count as a new device.
  async function transact<T>(mode: IDBTransactionMode, use: (store: IDBObjectStore) => IDBRequest<T>): Promise<T> {
    database ??= openDatabase(name);
    const transaction = (await database).transaction(RECORDS, mode, { durability: "strict" });
    const request = use(transaction.objectStore(RECORDS));
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }

  return {
    now: Date.now,
    doNotTrack: () => !!flags.globalPrivacyControl || flags.doNotTrack === "1",
    automated: !!flags.webdriver,
    read: (key) => transact<Bytes | undefined>("readonly", (store) => store.get(key)),
    async write(key, content) {
      await transact("readwrite", (store) => store.put(content, key));
    },
    lock: async (work) => await navigator.locks.request(name, work),

    // Only localStorage can be written as a page closes. A worker has none.
    leaveNote: (key, text) => localStorage.setItem(notePrefix + key, text),
    async takeNotes() {
      const keys = Object.keys(globalThis.localStorage ?? {}).filter((key) => key.startsWith(notePrefix));
      return keys.sort().map((key) => {
        const text = localStorage.getItem(key) ?? "";
        localStorage.removeItem(key);
        return text;
      });
    },

    async request(url, headers, body, signal) {
      const response = await fetch(url, {
        method: body ? "POST" : "GET",
        headers,
        body,
        signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT)]),
        keepalive: !!body,
        credentials: "omit",
        referrerPolicy: "no-referrer",
        redirect: "error",
        cache: "no-store",
      });
      return { status: response.status, header: (h) => response.headers.get(h), body: await readAll(response.body) };
    },

    start({ work, leave }) {
      const timer = setInterval(work, HEARTBEAT);
      const listening = new AbortController();
      let ending = false;
      const onChange = ({ type }: Event) => {
        // A page can return from the browser's cache.
        if (type !== "visibilitychange") ending = type === "pagehide";
        leave(ending);
        work();
      };
      for (const event of ["pagehide", "pageshow", "visibilitychange"]) {
        globalThis.addEventListener?.(event, onChange, { signal: listening.signal });
      }
      return () => {
        clearInterval(timer);
        listening.abort();
      };
    },
  };
}

/** Opens the device of this site. It never throws: `status` shows any problem. */
export function open<Metrics extends AnyMetrics = AnyMetrics>(options: Options<NoInfer<Metrics>>): Device<Metrics> {
  return openDevice(options as Options, browserHost(options.dir ?? "hushgram")) as Device<Metrics>;
}
