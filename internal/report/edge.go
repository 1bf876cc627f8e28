package report

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/config"
)

// What a device and the edge agree on over NATS.
const (
	// DeviceUser is the NATS user of every device. Its password is the device token.
	DeviceUser = "device"
	// Subjects matches the subject of every route.
	Subjects = "reports.*.*.*"
	// ManifestSubject answers a request that holds a decimal offset (or nothing) with the
	// signed manifest from that offset on, as much as fits a message.
	ManifestSubject = "manifest"
	// ManifestSizeHeader gives the size of the whole manifest in such an answer.
	ManifestSizeHeader = "Hushgram-Size"
	// TimeHeader gives [Answer.Time] in such an answer.
	TimeHeader = "Hushgram-Time"
)

// What a device and an ingress agree on over HTTP.
const (
	// ReportsPath takes a POST of one report, or of several.
	ReportsPath = "/v1/reports"
	// ManifestPath answers a GET with the signed manifest.
	ManifestPath = "/v1/manifest"
	// MediaType is the type of a body that is one report.
	MediaType = label
	// ListMediaType is the type of a body of reports, each after its length in four bytes.
	ListMediaType = "application/vnd.hushgram.reports"
)

// InboxPrefix is the only prefix that a connection with this name may subscribe under.
// A device picks a random name for each connection, so no other can hear its acks.
func InboxPrefix(connectionName string) string {
	sum := sha256.Sum256([]byte(connectionName))
	return "_I." + hex.EncodeToString(sum[:16])
}

// Subject is where the route's reports are published.
func (r Route) Subject() string {
	return fmt.Sprintf("reports.%s.%d.%d", r.Version, r.Window, r.Key)
}

// ParseSubject is the inverse of [Route.Subject], and accepts no other spelling.
func ParseSubject(subject string) (Route, bool) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 4 {
		return Route{}, false
	}
	// A token that fails to parse cannot survive the comparison below.
	version, _ := config.ParseFingerprint(tokens[1])
	window, _ := strconv.ParseUint(tokens[2], 10, 32)
	key, _ := strconv.ParseUint(tokens[3], 10, 8)
	route := Route{Version: version, Window: config.Window(window), Key: uint8(key)}
	return route, route.Subject() == subject
}
