package bus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/config"
)

// BatchSubjects matches the subject of every batch.
const BatchSubjects = "batches.*.*.*.*"

// A batch is the magic, the format as one byte, the pool's size and the length of one report
// as big-endian 32-bit numbers, then the reports.
const (
	batchMagic      = "HGB"
	batchFormat     = 1
	batchHeaderSize = 12
)

const (
	// MaxBatchReports limits how long merging one batch can block Redis.
	MaxBatchReports = 4096
	maxBatchBytes   = 512 << 10
)

// ErrNewerBatch marks a batch that a later release wrote. It must be kept, not rejected.
var ErrNewerBatch = errors.New("a batch has a newer format than this release reads; upgrade this worker")

// Shard is one of the parts into which the reports of a version's window are divided.
type Shard struct {
	Metric  string
	Version config.Fingerprint
	Window  config.Window
	Index   int
}

// Subject is where the shard's batches are published.
func (s Shard) Subject() string {
	return fmt.Sprintf("batches.%s.%d.%s.%d", s.Metric, s.Index, s.Version, s.Window)
}

// WindowSubjects matches the batches of all shards of a version's window.
func WindowSubjects(version *config.Version, window config.Window) string {
	return fmt.Sprintf("batches.%s.*.%s.%d", version.Name, version.Fingerprint, window)
}

// ParseShard is the inverse of [Shard.Subject], and accepts no other spelling.
func ParseShard(subject string) (Shard, bool) {
	tokens := strings.Split(subject, ".")
	if len(tokens) != 5 {
		return Shard{}, false
	}
	// Parse errors can be ignored, because the comparison below then fails.
	index, _ := strconv.ParseUint(tokens[2], 10, 16)
	version, _ := config.ParseFingerprint(tokens[3])
	window, _ := strconv.ParseUint(tokens[4], 10, 32)
	shard := Shard{Metric: tokens[1], Version: version, Window: config.Window(window), Index: int(index)}
	return shard, shard.Subject() == subject
}

// Batch is shuffled reports of one shard, all of one length.
type Batch struct {
	// Pool is how many distinct reports were shuffled together with these, over all shards.
	// Zero means that no privacy gain from shuffling may be claimed.
	Pool    int
	Reports [][]byte
}

// Encode returns the batch as one or more messages, in order.
func (b Batch) Encode() [][]byte {
	if len(b.Reports) == 0 {
		return nil
	}
	size := len(b.Reports[0])
	var messages [][]byte
	for reports := range slices.Chunk(b.Reports, min(MaxBatchReports, max(maxBatchBytes/size, 1))) {
		message := append(make([]byte, 0, batchHeaderSize+len(reports)*size), batchMagic...)
		message = append(message, batchFormat)
		message = binary.BigEndian.AppendUint32(message, uint32(b.Pool))
		message = binary.BigEndian.AppendUint32(message, uint32(size))
		for _, sealed := range reports {
			message = append(message, sealed...)
		}
		messages = append(messages, message)
	}
	return messages
}

// DecodeBatch reads one message. If the message is cut short, so is its last report.
func DecodeBatch(message []byte) (Batch, error) {
	if len(message) <= batchHeaderSize || string(message[:3]) != batchMagic || message[3] == 0 {
		return Batch{}, errors.New("a batch lacks its header or its reports")
	}
	if message[3] > batchFormat {
		return Batch{}, ErrNewerBatch
	}
	body := message[batchHeaderSize:]
	size := int(min(binary.BigEndian.Uint32(message[8:]), uint32(len(body))))
	if size == 0 || len(body) > size*MaxBatchReports {
		return Batch{}, fmt.Errorf("a batch holds more than %d reports", MaxBatchReports)
	}
	return Batch{Pool: int(binary.BigEndian.Uint32(message[4:])), Reports: slices.Collect(slices.Chunk(body, size))}, nil
}
