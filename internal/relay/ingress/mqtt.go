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
	// If an answer to NATS is lost, the message comes again, and its report still counts once.
	var answered sync.WaitGroup
	for _, message := range messages {
		subject := bus.PublishedSubject(message)
		if n.settled.has(subject, message.Data()) {
			_ = message.Ack()
			continue
		}
		answered.Add(1)
		n.intake.Submit(intake.Submission{Reports: [][]byte{message.Data()}, Subject: subject}, func(outcome intake.Outcome) {
			defer answered.Done()
			if outcome.Settled() {
				_ = message.Ack()
			} else {
				_ = message.NakWithDelay(outcome.Refusal.RetryAfter)
			}
		})
	}
	answered.Wait()
	if errors.Is(batch.Error(), context.DeadlineExceeded) {
		return nil
	}
	return batch.Error()
}

func hasStoredCopy(message *nats.Msg) bool {
	qos := message.Header.Get(qosHeader)
	return qos == "1" || qos == "2"
}

// settledReports remembers the latest MQTT reports that need no second try. One that it has
// forgotten, or that another intake took, is stored twice and counts once.
type settledReports struct {
	mu     sync.Mutex
	hashes map[[2]uint64]bool
}

var settledSeed = maphash.MakeSeed()

func hashReport(subject string, sealed []byte) [2]uint64 {
	return [2]uint64{maphash.String(settledSeed, subject), maphash.Bytes(settledSeed, sealed)}
}

func (s *settledReports) add(subject string, sealed []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hashes == nil || len(s.hashes) == maxSettled {
		s.hashes = map[[2]uint64]bool{}
	}
	s.hashes[hashReport(subject, sealed)] = true
}

func (s *settledReports) has(subject string, sealed []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hashes[hashReport(subject, sealed)]
}
