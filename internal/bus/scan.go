package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Range selects the oldest messages of a stream.
type Range struct {
	Filter string
	// The sequences of interest are those above After, up to and including Through.
	After, Through uint64
	// NoData leaves the payloads out.
	NoData bool
}

// One pull stays far below what a server buffers for a client before cutting it off.
const (
	pullMessages = 8192
	pullBytes    = 8 << 20
)

// Scan passes the messages of a range to yield, in order and with no gaps, until yield returns
// false. It acknowledges nothing, so the messages stay in the stream.
//
// It sends the pull requests itself, because nats.go treats any empty message with a Status
// header as coming from the server, and a device can publish such a message.
func (s Stream) Scan(ctx context.Context, within Range, yield func(Message) bool) error {
	consumer, err := s.conn.JetStream.CreateConsumer(ctx, s.name, jetstream.ConsumerConfig{
		FilterSubject:     within.Filter,
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       within.After + 1,
		AckPolicy:         jetstream.AckNonePolicy,
		HeadersOnly:       within.NoData,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return fmt.Errorf("read the stream %s: %w", s.name, err)
	}
	info := consumer.CachedInfo()
	// If this request is lost, the server removes the idle consumer itself.
	defer func() { _ = s.conn.NATS.Publish(s.conn.api+".CONSUMER.DELETE."+s.name+"."+info.Name, nil) }()

	inbox := s.conn.NATS.NewInbox()
	deliveries := make(chan *nats.Msg, min(info.NumPending, pullMessages)+2)
	subscription, err := s.conn.NATS.ChanSubscribe(inbox, deliveries)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()

	stalled := time.NewTicker(RequestTimeout)
	defer stalled.Stop()
	var seen, asked, seenAtTick uint64
	for seen < info.NumPending {
		if seen == asked {
			asked = min(info.NumPending, seen+pullMessages)
			pull := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"no_wait":true}`, asked-seen, pullBytes)
			if err := s.conn.NATS.PublishRequest(s.conn.api+".CONSUMER.MSG.NEXT."+s.name+"."+info.Name, inbox, pull); err != nil {
				return err
			}
		}
		var delivery *nats.Msg
		select {
		case delivery = <-deliveries:
		case <-ctx.Done():
			return ctx.Err()
		case <-stalled.C:
			if seen == seenAtTick {
				return fmt.Errorf("read the stream %s: %w", s.name, nats.ErrTimeout)
			}
			seenAtTick = seen
			continue
		}
		if delivery.Reply == "" {
			switch status, detail := delivery.Header.Get("Status"), delivery.Header.Get("Description"); {
			case status == "404", status == "408": // The rest was purged meanwhile.
				return nil
			case detail == "Message Size Exceeds MaxBytes":
				asked = seen
			case detail != "Batch Completed":
				return fmt.Errorf("read the stream %s: %s %s", s.name, status, detail)
			}
			continue
		}
		// The metadata comes from the reply subject, which only the server writes.
		metadata, err := delivery.Metadata()
		if err != nil {
			return fmt.Errorf("read the stream %s: %w", s.name, err)
		}
		seen++
		if metadata.Sequence.Consumer != seen {
			return fmt.Errorf("read the stream %s: a delivery was lost", s.name)
		}
		message := Message{Subject: delivery.Subject, Sequence: metadata.Sequence.Stream, Time: metadata.Timestamp, Data: delivery.Data}
		if message.Sequence > within.Through || !yield(message) {
			return nil
		}
	}
	return nil
}
