package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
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
	reports := queue(ReportsStream, intakePrefix+">", sizing)
	reports.SubjectTransform = &jetstream.SubjectTransformConfig{Source: intakePrefix + ">", Destination: ">"}
	reports.AllowAtomicPublish = true
	reports.MaxMsgSize = report.MaxSize + 1024
	return c.setUp(ctx, documentStream(ClaimsStream, sizing), reports)
}

// SetUpCore creates or updates the collector's streams.
func (c *Conn) SetUpCore(ctx context.Context, sizing Sizing) error {
	results := documentStream(ResultsStream, sizing)
	results.RePublish = &jetstream.RePublish{
		Source:      keyPrefix(ResultsStream) + HistogramKey("*", "*"),
		Destination: HistogramSubject("{{wildcard(1)}}"),
	}
	results.AllowAtomicPublish = true
	batches := queue(BatchesStream, BatchSubjects, sizing)
	batches.AllowAtomicPublish = true
	return c.setUp(ctx, documentStream(ControlStream, sizing), documentStream(StatusStream, sizing), results, batches)
}

func (c *Conn) setUp(ctx context.Context, streams ...jetstream.StreamConfig) error {
	for _, stream := range streams {
		err := c.update(ctx, stream)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			err = c.create(ctx, stream)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // Another worker has just created it.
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
	current, stored := stream.CachedInfo().Config, stream.CachedInfo().State.Bytes
	next := current
	next.Subjects, next.RePublish, next.AllowDirect = wanted.Subjects, wanted.RePublish, false
	next.SubjectTransform, next.AllowAtomicPublish = wanted.SubjectTransform, wanted.AllowAtomicPublish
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
	if next.MaxBytes != current.MaxBytes && next.MaxBytes > 0 && stored > uint64(next.MaxBytes) {
		return fmt.Errorf("it holds %d bytes, more than the %d asked for; raise max_stream_gb, or leave it out until the stream has drained", stored, next.MaxBytes)
	}
	_, err = c.JetStream.UpdateStream(ctx, next)
	// A server whose free disk has shrunk refuses even an update that asks for nothing more.
	if !hasCode(err, errCodeNoStorage) || next.MaxBytes != current.MaxBytes || next.Replicas != current.Replicas {
		return err
	}
	if slices.Equal(next.Subjects, current.Subjects) {
		return nil
	}
	// Without its new subjects the stream is of no use, so it gives up room that it no longer has.
	for hasCode(err, errCodeNoStorage) && uint64(next.MaxBytes/2) > stored {
		next.MaxBytes /= 2
		_, err = c.JetStream.UpdateStream(ctx, next)
	}
	return err
}

// create by default gives a queue at most half of its server's free space, since draining the queue
// needs room for claims, watermarks and results. It finds that space by halving the size until the server accepts it.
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

// A single server and a cluster refuse a stream that is too large with these codes.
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
		// Hushgram removes duplicates itself, so remembering the message ids that senders set would only fill memory.
		Duplicates: shortestDuplicateWindow,
	}
}

// documentStream configures the stream of a [DocumentStore]. It allows no direct gets, so every read comes from the leader.
func documentStream(name string, sizing Sizing) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              name,
		Subjects:          []string{keyPrefix(name) + ">"},
		Storage:           jetstream.FileStorage,
		MaxMsgsPerSubject: 1,
		MaxBytes:          unlimited,
		Replicas:          sizing.Replicas,
	}
}
