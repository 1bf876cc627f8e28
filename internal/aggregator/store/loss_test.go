package store_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

const batches, batchReports = 4, 150

// commitBatch merges batch n, which holds the n-th run of reports, as a worker does.
func commitBatch(t *testing.T, s store.Committer, shard bus.Shard, sequence int) {
	t.Helper()
	commit := commitOf(uint64(sequence), numbers((sequence-1)*batchReports, sequence*batchReports)...)
	commit.Replay = true
	_, err := s.Commit(t.Context(), shard, commit)
	testbed.Check(t, err)
}

// requireConsistent checks that the counters hold exactly the batches that the shard lists.
func requireConsistent(t *testing.T, s store.Store, shard bus.Shard, mode store.Mode) []uint64 {
	t.Helper()
	sketch, counters := read(t, s, shard, mode)
	want := make([]int64, sketchSize)
	for _, sequence := range sketch.Sequences {
		for _, number := range numbers(int(sequence-1)*batchReports, int(sequence)*batchReports) {
			want[number]++
		}
	}
	if !slices.Equal(counters, want) || sketch.Reports != int64(len(sketch.Sequences)*batchReports) {
		t.Fatalf("the shard has %d reports, and counters that differ from its batches %v", sketch.Reports, sketch.Sequences)
	}
	return sketch.Sequences
}

// requireRecovery delivers a batch again, and then freezes and replays until the shard is exact.
func requireRecovery(t *testing.T, s store.Store, shard bus.Shard) {
	t.Helper()
	commitBatch(t, s, shard, 1)
	for range 3 {
		loaded := requireConsistent(t, s, shard, store.Freeze)
		if len(loaded) == batches {
			return
		}
		for sequence := 1; sequence <= batches; sequence++ {
			if !slices.Contains(loaded, uint64(sequence)) {
				commitBatch(t, s, shard, sequence)
			}
		}
	}
	t.Fatal("replays did not complete the shard")
}

func fill(t *testing.T, s store.Committer, shard bus.Shard) {
	for sequence := 1; sequence <= batches; sequence++ {
		commitBatch(t, s, shard, sequence)
	}
}

func TestRedisMayLoseAnyKeysOfAShard(t *testing.T) {
	url := testbed.Redis(t)
	s, client := openRedis(t, url), direct(t, url)
	for trial := range 64 {
		lost, frozen, readFirst := trial&15, trial&16 != 0, trial&32 != 0
		testbed.Check(t, client.FlushAll(t.Context()).Err())
		fill(t, s, bus.Shard{})
		if frozen {
			read(t, s, bus.Shard{}, store.Freeze)
		}
		for i, key := range slices.Sorted(slices.Values(client.Keys(t.Context(), "*").Val())) {
			if lost&(1<<i) != 0 {
				testbed.Check(t, client.Del(t.Context(), key).Err())
			}
		}
		if readFirst {
			if loaded := requireConsistent(t, s, bus.Shard{}, store.Counters); lost == 0 && len(loaded) != batches {
				t.Fatalf("a sound shard kept only the batches %v", loaded)
			}
		}
		requireRecovery(t, s, bus.Shard{})
	}
}

func TestABatchIsNotRecordedWithoutTheDuplicatesThatItLeftOut(t *testing.T) {
	check := func(t *testing.T, s store.Committer) {
		retry := commitOf(1, 2)
		retry.Duplicates = commitOf(1, 1).IDs
		if _, err := s.Commit(t.Context(), bus.Shard{}, retry); !errors.Is(err, store.ErrChanged) {
			t.Fatalf("an empty shard answered %v", err)
		}
		_, err := s.Commit(t.Context(), bus.Shard{}, commitOf(2, 1))
		testbed.Check(t, err)
		if duplicates, err := s.Commit(t.Context(), bus.Shard{}, retry); err != nil || len(duplicates) > 0 {
			t.Fatalf("a shard that holds the duplicate answered %v, %v", duplicates, err)
		}
	}
	eachStore(t, func(t *testing.T, s store.Store) { check(t, s) })
	check(t, store.NewMemory())
}

func TestAReportThatAddsToNoCounterIsKept(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		_, err := s.Commit(t.Context(), bus.Shard{}, store.Commit{Sequence: 1, IDs: commitOf(1, 1).IDs})
		if sketch, _ := read(t, s, bus.Shard{}, store.Freeze); err != nil || sketch.Reports != 1 {
			t.Fatalf("%d reports (%v)", sketch.Reports, err)
		}
	})
}

func TestReopeningClearsOnlyATombstone(t *testing.T) {
	eachStore(t, func(t *testing.T, s store.Store) {
		testbed.Check(t, errors.Join(s.Drop(t.Context(), bus.Shard{}), s.Reopen(t.Context(), bus.Shard{})))
		fill(t, s, bus.Shard{})
		testbed.Check(t, s.Reopen(t.Context(), bus.Shard{}))
		if loaded := requireConsistent(t, s, bus.Shard{}, store.Freeze); len(loaded) != batches {
			t.Fatalf("the shard holds the batches %v", loaded)
		}
	})
}

// damage spoils an open file in one of the ways that disks and people do.
func damage(t *testing.T, path string, random *rand.Rand) {
	content, err := os.ReadFile(path)
	testbed.Check(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testbed.Check(t, err)
	defer file.Close()
	at := random.IntN(len(bytes.TrimRight(content, "\x00")))
	switch random.IntN(4) {
	case 0:
		err = file.Truncate(int64(at * random.IntN(8) / 7))
	case 1:
		_, err = file.WriteAt(make([]byte, 512), int64(at))
	case 2: // The start of a page says what the page holds, and where.
		at = at&^4095 + random.IntN(64)
		fallthrough
	default:
		// Two kinds of damage make bbolt run out of memory, and are mended only by the next start:
		// a circle of pages, which a low bit can make, and a huge count of overflow pages.
		if offset := at % 4096; offset == 14 || offset == 15 {
			at -= 2
		}
		_, err = file.WriteAt([]byte{content[at] ^ 0x80}, int64(at))
	}
	testbed.Check(t, err)
}

func TestADamagedFileIsRebuilt(t *testing.T) {
	for _, running := range []bool{false, true} {
		noticed := 0
		for seed := range uint64(60) {
			path := filepath.Join(t.TempDir(), "sketches.db")
			s, err := store.OpenBolt(path, false)
			testbed.Check(t, err)
			shards := []bus.Shard{{}, {Index: 1}}
			for _, shard := range shards {
				fill(t, s, shard)
			}
			if !running {
				testbed.Check(t, s.Close())
			}
			damage(t, path, rand.New(rand.NewPCG(seed, 0)))
			if !running {
				s, err = store.OpenBolt(path, false)
				testbed.Check(t, err)
			}
			for _, shard := range shards {
				requireConsistent(t, s, shard, store.Counters)
				requireRecovery(t, s, shard)
				testbed.Check(t, s.Drop(t.Context(), shard))
			}
			if s.TakeDamage() != nil {
				noticed++
			}
			testbed.Check(t, s.Close())
		}
		// Much of a file is free space, where damage does no harm.
		if noticed == 0 {
			t.Errorf("with running=%v, no damage was reported", running)
		}
	}
}

func TestAFileOfANewerLayoutIsRefusedAndLeftAsItIs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sketches.db")
	db, err := bolt.Open(path, 0o600, nil)
	testbed.Check(t, err)
	testbed.Check(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket([]byte("hushgram:v2"))
		return err
	}), db.Close()))
	before, err := os.ReadFile(path)
	testbed.Check(t, err)

	_, refusal := store.OpenBolt(path, false)
	after, err := os.ReadFile(path)
	if err != nil || refusal == nil || !strings.Contains(refusal.Error(), "upgrade") || !bytes.Equal(before, after) {
		t.Fatalf("got %v; the file is unchanged: %v (%v)", refusal, bytes.Equal(before, after), err)
	}
}

func TestAFileThatEndedTheLastStartIsNotReadAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sketches.db")
	first := openBolt(t, path)
	fill(t, first, bus.Shard{})
	testbed.Check(t, errors.Join(first.Close(), os.WriteFile(path+".new", nil, 0o600)))
	second := openBolt(t, path)
	if loaded := requireConsistent(t, second, bus.Shard{}, store.Counters); len(loaded) > 0 || second.TakeDamage() == nil {
		t.Fatalf("the shard holds the batches %v, or no damage was reported", loaded)
	}
}

func TestAFileWithoutChecksumsOpensWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sketches.db")
	first := openBolt(t, path)
	fill(t, first, bus.Shard{})
	testbed.Check(t, first.Close())
	db, err := bolt.Open(path, 0o600, nil)
	testbed.Check(t, err)
	testbed.Check(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		root := tx.Bucket([]byte("hushgram:v1"))
		name, _ := root.Cursor().First()
		tombstone, err := root.CreateBucket([]byte("dropped:1:0"))
		if err != nil {
			return err
		}
		return errors.Join(root.Bucket(name).Delete([]byte("c")),
			tombstone.Put([]byte("m"), []byte(`{"reports":0,"rejected":null,"dropped":"2026-01-01T00:00:00Z"}`)))
	}), db.Close()))

	second := openBolt(t, path)
	loaded := requireConsistent(t, second, bus.Shard{}, store.Freeze)
	if damage := second.TakeDamage(); len(loaded) != batches || damage != nil {
		t.Fatalf("the shard holds the batches %v (%v)", loaded, damage)
	}
}

func TestAFileInUseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sketches.db")
	openBolt(t, path)
	if _, err := store.OpenBolt(path, false); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("got %v", err)
	}
}

// Allocations stand for work, since reading anything from the file allocates.
func TestAWindowCostsTheSameAfterManyOthers(t *testing.T) {
	s := openBolt(t, filepath.Join(t.TempDir(), "sketches.db"))
	var window config.Window
	finishWindow := func() {
		window++
		shard := bus.Shard{Window: window}
		_, commitErr := s.Commit(t.Context(), shard, commitOf(1, 1))
		_, freezeErr := s.Read(t.Context(), shard, store.Freeze)
		testbed.Check(t, errors.Join(commitErr, freezeErr, s.Drop(t.Context(), shard)))
	}
	early := testing.AllocsPerRun(20, finishWindow)
	for range 500 {
		finishWindow()
	}
	late := testing.AllocsPerRun(20, finishWindow)
	t.Logf("%.0f allocations at first, and %.0f after 500 windows", early, late)
	if late > 1.2*early {
		t.Fail()
	}
}
