package aggregator

import (
	"context"
	"errors"
	"maps"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

// inventoryRecord holds the inventory on the status stream.
const inventoryRecord = "inventory"

// inventory counts the batches of each version's window that is not final. Until then that
// number can only grow, so a fall shows a loss, whether or not the server has noticed one.
// It is kept in another stream than the batches, so that one damaged file cannot take both.
type inventory map[string]batchCount

type batchCount struct {
	// Present is what the core had at the last snapshot, and Lost what it had earlier and has no more.
	Present uint64 `json:"held"`
	Lost    uint64 `json:"lost,omitempty"`
}

// inventoryKey names a version's window by the subject of its first shard.
func inventoryKey(shard bus.Shard) string {
	shard.Index = 0
	return shard.Subject()
}

func inventoryWindow(manifest *config.Manifest, key string) (metricWindow bus.MetricWindow, listed bool) {
	shard, version, err := findShard(manifest, key)
	if err != nil {
		return bus.MetricWindow{}, false
	}
	return bus.MetricWindowOf(version, shard.Window), true
}

func (a *Aggregator) readInventory(ctx context.Context) (inventory, uint64, error) {
	stored, document, err := bus.GetRecord[inventory](ctx, a.status, inventoryRecord)
	if errors.Is(err, bus.ErrNotFound) {
		return nil, 0, nil
	}
	return stored, document.Revision, err
}

// updateInventory adds to snapshot.inventory what has been lost, by comparing it with one that was
// read before the batches were counted, and stores it.
func (a *Aggregator) updateInventory(ctx context.Context, snapshot coreSnapshot, earlier inventory, revision uint64) error {
	var shrunk []bus.MetricWindow
	for key, before := range earlier {
		metricWindow, listed := inventoryWindow(snapshot.control.Manifest, key)
		if !listed {
			continue
		}
		now := batchCount{Present: snapshot.inventory[key].Present, Lost: before.Lost}
		if now.Present < before.Present || now.Lost > 0 {
			// Batches are purged only after the final result is stored.
			final, err := a.isFinal(ctx, metricWindow)
			if err != nil {
				return err
			}
			if final {
				continue
			}
		}
		if now.Present < before.Present && snapshot.batches.Paged {
			now.Present = before.Present // A listing that takes several pages can miss subjects.
		}
		if now.Present < before.Present {
			now.Lost += before.Present - now.Present
			shrunk = append(shrunk, metricWindow)
		}
		snapshot.inventory[key] = now
	}
	if maps.Equal(earlier, snapshot.inventory) {
		return nil
	}
	if len(shrunk) > 0 {
		if err := a.batches.Confirm(ctx, snapshot.batches); err != nil {
			return err
		}
	}
	_, err := bus.PutRecord(ctx, a.status, inventoryRecord, revision, snapshot.inventory)
	if errors.Is(err, bus.ErrConflict) && len(shrunk) == 0 {
		return nil // Another worker has just done the same.
	}
	if err != nil {
		return err
	}
	for _, metricWindow := range shrunk {
		withWindow(a.log.Error(), metricWindow).Msg("the core has lost batches that it acknowledged; check the disks of its NATS servers")
	}
	return nil
}
