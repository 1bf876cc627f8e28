package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/report"
)

// The streams of the edge.
const (
	ReportsStream = "REPORTS"
	ClaimsStream  = "CLAIMS"
)

// The streams of the core.
const (
	BatchesStream = "BATCHES"
	ControlStream = "CONTROL"
	StatusStream  = "STATUS"
	ResultsStream = "RESULTS"
)

const (
	shortestDuplicateWindow = 100 * time.Millisecond
	unlimited               = -1
)

// Sizing says how much the streams hold.
type Sizing struct {
	// Replicas is the number of copies in a cluster. Zero keeps a stream's number, and gives a new one a single copy.
	Replicas int
	// MaxBytes is where the report and batch streams refuse more. Zero keeps a stream's
	// size, and gives a new one between a quarter and a half of what the server has free.
	MaxBytes int64
}

// SetUpEdge creates or updates the streams that relays work on.
func (c *Conn) SetUpEdge(ctx context.Context, sizing Sizing) error {
	reports := queue(ReportsStream, report.Subjects, sizing)
	reports.MaxMsgSize = report.MaxSize + 1024
	return c.setUp(ctx, shelf(ClaimsStream, sizing), reports)
}

// SetUpCore creates or updates the collector's streams.
func (c *Conn) SetUpCore(ctx context.Context, sizing Sizing) error {
	results := shelf(ResultsStream, sizing)
	results.RePublish = &jetstream.RePublish{
		Source:      shelfPrefix(ResultsStream) + HistogramKey("*", "*"),
		Destination: HistogramSubject("{{wildcard(1)}}"),
	}
	return c.setUp(ctx, shelf(ControlStream, sizing), shelf(StatusStream, sizing), results, queue(BatchesStream, BatchSubjects, sizing))
}

func (c *Conn) setUp(ctx context.Context, streams ...jetstream.StreamConfig) error {
	for _, stream := range streams {
		err := c.update(ctx, stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = c.create(ctx, stream)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another worker was quicker
			err = c.update(ctx, stream)
		}
		if err != nil {
			return fmt.Errorf("set up the stream %s: %w", stream.Name, err)
		}
	}
	return nil
}

// update changes only what the pipeline depends on and what the sizing names. The rest, such as
// placement and compression, stays as the operator or another worker set it.
func (c *Conn) update(ctx context.Context, wanted jetstream.StreamConfig) error {
	stream, err := c.JetStream.Stream(ctx, wanted.Name)
	if err != nil {
		return err
	}
	current, held := stream.CachedInfo().Config, stream.CachedInfo().State.Bytes
	next := current
	next.Subjects, next.RePublish, next.AllowDirect = wanted.Subjects, wanted.RePublish, false
	next.Retention, next.Discard, next.MaxAge, next.MaxMsgs = wanted.Retention, wanted.Discard, 0, unlimited
	next.MaxMsgsPerSubject = cmp.Or(wanted.MaxMsgsPerSubject, unlimited)
	next.MaxMsgSize = max(cmp.Or(wanted.MaxMsgSize, unlimited), current.MaxMsgSize)
	next.Duplicates = cmp.Or(wanted.Duplicates, current.Duplicates)
	next.Replicas = cmp.Or(wanted.Replicas, current.Replicas)
	next.MaxBytes = cmp.Or(wanted.MaxBytes, current.MaxBytes)
	// Writing back what was read could undo another worker's update.
	if reflect.DeepEqual(next, current) {
		return nil
	}
	// NATS would delete the oldest messages to fit the new size.
	if next.MaxBytes != current.MaxBytes && next.MaxBytes > 0 && held > uint64(next.MaxBytes) {
		return fmt.Errorf("it holds %d bytes, more than the %d asked for; raise max_stream_gb, or leave it out until the stream has drained", held, next.MaxBytes)
	}
	_, err = c.JetStream.UpdateStream(ctx, next)
	// A server whose free disk has shrunk refuses even an update that asks for nothing more.
	if hasCode(err, errCodeNoStorage) && next.MaxBytes == current.MaxBytes && next.Replicas == current.Replicas {
		return nil
	}
	return err
}

// create never lets a queue fill its server by default: the claims, watermarks and results that
// would drain it could then not be written. A server tells how much it has only by refusing more.
func (c *Conn) create(ctx context.Context, stream jetstream.StreamConfig) error {
	if stream.MaxBytes != 0 {
		_, err := c.JetStream.CreateStream(ctx, stream)
		return err
	}
	for stream.MaxBytes = 4 << 40; ; {
		_, err := c.JetStream.CreateStream(ctx, stream)
		stream.MaxBytes /= 2
		if err == nil {
			return c.update(ctx, stream)
		}
		if !hasCode(err, errCodeNoStorage, errCodeNoPeers) || stream.MaxBytes < 16<<20 {
			return err
		}
	}
}

// How one server, and a cluster, refuse a stream that is too large.
const (
	errCodeNoStorage jetstream.ErrorCode = 10047
	errCodeNoPeers   jetstream.ErrorCode = 10005
)

// queue has no age limit and refuses messages when full, so that only a purge removes any.
func queue(name, subjects string, sizing Sizing) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:      name,
		Subjects:  []string{subjects},
		Storage:   jetstream.FileStorage,
		Retention: jetstream.LimitsPolicy,
		Discard:   jetstream.DiscardNew,
		MaxBytes:  sizing.MaxBytes,
		Replicas:  sizing.Replicas,
		// The least that NATS allows: ids are ours to check, and a sender's own would only fill memory.
		Duplicates: shortestDuplicateWindow,
	}
}

// shelf allows no direct gets, so every read comes from the stream's leader.
func shelf(name string, sizing Sizing) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              name,
		Subjects:          []string{shelfPrefix(name) + ">"},
		Storage:           jetstream.FileStorage,
		MaxMsgsPerSubject: 1,
		MaxBytes:          unlimited,
		Replicas:          sizing.Replicas,
	}
}
