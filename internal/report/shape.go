package report

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/cloudflare/circl/hpke"

	"github.com/hushgram/hushgram/config"
)

// Reason says why a report was not counted. It is safe to log and to use as a label.
type Reason string

// The reasons for not counting a report.
const (
	Malformed      Reason = "malformed"
	Misrouted      Reason = "misrouted"
	UnknownMetric  Reason = "unknown_metric"
	UnknownKey     Reason = "unknown_key"
	UnlistedWindow Reason = "unlisted_window"
	Late           Reason = "late"
	Early          Reason = "early"
	Closed         Reason = "closed"
	Duplicate      Reason = "duplicate"
	Undecryptable  Reason = "undecryptable"
	OutOfRange     Reason = "out_of_range"
)

func (r Reason) Error() string { return "report rejected: " + string(r) }

// Shape is the header and the length that all reports of one route share.
type Shape struct {
	Route
	Metric *config.Version
	// Size is the length of each report.
	Size int

	key     config.PublicKey
	suite   hpke.Suite
	header  []byte
	encSize int
	layers  *Layers
}

// NewShape describes the reports of a metric's window under one key.
func NewShape(metric *config.Version, window config.Window, key config.PublicKey) (*Shape, error) {
	if metric.IsCrowd() {
		return crowdShape(metric, window, key)
	}
	return newShape(Local, metric, window, key, metric.PayloadSize())
}

func newShape(kind Kind, metric *config.Version, window config.Window, key config.PublicKey, payloadSize int) (*Shape, error) {
	suite, err := key.KEM.Suite()
	if err != nil {
		return nil, err
	}
	kem, kdf, aead := suite.Params()
	header := append([]byte{Format, byte(kind)}, metric.Fingerprint[:]...)
	header = binary.BigEndian.AppendUint32(header, uint32(window))
	header = append(header, key.ID)
	for _, id := range []uint16{uint16(kem), uint16(kdf), uint16(aead)} {
		header = binary.BigEndian.AppendUint16(header, id)
	}
	encSize := kem.Scheme().CiphertextSize()
	return &Shape{
		Route:   Route{Version: metric.Fingerprint, Window: window, Key: key.ID},
		Metric:  metric,
		Size:    HeaderSize + encSize + payloadSize + tagSize,
		key:     key,
		suite:   suite,
		header:  header,
		encSize: encSize,
	}, nil
}

// Admit finds a route's shape in a manifest. Its error is a [Reason].
func Admit(manifest *config.Manifest, route Route) (*Shape, error) {
	metric, listed := manifest.Version(route.Version)
	if !listed {
		return nil, UnknownMetric
	}
	key, listed := manifest.Key(route.Key)
	if !listed {
		return nil, UnknownKey
	}
	if start := metric.Start(route.Window); start.After(metric.Until) || start.After(key.Until) {
		return nil, UnlistedWindow
	}
	return NewShape(metric.Version, route.Window, key.PublicKey)
}

// clockSkew is how long before its window a report may arrive, for devices whose clocks run fast.
const clockSkew = time.Hour

// Opens is the earliest time at which a window's report may reach the edge.
func Opens(metric *config.Version, window config.Window) time.Time {
	return metric.Start(window).Add(-clockSkew)
}

// Matches returns nil if a report has this shape, and otherwise a [Reason].
func (s *Shape) Matches(sealed []byte) error {
	if len(sealed) != s.Size {
		return Malformed
	}
	if !bytes.HasPrefix(sealed, s.header) {
		return Misrouted
	}
	return nil
}

// Check returns a report's ID and shard if it has this shape. Its error is a [Reason].
func (s *Shape) Check(sealed []byte) (ID, int, error) {
	if err := s.Matches(sealed); err != nil {
		return ID{}, 0, err
	}
	id, shard := identify(s.enc(sealed), s.Metric.Shards)
	return id, shard, nil
}

func (s *Shape) enc(sealed []byte) []byte { return sealed[HeaderSize : HeaderSize+s.encSize] }
