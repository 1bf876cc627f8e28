package streamfiles

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"time"

	"github.com/minio/highwayhash"
)

// A block is a file of records, with little-endian numbers:
//
//	length(4) sequence(8) time(8) subject length(2) subject [header length(4) header] data checksum(8)
const (
	headSize     = 22
	checksumSize = 8
	minRecord    = headSize + checksumSize

	hasHeaderBit = 1 << 31 // in the length
	erasedBit    = 1 << 63 // in the sequence
	tombstoneBit = 1 << 62 // in the sequence; the record says that this message was deleted

	// sectorSize is the smallest unit that a disk writes atomically.
	sectorSize = 512
)

var littleEndian = binary.LittleEndian

// newChecksum returns the hash that NATS keys with a name.
func newChecksum(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	checksum, err := highwayhash.New64(key[:])
	if err != nil {
		panic(err) // It refuses only a key of another size.
	}
	return checksum
}

func blockChecksum(stream string, number uint64) hash.Hash64 {
	return newChecksum(fmt.Sprintf("%s-%d", stream, number))
}

type record struct {
	size     int
	sequence uint64
	// stored is zero unless the record is a message.
	stored time.Time
}

func claimedSize(data []byte) int {
	if len(data) < headSize {
		return minRecord
	}
	return int(littleEndian.Uint32(data) &^ hasHeaderBit)
}

// readRecord reads the record that data begins with, if it is intact.
func readRecord(data []byte, checksum hash.Hash64) (record, bool) {
	size := claimedSize(data)
	if size < minRecord || size > len(data) {
		return record{}, false
	}
	subjectEnd := headSize + int(littleEndian.Uint16(data[20:]))
	bodyStart, bodyEnd := subjectEnd, size-checksumSize
	if littleEndian.Uint32(data)&hasHeaderBit != 0 {
		bodyStart += 4
	}
	if bodyStart > bodyEnd {
		return record{}, false
	}
	checksum.Reset()
	checksum.Write(data[4:20])
	checksum.Write(data[headSize:subjectEnd])
	checksum.Write(data[bodyStart:bodyEnd])
	if checksum.Sum64() != littleEndian.Uint64(data[bodyEnd:]) {
		return record{}, false
	}
	sequence := littleEndian.Uint64(data[4:])
	read := record{size: size, sequence: sequence &^ (erasedBit | tombstoneBit)}
	if read.sequence == sequence {
		read.stored = time.Unix(0, int64(littleEndian.Uint64(data[12:])))
	}
	return read, true
}

// tombstone returns the record by which NATS remembers that it has given out a sequence.
func tombstone(sequence uint64, at time.Time, checksum hash.Hash64) []byte {
	data := littleEndian.AppendUint32(nil, minRecord)
	data = littleEndian.AppendUint64(data, sequence|tombstoneBit)
	data = littleEndian.AppendUint64(data, uint64(at.UnixNano()))
	checksum.Reset()
	checksum.Write(data[4:])
	return checksum.Sum(append(data, 0, 0))
}

// gap is a run of bytes that holds no intact record.
type gap struct {
	start, end int
	// after and before are when the messages around it were stored. Each is zero if the block has none there.
	after, before time.Time
}

// scanBlock finds a block's gaps, and the highest sequence that its intact records name.
func scanBlock(data []byte, checksum hash.Hash64) (gaps []gap, highest uint64) {
	var latest time.Time
	dated := 0
	for at := 0; at < len(data); {
		read, intact := readRecord(data[at:], checksum)
		if !intact {
			end := nextRecord(data, at, checksum)
			gaps, at = append(gaps, gap{start: at, end: end, after: latest}), end
			continue
		}
		at, highest = at+read.size, max(highest, read.sequence)
		if !read.stored.IsZero() {
			latest = read.stored
			for ; dated < len(gaps); dated++ {
				gaps[dated].before = latest
			}
		}
	}
	return gaps, highest
}

// nextRecord finds the first intact record after a damaged one, or else the block's end.
func nextRecord(data []byte, damaged int, checksum hash.Hash64) int {
	// Try the record's own length first, so that the search seldom runs over bytes that a sender chose.
	if size := claimedSize(data[damaged:]); size >= minRecord && size <= len(data)-damaged {
		if _, intact := readRecord(data[damaged+size:], checksum); intact {
			return damaged + size
		}
	}
	for at := damaged + 1; at+minRecord <= len(data); at++ {
		if !likelyRecord(data[at:]) {
			continue
		}
		if _, intact := readRecord(data[at:], checksum); intact {
			return at
		}
	}
	return len(data)
}

// likelyRecord is a cheap test that lets a search skip most checksums. A record has a tombstone's size, or has
// a sequence below 2^56 and a time between 2006 and 2116.
func likelyRecord(data []byte) bool {
	sequence, nanoseconds := littleEndian.Uint64(data[4:]), littleEndian.Uint64(data[12:])
	return claimedSize(data) == minRecord || sequence < 1<<56 && nanoseconds >= 1<<60 && nanoseconds < 1<<62
}

// isTorn reports whether the end of a stream looks like one write that a power cut interrupted:
// the file ends within the record, or it grew and some sectors were never written.
func isTorn(tail []byte, offset int) bool {
	size := claimedSize(tail)
	if size != len(tail) {
		return size > len(tail) || isZero(tail)
	}
	for at := sectorSize - offset%sectorSize; at < len(tail); at += sectorSize {
		if isZero(tail[at:min(at+sectorSize, len(tail))]) {
			return true
		}
	}
	return false
}

func isZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

// removeGaps returns a block's intact records.
func removeGaps(data []byte, gaps []gap) []byte {
	intact, at := make([]byte, 0, len(data)), 0
	for _, gap := range gaps {
		intact, at = append(intact, data[at:gap.start]...), gap.end
	}
	return append(intact, data[at:]...)
}
