package aggregator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// localCounter counts a metric whose reports were randomized on the device. It merges each batch
// into the store as it arrives.
type localCounter struct {
	*Aggregator
	versionWindow
}

func (c localCounter) addBatch(ctx context.Context, batch incomingBatch, into store.Committer) error {
	commit := store.Commit{Sequence: batch.sequence, Pool: batch.Pool, Rejected: map[report.Reason]int64{}, Replay: batch.replay}
	payloads, err := c.open(batch, &commit)
	if err != nil {
		return err
	}

	// The store refuses a commit with any id that it has already, so each attempt leaves those out.
	for {
		duplicates, err := into.Commit(ctx, batch.shard, commit)
		if errors.Is(err, store.ErrDropped) {
			c.meters.reject(report.Late, int64(len(batch.Reports)))
			return nil
		}
		if errors.Is(err, store.ErrFrozen) || errors.Is(err, store.ErrChanged) {
			return err
		}
		if err := c.health.record(reachingStore, err); err != nil {
			return err
		}
		if len(duplicates) == 0 {
			break
		}
		commit.Rejected[report.Duplicate] += int64(len(duplicates))
		for _, position := range duplicates {
			commit.Duplicates = append(commit.Duplicates, commit.IDs[position])
		}
		commit.IDs, payloads = without(commit.IDs, duplicates), without(payloads, duplicates)
		commit.Increments, err = c.incrementsOf(payloads)
		if err != nil {
			return err
		}
	}
	c.meters.merged.Add(float64(len(commit.IDs)))
	for reason, reports := range commit.Rejected {
		c.meters.reject(reason, reports)
	}
	c.stale.mark(c.metricWindow())
	return nil
}

// open fills in a commit from a batch's reports, and returns the payload of each of its ids. The partial
// sum is as large as the sketch, so it is released before the commit waits with many others for the store.
func (c localCounter) open(batch incomingBatch, commit *store.Commit) (payloads [][]byte, _ error) {
	sum := newPartial(c.version)
	defer sum.release()
	seen := make(map[report.ID]bool, len(batch.Reports))
	for _, sealed := range batch.Reports {
		id, payload, err := batch.opener.openInto(sum, seen, batch.shard, sealed)
		if reason, rejected := errors.AsType[report.Reason](err); rejected {
			commit.Rejected[reason]++
			continue
		}
		if err != nil {
			return nil, err
		}
		commit.IDs, payloads = append(commit.IDs, id), append(payloads, payload)
	}
	commit.Increments = sum.take()
	return payloads, nil
}

func (c localCounter) incrementsOf(payloads [][]byte) ([]store.Increment, error) {
	sum := newPartial(c.version)
	defer sum.release()
	for _, payload := range payloads {
		if err := sum.add(payload); err != nil {
			return nil, err
		}
	}
	return sum.take(), nil
}

// without drops the items at ascending positions.
func without[Item any](items []Item, positions []int) []Item {
	kept := items[:0]
	for position, item := range items {
		if _, dropped := slices.BinarySearch(positions, position); !dropped {
			kept = append(kept, item)
		}
	}
	return kept
}

// replayLost replays a shard only if the store has certainly lost batches: it has fewer than the
// core, by more than the workers' whole backlog.
func (c localCounter) replayLost(ctx context.Context, snapshot coreSnapshot) error {
	shards := c.shards()
	progress, err := c.store.Progress(ctx, shards)
	if err := c.health.record(reachingStore, err); err != nil {
		return err
	}
	for i, shard := range shards {
		if uint64(progress[i].Batches)+snapshot.backlog >= snapshot.batches.Counts[shard.Subject()] {
			continue
		}
		onCore, err := c.sequencesOnCore(ctx, shard, snapshot.batches)
		if err != nil {
			return err
		}
		sketch, err := c.readSketch(ctx, shard, store.Sequences)
		if err == nil {
			_, err = c.replay(ctx, missing(onCore, sketch.Sequences), c.store, false)
		}
		if err != nil && !errors.Is(err, store.ErrDropped) && !errors.Is(err, store.ErrFrozen) {
			return err
		}
	}
	return nil
}

func (c localCounter) finalPart(ctx context.Context, state bus.StreamState, coreDamaged bool) (countedPart, error) {
	list := c.sequenceLister(ctx, c.subjects(), state)
	var replaying sync.Mutex
	part, sequences, err := c.sum(func(shard bus.Shard) (store.Sketch, error) {
		onCore, err := list(shard)
		if err != nil {
			return store.Sketch{}, err
		}
		return c.freezeShard(ctx, shard, onCore, coreDamaged, &replaying)
	})
	return countedPart{Part: part, batches: uint64(len(sequences))}, err
}

// freezeShard freezes a shard and returns it with every batch that the core can read. The
// counters and the sequences come from one atomic read, so a store that fails over or is
// emptied at any moment cannot pass the check with reports missing.
func (c localCounter) freezeShard(ctx context.Context, shard bus.Shard, onCore []uint64, coreDamaged bool, replaying *sync.Mutex) (store.Sketch, error) {
	sketch, err := c.readSketch(ctx, shard, store.Freeze)
	if err != nil {
		return store.Sketch{}, err
	}
	due := missing(onCore, sketch.Sequences)
	// A core that loses its newest batches reuses their sequences, so the store may list a batch
	// that it never merged. All batches are then replayed, and report ids prevent double counting.
	if coreDamaged || len(missing(sketch.Sequences, onCore)) > 0 {
		due = onCore
	}
	if len(due) == 0 {
		return sketch, nil
	}
	// One shard's replay uses every core, so more at once would only take more memory.
	replaying.Lock()
	defer replaying.Unlock()
	unreadable, err := c.replay(ctx, due, c.store, true)
	if err != nil {
		return store.Sketch{}, err
	}
	sketch, err = c.readSketch(ctx, shard, store.Freeze)
	if err != nil || len(missing(missing(onCore, unreadable), sketch.Sequences)) == 0 {
		return sketch, err
	}

	c.log.Warn().Str("metric", shard.Metric).Msg("the sketch store keeps losing data, so this worker sums a shard itself; " +
		"give Redis more memory, and set its maxmemory-policy to noeviction")
	memory := store.NewMemory()
	_, err = c.replay(ctx, onCore, memory, true)
	return memory.Sketch(), err
}

// readSketch returns store.ErrDropped only if the window is final. A shard is dropped after its
// result is stored, so a dropped shard with no result means that the core was restored.
func (c localCounter) readSketch(ctx context.Context, shard bus.Shard, mode store.Mode) (store.Sketch, error) {
	sketch, err := c.store.Read(ctx, shard, mode)
	if !errors.Is(err, store.ErrDropped) {
		return sketch, err
	}
	if final, err := c.isFinal(ctx, c.metricWindow()); final || err != nil {
		return store.Sketch{}, cmp.Or(err, store.ErrDropped)
	}
	if err := c.store.Reopen(ctx, shard); err != nil {
		return store.Sketch{}, err
	}
	return c.store.Read(ctx, shard, mode)
}
