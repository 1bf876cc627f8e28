import assert from "node:assert/strict";
import { test } from "node:test";
import { openDevice } from "../dist/device.js";

/** Counts how often a device locks its storage, for some reports that are made while the edge is silent. */
async function countSteps(reports) {
  const records = new Map();
  let steps = 0;
  let fail;
  const silence = new Promise((_, reject) => {
    fail = reject;
  });
  const host = {
    now: () => Date.UTC(2027, 2),
    doNotTrack: () => false,
    read: async (name) => records.get(name),
    write: async (name, content) => records.set(name, content),
    lock(work) {
      steps++;
      return work();
    },
    takeNotes: async () => [],
    request: () => silence,
    start: () => () => {},
  };
  const signer = `ed25519:${"ab".repeat(32)}`;
  const device = openDevice({ url: "https://edge.test", token: "token", signer, consent: "on" }, host);
  for (let i = 0; i < reports; i++) assert.equal((await device.report(`metric-${i}`, true)).outcome, "held");
  fail(new Error("the edge is down"));
  assert.match(await device.flush(), /^edge/);
  return steps;
}

test("each further report takes one step, and no contact of its own", async () => {
  assert.equal((await countSteps(50)) - (await countSteps(10)), 40);
});
