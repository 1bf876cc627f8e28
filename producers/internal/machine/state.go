package machine

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// State is what a device remembers between runs. Its JSON is the stored format.
type State struct {
	// LastID numbers the values and reports of this device. It never leaves the device.
	LastID uint64 `json:"last_id,omitempty"`
	Ledger Ledger `json:"ledger,omitzero"`

	// Serials has the highest manifest serial seen from each signer.
	Serials map[string]uint64 `json:"serials,omitempty"`
	Fetched time.Time         `json:"fetched,omitzero"`

	// The lists are oldest first. Overdue has reports whose window closed before they were sent.
	Pending []Pending `json:"held,omitempty"`
	Outbox  []Entry   `json:"outbox,omitempty"`
	Overdue []Entry   `json:"overdue,omitempty"`
	History []Entry   `json:"history,omitempty"`

	Drops    map[Reason]int64 `json:"drops,omitempty"`
	Replaced int64            `json:"replaced,omitempty"`

	Fetch        Retry  `json:"fetch,omitzero"`
	Send         Retry  `json:"send,omitzero"`
	SendAttempts uint64 `json:"dispatches,omitempty"`
	// ShortLived is set once the app has exited before it could send.
	ShortLived bool `json:"brief,omitempty"`
	// Linger says when Close may next wait for the edge.
	Linger Retry `json:"linger,omitzero"`
}

// Erase removes all that waits to be sent. The ledger and the history stay.
func (s *State) Erase() {
	s.Pending, s.Outbox, s.Overdue = nil, nil, nil
	s.Fetch, s.Send = Retry{}, Retry{}
}

// Ledger is the privacy spent. No change of the clock takes a charge back.
type Ledger struct {
	// Latest is the time of the latest charge, and Today is the ε charged on that UTC day.
	Latest   time.Time          `json:"latest,omitzero"`
	Today    float64            `json:"today,omitempty"`
	Accounts map[string]Account `json:"accounts,omitempty"`
}

// Account is one metric's part of the ledger, across its versions.
type Account struct {
	// Until is the end of the last window reported.
	Until   time.Time `json:"until"`
	Reports int64     `json:"reports"`
	// Spent sums the ε of reports without memoization. Reserved sums the lifetime bounds of Memos.
	Spent    float64           `json:"spent,omitempty"`
	Reserved float64           `json:"reserved,omitempty"`
	Memos    map[string][]byte `json:"memos,omitempty"`
}

// Pending is a true value that is not randomized yet. Users see it as "held".
type Pending struct {
	ID     uint64    `json:"id"`
	Metric string    `json:"metric"`
	At     time.Time `json:"at"`
	Value  Value     `json:"value,omitzero"`

	// An observed value combines all observations from Start to End under Rule, and is submitted
	// at Due. These times are zero until a manifest has given the metric's window.
	Observed bool      `json:"observed,omitempty"`
	Rule     Rule      `json:"rule,omitempty"`
	Start    time.Time `json:"start,omitzero"`
	End      time.Time `json:"end,omitzero"`
	Due      time.Time `json:"due,omitzero"`
}

// Entry describes a pending value without the value itself.
func (p Pending) Entry() Entry {
	return Entry{ID: p.ID, Metric: p.Metric, At: p.At, Start: p.Start, End: p.End}
}

// Entry is a sealed report in the outbox, or a line of the history.
type Entry struct {
	ID     uint64    `json:"id"`
	Metric string    `json:"metric"`
	At     time.Time `json:"at"`

	Start    time.Time `json:"start,omitzero"`
	End      time.Time `json:"end,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Epsilon  float64   `json:"epsilon,omitempty"`
	Sealed   []byte    `json:"sealed,omitempty"`
	// Version and the randomized Payload let an overdue report be sealed again for another window.
	// Payload is erased before the report is sent.
	Version string `json:"version,omitempty"`
	Payload []byte `json:"payload,omitempty"`

	Outcome string `json:"outcome,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// These are the outcomes that the history stores.
const Acknowledged, Refused, Dropped = "acknowledged", "refused", "dropped"

// Retry says when to contact the edge next, and why the last attempt failed.
type Retry struct {
	Next     time.Time `json:"next,omitzero"`
	Failures int       `json:"failures,omitempty"`
	Cause    string    `json:"cause,omitempty"`
}

// Reason says why a value was not sent. The history stores its text, so the texts are fixed.
type Reason string

// Package producers documents these reasons.
const (
	ErrNoConsent       Reason = "no consent"
	ErrUnknownMetric   Reason = "unknown metric"
	ErrAlreadyReported Reason = "already reported in this window"
	ErrOverBudget      Reason = "over today's budget"
	ErrOverCap         Reason = "over the app's cap"
	ErrNotAllowed      Reason = "not allowed"
	ErrNoManifest      Reason = "no valid manifest"
	ErrClock           Reason = "the clock is wrong"
	ErrTooLate         Reason = "its window has closed"
	ErrOutboxFull      Reason = "the outbox is full"
	ErrRejected        Reason = "rejected by the edge"
	ErrStorage         Reason = "the state folder is unusable"
)

func (r Reason) Error() string { return string(r) }

// Errorf returns an error that wraps a reason and adds details.
func Errorf(reason Reason, format string, args ...any) error {
	return fmt.Errorf("%w: %s", reason, fmt.Sprintf(format, args...))
}

// splitError takes an error apart, so that the history can store it.
func splitError(err error) (reason Reason, detail string) {
	reason, ok := errors.AsType[Reason](err)
	if !ok {
		return ErrNotAllowed, err.Error()
	}
	_, detail, _ = strings.Cut(err.Error(), string(reason)+": ")
	return reason, detail
}

// Cause rebuilds the error that the history stored, if there was one.
func (e Entry) Cause() error {
	switch {
	case e.Reason == "":
		return nil
	case e.Detail == "":
		return e.Reason
	}
	return Errorf(e.Reason, "%s", e.Detail)
}
