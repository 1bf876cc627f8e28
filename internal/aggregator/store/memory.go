package store

import (
	"context"
	"sync"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// Memory sums one shard in the worker's own memory, for when the store cannot keep it.
type Memory struct {
	mu        sync.Mutex
	ids       map[report.ID]bool
	sequences map[uint64]bool
	sketch    Sketch
}

// NewMemory returns an empty shard.
func NewMemory() *Memory {
	return &Memory{ids: map[report.ID]bool{}, sequences: map[uint64]bool{}, sketch: Sketch{Rejected: map[report.Reason]int64{}}}
}

// Commit implements [Committer].
func (m *Memory) Commit(_ context.Context, _ bus.Shard, commit Commit) ([]int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	duplicates, err := commit.check(m.sketch.Reports, func(id report.ID) bool { return m.ids[id] })
	if err != nil || len(duplicates) > 0 {
		return duplicates, err
	}
	for _, id := range commit.IDs {
		m.ids[id] = true
	}
	m.sketch.Reports += int64(len(commit.IDs))
	for _, increment := range commit.Increments {
		m.sketch.counters = increase(m.sketch.counters, increment.Counter, increment.By)
	}
	if !m.sequences[commit.Sequence] {
		m.sequences[commit.Sequence] = true
		m.sketch.Sequences = append(m.sketch.Sequences, commit.Sequence)
		m.sketch.countBatch(commit)
	}
	return nil, nil
}

// Sketch returns the sum. No commit may follow.
func (m *Memory) Sketch() Sketch { return m.sketch }
