import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { resolve } from "node:path";
import { Readable } from "node:stream";
import type { Bytes } from "./bytes.js";
import { folderAt } from "./folder.js";
import { HEARTBEAT, type Host, TIMEOUT } from "./host.js";
import { readAll } from "./manifest.js";

/** A socket that is still connecting keeps the process alive whatever is done, so that wait is short. */
const CONNECT_TIMEOUT = 5000;

const isSet = (variable: string) => !/^(|0|false|no|off)$/i.test(process.env[variable]?.trim() ?? "");

// Node's fetch adds headers that differ between versions, and keeps a process alive while the edge is silent.
function request(...[url, headers, body, signal]: Parameters<Host["request"]>): ReturnType<Host["request"]> {
  return new Promise((done, fail) => {
    const outgoing = (url.startsWith("https:") ? httpsRequest : httpRequest)(url, {
      method: body ? "POST" : "GET",
      headers: { ...headers, "User-Agent": "hushgram", Accept: "*/*" },
      agent: false,
      signal,
    });
    const timer = setTimeout(() => outgoing.destroy(), TIMEOUT).unref();
    outgoing.on("error", fail).on("close", () => clearTimeout(timer));
    outgoing.on("socket", (socket) => {
      socket.unref();
      setTimeout(() => socket.connecting && outgoing.destroy(), CONNECT_TIMEOUT).unref();
    });
    outgoing.on("response", (response) => {
      const header = (name: string) => response.headers[name]?.toString();
      const content = readAll(Readable.toWeb(response) as ReadableStream<Bytes>);
      content.then((bytes) => done({ status: response.statusCode ?? 0, header, body: bytes }), fail);
    });
    outgoing.end(body);
  });
}

export function nodeHost(dir: string | undefined): Host {
  const missing = () => Promise.reject(new Error("give the option dir, a folder that lasts"));
  return {
    ...folderAt(resolve(dir ?? "")),
    ...(dir ? {} : { read: missing, lock: missing }),
    now: Date.now,
    doNotTrack: () => isSet("DO_NOT_TRACK"),
    automated: isSet("CI"),
    request,
    start({ work, leave, linger }) {
      const timer = setInterval(work, HEARTBEAT).unref();
      // Node emits this once nothing else is left to do, so a program need not call close.
      process.once("beforeExit", linger);
      const onExit = () => leave(true);
      process.on("exit", onExit);
      return () => {
        clearInterval(timer);
        process.off("beforeExit", linger).off("exit", onExit);
      };
    },
  };
}
