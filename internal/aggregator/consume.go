package aggregator

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	consumerName = "aggregators"
	// ackWait is how long a dead worker's batches wait for another.
	ackWait         = 15 * time.Second
	redeliveryDelay = time.Second
	drainGrace      = 10 * time.Second
	// Several small batches are merged in place of a large one, so that their commits and acks share round trips.
	smallBatch, largeBatch = 4 << 10, 64 << 10
)

// consumer joins the workers' consumer. One that exists keeps its settings, which an operator may have raised.
func (a *Aggregator) consumer(ctx context.Context) (jetstream.Consumer, error) {
	core := a.options.Core.JetStream
	consumer, err := core.Consumer(ctx, bus.BatchesStream, consumerName)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = core.CreateConsumer(ctx, bus.BatchesStream, jetstream.ConsumerConfig{
			Durable:       consumerName,
			AckPolicy:     jetstream.AckExplicitPolicy,
			AckWait:       ackWait,
			MaxAckPending: 16384,
			MaxWaiting:    4096,
		})
	}
	if err != nil {
		return nil, fmt.Errorf("join the consumer of batches: %w", err)
	}
	return consumer, nil
}

// consume merges batches on every CPU core. It fetches only a little ahead, so that a
// slow store leaves the backlog in the stream.
func (a *Aggregator) consume(ctx context.Context) error {
	consumer, err := a.consumer(ctx)
	if err != nil {
		return err
	}
	// One more than the cores, since a goroutine is idle while it waits for the store.
	concurrency := runtime.GOMAXPROCS(0) + 1
	// One request brings many small batches or a few large ones. It must have room for any message with its subjects.
	requestBytes := int(a.options.Core.NATS.MaxPayload()) + largeBatch
	deliveries, err := consumer.Messages(jetstream.PullMaxMessagesWithBytesLimit(concurrency*largeBatch/smallBatch, requestBytes),
		jetstream.PullExpiry(4*time.Second), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer nakUnread(deliveries)
	defer context.AfterFunc(ctx, deliveries.Drain)()
	draining, cancel := bus.Draining(ctx, drainGrace)
	defer cancel()

	// When the store is away, all the batches in hand fail together.
	sampled := a.log.Sample(&zerolog.BurstSampler{Burst: 3, Period: redeliveryDelay})
	var working errgroup.Group
	room := semaphore.NewWeighted(int64(concurrency) * largeBatch)
	for {
		delivery, err := deliveries.Next(jetstream.NextContext(draining))
		if err != nil {
			return errors.Join(err, working.Wait())
		}
		weight := int64(min(max(len(delivery.Data()), smallBatch), largeBatch))
		_ = room.Acquire(context.WithoutCancel(ctx), weight) // Only a context that ends makes it fail.
		working.Go(func() error {
			defer room.Release(weight)
			if ctx.Err() != nil {
				return delivery.Nak()
			}
			if err := a.handle(draining, delivery); err != nil {
				sampled.Warn().Err(err).Msg("handing a batch back")
				bus.Sleep(draining, redeliveryDelay/4)
			}
			return nil
		})
	}
}

// nakUnread returns the batches that were fetched but never read, so that they need not wait for
// ackWait. There are some when a stall has made the worker miss the server's heartbeats.
func nakUnread(deliveries jetstream.MessagesContext) {
	defer deliveries.Stop()
	deliveries.Drain()
	for {
		delivery, err := deliveries.Next(jetstream.NextMaxWait(redeliveryDelay))
		if err != nil {
			return
		}
		_ = delivery.Nak()
	}
}

// handle acknowledges a batch only after its commit. After a crash between the two, the
// batch is delivered again, and then all of its ids are duplicates. Nothing depends on the ack arriving.
func (a *Aggregator) handle(ctx context.Context, delivery jetstream.Msg) error {
	metadata, err := delivery.Metadata()
	if err == nil {
		err = a.merge(ctx, bus.Message{Subject: delivery.Subject(), Sequence: metadata.Sequence.Stream, Data: delivery.Data()}, a.store, false)
	}
	// The worker that froze the shard replays what it lacks.
	if err == nil || errors.Is(err, store.ErrFrozen) {
		_ = delivery.Ack()
		return nil
	}
	_ = delivery.NakWithDelay(redeliveryDelay)
	return err
}
