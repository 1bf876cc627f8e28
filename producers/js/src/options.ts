import type { Passes } from "./edge.js";
import type { Dimensions, Rule, Value } from "./values.js";

/** `off` records nothing, `local` keeps values for `status` to show, and `on` randomizes and sends them. */
export type Consent = "off" | "local" | "on";

/** The type of what `hushgram generate typescript` writes. */
export type AnyMetrics = Record<string, { value: Value; by: Dimensions }>;

/** Limits on ε that no manifest can override. */
export interface Caps {
  /** One report. The default is 8. */
  report: number;
  /** All reports in any 24 hours. The default is 16. */
  daily: number;
  /** One metric's memoized answers, for life. The default is 64. */
  lifetime: number;
}

/** The metrics that an app collects, from `hushgram pin` or `hushgram generate`. */
export interface Pin {
  format: number;
  metrics: Record<
    string,
    { type: string; epsilon: number; epsilon_inf?: number; public_dimensions?: readonly string[] }
  >;
}

export interface Options<Metrics extends AnyMetrics = AnyMetrics> {
  /** The edge's HTTP listener. It must be HTTPS, except on loopback. */
  url: string;
  token: string;
  /** The signer's public key: `ed25519:` and 64 hexadecimal digits. */
  signer: string;
  /** In Node, the folder of the state, which is required. In a browser, the name of its database. */
  dir?: string;
  /** The most that the app allows. The user's stored choice can allow less. By default, what was stored applies. */
  consent?: Consent;
  /** The metrics for `observe`, each with its rule. */
  observed?: { [Name in keyof Metrics]?: Rule };
  /** Reports the ready-made metrics: active devices, retention and `crashed`. */
  usageMetrics?: boolean;
  /**
   * When the app was first used on this device, if it knows, so that an existing user does not count as new.
   * It applies only if it is a valid date after 1970, and before the device's first run with consent.
   */
  firstUse?: Date;
  caps?: Partial<Caps>;
  pin?: Pin;
  /** The metrics that must have memoized answers. */
  longitudinal?: readonly (keyof Metrics & string)[];
  /** The device's value for each dimension that may be sent without noise. */
  publicDimensions?: Dimensions;
  /** A signed manifest, so that a first run can seal without the network. */
  manifest?: Uint8Array;
  /** From `passesFrom` in `hushgram/passes`, for an operator who requires passes. */
  passes?: Passes;
  /** The most reports that wait. The default is 256. */
  outbox?: number;
  /** How many milliseconds `close`, or the end of a Node program, waits for the edge. The default is 2,000. */
  linger?: number;
  /** Reports under CI and in automated browsers, where each job would count as a new device. */
  allowCI?: boolean;
}

/** The options with their defaults filled in. */
export interface App extends Options {
  caps: Caps;
  observed: Record<string, Rule>;
  outbox: number;
  linger: number;
}

export function withDefaults(options: Options): App {
  return {
    ...options,
    signer: String(options.signer).trim().toLowerCase(),
    token: String(options.token).trim(),
    caps: { report: 8, daily: 16, lifetime: 64, ...options.caps },
    observed: Object.assign(Object.create(null), options.usageMetrics && { crashed: "any" }, options.observed),
    outbox: options.outbox ?? 256,
    linger: options.linger ?? 2000,
  };
}

/** Allows HTTPS, and plain HTTP on loopback. */
export const isSafeURL = (url: string): boolean =>
  /^(https:\/\/|http:\/\/(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(\/|$))/.test(url);

/** Returns the name of an option that is not valid, if there is one. */
export function findInvalid({ url, signer, consent = "on", caps, observed, pin, outbox }: App): string | undefined {
  const valid = {
    url: isSafeURL(url),
    // Anyone can sign for a key of zeros.
    signer: /^ed25519:(?!0+$)[\da-f]{64}$/.test(signer),
    consent: /^(off|local|on)$/.test(consent),
    caps: Object.values(caps).every((cap) => cap > 0),
    observed: Object.values(observed).every((rule) => /^(latest|any|sum|max)$/.test(rule)),
    pin: !pin || (pin.format === 1 && pin.metrics),
    outbox: outbox >= 1 && outbox <= 4096,
  };
  return Object.entries(valid).find(([, ok]) => !ok)?.[0];
}
