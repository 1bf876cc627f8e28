package machine

import (
	"slices"
	"time"
)

const maxOutboxBytes = 8 << 20

// enqueue adds a report to the outbox, and drops the oldest ones if it is then too full.
func (s *step) enqueue(entry Entry) {
	s.Outbox = append(s.Outbox, entry)
	size := 0
	for _, queued := range s.Outbox {
		size += len(queued.Sealed)
	}
	for len(s.Outbox) > s.app.Outbox || size > maxOutboxBytes {
		size -= len(s.Outbox[0].Sealed)
		s.finish(s.Outbox[0], Dropped, ErrOutboxFull)
		s.Outbox = s.Outbox[1:]
	}
}

// inTime reports whether the collector would still count a report.
func (s *step) inTime(entry Entry) bool { return !s.Now.After(entry.Deadline) }

// expireReports takes late reports out of the outbox, so call it only when the clock can be trusted.
// A metric's latest report becomes overdue if it was never sent. The others are dropped.
func (s *step) expireReports() {
	s.Outbox = slices.DeleteFunc(s.Outbox, func(entry Entry) bool {
		if !s.inTime(entry) {
			s.Overdue, s.ShortLived = append(s.Overdue, entry), true
		}
		return !s.inTime(entry)
	})
	s.Overdue = slices.DeleteFunc(s.Overdue, func(entry Entry) bool {
		lost := entry.Payload == nil || s.isReported(entry.Metric, entry.End)
		if lost {
			s.finish(entry, Dropped, ErrTooLate)
		}
		return lost
	})
}

// SendStarted means that the device has connected to the edge, and asks for the reports to send. It erases their
// payloads, because sealing a report again after the edge may have received it would count it twice and link the two.
type SendStarted struct{}

func (SendStarted) apply(s *step) error {
	// The edge can time this step, so it must change the state whether or not anything was observed.
	s.SendAttempts++
	for i, entry := range s.Outbox {
		if s.inTime(entry) {
			s.effects.Batch = append(s.effects.Batch, entry)
			s.Outbox[i].Payload = nil
		}
	}
	return nil
}

// SendFinished is the result of sending a batch, or of failing to connect.
type SendFinished struct {
	Batch []Entry
	// Acked has a flag for each report of the batch. Rejected has the positions of those that the edge will never take.
	Acked    []bool
	Rejected []int
	Err      error
	// Unsent means that no connection was made. Canceled means that the app gave up, which is not the edge's fault.
	Unsent, Canceled bool
	// Lingering means that Close was waiting for this send.
	Lingering bool
}

func (e SendFinished) apply(s *step) error {
	positions := make(map[uint64]int, len(e.Batch))
	for i, entry := range e.Batch {
		positions[entry.ID] = i
	}
	var remaining []Entry
	for _, entry := range s.Outbox {
		i, sent := positions[entry.ID]
		switch {
		case sent && slices.Contains(e.Rejected, i):
			s.finish(entry, Dropped, ErrRejected)
		case sent && e.Acked[i]:
			s.finish(entry, Acknowledged, nil)
		case sent && e.Unsent:
			remaining = append(remaining, e.Batch[i]) // This copy still has its payload.
		default:
			remaining = append(remaining, entry)
		}
	}
	s.Outbox = remaining

	if e.Err == nil {
		s.ShortLived = s.ShortLived && e.Lingering
		if s.Linger.Failures > 0 {
			s.Linger = Retry{Next: s.Now.Add(time.Hour)}
		}
	}
	switch {
	case e.Err == nil || len(s.Outbox) == 0:
		s.Send = Retry{}
	case !e.Canceled:
		s.backOff(&s.Send, e.Err)
		if s.fetchIsDue() { // The same edge would fail a fetch too.
			s.backOff(&s.Fetch, e.Err)
		}
	}
	return e.Err
}
