package intake

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/internal/report"
)

// A relay of the first release does not see bundles, so its watermark would let a window become
// final without them. An intake therefore takes no report while one runs, as during a rolling
// upgrade. It knows such a relay by its answer to a manifest request, which lacks the edge's time.

const olderRelayMemory = 2 * time.Second

var errOlderRelay = errors.New("a relay of an older release is running, so devices are told to send their reports later; stop or upgrade it")

// probeInbox is shared by all intakes, so each also hears the answers to the others.
const probeInbox = "_INBOX.older-relays"

func (in *Intake) watchForOlderRelays() (stop func(), err error) {
	subscription, err := in.options.Edge.NATS.Subscribe(probeInbox, func(answer *nats.Msg) {
		if answer.Header.Get(report.ManifestSizeHeader) != "" && answer.Header.Get(report.TimeHeader) == "" {
			in.olderRelayAt.Store(new(time.Now()))
		}
	})
	if err != nil {
		return nil, err
	}
	return func() { _ = subscription.Unsubscribe() }, nil
}

func (in *Intake) probeForOlderRelays() error {
	// This offset asks for no bytes. If the request cannot be sent, neither can any bundle.
	_ = in.options.Edge.NATS.PublishRequest(report.ManifestSubject, probeInbox, []byte(strconv.Itoa(math.MaxInt32)))
	if in.olderRelayRuns() {
		return errOlderRelay
	}
	return nil
}

func (in *Intake) olderRelayRuns() bool {
	at := in.olderRelayAt.Load()
	return at != nil && time.Since(*at) < olderRelayMemory
}
