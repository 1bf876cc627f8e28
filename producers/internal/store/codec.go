package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// The file is the line "hushgram-state FORMAT SHA256", then the JSON that the checksum covers.
const (
	magic  = "hushgram-state"
	format = 1
	// maxSize is far more than a full outbox, history and list of pending values need.
	maxSize = 64 << 20
)

// ErrDamaged means that the state file is corrupt, so the budget spent is unknown.
var ErrDamaged = errors.New("the state is damaged; restore the folder from a backup, or delete it, which forgets the privacy spent so far")

func header(body []byte) []byte {
	return fmt.Appendf(nil, "%s %d %x", magic, format, sha256.Sum256(body))
}

func encode(s *machine.State) ([]byte, error) {
	body, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	data := append(append(header(body), '\n'), body...)
	if len(data) > maxSize {
		return nil, fmt.Errorf("the state would exceed %d MiB; record fewer or shorter values", maxSize>>20)
	}
	return data, nil
}

// verify checks a file's format number and checksum, and returns its JSON.
func verify(data []byte) ([]byte, error) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	if words := bytes.SplitN(first, []byte(" "), 3); len(words) > 1 && string(words[0]) == magic {
		if n, err := strconv.Atoi(string(words[1])); err == nil && n > format {
			return nil, fmt.Errorf("the state has format %d, and this program reads format %d; upgrade the program", n, format)
		}
	}
	if !bytes.Equal(first, header(body)) {
		return nil, ErrDamaged
	}
	return body, nil
}

func decode(data []byte) (*machine.State, error) {
	body, err := verify(data)
	if err != nil {
		return nil, err
	}
	s := new(machine.State)
	if json.Unmarshal(body, s) != nil || !validLedger(s.Ledger) {
		return nil, ErrDamaged
	}
	return s, nil
}

// validLedger refuses negative charges, which would enlarge the budget.
func validLedger(l machine.Ledger) bool {
	for _, account := range l.Accounts {
		if account.Spent < 0 || account.Reserved < 0 {
			return false
		}
	}
	return l.Today >= 0
}
