package spent

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/pass"
)

// Spend is the use of one pass for one report. It holds only hashes that include the pass's nonce,
// so without the pass nobody can tell which report or metric it stands for.
type Spend struct {
	slot   slot
	report digest
	// spares is how many further slots the report may use if this one is taken. It is not stored.
	spares int
}

// WithRoomFor lets the pass admit this many reports in the metric window, from 1 to 256.
// A crowd metric sends one for each fragment.
func (s Spend) WithRoomFor(reports int) Spend {
	s.spares = reports - 1
	return s
}

// choice is the spend of the report's nth slot, counted from 0.
func (s Spend) choice(n int) Spend {
	s.slot.name[len(s.slot.name)-1] ^= byte(n)
	s.spares = 0
	return s
}

// slot is what one report uses up: one pass in one metric window.
type slot struct {
	day  pass.Day
	name digest
}

type digest [16]byte

// sharedPrefix is how many bytes the slots of one pass share, so that they lie in one page of the index.
const sharedPrefix = 4

// NewSpend describes a report that comes with a verified pass.
func NewSpend(p *pass.Pass, window bus.MetricWindow, sealed []byte) Spend {
	var buffer [256]byte
	hash := func(kind byte, data []byte) digest {
		sum := sha256.Sum256(append(append(append(buffer[:0], kind), p.Nonce()...), data...))
		return digest(sum[:])
	}
	period := binary.BigEndian.AppendUint64(make([]byte, 0, 128), uint64(window.Start))
	period = binary.BigEndian.AppendUint64(period, uint64(window.End))
	name, prefix := hash('w', append(period, window.Metric...)), hash('p', nil)
	copy(name[:sharedPrefix], prefix[:])
	// The whole report is hashed, not its id, which a sender could repeat under another version of the metric.
	return Spend{slot: slot{pass.DayOf(window.StartTime()), name}, report: hash('r', sealed)}
}

// A message of the stream is a format byte, and then for each spend its day, slot and report.
const (
	messageFormat = 1
	spendSize     = 4 + 2*len(digest{})
	// maxSpends keeps a message within a server's default max_payload.
	maxSpends = 16_384
)

func encode(spends []Spend) []byte {
	message := append(make([]byte, 0, 1+len(spends)*spendSize), messageFormat)
	for _, s := range spends {
		message = binary.BigEndian.AppendUint32(message, uint32(s.slot.day))
		message = append(append(message, s.slot.name[:]...), s.report[:]...)
	}
	return message
}

func decode(message []byte) ([]Spend, error) {
	if len(message) > 0 && message[0] > messageFormat {
		return nil, formats.Newer("record of spent passes", int(message[0]))
	}
	if len(message)%spendSize != 1 || message[0] != messageFormat {
		return nil, errors.New("no intake wrote it; delete that message")
	}
	spends := make([]Spend, 0, len(message)/spendSize)
	for rest := message[1:]; len(rest) > 0; rest = rest[spendSize:] {
		day := pass.Day(binary.BigEndian.Uint32(rest))
		spends = append(spends, Spend{slot: slot{day, digest(rest[4:])}, report: digest(rest[4+len(digest{}):])})
	}
	return spends, nil
}
