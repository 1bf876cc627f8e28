package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// An atomic batch costs one sync for all its messages, but NATS stages it in files of its own.
	// Below this many messages, a sync for each is cheaper.
	minAtomicMessages = 12
	maxAtomicMessages = 1000
)

// StoreBundles writes messages to one stream with as few syncs as it can, and returns their
// sequences. After an error, any of them may have been stored.
func (c *Conn) StoreBundles(ctx context.Context, bundles []*nats.Msg) ([]uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var sequences []uint64
	for part := range slices.Chunk(bundles, maxAtomicMessages) {
		store := c.storeAtomically
		if len(part) < minAtomicMessages {
			store = c.storeEach
		}
		stored, err := store(ctx, part)
		if err != nil {
			return nil, err
		}
		sequences = append(sequences, stored...)
	}
	return sequences, nil
}

// storeAtomically uses the atomic batch publish of NATS 2.12, in which only the last message is acknowledged.
func (c *Conn) storeAtomically(ctx context.Context, messages []*nats.Msg) ([]uint64, error) {
	id, last := []string{rand.Text()}, len(messages)-1
	numbered := func(i int) *nats.Msg {
		header := nats.Header{"Nats-Batch-Id": id, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
		return &nats.Msg{Subject: messages[i].Subject, Header: header, Data: messages[i].Data}
	}
	for i := range last {
		if err := c.NATS.PublishMsg(numbered(i)); err != nil {
			return nil, err
		}
	}
	commit := numbered(last)
	commit.Header.Set("Nats-Batch-Commit", "1")
	reply, err := c.NATS.RequestMsgWithContext(ctx, commit)
	if err != nil {
		return nil, err
	}
	var ack struct {
		Error    *jetstream.APIError
		Sequence uint64 `json:"seq"`
		Count    int
	}
	if err := json.Unmarshal(reply.Data, &ack); err != nil {
		return nil, err
	}
	if ack.Error != nil {
		return nil, ack.Error
	}
	if ack.Count != len(messages) {
		return nil, errors.New("NATS did not store a group as a whole; upgrade it to v2.15 or later")
	}
	sequences := make([]uint64, len(messages))
	for i := range sequences {
		sequences[i] = ack.Sequence - uint64(last-i)
	}
	return sequences, nil
}

const (
	// Messages that are larger than this in all are not worth staging.
	maxCombinedBytes = 256 << 10
	combinePause     = 40 * time.Millisecond
)

// IsSmall reports whether [Conn.StoreBatches] combines a write of so many bytes with others.
func IsSmall(bytes int) bool { return bytes <= maxCombinedBytes }

// StoreBatches is [Conn.Store] for the core's batch stream. Small writes that are made at about the same time share one sync.
func (c *Conn) StoreBatches(ctx context.Context, batches []*nats.Msg) error {
	size := 0
	for _, batch := range batches {
		size += len(batch.Data)
	}
	if size == 0 || !IsSmall(size) {
		return c.Store(ctx, batches)
	}
	err := c.smallWrites.Do(ctx, batches)
	// The first release's stream takes no atomic batch, and a nearly full one may have room for part of a group.
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return c.Store(ctx, batches)
	}
	return c.recordStore(err)
}

func (c *Conn) storeCombined(ctx context.Context, writes [][]*nats.Msg) error {
	_, err := c.StoreBundles(ctx, slices.Concat(writes...))
	return err
}
