package stash

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
)

const (
	// partitionRecords is how many keys are in memory at once, on average at most.
	partitionRecords = 1 << 19
	// convertBytes is how much input the cores share at a time.
	convertBytes = 1 << 20
)

// Key picks the bytes by which records are compared.
type Key func(record []byte) []byte

// digest is the hash of a key. It is salted, so that no sender can fill one partition.
type digest [16]byte

// build fills a new tape from one that it then closes.
func build(from *Tape, size int, fill func(into *Tape) error) (*Tape, error) {
	defer from.Close()
	into := NewTape(size)
	if err := fill(into); err != nil {
		into.Close()
		return nil, err
	}
	return into, nil
}

// Convert replaces a tape by its converted records, of a new size, in the same order. It calls
// convert on all cores, and leaves out the records for which that gives nil.
func Convert(ctx context.Context, tape *Tape, size int, convert func(record []byte) []byte) (*Tape, error) {
	return build(tape, size, func(into *Tape) error {
		var pending [][]byte
		flush := func() error {
			var cores sync.WaitGroup
			for share := range slices.Chunk(pending, len(pending)/runtime.GOMAXPROCS(0)+1) {
				cores.Go(func() {
					for i := 0; i < len(share) && ctx.Err() == nil; i++ {
						share[i] = convert(share[i])
					}
				})
			}
			cores.Wait()
			err := context.Cause(ctx)
			for i := 0; i < len(pending) && err == nil; i++ {
				if pending[i] != nil {
					err = into.Append(pending[i])
				}
			}
			pending = pending[:0]
			return err
		}
		err := tape.Each(ctx, func(record []byte) error {
			pending = append(pending, slices.Clone(record))
			if len(pending)*len(record) < convertBytes {
				return nil
			}
			return flush()
		})
		if err != nil {
			return err
		}
		return flush()
	})
}

// Distinct replaces a tape by one record for each key.
func Distinct(ctx context.Context, tape *Tape, random *rand.Rand, key Key) (*Tape, error) {
	return Thin(ctx, tape, random, key, func(int64) int64 { return 1 })
}

// Thin replaces a tape by a uniform choice of its records: of those with one key, as many as keep
// says for their number. The result depends only on the tape and on what random gives.
func Thin(ctx context.Context, tape *Tape, random *rand.Rand, key Key, keep func(size int64) int64) (*Tape, error) {
	return thin(ctx, tape, tape.Len()/partitionRecords+1, random, key, keep)
}

func thin(ctx context.Context, tape *Tape, partitionCount int, random *rand.Rand, key Key, keep func(int64) int64) (*Tape, error) {
	salted := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, random.Uint64()), random.Uint64())
	digestOf := func(record []byte) digest {
		salted = append(salted[:16], key(record)...)
		sum := sha256.Sum256(salted)
		return digest(sum[:])
	}
	return build(tape, tape.size, func(into *Tape) error {
		partitions := []*Tape{tape}
		if partitionCount > 1 {
			partitions = make([]*Tape, partitionCount)
			for i := range partitions {
				partitions[i] = NewTape(tape.size)
				defer partitions[i].Close()
			}
			err := tape.Each(ctx, func(record []byte) error {
				sum := digestOf(record)
				return partitions[binary.BigEndian.Uint64(sum[:])%uint64(partitionCount)].Append(record)
			})
			if err != nil {
				return err
			}
			tape.Close()
		}
		for _, partition := range partitions {
			if err := thinPartition(ctx, partition, into, random, digestOf, keep); err != nil {
				return err
			}
			partition.Close()
		}
		return nil
	})
}

// thinPartition reads a partition twice, so that one key may have any number of records.
func thinPartition(ctx context.Context, partition, into *Tape, random *rand.Rand, digestOf func([]byte) digest, keep func(int64) int64) error {
	type group struct{ unread, wanted int64 }
	var groups []group
	places := map[digest]int{}
	err := partition.Each(ctx, func(record []byte) error {
		sum := digestOf(record)
		place, known := places[sum]
		if !known {
			place, places[sum], groups = len(groups), len(groups), append(groups, group{})
		}
		groups[place].unread++
		return nil
	})
	if err != nil {
		return err
	}
	for i := range groups {
		groups[i].wanted = keep(groups[i].unread)
	}
	return partition.Each(ctx, func(record []byte) error {
		group := &groups[places[digestOf(record)]]
		chosen := random.Int64N(group.unread) < group.wanted
		group.unread--
		if !chosen {
			return nil
		}
		group.wanted--
		return into.Append(record)
	})
}
