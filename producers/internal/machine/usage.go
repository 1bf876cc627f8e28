package machine

import (
	"errors"
	"time"

	"github.com/hushgram/hushgram/internal/calendar"
	"github.com/hushgram/hushgram/internal/usage"
)

// Usage is what the device remembers for the ready-made metrics. Both are midnights in UTC.
type Usage struct {
	FirstDay time.Time `json:"first_day"`
	// LastDay is the last day for which the metrics were recorded.
	LastDay time.Time `json:"last_day"`
}

// recordUsage records each ready-made metric at the first step in its period. They are sent at
// once, and not after the period as observations are, or a device that never returns would not count.
func (s *step) recordUsage() {
	today := s.now.Truncate(day)
	if !s.app.UsageMetrics || today.Equal(s.Usage.LastDay) || s.doubtClock() != nil {
		return
	}
	switch {
	case s.Usage.FirstDay.IsZero() && len(s.Ledger.Accounts) > 0:
		s.Usage.FirstDay = time.Unix(0, 0).UTC() // The device reported before the app asked for these metrics, so it is not new.
	case s.Usage.FirstDay.IsZero() || today.Before(s.Usage.FirstDay):
		s.Usage.FirstDay = today
	}
	for _, metric := range usage.Periodics {
		if calendar.Number(metric.Unit, today) == calendar.Number(metric.Unit, s.Usage.LastDay) {
			continue
		}
		p, err := s.record(metric.Name, Value{Kind: Text, Text: metric.Value(s.Usage.FirstDay, today)})
		if err != nil && !errors.Is(err, ErrAlreadyReported) {
			s.refuseOnce(p, err)
		}
	}
	s.Usage.LastDay = today
}
