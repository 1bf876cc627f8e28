// Package spent is the edge's record of spent passes, which all its intakes share.
//
// The record is a stream, and the stream's order decides: the first spend of a pass in a metric window
// wins. An intake appends its spends, reads the stream up to its own message, and then knows which
// won. So intakes need no lock between them, and any can be killed at any step.
//
// Begin with [New]. Call [Record.Follow] regularly, and [Record.Spend] before storing reports.
package spent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass"
)

// ErrLoading says that the record has not been read yet.
var ErrLoading = errors.New("the intake is still reading the record of spent passes")

const (
	// A shorter gap is read message by message, which is cheaper than making a consumer.
	longGap = 32
	// spendsPerWrite bounds the memory of one transaction of the index.
	spendsPerWrite = 8192
)

// Record is one intake's view of the stream. It is safe for concurrent use.
type Record struct {
	edge   *bus.Conn
	stream bus.Stream
	sizing bus.Sizing
	loaded atomic.Bool

	mu    sync.Mutex
	index *index
	// indexed is the sequence up to which the index has every message.
	indexed uint64
	// today is the stream's day at the last Follow. It dates the intake's own messages, which are not read back.
	today pass.Day
	// lastSequence has the last message that was stored on each day, and lastUse the last day on
	// which a pass of each day was spent.
	lastSequence map[pass.Day]uint64
	lastUse      map[pass.Day]pass.Day
}

// New prepares a record, without using the network or the disk.
func New(edge *bus.Conn, sizing bus.Sizing) *Record {
	return &Record{
		edge: edge, stream: edge.Stream(bus.SpentStream), sizing: sizing,
		lastSequence: map[pass.Day]uint64{}, lastUse: map[pass.Day]pass.Day{},
	}
}

// Ready returns nil once [Record.Follow] has succeeded.
func (r *Record) Ready() error {
	if !r.loaded.Load() {
		return ErrLoading
	}
	return nil
}

// Close removes the index. No other call may follow.
func (r *Record) Close() error {
	if r.index == nil {
		return nil
	}
	return r.index.close()
}

// Follow reads what other intakes have spent, and forgets what only days before oldest need.
func (r *Record) Follow(ctx context.Context, oldest pass.Day) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	state, err := r.stream.State(ctx, "")
	if r.index == nil || bus.IsMissingStream(err) {
		if err := r.setUp(ctx); err != nil {
			return err
		}
		state, err = r.stream.State(ctx, "")
	}
	if err != nil {
		return err
	}
	r.today = pass.DayOf(state.Time)
	if state.Last < r.indexed {
		r.rewind()
	}
	if err := r.readThrough(ctx, state.Last); err != nil {
		return err
	}
	r.loaded.Store(true)
	// A report may come an hour before its window, so a day's first spends are stored on the day before.
	return r.forgetBefore(ctx, max(oldest, 1)-1)
}

func (r *Record) setUp(ctx context.Context) error {
	if err := r.edge.SetUpSpent(ctx, r.sizing); err != nil || r.index != nil {
		return err
	}
	index, err := newIndex()
	if err == nil {
		r.index = index
	}
	return err
}

// rewind starts again on a stream that has lost messages. What the index remembers stays spent.
func (r *Record) rewind() {
	r.indexed = 0
	clear(r.lastSequence)
}

// Spend reports for each spend whether its report is the first in one of its slots, or the same bytes as the
// first. A true answer is on the edge's disk. After an error, the same spends may be tried again.
func (r *Record) Spend(ctx context.Context, spends []Spend) ([]bool, error) {
	if err := r.Ready(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	choices := make([]Spend, 0, len(spends))
	for _, s := range spends {
		for n := range s.spares + 1 {
			choices = append(choices, s.choice(n))
		}
	}
	first := make(map[slot]digest, len(spends))
	if err := r.index.find(choices, first); err != nil {
		return nil, err
	}
	// A write may show that another intake was earlier. The next round then tries any spare slots.
	won := make([]bool, len(spends))
	for {
		fresh := claimSlots(spends, first, won)
		if len(fresh) == 0 {
			return won, nil
		}
		for chunk := range slices.Chunk(fresh, maxSpends) {
			if err := r.write(ctx, chunk, first); err != nil {
				return nil, err
			}
		}
	}
}

// claimSlots gives each report the first of its slots that is free or its own, and sets won. It returns
// the spends to write: one for each slot that was free, so a flood with one pass cannot fill the stream.
func claimSlots(spends []Spend, first map[slot]digest, won []bool) (fresh []Spend) {
	for i, s := range spends {
		won[i] = false
		for n := 0; n <= s.spares && !won[i]; n++ {
			choice := s.choice(n)
			owner, taken := first[choice.slot]
			if !taken {
				first[choice.slot], fresh = s.report, append(fresh, choice)
			}
			won[i] = !taken || owner == s.report
		}
	}
	return fresh
}

// write appends spends to the stream, and corrects first where another intake was earlier.
func (r *Record) write(ctx context.Context, spends []Spend, first map[slot]digest) error {
	sequence, err := r.edge.AppendSpent(ctx, encode(spends))
	if err != nil {
		return err
	}
	if sequence <= r.indexed {
		r.rewind()
	}
	if err := r.readThrough(ctx, sequence-1); err != nil {
		return err
	}
	if err := r.index.add(spends, first); err != nil {
		return err
	}
	r.indexed = sequence
	r.noteAge(sequence, r.today, spends)
	return nil
}

// readThrough indexes the stream's messages up to and including a sequence.
func (r *Record) readThrough(ctx context.Context, last uint64) error {
	var (
		read    = r.indexed
		unsaved []Spend
	)
	save := func() error {
		if len(unsaved) > 0 {
			if err := r.index.add(unsaved, nil); err != nil {
				return err
			}
		}
		r.indexed, unsaved = read, unsaved[:0]
		return nil
	}
	take := func(message bus.Message) error {
		spends, err := decode(message.Data)
		if err != nil {
			return fmt.Errorf("message %d of the stream %s: %w", message.Sequence, bus.SpentStream, err)
		}
		r.noteAge(message.Sequence, pass.DayOf(message.Time), spends)
		read, unsaved = message.Sequence, append(unsaved, spends...)
		if len(unsaved) < spendsPerWrite {
			return nil
		}
		return save()
	}

	if last > read+longGap {
		var takeErr error
		err := r.stream.Scan(ctx, bus.Range{After: read, Through: last}, func(message bus.Message) bool {
			takeErr = take(message)
			return takeErr == nil
		})
		if err := errors.Join(err, takeErr); err != nil {
			return err
		}
	}
	// A scan may end early on a replica that lags. These reads come from the leader.
	for read < last {
		message, err := r.stream.Next(ctx, bus.SpentSubject, read)
		if errors.Is(err, bus.ErrNotFound) || err == nil && message.Sequence > last {
			read = last // The rest has been purged.
			break
		}
		if err == nil {
			err = take(message)
		}
		if err != nil {
			return err
		}
	}
	return save()
}

func (r *Record) noteAge(sequence uint64, stored pass.Day, spends []Spend) {
	r.lastSequence[stored] = max(r.lastSequence[stored], sequence)
	for i, s := range spends {
		if i == 0 || s.slot.day != spends[i-1].slot.day {
			r.lastUse[s.slot.day] = max(r.lastUse[s.slot.day], stored)
		}
	}
}

// forgetBefore removes what was stored before a day. It goes by the time of storing, not by the pass's
// day, so that an intake with an old manifest cannot remove spends for a day that is listed since.
func (r *Record) forgetBefore(ctx context.Context, day pass.Day) error {
	for stored, sequence := range r.lastSequence {
		if stored < day {
			if err := r.stream.Purge(ctx, bus.SpentSubject, sequence); err != nil {
				return err
			}
			delete(r.lastSequence, stored)
		}
	}
	for passDay, stored := range r.lastUse {
		if stored < day && passDay <= day {
			if err := r.index.deleteDay(passDay); err != nil {
				return err
			}
			delete(r.lastUse, passDay)
		}
	}
	return nil
}
