// The entry point for Node and for Electron's main process.

import { type Device, openDevice } from "./device.js";
import { nodeHost } from "./node-host.js";
import type { AnyMetrics, Options } from "./options.js";

export type * from "./types.js";

/** Opens the device whose state is in `options.dir`. It never throws: `status` shows any problem. */
export function open<Metrics extends AnyMetrics = AnyMetrics>(options: Options<NoInfer<Metrics>>): Device<Metrics> {
  return openDevice(options as Options, nodeHost(options.dir)) as Device<Metrics>;
}
