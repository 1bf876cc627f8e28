package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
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

// batchWrite is one call of [Conn.StoreBatches].
type batchWrite struct {
	batches []*nats.Msg
	receipt Receipt
	// highest is set once the batches are stored.
	highest uint64
}

// StoreBatches is [Conn.Store] for the core's batch stream, and returns the highest sequence that was acknowledged.
// Small writes that are made at about the same time share one sync. It stores nothing while the core is behind
// the receipt, because new batches would take the lost sequences and hide the loss.
func (c *Conn) StoreBatches(ctx context.Context, receipt Receipt, batches []*nats.Msg) (uint64, error) {
	if len(batches) == 0 {
		return 0, nil
	}
	write, size := &batchWrite{batches: batches, receipt: receipt}, 0
	for _, batch := range batches {
		size += len(batch.Data)
	}
	var err error
	if IsSmall(size) {
		err = c.smallWrites.Do(ctx, write)
	}
	// The first release's stream takes no atomic batch, and a nearly full one may have room for part of a group.
	if _, refused := errors.AsType[*jetstream.APIError](err); refused || !IsSmall(size) {
		err = c.storeWrites(ctx, []*batchWrite{write}, c.storeEach)
	}
	if err := c.recordStore(err); err != nil {
		return 0, fmt.Errorf("the core did not take the batches: %w", err)
	}
	return write.highest, nil
}

func (c *Conn) storeCombined(ctx context.Context, writes []*batchWrite) error {
	return c.storeWrites(ctx, writes, c.StoreBundles)
}

// storeWrites checks the receipts at the last moment, since the core may restart while a write waits for its group.
func (c *Conn) storeWrites(ctx context.Context, writes []*batchWrite, store func(context.Context, []*nats.Msg) ([]uint64, error)) error {
	var batches []*nats.Msg
	var acknowledged uint64
	for _, write := range writes {
		batches, acknowledged = append(batches, write.batches...), max(acknowledged, write.receipt.Sequence)
	}
	if err := c.checkReceipt(ctx, acknowledged); err != nil {
		return err
	}
	sequences, err := store(ctx, batches)
	if err != nil {
		return err
	}
	highest := slices.Max(sequences)
	for _, write := range writes {
		write.highest = highest
	}
	return nil
}
