package ingress

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/intake"
	"github.com/hushgram/hushgram/internal/report"
)

// NATS acknowledges an MQTT report itself, so the device never sends it again. It reaches the intakes twice: at once,
// with its sender's address, and from a stream in which NATS has stored it before acknowledging it. The stored copy
// takes the place of the device's retries, when no intake ran or the first copy was refused for now.

const (
	// qosHeader is on every message from an MQTT client.
	qosHeader = "Nmqtt-Pub"

	replayBatch = 4096
	// The stored copies wait this long, so that the first ones have usually been settled.
	replayDelay = 200 * time.Millisecond
	maxSettled  = 1 << 16
)

// ReplayMQTT submits the stored copies of MQTT reports until the context ends or NATS fails. It
// returns nil at once if no MQTT client has ever connected.
func (n *NATS) ReplayMQTT(ctx context.Context, mqtt bus.MQTT) error {
	consumer, err := mqtt.Reports(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	for err == nil && ctx.Err() == nil {
		err = n.replayBatch(ctx, consumer)
	}
	return err
}

func (n *NATS) replayBatch(ctx context.Context, consumer jetstream.Consumer) error {
	fetching, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	batch, err := consumer.Fetch(replayBatch, jetstream.FetchContext(fetching))
	if err != nil {
		return err
	}
	var messages []jetstream.Msg
	for message := range batch.Messages() {
		messages = append(messages, message)
	}
	if len(messages) > 0 {
		bus.Sleep(ctx, replayDelay)
	}
	if err := n.replay(ctx, messages, consumer.CachedInfo().TimeStamp); err != nil {
		return err
	}
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return nil
	}
	return batch.Error()
}

// replay submits the messages that are not settled, and answers NATS. If an answer is lost, the
// message comes again, and its report still counts once.
func (n *NATS) replay(ctx context.Context, messages []jetstream.Msg, readingSince time.Time) error {
	outcomes := make([]intake.Outcome, len(messages))
	var answered sync.WaitGroup
	for i, message := range messages {
		subject := bus.PublishedSubject(message)
		if refusal, settled := n.settled.find(subject, message.Data()); settled {
			outcomes[i].Refusal = refusal
			continue
		}
		answered.Add(1)
		n.intake.Submit(intake.Submission{Reports: [][]byte{message.Data()}, Subject: subject}, func(outcome intake.Outcome) {
			outcomes[i] = outcome
			answered.Done()
		})
	}
	answered.Wait()

	// Relays keep a window from becoming final only until its messages are acknowledged, so the records come first.
	for window := range n.missedWindows(messages, outcomes, readingSince) {
		if err := n.intake.RecordMissed(ctx, window); err != nil {
			return err
		}
	}
	for i, message := range messages {
		if outcomes[i].Settled() {
			_ = message.Ack()
		} else {
			_ = message.NakWithDelay(outcomes[i].Refusal.RetryAfter)
		}
	}
	return nil
}

// missedWindows finds the windows of the reports that are late only because they waited for an intake.
func (n *NATS) missedWindows(messages []jetstream.Msg, outcomes []intake.Outcome, readingSince time.Time) map[bus.MetricWindow]bool {
	windows := map[bus.MetricWindow]bool{}
	for i, message := range messages {
		if refusal := outcomes[i].Refusal; refusal == nil || refusal.Reason != report.Late {
			continue
		}
		stored, err := message.Metadata()
		if err != nil {
			continue // Only a message from outside a stream has none.
		}
		if window, missed := n.intake.MissedWindow(bus.PublishedSubject(message), message.Data(), stored.Timestamp, readingSince); missed {
			windows[window] = true
		}
	}
	return windows
}

func hasStoredCopy(message *nats.Msg) bool {
	qos := message.Header.Get(qosHeader)
	return qos == "1" || qos == "2"
}

// settledReports remembers the latest MQTT reports that need no second try. One that it has
// forgotten, or that another intake took, is stored twice and counts once.
type settledReports struct {
	mu       sync.Mutex
	refusals map[[2]uint64]*intake.Refusal
}

var settledSeed = maphash.MakeSeed()

func hashReport(subject string, sealed []byte) [2]uint64 {
	return [2]uint64{maphash.String(settledSeed, subject), maphash.Bytes(settledSeed, sealed)}
}

// add takes a nil refusal for a report that was stored. A later copy of that one changes nothing.
func (s *settledReports) add(subject string, sealed []byte, refusal *intake.Refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusals == nil || len(s.refusals) == maxSettled {
		s.refusals = map[[2]uint64]*intake.Refusal{}
	}
	hash := hashReport(subject, sealed)
	if earlier, known := s.refusals[hash]; !known || earlier != nil {
		s.refusals[hash] = refusal
	}
}

func (s *settledReports) find(subject string, sealed []byte) (_ *intake.Refusal, settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refusal, settled := s.refusals[hashReport(subject, sealed)]
	return refusal, settled
}
