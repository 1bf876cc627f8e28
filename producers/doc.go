// Package producers is Hushgram's device SDK. It randomizes a value on the device, charges the
// device's privacy budget, seals the result to the collector and delivers it to the edge.
//
// Begin with [Open]. Nothing is recorded until the app gives its user's [Consent]. Then
// [Device.Report] sends a value now, and [Device.Observe] combines values over a window and sends one
// report after it, whether or not anything happened. [Device.Status] shows the user what was sent
// and spent. Call [Device.Close] before the program ends.
//
// Only [Device.Flush] and [Device.Refresh] wait for the network. Nothing panics or logs, and every
// method is safe on a nil *Device, so an app may carry on when Open fails. docs/sdk.md is the guide.
package producers
