package relay

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

var errRolledBack = errors.New("the core's manifest is older than one that devices have had, so reports that it does not list wait " +
	"at the edge, and windows stay open; the collector should run `hushgram publish`, or if that changes nothing, `hushgram keys rotate`")

// newestSerial remembers the newest manifest that this edge has served, to notice when the core has
// gone back to a back-up. It is kept in the metadata of the claims' stream, so it survives restarts.
type newestSerial struct {
	edge   *bus.Conn
	signer config.SignerKey
	// checked is the last serial that was compared, and behind says that it was not the newest.
	checked uint64
	behind  bool
}

// exceeds reports whether the edge has served a newer manifest, and otherwise records this one.
func (n *newestSerial) exceeds(ctx context.Context, manifest *config.Manifest) (bool, error) {
	if manifest.Serial == n.checked {
		return n.behind, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
	defer cancel()
	stream, err := n.edge.JetStream.Stream(ctx, bus.ClaimsStream)
	if err != nil {
		return false, err
	}
	settings, key := stream.CachedInfo().Config, "hushgram.serial.v1."+n.signer.String()
	// No entry reads as zero.
	recorded, _ := strconv.ParseUint(settings.Metadata[key], 10, 64)
	if manifest.Serial > recorded {
		metadata := map[string]string{}
		maps.Copy(metadata, settings.Metadata)
		metadata[key], settings.Metadata = strconv.FormatUint(manifest.Serial, 10), metadata
		if _, err := n.edge.JetStream.UpdateStream(ctx, settings); err != nil {
			return false, err
		}
	}
	n.checked, n.behind = manifest.Serial, manifest.Serial < recorded
	return n.behind, nil
}

// keepUnlisted keeps the reports that a newer manifest may list, while the core's is an old one.
func (r *Relay) keepUnlisted(ctx context.Context, current *snapshot, manifest *config.Manifest) {
	behind, err := r.served.exceeds(ctx, manifest)
	if err == nil && !behind {
		return
	}
	junkBefore := len(current.junk)
	current.junk = slices.DeleteFunc(current.junk, func(junk junk) bool {
		return junk.reason == report.UnknownKey || junk.reason == report.UnknownMetric || junk.reason == report.UnlistedWindow
	})
	if len(current.junk) < junkBefore {
		current.blocked = cmp.Or(err, errRolledBack)
	}
}
