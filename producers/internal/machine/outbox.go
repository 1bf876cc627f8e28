package machine

import "time"

const maxOutboxBytes = 8 << 20

// enqueue adds a report to the outbox, and drops the oldest ones if it is then too full.
func (s *step) enqueue(entry Entry) {
	s.Outbox = append(s.Outbox, entry)
	size := 0
	for i := range s.Outbox {
		size += len(s.Outbox[i].Sealed)
	}
	for len(s.Outbox) > s.app.Outbox || size > maxOutboxBytes {
		size -= len(s.Outbox[0].Sealed)
		s.finish(s.Outbox[0], Dropped, ErrOutboxFull)
		s.Outbox = s.Outbox[1:]
	}
}

// inTime reports whether the collector would still count a report.
func (s *step) inTime(entry Entry) bool { return !s.now.After(entry.Deadline) }

// dropReports runs at every step, so it copies no entry unless one is dropped.
func (s *step) dropReports(cause error, drop func(*Entry) bool) {
	kept := 0
	for i := range s.Outbox {
		if drop(&s.Outbox[i]) {
			s.finish(s.Outbox[i], Dropped, cause)
			continue
		}
		if kept < i {
			s.Outbox[kept] = s.Outbox[i]
		}
		kept++
	}
	s.Outbox = s.Outbox[:kept]
}

// SendStarted means that the device has connected to the edge, and asks for the reports to send.
type SendStarted struct{}

func (SendStarted) apply(s *step) error {
	for _, entry := range s.Outbox {
		if s.inTime(entry) {
			s.effects.Batch = append(s.effects.Batch, entry)
		}
	}
	return nil
}

// SendFinished is the result of sending a batch, or of failing to connect.
type SendFinished struct {
	Batch []Entry
	// Acked has a flag for each report of the batch. Rejected has the edge's reason for each position that it will never take.
	Acked    []bool
	Rejected map[int]string
	// EdgeTime is the time in the edge's answers, if they had one.
	EdgeTime time.Time
	Err      error
	// Canceled means that the app gave up, which is not the edge's fault.
	Canceled bool
}

func (e SendFinished) apply(s *step) error {
	positions := make(map[uint64]int, len(e.Batch))
	for i, entry := range e.Batch {
		positions[entry.ID] = i
	}
	var remaining []Entry
	for _, entry := range s.Outbox {
		i, sent := positions[entry.ID]
		switch reason, rejected := e.Rejected[i]; {
		case sent && rejected:
			s.finish(entry, Dropped, Errorf(ErrRejected, "%s", reason))
		case sent && e.Acked[i]:
			s.finish(entry, Acknowledged, nil)
		default:
			remaining = append(remaining, entry)
		}
	}
	s.Outbox = remaining

	if !e.EdgeTime.IsZero() && s.Consent == On {
		s.checkClock(e.EdgeTime)
		s.checkManifest()
		s.submitDue()
	}
	// The edge's own refusal may mean that the manifest is out of date, so the routine fetch comes early.
	if e.Err != nil && !e.EdgeTime.IsZero() && s.Fetch.Failures == 0 && !within(time.Hour, s.Fetched, s.now) {
		s.Fetch.Next = s.now
	}
	if e.Err == nil {
		s.Linger = Retry{}
	}
	switch {
	case e.Err == nil || len(s.Outbox) == 0:
		s.Send = Retry{}
	case !e.Canceled:
		s.backOff(&s.Send, e.Err)
	}
	return e.Err
}
