package formats

import (
	"bytes"
	"crypto/ed25519"
	"io"

	"github.com/klauspost/compress/flate"
)

// ManifestHeader is the size of the format byte and the signature that begin a signed manifest.
const ManifestHeader = 1 + ed25519.SignatureSize

// InflateManifest gives at most limit bytes of a signed manifest's JSON. It does not verify the signature.
func InflateManifest(signed []byte, limit int64) ([]byte, error) {
	body := signed[min(len(signed), ManifestHeader):]
	return io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(body)), limit))
}
