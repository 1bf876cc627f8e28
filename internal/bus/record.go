package bus

import (
	"context"
	"encoding/json"
	"fmt"
)

// recordFormat is the version of the small JSON records that workers leave for each other.
const recordFormat = 1

type envelope[Record any] struct {
	Format int    `json:"format"`
	Record Record `json:"record"`
}

// PutRecord is [DocumentStore.Swap] for a JSON record.
func PutRecord[Record any](ctx context.Context, store DocumentStore, key string, revision uint64, record Record) (uint64, error) {
	body, err := json.Marshal(envelope[Record]{Format: recordFormat, Record: record})
	if err != nil {
		return 0, err
	}
	return store.Swap(ctx, key, revision, body, nil)
}

// GetRecord is [DocumentStore.Get] for what [PutRecord] wrote.
func GetRecord[Record any](ctx context.Context, store DocumentStore, key string) (Record, Document, error) {
	var stored envelope[Record]
	document, err := store.Get(ctx, key)
	if err != nil {
		return stored.Record, Document{}, err
	}
	if err := json.Unmarshal(document.Body, &stored); err != nil {
		return stored.Record, Document{}, fmt.Errorf("%s is damaged: %w", key, err)
	}
	if stored.Format != recordFormat {
		return stored.Record, Document{}, fmt.Errorf("%s has format %d, and this release reads format %d; upgrade this worker", key, stored.Format, recordFormat)
	}
	return stored.Record, document, nil
}
