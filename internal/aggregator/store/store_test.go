package store_test

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/testbed"
)

const sketchSize = 5000

// eachStore holds both stores to one contract.
func eachStore(t *testing.T, test func(*testing.T, store.Store)) {
	t.Run("redis", func(t *testing.T) { test(t, openRedis(t, testbed.Redis(t))) })
	t.Run("bolt", func(t *testing.T) { test(t, openBolt(t, filepath.Join(t.TempDir(), "sketches.db"))) })
}

func openRedis(t *testing.T, url string) store.Store {
	opened, err := store.OpenRedis(t.Context(), store.RedisOptions{URL: url, Namespace: "test"})
	testbed.Check(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}

func openBolt(t *testing.T, path string) store.Store {
	opened, err := store.OpenBolt(path, false)
	testbed.Check(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}

func idOf(number int) (id report.ID) {
	random := rand.NewPCG(uint64(number), 1)
	binary.BigEndian.PutUint64(id[:], random.Uint64())
	binary.BigEndian.PutUint32(id[8:], uint32(number))
	return id
}

// commitOf makes report n add one to counter n, modulo the sketch's size.
func commitOf(sequence uint64, numbers ...int) store.Commit {
	commit, counts := store.Commit{Sequence: sequence, Pool: 100}, map[uint32]uint32{}
	for _, number := range numbers {
		commit.IDs = append(commit.IDs, idOf(number))
		counts[uint32(number%sketchSize)]++
	}
	for counter, by := range counts {
		commit.Increments = append(commit.Increments, store.Increment{Counter: counter, By: by})
	}
	return commit
}

func numbers(from, to int) []int {
	var list []int
	for number := from; number < to; number++ {
		list = append(list, number)
	}
	return list
}

func read(t testbed.Failer, s store.Store, shard bus.Shard, mode store.Mode) (store.Sketch, []int64) {
	sketch, err := s.Read(context.Background(), shard, mode)
	testbed.Check(t, err)
	counters := make([]int64, sketchSize)
	testbed.Check(t, sketch.AddTo(counters))
	slices.Sort(sketch.Sequences)
	return sketch, counters
}

func TestAStoreBehavesAsASetOfReports(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		var window config.Window
		rapid.Check(t, func(t *rapid.T) {
			window++
			shard := bus.Shard{Window: window}
			loaded, sequences, want := map[int]bool{}, map[uint64]bool{}, make([]int64, sketchSize)
			for range rapid.IntRange(0, 8).Draw(t, "commits") {
				batch := rapid.SliceOfNDistinct(rapid.IntRange(0, 3*sketchSize), 0, 60, rapid.ID).Draw(t, "reports")
				sequence := rapid.Uint64Range(1, 1<<40).Draw(t, "sequence")
				var repeated []int
				for position, number := range batch {
					if loaded[number] {
						repeated = append(repeated, position)
					}
				}
				duplicates, err := s.Commit(context.Background(), shard, commitOf(sequence, batch...))
				if err != nil || !slices.Equal(duplicates, repeated) {
					t.Fatalf("duplicates %v (%v), want %v", duplicates, err, repeated)
				}
				if len(repeated) > 0 {
					continue
				}
				sequences[sequence] = true
				for _, number := range batch {
					loaded[number] = true
					want[number%sketchSize]++
				}
			}
			sketch, counters := read(t, s, shard, store.Freeze)
			if !slices.Equal(counters, want) || sketch.Reports != int64(len(loaded)) || !slices.Equal(sketch.Sequences, slices.Sorted(maps.Keys(sequences))) {
				t.Fatalf("got %d reports in batches %v; want %d in %v, with the same counters", sketch.Reports, sketch.Sequences, len(loaded), sequences)
			}
		})
	})
}

func TestEveryIDIsRememberedAsAShardGrows(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		const batches = 5
		for pass, want := range []int{0, bus.MaxBatchReports} {
			for batch := range batches {
				commit := commitOf(uint64(batch+1), numbers(batch*bus.MaxBatchReports, (batch+1)*bus.MaxBatchReports)...)
				if duplicates, err := s.Commit(t.Context(), bus.Shard{}, commit); err != nil || len(duplicates) != want {
					t.Fatalf("pass %d, batch %d: %d duplicates (%v), want %d", pass, batch, len(duplicates), err, want)
				}
			}
		}
		progress, err := s.Progress(t.Context(), []bus.Shard{{}, {Index: 1}})
		if want := []store.Progress{{Reports: batches * bus.MaxBatchReports, Batches: batches}, {}}; err != nil || !slices.Equal(progress, want) {
			t.Fatalf("progress %v (%v), want %v", progress, err, want)
		}
	})
}

func TestOneOfManyRacingCommitsMerges(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		var racers sync.WaitGroup
		var merged atomic.Int64
		for racer := range 16 {
			racers.Go(func() {
				if duplicates, err := s.Commit(t.Context(), bus.Shard{}, commitOf(uint64(racer+1), 1, 2, 3)); err == nil && len(duplicates) == 0 {
					merged.Add(1)
				}
			})
		}
		racers.Wait()
		if sketch, counters := read(t, s, bus.Shard{}, store.Counters); merged.Load() != 1 || sketch.Reports != 3 || counters[2] != 1 {
			t.Fatalf("%d commits merged, giving %d reports", merged.Load(), sketch.Reports)
		}
	})
}

func TestABatchsStatisticsCountOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		for _, commit := range []store.Commit{
			{Sequence: 1, Pool: 500, Rejected: map[report.Reason]int64{report.Malformed: 2}},
			{Sequence: 1, Pool: 7, Rejected: map[report.Reason]int64{report.Duplicate: 9}},
			{Sequence: 2, Pool: 120, Rejected: map[report.Reason]int64{report.Malformed: 1}},
		} {
			_, err := s.Commit(t.Context(), bus.Shard{}, commit)
			testbed.Check(t, err)
		}
		sketch, _ := read(t, s, bus.Shard{}, store.Sequences)
		if sketch.SmallestPool != 120 || !maps.Equal(sketch.Rejected, map[report.Reason]int64{report.Malformed: 3}) {
			t.Fatalf("smallest pool %d, rejected %v", sketch.SmallestPool, sketch.Rejected)
		}
	})
}

func TestOnlyAReplayPassesAFreezeAndNothingADrop(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		read(t, s, bus.Shard{}, store.Freeze)
		commit := commitOf(1, 4)
		if _, err := s.Commit(t.Context(), bus.Shard{}, commit); !errors.Is(err, store.ErrFrozen) {
			t.Fatalf("a commit after the freeze gave %v", err)
		}
		commit.Replay = true
		_, err := s.Commit(t.Context(), bus.Shard{}, commit)
		if _, counters := read(t, s, bus.Shard{}, store.Freeze); err != nil || counters[4] != 1 {
			t.Fatalf("a replay gave %v, and a count of %d", err, counters[4])
		}

		testbed.Check(t, s.Drop(t.Context(), bus.Shard{}))
		_, commitErr := s.Commit(t.Context(), bus.Shard{}, commit)
		_, freezeErr := s.Read(t.Context(), bus.Shard{}, store.Freeze)
		if !errors.Is(commitErr, store.ErrDropped) || !errors.Is(freezeErr, store.ErrDropped) {
			t.Fatalf("after the drop, a replay gave %v and a freeze %v", commitErr, freezeErr)
		}
	})
}

func TestTheEmbeddedStoreOpensAgainWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sketches.db")
	first := openBolt(t, path)
	_, err := first.Commit(t.Context(), bus.Shard{}, commitOf(9, 1, 4000))
	testbed.Check(t, errors.Join(err, first.Close()))

	second := openBolt(t, path)
	duplicates, err := second.Commit(t.Context(), bus.Shard{}, commitOf(10, 7, 4000))
	if _, counters := read(t, second, bus.Shard{}, store.Counters); err != nil || !slices.Equal(duplicates, []int{1}) || counters[4000] != 1 {
		t.Fatalf("duplicates %v (%v), count %d", duplicates, err, counters[4000])
	}
}

func TestConcurrentCommitsEachGetTheirOwnAnswer(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		const shards = 32
		for index := 0; index < shards; index += 2 {
			read(t, s, bus.Shard{Index: index}, store.Freeze)
		}
		var committing sync.WaitGroup
		for index := range shards {
			committing.Go(func() {
				_, err := s.Commit(t.Context(), bus.Shard{Index: index}, commitOf(1, index))
				if frozen := index%2 == 0; frozen && !errors.Is(err, store.ErrFrozen) || !frozen && err != nil {
					t.Errorf("shard %d answered %v", index, err)
				}
			})
		}
		committing.Wait()
		for index := range shards {
			if _, counters := read(t, s, bus.Shard{Index: index}, store.Counters); counters[index] != int64(index%2) {
				t.Errorf("shard %d counted %d", index, counters[index])
			}
		}
	})
}
