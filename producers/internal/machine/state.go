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
	Clock  Clock  `json:"clock,omitzero"`
	Usage  Usage  `json:"usage,omitzero"`

	// Serials has the highest manifest serial seen from each signer.
	Serials map[string]uint64 `json:"serials,omitempty"`
	Fetched time.Time         `json:"fetched,omitzero"`

	// The lists are oldest first. Entries never change once they are in one, so the store can keep them in a log.
	Pending []Pending `json:"held,omitempty"`
	Outbox  []Entry   `json:"-"`
	History []Entry   `json:"-"`
	// NextMetric is the metric whose value goes next, once the daily cap has room for it.
	NextMetric string `json:"next_metric,omitempty"`
	// Journals has the last generation of observations taken from each process's journal. The rules do not use it.
	Journals map[string]uint64 `json:"journals,omitempty"`

	Drops    map[Reason]int64 `json:"drops,omitempty"`
	Replaced int64            `json:"replaced,omitempty"`

	Fetch Retry `json:"fetch,omitzero"`
	Send  Retry `json:"send,omitzero"`
	// Linger says when Close may next wait for the edge.
	Linger Retry `json:"linger,omitzero"`
}

// Erase removes all that waits to be sent. The ledger and the history stay.
func (s *State) Erase() {
	s.Pending, s.Outbox, s.NextMetric = nil, nil, ""
	s.Fetch, s.Send = Retry{}, Retry{}
}

// Pending is a true value that is not randomized yet. Users see it as "held".
type Pending struct {
	ID     uint64 `json:"id"`
	Metric string `json:"metric"`
	Value  Value  `json:"value,omitzero"`
	// The value happened between At and Last. An observed one combines all observations of that time under Rule.
	At   time.Time `json:"at"`
	Last time.Time `json:"last"`
	// Wider is set while the window is unknown, once something was observed before At or after Last.
	Wider *WiderValue `json:"wider,omitempty"`
	// Doubted means that the clock was behind or its offset unchecked. The value waits for the edge's next answer.
	Doubted  bool `json:"doubted,omitempty"`
	Observed bool `json:"observed,omitempty"`
	Rule     Rule `json:"rule,omitempty"`
	// Public is what the app gave for its public dimensions when this value began.
	Public map[string]string `json:"public,omitempty"`

	// Start and End bound the value's window, and it is submitted at Due. They are zero until the window is known.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	Due   time.Time `json:"due,omitzero"`
}

func (p Pending) covers(at time.Time) bool { return !at.Before(p.Start) && at.Before(p.End) }

// extend makes the value's times include at.
func (p *Pending) extend(at time.Time) {
	if at.Before(p.At) {
		p.At = at
	}
	p.Last = later(p.Last, at)
}

// WiderValue is a pending value combined with the observations from outside its times. It replaces
// that value if they all prove to be in its window. They cannot extend the times of the value
// itself, because those decide whether a report is sent.
type WiderValue struct {
	Value Value     `json:"value,omitzero"`
	At    time.Time `json:"at"`
	Last  time.Time `json:"last"`
}

func (p Pending) widest() WiderValue {
	if p.Wider != nil {
		return *p.Wider
	}
	return WiderValue{p.Value, p.At, p.Last}
}

// widen combines later observations with the wider value only.
func (p *Pending) widen(next WiderValue) {
	wider := p.widest()
	Combine(p.Rule, &wider.Value, &next.Value)
	if next.At.Before(wider.At) {
		wider.At = next.At
	}
	wider.Last = later(wider.Last, next.Last)
	p.Wider = &wider
}

// observe adds an observation, and leaves the value's own times as they are.
func (p *Pending) observe(value Value, at time.Time) {
	inWindow := p.covers(at) || !at.Before(p.At) && !at.After(p.Last)
	if !inWindow || p.Wider != nil {
		p.widen(WiderValue{value, at, at})
	}
	if inWindow {
		Combine(p.Rule, &p.Value, &value)
	}
}

// absorb combines a later value of the same metric with this one.
func (p *Pending) absorb(next Pending) {
	if p.Wider != nil || next.Wider != nil {
		p.widen(next.widest())
	}
	Combine(p.Rule, &p.Value, &next.Value)
	p.extend(next.At)
	p.extend(next.Last)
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
	Charged  time.Time `json:"charged,omitzero"`
	Deadline time.Time `json:"deadline,omitzero"`
	Epsilon  float64   `json:"epsilon,omitempty"`
	Sealed   []byte    `json:"sealed,omitempty"`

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
