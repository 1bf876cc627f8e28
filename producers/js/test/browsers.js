// Real browsers, on a site that serves the bundle. Outside CI, a test is skipped if its browser is missing.

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import puppeteer from "puppeteer-core";

const find = (name) =>
  process.env.PATH.split(delimiter)
    .map((dir) => join(dir, name))
    .find(existsSync);

export const skipWithout = (...names) =>
  !process.env.CI && !names.every(find) && `this test needs ${names.join(" and ")}`;

export async function startBrowser(name, extraPrefsFirefox) {
  const bundle = readFileSync(new URL("../dist/hushgram.min.js", import.meta.url));
  const site = createServer((request, response) => {
    const script = request.url === "/hushgram.js";
    response.setHeader("Content-Type", script ? "text/javascript" : "text/html");
    response.end(script ? bundle : "<!doctype html><title>An app</title>");
  }).listen(0, "127.0.0.1");
  await once(site, "listening");
  const chromium = name === "chromium";
  const browser = await puppeteer.launch({
    browser: chromium ? "chrome" : "firefox",
    executablePath: find(name),
    args: chromium && process.getuid?.() === 0 ? ["--no-sandbox"] : [],
    extraPrefsFirefox,
    timeout: 120_000,
  });
  const url = `http://127.0.0.1:${site.address().port}/`;
  return {
    url,
    async newTab() {
      const tab = await browser.newPage();
      tab.setDefaultTimeout(120_000);
      await tab.goto(url);
      return tab;
    },
    async stop() {
      await browser.close();
      site.close().closeAllConnections();
    },
  };
}

/** Opens a device in a tab, as `window.device`. */
export const openIn = (tab, options) =>
  tab.evaluate(async (given) => {
    window.device = (await import("/hushgram.js")).open({ allowCI: true, ...given });
  }, options);
