// Package stash works on more records than fit in memory, through scratch files that are
// encrypted under throwaway keys.
//
// Begin with a [Tape]. [Convert], [Distinct] and [Thin] each turn one into another, and [Shuffle]
// is the Stash Shuffle of Maniatis, Mironov and Talwar. Nothing here runs in an enclave: the
// shuffle hides its permutation from the disk, and nothing from its own host.
package stash

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// A chunk expects at most chunkLoad records, and has room for five deviations more. The
	// paper's 10 and 25 fit an enclave; larger chunks need less padding and fewer seeks.
	chunkLoad  = 64
	chunkSlots = 104
	// inMemoryBytes is the largest input that is shuffled without the disk.
	inMemoryBytes = 16 << 20
	countSize     = 4
)

// errOverflow has a chance below 2^-100, which also bounds the distance from a uniform shuffle.
var errOverflow = errors.New("the stash or the queue of a shuffle overflowed")

// plan is the shape of one shuffle. It alone decides every read and write.
type plan struct {
	records, size int
	buckets       int // B
	slots         int // C, in each chunk
	drains        int // rounds that only empty the stash, which holds as many chunks for each bucket
	window        int // W, the buckets read before the first is emitted
}

func planFor(records, size int) plan {
	p := plan{records: records, size: size, buckets: max(int(math.Sqrt(float64(records)/chunkLoad)), 1), slots: chunkSlots, drains: 1, window: 2}
	for p.bucketSize() > chunkLoad*p.buckets {
		p.buckets++
	}
	return p
}

func (p plan) bucketSize() int { return (p.records + p.buckets - 1) / p.buckets }
func (p plan) rounds() int     { return p.buckets + p.drains }
func (p plan) chunkBytes() int { return countSize + p.slots*p.size }

// Shuffle emits the records in a uniformly random order, which depends only on their number and
// size and on what random gives. Its memory grows with the square root of their number.
func Shuffle(ctx context.Context, records Records, random *rand.Rand, emit RecordFunc) error {
	if size := records.Size(); records.Len()*size <= inMemoryBytes {
		all := make([]byte, 0, records.Len()*size)
		if err := records.Each(ctx, func(record []byte) error { all = append(all, record...); return nil }); err != nil {
			return err
		}
		permute(all, size, random)
		return forEachRecord(all, size, emit)
	}
	file, err := newTempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	return planFor(records.Len(), records.Size()).run(ctx, file, records, random, emit)
}

func (p plan) run(ctx context.Context, on disk, records Records, random *rand.Rand, emit RecordFunc) error {
	chunks := newScratch(on, p.chunkBytes())
	if err := p.distribute(ctx, chunks, records, random); err != nil {
		return err
	}
	return p.compress(ctx, chunks, random, emit)
}

// distribute sends each record to a random bucket. After every bucketSize of input it writes one
// padded chunk for each bucket; what does not fit stays behind, and that is the stash.
func (p plan) distribute(ctx context.Context, chunks *scratch, records Records, random *rand.Rand) error {
	waiting, chunk := make([][]byte, p.buckets), make([]byte, p.chunkBytes())
	for bucket := range waiting {
		waiting[bucket] = make([]byte, 0, p.slots*p.size)
	}
	round := 0
	writeRound := func() error {
		for bucket, queued := range waiting {
			taken := copy(chunk[countSize:], queued)
			clear(chunk[countSize+taken:])
			binary.BigEndian.PutUint32(chunk, uint32(taken))
			waiting[bucket] = queued[:copy(queued, queued[taken:])]
			if len(waiting[bucket]) > p.drains*p.slots*p.size {
				return errOverflow
			}
			if err := chunks.write(round*p.buckets+bucket, chunk); err != nil {
				return err
			}
		}
		round++
		return context.Cause(ctx)
	}
	read := 0
	err := records.Each(ctx, func(record []byte) error {
		bucket := random.IntN(p.buckets)
		waiting[bucket] = append(waiting[bucket], record...)
		read++
		if read%p.bucketSize() == 0 {
			return writeRound()
		}
		return nil
	})
	for err == nil && round < p.rounds() {
		err = writeRound()
	}
	return err
}

// compress reads each bucket without its padding, shuffles it and queues it. The queue hides the
// buckets' sizes: once the window is in, exactly bucketSize records leave for each bucket read.
func (p plan) compress(ctx context.Context, chunks *scratch, random *rand.Rand, emit RecordFunc) error {
	portion, left := p.bucketSize()*p.size, p.records*p.size
	queue := make([]byte, 0, (p.window+1)*portion)
	for bucket := range p.buckets {
		start := len(queue)
		for round := range p.rounds() {
			chunk, err := chunks.read(round*p.buckets + bucket)
			if err != nil {
				return err
			}
			queue = append(queue, chunk[countSize:][:binary.BigEndian.Uint32(chunk)]...)
		}
		permute(queue[start:], p.size, random)
		if bucket+1 < p.window {
			continue
		}
		due := min(portion, left)
		if len(queue) < due || len(queue) > (p.window+1)*portion {
			return errOverflow
		}
		if err := errors.Join(forEachRecord(queue[:due], p.size, emit), context.Cause(ctx)); err != nil {
			return err
		}
		queue, left = slices.Delete(queue, 0, due), left-due
	}
	return forEachRecord(queue, p.size, emit)
}

func permute(records []byte, size int, random *rand.Rand) {
	spare := make([]byte, size)
	random.Shuffle(len(records)/size, func(i, j int) {
		a, b := records[i*size:][:size], records[j*size:][:size]
		copy(spare, a)
		copy(a, b)
		copy(b, spare)
	})
}
