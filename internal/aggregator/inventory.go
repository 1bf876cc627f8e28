package aggregator

import (
	"context"
	"errors"
	"maps"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

// inventoryRecord holds the inventory on the status shelf.
const inventoryRecord = "inventory"

// inventory counts the batches of each version's window that is not final. Until then that
// number can only grow, so a fall shows a loss, whether or not the server has noticed one.
// It is kept in another stream than the batches, so that one damaged file cannot take both.
type inventory map[string]batchCount

type batchCount struct {
	// Held is what the core had at the last census, and Lost what it had earlier and has no more.
	Held uint64 `json:"held"`
	Lost uint64 `json:"lost,omitempty"`
}

// inventoryKey names a version's window by the subject of its first shard.
func inventoryKey(shard bus.Shard) string {
	shard.Index = 0
	return shard.Subject()
}

func inventorySpan(manifest *config.Manifest, key string) (span bus.MetricWindow, listed bool) {
	shard, version, err := placeShard(manifest, key)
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

// updateInventory adds to seen.inventory what has been lost, by comparing it with one that was
// read before the census, and stores it.
func (a *Aggregator) updateInventory(ctx context.Context, seen overview, earlier inventory, revision uint64) error {
	var shrunk []bus.MetricWindow
	for key, before := range earlier {
		span, listed := inventorySpan(seen.orders.Manifest, key)
		if !listed {
			continue
		}
		now := batchCount{Held: seen.inventory[key].Held, Lost: before.Lost}
		if now.Held < before.Held || now.Lost > 0 {
			// Batches are purged only after the final result is stored.
			final, err := a.isFinal(ctx, span)
			if err != nil {
				return err
			}
			if final {
				continue
			}
		}
		if now.Held < before.Held && seen.batches.Paged {
			now.Held = before.Held // A census in pages can miss subjects.
		}
		if now.Held < before.Held {
			now.Lost += before.Held - now.Held
			shrunk = append(shrunk, span)
		}
		seen.inventory[key] = now
	}
	if maps.Equal(earlier, seen.inventory) {
		return nil
	}
	if len(shrunk) > 0 {
		if err := a.batches.Confirm(ctx, seen.batches); err != nil {
			return err
		}
	}
	_, err := bus.PutRecord(ctx, a.status, inventoryRecord, revision, seen.inventory)
	if errors.Is(err, bus.ErrConflict) && len(shrunk) == 0 {
		return nil // Another worker has just done the same.
	}
	if err != nil {
		return err
	}
	for _, span := range shrunk {
		a.log.Error().Str("metric", span.Metric).Time("window", span.StartTime()).
			Msg("the core has lost batches that it acknowledged; check the disks of its NATS servers")
	}
	return nil
}
