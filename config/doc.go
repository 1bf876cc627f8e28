// Package config says what a Hushgram deployment collects and which keys protect it.
//
// Begin with [Metric], which a team writes in hushgram.yaml or in code. [Compile] turns it into an
// immutable [Version], named by its [Fingerprint]. A [Manifest] lists the live versions and the
// collector's public keys. The collector signs it, and everyone else reads it with [OpenManifest].
//
// On a device, [Version.Parse] and [Version.Item] turn a value into the item that the version's
// mechanism randomizes.
package config
