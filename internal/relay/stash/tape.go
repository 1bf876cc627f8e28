package stash

import (
	"context"
	"slices"
)

const tapeBlockBytes = 64 << 10

// RecordFunc is given one record at a time, which is valid only during the call.
type RecordFunc func(record []byte) error

// Records is a sequence of records of one size.
type Records interface {
	Len() int
	Size() int
	Each(ctx context.Context, use RecordFunc) error
}

// Tape is [Records] on disk, encrypted. One that fits a block stays in memory.
type Tape struct {
	size, records int
	blocks        int
	tail          []byte
	scratch       *scratch
}

// NewTape returns an empty tape for records of a size. Close it when done.
func NewTape(size int) *Tape { return &Tape{size: size} }

// Len is the number of records.
func (t *Tape) Len() int { return t.records }

// Size is the length of each.
func (t *Tape) Size() int { return t.size }

// Append copies a record, of the tape's size, to its end.
func (t *Tape) Append(record []byte) error {
	t.tail = append(t.tail, record[:t.size]...)
	t.records++
	if len(t.tail) < tapeBlockBytes {
		return nil
	}
	if t.scratch == nil {
		file, err := newTempFile()
		if err != nil {
			return err
		}
		t.scratch = newScratch(file, len(t.tail))
	}
	err := t.scratch.write(t.blocks, t.tail)
	t.blocks, t.tail = t.blocks+1, t.tail[:0]
	return err
}

// Each visits the records in order.
func (t *Tape) Each(ctx context.Context, use RecordFunc) error {
	for block := 0; block <= t.blocks; block++ {
		data, err := t.tail, context.Cause(ctx)
		if err == nil && block < t.blocks {
			data, err = t.scratch.read(block)
		}
		if err == nil {
			err = forEachRecord(data, t.size, use)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func forEachRecord(data []byte, size int, use RecordFunc) error {
	for record := range slices.Chunk(data, size) {
		if err := use(record); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the tape. It may be called again.
func (t *Tape) Close() {
	if t.scratch != nil {
		_ = t.scratch.disk.Close() // nothing in it is needed any more
	}
	*t = Tape{size: t.size}
}
