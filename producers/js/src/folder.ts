// The state folder in Node. Its files are readable by their owner alone.

import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import * as fs from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "./host.js";

const LOCK_WAIT = 10_000;
/** A step takes milliseconds, so the owner of a lock this old has died or been stopped. */
const LOCK_LIFE = 30_000;
const NOTE = "note-";

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code ?? "";

/** Gives undefined for the listed errors. */
const unless = <T>(codes: string[], result: Promise<T>): Promise<T | undefined> =>
  result.catch((error) => (codes.includes(codeOf(error)) ? undefined : Promise.reject(error)));

function hasEnded(pid: number): boolean {
  try {
    process.kill(pid, 0); // Signal 0 only tests whether the process exists.
    return false;
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

/**
 * Node has no file locks. The lock is a folder that holds one folder named after its owner, and
 * the owner writes each record there first. If the lock is taken from an owner that seemed dead,
 * its folder is gone, so its writes fail and cannot replace those of the next owner.
 */
export function folderAt(dir: string): Pick<Host, "read" | "write" | "lock" | "leaveNote" | "takeNotes"> {
  const lockPath = join(dir, "js-lock");
  const pathOf = (name: string) => join(dir, `js-${name}`);
  let owner = "";

  async function release(name: string): Promise<void> {
    await fs.rm(join(lockPath, name), { recursive: true, force: true });
    await unless(["ENOENT", "ENOTEMPTY", "EEXIST"], fs.rmdir(lockPath));
  }

  async function tryLock(): Promise<boolean> {
    owner = `${process.pid}_${Date.now()}_${randomUUID()}`;
    const prepared = `${lockPath}-${owner}`;
    await fs.mkdir(join(prepared, owner), { recursive: true, mode: 0o700 });
    const renamed = fs.rename(prepared, lockPath).then(() => true);
    if (await unless(["ENOTEMPTY", "EEXIST", "EPERM"], renamed)) return true;
    await fs.rm(prepared, { recursive: true });
    const [other = "none"] = (await unless(["ENOENT"], fs.readdir(lockPath))) ?? [];
    const [pid = 0, since = 0] = other.split("_").map(Number);
    if (Math.abs(Date.now() - since) > LOCK_LIFE || hasEnded(pid)) await release(other);
    return false;
  }

  async function syncFolder(): Promise<void> {
    const folder = await fs.open(dir);
    await folder.sync().finally(() => folder.close());
  }

  return {
    async read(name) {
      const content = await unless(["ENOENT"], fs.readFile(pathOf(name)));
      return content && new Uint8Array(content);
    },

    async write(name, content) {
      const scratch = join(lockPath, owner, name);
      await fs.writeFile(scratch, content, { mode: 0o600, flush: true });
      await fs.rename(scratch, pathOf(name));
      // Windows and some mounts cannot sync a folder.
      await unless(["EPERM", "EISDIR", "EINVAL", "ENOTSUP"], syncFolder());
    },

    async lock(work) {
      const deadline = performance.now() + LOCK_WAIT;
      while (!(await tryLock())) {
        if (performance.now() > deadline) throw new Error(`another process holds ${lockPath}`);
        await sleep(5 + Math.random() * 20);
      }
      return work().finally(() => release(owner));
    },

    leaveNote: (name, text) => writeFileSync(join(dir, NOTE + name), text, { mode: 0o600 }),

    async takeNotes() {
      const notes: string[] = [];
      for (const name of (await fs.readdir(dir)).filter((file) => file.startsWith(NOTE)).sort()) {
        const note = await fs.readFile(join(dir, name), "utf8");
        if (!note) continue; // Another process is about to write it.
        notes.push(note);
        await fs.rm(join(dir, name));
      }
      return notes;
    },
  };
}
