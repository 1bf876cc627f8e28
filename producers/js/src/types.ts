export type { Device } from "./device.js";
export type { Passes } from "./edge.js";
export type { Entry, Outcome, Problem, Reason } from "./machine/state.js";
export type { AnyMetrics, Caps, Consent, Options, Pin } from "./options.js";
export type { Status } from "./status.js";
export type { Dimensions, Rule, Value } from "./values.js";
