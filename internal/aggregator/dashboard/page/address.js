// The fragment of the address holds the whole view. It never reaches the server or a proxy's log.

/** @import { Query } from "./types.js" */

export const currentAddress = () => new URLSearchParams(location.hash.slice(1));

/** Returns a copy with some parameters replaced. @param {URLSearchParams} parameters @param {Query} changes */
export function withParameters(parameters, changes) {
  const changed = new URLSearchParams(parameters);
  for (const [name, values] of Object.entries(changes)) {
    changed.delete(name);
    for (const value of [values ?? []].flat()) changed.append(name, String(value));
  }
  return changed;
}

/** @param {URLSearchParams} address @param {Query} changes */
export const linkTo = (address, changes) => `#${withParameters(address, changes)}`;

export const linkToMetric = (/** @type {string} */ metric) => linkTo(new URLSearchParams(), { metric });

/** Rewrites the address without adding a step to the history. @param {URLSearchParams} address */
export function replaceAddress(address) {
  if (`${address}` !== `${currentAddress()}`) history.replaceState(null, "", `#${address}`);
}
