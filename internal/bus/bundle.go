package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/report"
)

// A bundle is one message of the edge's stream: reports of one route, end to end. It is stored
// on the subject bundle1-COUNT.FINGERPRINT.WINDOW.KEY, where 1 is the format. With the count in the
// subject, the stream's state tells how many reports wait, and no message has to be read.
//
// The first release stored each report alone, on reports.FINGERPRINT.WINDOW.KEY. Such a message
// reads as a bundle of one, and one filter matches both kinds, so they form one pool.
const (
	bundlePrefix = "bundle1-"
	singlePrefix = "reports"
	// intakePrefix is what intakes publish under. The stream removes it.
	intakePrefix = "intake."

	// BundleSubjects matches every message in the edge's stream.
	BundleSubjects = "*.*.*.*"
	// MaxBundleReports limits the number of subjects that one pool can have.
	MaxBundleReports = 1024
)

// SettleTime covers a message that a cluster has timestamped and not yet stored, and the
// difference between its servers' clocks.
const SettleTime = 2 * time.Second

// ErrNewerBundle marks a bundle that a later release wrote. It must be kept, not rejected.
var ErrNewerBundle = errors.New("the edge holds reports in a newer format than this release reads; upgrade this worker")

// NewBundle returns the message that stores count reports of a route.
func NewBundle(route report.Route, count int, reports []byte) *nats.Msg {
	return &nats.Msg{Subject: intakePrefix + bundlePrefix + strconv.Itoa(count) + routeTokens(route), Data: reports}
}

// PoolFilter matches the bundles of a route.
func PoolFilter(route report.Route) string { return "*" + routeTokens(route) }

func routeTokens(route report.Route) string { return strings.TrimPrefix(route.Subject(), singlePrefix) }

// ParseBundle reads the subject of a stored message. Its error is [ErrNewerBundle] or [report.Misrouted].
func ParseBundle(subject string) (report.Route, int, error) {
	kind, tokens, _ := strings.Cut(subject, ".")
	route, ok := report.ParseSubject(singlePrefix + "." + tokens)
	if kind == singlePrefix {
		if !ok {
			return report.Route{}, 0, report.Misrouted
		}
		return route, 1, nil
	}
	digits, known := strings.CutPrefix(kind, bundlePrefix)
	count, err := strconv.Atoi(digits)
	if !ok || !known || err != nil || count < 1 {
		return report.Route{}, 0, ErrNewerBundle
	}
	return route, count, nil
}

const (
	// An atomic batch costs one sync for all its messages, but NATS stages it in files of its own.
	// Below this many messages, a sync for each is cheaper.
	minAtomicMessages = 12
	maxAtomicMessages = 1000
)

// StoreBundles writes bundles to the edge's stream with as few syncs as it can, and returns their
// sequences. After an error, any of them may have been stored.
func (c *Conn) StoreBundles(ctx context.Context, bundles []*nats.Msg) ([]uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var sequences []uint64
	for part := range slices.Chunk(bundles, maxAtomicMessages) {
		store := c.storeAtomically
		if len(part) < minAtomicMessages {
			store = c.storeEach
		}
		stored, err := store(ctx, part)
		if err != nil {
			return nil, err
		}
		sequences = append(sequences, stored...)
	}
	return sequences, nil
}

// storeAtomically uses the atomic batch publish of NATS 2.12, in which only the last message is acknowledged.
func (c *Conn) storeAtomically(ctx context.Context, messages []*nats.Msg) ([]uint64, error) {
	id, last := []string{rand.Text()}, len(messages)-1
	for i, message := range messages {
		message.Header = nats.Header{"Nats-Batch-Id": id, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
	}
	for _, message := range messages[:last] {
		if err := c.NATS.PublishMsg(message); err != nil {
			return nil, err
		}
	}
	messages[last].Header.Set("Nats-Batch-Commit", "1")
	reply, err := c.NATS.RequestMsgWithContext(ctx, messages[last])
	if err != nil {
		return nil, err
	}
	var ack struct {
		Error    *jetstream.APIError
		Sequence uint64 `json:"seq"`
		Count    int
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return nil, err
	}
	if ack.Error != nil {
		return nil, ack.Error
	}
	if ack.Count != len(messages) {
		return nil, errors.New("NATS did not store a group as a whole; upgrade it to v2.15 or later")
	}
	sequences := make([]uint64, len(messages))
	for i := range sequences {
		sequences[i] = ack.Sequence - uint64(last-i)
	}
	return sequences, nil
}

// IsFull reports whether a write failed because a stream, an account or a server has no room.
func IsFull(err error) bool {
	const storeFailed, noResources, accountExceeded = 10077, 10023, 10002
	return hasCode(err, storeFailed, noResources, accountExceeded)
}
