// Package store merges partial sketches exactly once, in Redis or in an embedded file.
//
// A store may lose anything, because the core keeps every batch until its window is final.
// A shard that has lost a part of itself is emptied before it is used, so the sequences that it
// lists always say exactly which batches its counters hold.
package store

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// MaxShardReports keeps 32-bit counters from wrapping, since a report adds at most one to each.
const MaxShardReports = math.MaxUint32

// tombstoneLifetime is how long a dropped shard refuses commits from workers that were slow.
const tombstoneLifetime = time.Hour

// Why a commit merged nothing.
var (
	ErrFrozen  = errors.New("the shard is frozen")
	ErrDropped = errors.New("the shard's window is final")
	ErrChanged = errors.New("the shard has lost reports since the last attempt")
	ErrFull    = errors.New("the shard holds 4 billion reports; publish the metric with more shards")
)

// Committer merges batches.
type Committer interface {
	// Commit merges a batch. If some of its ids are there already, it merges nothing and
	// returns their positions.
	Commit(ctx context.Context, shard bus.Shard, commit Commit) (duplicates []int, err error)
}

// Store holds the sketches of open windows. Each call is atomic for a shard.
type Store interface {
	Committer
	// Progress returns the totals of several shards, without reading their counters.
	Progress(ctx context.Context, shards []bus.Shard) ([]Progress, error)
	// Read returns a shard's state.
	Read(ctx context.Context, shard bus.Shard, mode Mode) (Sketch, error)
	// Drop frees shards whose window is final.
	Drop(ctx context.Context, shards ...bus.Shard) error
	// Reopen lets a dropped shard begin again. It leaves any other shard as it is.
	Reopen(ctx context.Context, shard bus.Shard) error
	// TakeDamage returns the latest damage that the store has found in its file and discarded, once.
	TakeDamage() error
	Close() error
}

// Commit is what one batch adds to a shard.
type Commit struct {
	// Sequence is the batch's place in the core's stream.
	Sequence uint64
	// IDs are distinct, and Increments is the sum of exactly their reports.
	IDs        []report.ID
	Increments []Increment
	// Duplicates are the batch's ids that an earlier attempt found in the shard. If one has gone
	// since, the commit fails with ErrChanged, or the batch would be recorded without that report.
	Duplicates []report.ID
	// Pool and Rejected count only the first time that a sequence is committed.
	Pool     int
	Rejected map[report.Reason]int64
	// Replay completes a frozen shard: it is accepted despite the freeze and Redis's limit on memory.
	Replay bool
}

// Increment adds to one counter.
type Increment struct{ Counter, By uint32 }

// Progress counts what a shard has merged.
type Progress struct {
	Reports int64 `redis:"reports"`
	Batches int64 `redis:"batches"`
}

// Mode says what a read returns and does.
type Mode string

// The ways to read a shard.
const (
	// Counters returns the whole sketch.
	Counters Mode = "counters"
	// Sequences leaves the counters out.
	Sequences Mode = "sequences"
	// Freeze returns the whole sketch, and refuses all later commits but replays.
	Freeze Mode = "freeze"
)

// Sketch is a shard at one moment.
type Sketch struct {
	Progress
	// SmallestPool is the least Pool of any commit.
	SmallestPool int64
	Rejected     map[report.Reason]int64
	// Sequences are in no order.
	Sequences []uint64

	// counters holds big-endian 32-bit numbers, without the zeros at the end.
	counters []byte
}

// countBatch adds the statistics of a batch that is new to the shard.
func (s *Sketch) countBatch(commit Commit) {
	s.Batches++
	if s.Batches == 1 || int64(commit.Pool) < s.SmallestPool {
		s.SmallestPool = int64(commit.Pool)
	}
	for reason, reports := range commit.Rejected {
		s.Rejected[reason] += reports
	}
}

// check returns the positions of the commit's ids that a shard holds, or why it cannot be merged.
func (c Commit) check(reports int64, contains func(report.ID) bool) (duplicates []int, err error) {
	if reports+int64(len(c.IDs)) > MaxShardReports {
		return nil, ErrFull
	}
	for _, id := range c.Duplicates {
		if !contains(id) {
			return nil, ErrChanged
		}
	}
	for i, id := range c.IDs {
		if contains(id) {
			duplicates = append(duplicates, i)
		}
	}
	return duplicates, nil
}

// increase adds to one of the big-endian counters, and lengthens them as needed.
func increase(counters []byte, counter, by uint32) []byte {
	offset := 4 * int(counter)
	counters = extend(counters, offset+4)
	binary.BigEndian.PutUint32(counters[offset:], binary.BigEndian.Uint32(counters[offset:])+by)
	return counters
}

func extend(counters []byte, size int) []byte {
	return append(counters, make([]byte, max(size-len(counters), 0))...)
}

// AddTo adds the shard's counters to a total.
func (s Sketch) AddTo(total []int64) error {
	if len(s.counters) > 4*len(total) {
		return errors.New("a stored sketch is larger than its metric's; the store is damaged, so empty it and let the core replay")
	}
	for i := range len(s.counters) / 4 {
		total[i] += int64(binary.BigEndian.Uint32(s.counters[4*i:]))
	}
	return nil
}
