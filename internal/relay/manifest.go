package relay

import (
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/report"
)

const manifestPieceSize = 512 << 10

// serveManifest gives the collector's manifest to devices, so that none contacts the
// collector. It goes on doing so while the core is down.
func (r *Relay) serveManifest() (stop func(), err error) {
	subscription, err := r.edge.NATS.QueueSubscribe(report.ManifestSubject, "relays", func(request *nats.Msg) {
		control := r.control.Known()
		if control == nil {
			return
		}
		// Anything but a number asks for the beginning.
		offset, _ := strconv.Atoi(string(request.Data))
		rest := control.Signed[min(max(offset, 0), len(control.Signed)):]
		// A device that gets no answer asks again.
		_ = request.RespondMsg(&nats.Msg{
			Header: nats.Header{report.ManifestSizeHeader: {strconv.Itoa(len(control.Signed))}},
			Data:   rest[:min(len(rest), manifestPieceSize)],
		})
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}
