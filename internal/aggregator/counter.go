package aggregator

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// counter is how the reports of one kind of metric are counted.
type counter interface {
	// addBatch is given each batch as it arrives, and again when it is replayed.
	addBatch(ctx context.Context, batch incomingBatch, into store.Committer) error
	// replayLost restores what the store has lost of an open window.
	replayLost(ctx context.Context, snapshot coreSnapshot) error
	// finalPart returns the window's final counts.
	finalPart(ctx context.Context, state bus.StreamState, coreDamaged bool) (countedPart, error)
}

// countedPart is a version's final counts, with the number of batches in them.
type countedPart struct {
	analysis.Part
	batches uint64
	// withheld says that a crowd's shuffler gave up some reports.
	withheld bool
}

func (a *Aggregator) counterFor(window versionWindow) counter {
	if window.version.IsCrowd() {
		return crowdCounter{a, window}
	}
	return localCounter{a, window}
}

// incomingBatch is a batch with its place on the core.
type incomingBatch struct {
	bus.Batch
	shard    bus.Shard
	sequence uint64
	// replay lets the batch into a frozen shard.
	replay bool
	opener *opener
}

// merge counts one batch. Bad reports are left out, so an error means that the batch must be delivered again.
func (a *Aggregator) merge(ctx context.Context, message bus.Message, into store.Committer, replay bool) error {
	batch, err := decodeBatch(message)
	if err != nil {
		return err
	}
	opener := a.newOpener(ctx)
	shard, version, err := opener.findShard(message.Subject)
	if reason, rejected := errors.AsType[report.Reason](err); rejected {
		a.meters.reject(reason, int64(len(batch.Reports)))
		return nil
	}
	if err != nil {
		return err
	}
	incoming := incomingBatch{Batch: batch, shard: shard, sequence: message.Sequence, replay: replay, opener: opener}
	return a.counterFor(versionWindow{version, shard.Window}).addBatch(ctx, incoming, into)
}

// decodeBatch fails only on a newer format. It treats a malformed batch as one malformed report.
func decodeBatch(message bus.Message) (bus.Batch, error) {
	batch, err := bus.DecodeBatch(message.Data)
	if err != nil && !errors.Is(err, bus.ErrNewerBatch) {
		return bus.Batch{Pool: batch.Pool, Reports: [][]byte{nil}}, nil
	}
	return batch, err
}

// isFailure tells a failure of the worker from the rejection of a report.
func isFailure(err error) bool {
	_, rejected := errors.AsType[report.Reason](err)
	return err != nil && !rejected
}
