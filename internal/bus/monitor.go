package bus

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	monitorInterval = time.Second
	// A queue refuses a message that does not fit, so it is full a little before its limit.
	fullThreshold = 0.999
)

// Monitor checks that streams can be written to, and logs and records the losses that their server
// reports. Reading is no such check: after one failed write, NATS still answers reads, but
// acknowledges no further message until it is restarted.
type Monitor struct {
	streams []Stream
	log     zerolog.Logger
	lastErr atomic.Pointer[error]
	// recorded holds the ID of each stream's latest loss that was logged and recorded.
	recorded map[string]string
}

// NewMonitor prepares to watch the named streams, without using the network.
func NewMonitor(conn *Conn, log zerolog.Logger, streams ...string) *Monitor {
	monitor := &Monitor{log: log, recorded: map[string]string{}}
	for _, name := range streams {
		monitor.streams = append(monitor.streams, conn.Stream(name))
	}
	monitor.lastErr.Store(new(errors.New("the streams have not been checked yet")))
	return monitor
}

// Ready returns nil while every stream can take a message.
func (m *Monitor) Ready() error { return *m.lastErr.Load() }

// Run checks the streams until the context ends.
func (m *Monitor) Run(ctx context.Context) error {
	Repeat(ctx, m.log, "store messages", monitorInterval, func(ctx context.Context) error {
		err := m.check(ctx)
		m.lastErr.Store(&err)
		if IsMissingStream(err) { // A worker is about to set it up, and says so if it cannot.
			return nil
		}
		if err != nil {
			return err
		}
		return m.recordLosses(ctx)
	})
	return nil
}

// NATS refuses a purge with this code when it cannot write to the stream.
const errCodeStreamFailed = 10051

func (m *Monitor) check(ctx context.Context) error {
	for _, stream := range m.streams {
		err := stream.purgeNothing(ctx)
		if hasCode(err, errCodeStreamFailed) {
			return fmt.Errorf("%w; make room on that NATS server's disk, and restart it if it is a stock server", err)
		}
		if err != nil {
			return err
		}
		state, err := stream.State(ctx, "")
		if err != nil {
			return err
		}
		if state.Fullness > fullThreshold {
			return fmt.Errorf("stream %s is full; raise max_stream_gb", stream.name)
		}
	}
	return nil
}

func (m *Monitor) recordLosses(ctx context.Context) error {
	for _, stream := range m.streams {
		lost, err := stream.reportedLoss(ctx)
		if err != nil {
			return err
		}
		if lost == nil || lost.ID == m.recorded[stream.name] {
			continue
		}
		log := m.log.With().Str("stream", stream.name).Uint64("bytes", lost.bytes).Int("messages_at_least", lost.messages).Logger()
		if lost.likelyPurged {
			log.Warn().Msg("NATS says that it has lost the oldest part of a stream; after a crash that is usually what had been purged, and otherwise it is damage")
		} else {
			log.Error().Msg(`NATS says that it has lost part of a stream; check that server's disk, and see "Damaged streams" in docs/operations.md`)
			if err := stream.RecordLoss(ctx, lost.Loss); err != nil {
				return fmt.Errorf("record that the stream %s has lost messages: %w", stream.name, err)
			}
		}
		m.recorded[stream.name] = lost.ID
	}
	return nil
}
