package streamfiles

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
)

// readSettings reads the settings in a stream's or consumer's folder, and reports whether they match their checksum.
func readSettings(dir, checksumName string) (data []byte, intact bool, err error) {
	data, err = readIfPresent(filepath.Join(dir, server.JetStreamMetaFile))
	sum, sumErr := readIfPresent(filepath.Join(dir, server.JetStreamMetaFileSum))
	return data, string(sum) == settingsChecksum(data, checksumName), errors.Join(err, sumErr)
}

func settingsChecksum(data []byte, name string) string {
	checksum := newChecksum(name)
	checksum.Write(data)
	return hex.EncodeToString(checksum.Sum(nil))
}

func (s *stream) writeSettings(settings server.FileStreamInfo) error {
	data, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(s.dir, server.JetStreamMetaFile), data); err != nil {
		return err
	}
	return replaceFile(filepath.Join(s.dir, server.JetStreamMetaFileSum), []byte(settingsChecksum(data, s.name)))
}

// repairSettings replaces damaged settings, for which NATS would leave the whole stream out. The
// new ones have no limit that could drop a message, and setting the stream up supplies the rest.
func (s *stream) repairSettings() error {
	data, intact, err := readSettings(s.dir, s.name)
	if err != nil || intact {
		return err
	}
	if _, err := s.keep(server.JetStreamMetaFile, data, "its settings are damaged, so they were reset; no message is lost, but set max_stream_gb again"); err != nil {
		return err
	}
	var damaged server.FileStreamInfo
	// Whatever can still be read of the recorded losses is better than none.
	_ = json.Unmarshal(data, &damaged)
	config := server.StreamConfig{Name: s.name, Storage: server.FileStorage, Replicas: 1, Metadata: damaged.Metadata}
	return s.writeSettings(server.FileStreamInfo{Created: time.Now().UTC(), StreamConfig: config})
}

func (s *stream) recordLoss(loss bus.Loss) error {
	data, _, err := readSettings(s.dir, s.name)
	if err != nil {
		return err
	}
	var settings server.FileStreamInfo
	if err := json.Unmarshal(data, &settings); err != nil {
		return err
	}
	settings.Metadata, err = loss.AddTo(settings.Metadata)
	if err != nil {
		return err
	}
	return s.writeSettings(settings)
}

// repairConsumers removes the consumers whose files are damaged. A worker makes its consumer again, and
// what is then delivered twice is counted once.
func (s *stream) repairConsumers() error {
	consumers, err := subfolders(filepath.Join(s.dir, "obs"))
	if err != nil {
		return err
	}
	for _, dir := range consumers {
		settings, intact, err := readSettings(dir, s.name+"/"+filepath.Base(dir))
		if err != nil {
			return err
		}
		state, err := readIfPresent(filepath.Join(dir, "o.dat"))
		if err != nil {
			return err
		}
		if intact && (len(state) == 0 || isConsumerState(state)) {
			continue
		}
		if _, err := s.keep(filepath.Base(dir), append(settings, state...), "a consumer is damaged, so it starts again; no message is lost"); err != nil {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

// consumerHeader is the magic byte and the format version of a consumer's state.
const consumerHeader = "\x16\x02"

// isConsumerState reports whether NATS can load a state. There is no checksum, so only the layout can
// be checked. A wrong sequence may skip a batch, but that is replayed before its window becomes final.
func isConsumerState(state []byte) bool {
	rest, valid := bytes.CutPrefix(state, []byte(consumerHeader))
	next := func() uint64 {
		number, size := binary.Uvarint(rest)
		valid = valid && size > 0
		rest = rest[max(size, 0):]
		return number
	}
	// The acknowledged and the delivered position each have a consumer's and a stream's sequence.
	_, acknowledged, _, delivered := next(), next(), next(), next()
	pending := next()
	if pending > 0 {
		next() // The time that those below count from.
	}
	for ; valid && pending > 0; pending-- {
		offset, _, _ := next(), next(), next()
		valid = valid && acknowledged+offset > 0
	}
	redelivered := next()
	return valid && max(acknowledged, delivered) <= math.MaxInt64 && redelivered <= uint64(len(rest))
}
