// Calls the API by relative URLs, so that the page works under any path prefix.
// The token lives in this tab's storage and travels only in a header.

/** @import { Answers, Query } from "./types.js" */
import { withParameters } from "./address.js";

const tokenKey = "hushgram-token";
const timeoutMs = 60_000;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (/** @type {string} */ token) => sessionStorage.setItem(tokenKey, token);
export const forgetToken = () => sessionStorage.removeItem(tokenKey);

/** The server did not accept the token. */
export class TokenRefused extends Error {}

/** The server cannot answer the question as it was asked, so asking again is of no use. */
export class BadQuestion extends Error {}

/** @param {string} path @param {Query} query @param {AbortSignal} [signal] */
async function request(path, query, signal) {
  const response = await fetch(`api/v1/${path}?${withParameters(new URLSearchParams(), query)}`, {
    headers: { Authorization: `Bearer ${encodeURI(sessionStorage.getItem(tokenKey) ?? "")}` },
    signal: AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]),
  });
  if (response.ok) return response;
  if (response.status === 401) throw new TokenRefused();
  // An error without a message comes from a proxy, and says nothing about the question.
  const { error } = await response.json().catch(() => ({}));
  if (error && [400, 404].includes(response.status)) throw new BadQuestion(error);
  throw new Error(error ?? `the server answered ${response.status}`);
}

/** @param {string} endpoint @param {string} [metric] */
const pathOf = (endpoint, metric) => (metric === undefined ? endpoint : `metrics/${encodeURIComponent(metric)}/${endpoint}`);

/**
 * @template {keyof Answers} Endpoint
 * @param {Endpoint} endpoint
 * @param {{signal: AbortSignal, metric?: {name: string}}} context
 * @param {Query} [query]
 * @returns {Promise<Answers[Endpoint]>}
 */
export async function get(endpoint, { signal, metric }, query = {}) {
  return (await request(pathOf(endpoint, metric?.name), query, signal)).json();
}

/** Saves a histogram as CSV. A plain link could not carry the token. @param {string} metric @param {Query} period */
export async function downloadCSV(metric, period) {
  const response = await request(pathOf("histogram", metric), { ...period, format: "csv" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = response.headers.get("Content-Disposition")?.split('"')[1] ?? `${metric}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
