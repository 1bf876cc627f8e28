package bus

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/config"
)

// CutoffKey holds a record in the claims' stream once a metric window has been closed early. The
// time of that record is the window's deadline.
func CutoffKey(window MetricWindow) string { return "cutoff." + window.Key() }

// ManifestCopyKey holds the signed manifest in the claims' stream, so that intakes can start while
// the core is down. With the serial in the key, an older manifest can never replace a newer one.
func ManifestCopyKey(signer config.SignerKey, serial uint64) string {
	return manifestCopyPrefix(signer) + strconv.FormatUint(serial, 10)
}

func manifestCopyPrefix(signer config.SignerKey) string {
	return fmt.Sprintf("manifest.%x.", signer[:8])
}

// EdgeRecords lists what relays and intakes share through the claims' stream.
type EdgeRecords struct {
	StreamState
	// Closed holds the metric windows that have a cutoff.
	Closed map[MetricWindow]bool
	// Serial is that of the newest copy of the manifest, or zero.
	Serial uint64
}

// EdgeRecords reads them in one request.
func (c *Conn) EdgeRecords(ctx context.Context, signer config.SignerKey) (EdgeRecords, error) {
	keys, state, err := c.Documents(ClaimsStream).Keys(ctx, "*.*.*") // This matches both kinds of key.
	records, copyPrefix := EdgeRecords{StreamState: state, Closed: map[MetricWindow]bool{}}, manifestCopyPrefix(signer)
	for _, key := range keys {
		if digits, isCopy := strings.CutPrefix(key, copyPrefix); isCopy {
			serial, _ := strconv.ParseUint(digits, 10, 64) // Anything else reads as zero.
			records.Serial = max(records.Serial, serial)
		} else if window, ok := ParseMetricWindow(key); ok && key == CutoffKey(window) {
			records.Closed[window] = true
		}
	}
	return records, err
}
