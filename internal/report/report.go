// Package report is the sealed report: the only thing that leaves a device.
//
// A device calls [Shape.Seal] and sends the bytes to the subject of their [Route]. A relay reads
// the route with [ParseRoute] and cannot read more. The collector calls [Shape.Open].
// docs/wire.md gives the layout.
package report

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/hushgram/hushgram/config"
)

// Format is the version of the report layout.
const Format = 1

// MaxSize bounds a report of any metric, so that an ingress can refuse more without a manifest.
const MaxSize = 256 << 10

// Kind says which stages a report must pass.
type Kind uint8

// Local is a report that was randomized on the device.
const Local Kind = 1

const (
	// Format, kind, fingerprint and window: in the clear, and bound as associated data.
	clearSize = 2 + len(config.Fingerprint{}) + 4
	// RFC 9458's header: key id, KEM, KDF and AEAD.
	suiteSize = 7
	tagSize   = 16

	// HeaderSize is the part that all reports of one route share.
	HeaderSize = clearSize + suiteSize
)

// Route is all that a report shows in the clear. Reports with one route form a pool.
type Route struct {
	Version config.Fingerprint
	Window  config.Window
	Key     uint8
}

// ParseRoute reads the route of sealed bytes.
func ParseRoute(sealed []byte) (Route, error) {
	if len(sealed) < HeaderSize || len(sealed) > MaxSize {
		return Route{}, fmt.Errorf("a report has %d to %d bytes, and this has %d", HeaderSize, MaxSize, len(sealed))
	}
	if sealed[0] != Format {
		return Route{}, fmt.Errorf("the report has format %d, and this release reads format %d", sealed[0], Format)
	}
	return Route{
		Version: config.Fingerprint(sealed[2 : clearSize-4]),
		Window:  config.Window(binary.BigEndian.Uint32(sealed[clearSize-4:])),
		Key:     sealed[clearSize],
	}, nil
}

// ID names a report for deduplication. Among a billion reports in one window, two share
// an ID with probability 6e-12.
type ID [12]byte

// identify hashes the HPKE enc, which is fresh for each report and which nobody can alter
// without making the report undecryptable. So every copy has one ID and one shard.
func identify(enc []byte, shards int) (ID, int) {
	sum := sha256.Sum256(enc)
	return ID(sum[:len(ID{})]), int(binary.BigEndian.Uint32(sum[len(ID{}):]) % uint32(shards))
}
