// Runs the Go program that signs manifests and opens reports.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after } from "node:test";

export function startCollector() {
  const program = spawn("go", ["run", "./internal/conformance"], {
    cwd: new URL("../..", import.meta.url),
    stdio: ["pipe", "pipe", "inherit"],
  });
  const lines = createInterface({ input: program.stdout })[Symbol.asyncIterator]();
  after(() => program.stdin.end());
  return async (request) => {
    program.stdin.write(`${JSON.stringify(request)}\n`);
    const answer = JSON.parse((await lines.next()).value);
    assert.equal(answer.error, undefined);
    return answer;
  };
}

/** Splits the body of a POST into its reports, in hexadecimal. */
export function splitReports(body) {
  const reports = [];
  for (let rest = Buffer.from(body); rest.length; rest = rest.subarray(4 + rest.readUInt32BE())) {
    reports.push(rest.toString("hex", 4, 4 + rest.readUInt32BE()));
  }
  return reports;
}
