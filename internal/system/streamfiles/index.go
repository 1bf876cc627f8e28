package streamfiles

import (
	"encoding/binary"

	"github.com/nats-io/nats-server/v2/server/avl"
)

// index is what a stream's index.db says. NATS writes that every two minutes, and when it stops.
type index struct {
	// last is the newest sequence that the stream had given out.
	last uint64
	// blocks holds the last sequence of each block that had messages, by the block's number.
	blocks map[uint64]uint64
}

const indexMagic, indexVersion = 11, 4

// parseIndex returns an empty index if the data is damaged or of another version. NATS then rebuilds it from the blocks.
func parseIndex(data []byte, stream string) index {
	end := len(data) - checksumSize
	if end < 2 || data[0] != indexMagic || data[1] != indexVersion {
		return index{}
	}
	checksum := newChecksum(stream)
	checksum.Write(data[:end])
	if checksum.Sum64() != littleEndian.Uint64(data[end:]) {
		return index{}
	}

	rest, ok := data[2:end], true
	numbers := func(count int) []uint64 {
		read := make([]uint64, count)
		for i := range read {
			var size int
			read[i], size = binary.Uvarint(rest)
			ok, rest = ok && size > 0, rest[max(size, 0):]
		}
		return read
	}
	// Messages, bytes, the first sequence and time, the last sequence and time, and subjects.
	state := numbers(7)
	for subjects := state[6]; ok && subjects > 0; subjects-- {
		length := numbers(1)[0]
		rest = rest[min(length, uint64(len(rest))):]
		numbers(3)
	}
	parsed := index{last: state[4], blocks: map[uint64]uint64{}}
	for blocks := numbers(1)[0]; ok && blocks > 0; blocks-- {
		// The number, bytes, the first sequence and time, the last sequence and time, deletions, and two more counts.
		block := numbers(9)
		if block[1] > 0 {
			parsed.blocks[block[0]] = block[4]
		}
		if block[6] > 0 {
			_, size, err := avl.Decode(rest)
			if err != nil {
				return index{}
			}
			rest = rest[size:]
		}
	}
	if !ok {
		return index{}
	}
	return parsed
}
