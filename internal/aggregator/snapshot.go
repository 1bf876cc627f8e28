package aggregator

import (
	"context"
	"slices"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
)

// coreSnapshot is the state of the core. It is read in the order watermarks, inventory, batches,
// manifest, which has three effects. A window that the watermarks have passed has all its batches
// here. A batch that only the inventory counts is lost. And no batch is judged by an older manifest.
type coreSnapshot struct {
	watermarks []bus.Watermark
	// complete says that every required source has a watermark.
	complete bool
	batches  bus.StreamState
	control  *bus.ControlState
	// resultLosses is the known damage to the stream of results.
	resultLosses []bus.Loss
	// inventory says how many batches each window should have.
	inventory inventory
	// open counts the batches of each open window, those that the core has lost included.
	open map[bus.MetricWindow]uint64
	// unlisted has the subjects that name no shard in the manifest.
	unlisted []string
	// delivered and acked are the sequences up to which workers have received and acknowledged
	// all batches, and backlog is the number that they have yet to acknowledge.
	delivered, acked, backlog uint64
}

func (a *Aggregator) takeSnapshot(ctx context.Context) (coreSnapshot, error) {
	snapshot := coreSnapshot{open: map[bus.MetricWindow]uint64{}}
	sources, _, err := a.status.Keys(ctx, bus.WatermarkKey("*"))
	if err != nil {
		return coreSnapshot{}, err
	}
	for _, key := range sources {
		mark, _, err := bus.GetRecord[bus.Watermark](ctx, a.status, key)
		if err != nil {
			return coreSnapshot{}, err
		}
		snapshot.watermarks = append(snapshot.watermarks, mark)
	}
	snapshot.complete = len(sources) > 0 && !slices.ContainsFunc(a.options.Sources, func(source string) bool {
		return !slices.Contains(sources, bus.WatermarkKey(source))
	})

	earlier, revision, err := a.readInventory(ctx)
	if err != nil {
		return coreSnapshot{}, err
	}
	snapshot.batches, err = a.batches.State(ctx, bus.BatchSubjects)
	if err != nil {
		return coreSnapshot{}, err
	}
	// An edge whose clock jumps ahead must not end windows that are still running.
	for i, mark := range snapshot.watermarks {
		if mark.Time.After(snapshot.batches.Time) {
			snapshot.watermarks[i].Time = snapshot.batches.Time
		}
	}
	consumer, err := a.options.Core.JetStream.Consumer(ctx, bus.BatchesStream, consumerName)
	if err != nil {
		return coreSnapshot{}, err
	}
	info := consumer.CachedInfo()
	snapshot.delivered, snapshot.acked, snapshot.backlog = info.Delivered.Stream, info.AckFloor.Stream, info.NumPending+uint64(info.NumAckPending)
	snapshot.control, err = a.control.Refresh(ctx)
	if err != nil {
		return coreSnapshot{}, err
	}
	if err := a.checkReceipts(ctx, snapshot); err != nil {
		return coreSnapshot{}, err
	}
	results, err := a.results.State(ctx, "")
	if err != nil {
		return coreSnapshot{}, err
	}
	snapshot.resultLosses, snapshot.inventory = results.Losses, inventory{}
	for subject, batches := range snapshot.batches.Counts {
		if shard, _, err := findShard(snapshot.control.Manifest, subject); err == nil {
			key := inventoryKey(shard)
			snapshot.inventory[key] = batchCount{Present: snapshot.inventory[key].Present + batches}
		} else {
			snapshot.unlisted = append(snapshot.unlisted, subject)
		}
	}
	if err := a.updateInventory(ctx, snapshot, earlier, revision); err != nil {
		return coreSnapshot{}, err
	}
	for key, count := range snapshot.inventory {
		if metricWindow, listed := inventoryWindow(snapshot.control.Manifest, key); listed {
			snapshot.open[metricWindow] += count.Present + count.Lost
		}
	}
	return snapshot, nil
}

// passed reports whether every source has forwarded all that a window will ever count.
func (s coreSnapshot) passed(metricWindow bus.MetricWindow) bool {
	deadline := metricWindow.Deadline(s.control.Manifest)
	return s.complete && !slices.ContainsFunc(s.watermarks, func(mark bus.Watermark) bool { return !mark.Passed(metricWindow, deadline) })
}

// settled is the time up to which every source has forwarded all reports, or zero if there is none.
func (s coreSnapshot) settled() time.Time {
	if !s.complete || slices.ContainsFunc(s.watermarks, func(mark bus.Watermark) bool { return len(mark.Pending) > 0 }) {
		return time.Time{}
	}
	return slices.MinFunc(s.watermarks, func(a, b bus.Watermark) int { return a.Time.Compare(b.Time) }).Time
}
