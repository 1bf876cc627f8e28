package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
)

var errRolledBack = errors.New("the core's manifest is older than one that devices have had, so reports that it does not list wait " +
	"at the edge, and windows stay open; the collector should run `hushgram publish`, or if that changes nothing, `hushgram keys rotate`")

// keepUnlisted keeps the reports that a newer manifest may list, if the core has gone back to a back-up.
func (r *Relay) keepUnlisted(ctx context.Context, current *snapshot, manifest *config.Manifest) {
	isUnlisted := func(junk junk) bool { return junk.reason != report.Misrouted && junk.opens.IsZero() }
	if !slices.ContainsFunc(current.junk, isUnlisted) {
		return
	}
	served, err := r.newestSerialServed(ctx)
	if err != nil || manifest.Serial < served {
		current.junk, current.blocked = slices.DeleteFunc(current.junk, isUnlisted), cmp.Or(err, errRolledBack)
	}
}

// newestSerialServed is that of the intakes' copy of the manifest, or the one that the first release
// recorded in the stream's metadata.
func (r *Relay) newestSerialServed(ctx context.Context) (uint64, error) {
	records, err := r.edge.EdgeRecords(ctx, r.signer)
	recorded, _ := strconv.ParseUint(records.Metadata["hushgram.serial.v1."+r.signer.String()], 10, 64) // No entry reads as zero.
	return max(records.Serial, recorded), err
}
