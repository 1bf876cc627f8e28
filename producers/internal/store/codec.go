package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// The state file is the line "hushgram-state FORMAT SHA256", then the JSON that the checksum covers.
const (
	magic  = "hushgram-state"
	format = 2
	// maxSize is far more than a full list of pending values, or the log of a full outbox, needs.
	maxSize = 64 << 20
)

// ErrDamaged means that the state is corrupt, so the budget spent is unknown.
var ErrDamaged = errors.New("the state is damaged; restore the folder from a backup, or delete it, which forgets the privacy spent so far")

// stored is the JSON of the state file. The outbox and the history are in the log that it names.
type stored struct {
	machine.State
	Log logPosition `json:"log,omitzero"`
}

func header(format int, body []byte) []byte {
	return fmt.Appendf(nil, "%s %d %x", magic, format, sha256.Sum256(body))
}

func encode(s *stored) ([]byte, error) {
	body, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	data := append(append(header(format, body), '\n'), body...)
	if len(data) > maxSize {
		return nil, fmt.Errorf("the state would exceed %d MiB; record fewer or shorter values", maxSize>>20)
	}
	return data, nil
}

// verify checks a file's checksum, and returns its format number and its JSON.
func verify(data []byte) (found int, body []byte, _ error) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	if words := bytes.SplitN(first, []byte(" "), 3); len(words) > 1 && string(words[0]) == magic {
		found, _ = strconv.Atoi(string(words[1])) // Anything but a number counts as damage below.
	}
	if found > format {
		return 0, nil, fmt.Errorf("the state has format %d, and this program reads format %d; upgrade the program", found, format)
	}
	if found < 1 || !bytes.Equal(first, header(found, body)) {
		return 0, nil, ErrDamaged
	}
	return found, body, nil
}

func decode(data []byte) (*stored, error) {
	found, body, err := verify(data)
	if err != nil {
		return nil, err
	}
	s := new(stored)
	if json.Unmarshal(body, s) != nil || found == 1 && migrateFormat1(body, &s.State) != nil || !validLedger(s.Ledger) {
		return nil, ErrDamaged
	}
	return s, nil
}

// validLedger refuses negative charges, which would enlarge the budget.
func validLedger(l machine.Ledger) bool {
	for _, account := range l.Accounts {
		if account.Spent < 0 || account.Inherited < 0 || account.Drawn.Total() < 0 {
			return false
		}
	}
	return !slices.ContainsFunc(l.Charges, func(c machine.Charge) bool { return c.Epsilon < 0 })
}
