package bus

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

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

// IsFull reports whether a write failed because a stream, an account or a server has no room.
func IsFull(err error) bool {
	const storeFailed, noResources, accountExceeded = 10077, 10023, 10002
	return hasCode(err, storeFailed, noResources, accountExceeded)
}
