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

// longAgo is the first day of a device that is not new and is in no cohort.
var longAgo = time.Unix(0, 0).UTC()

// recordUsage records each ready-made metric at the first step in its period. They are sent at
// once, and not after the period as observations are, or a device that never returns would not count.
func (s *step) recordUsage() {
	if !s.app.UsageMetrics || s.doubtClock() != nil {
		return
	}
	today := s.now.Truncate(day)
	switch {
	case s.Usage.FirstDay.IsZero() && len(s.Ledger.Accounts) > 0:
		s.Usage.FirstDay = longAgo // The device reported before the app asked for these metrics.
	case s.Usage.FirstDay.IsZero() || today.Before(s.Usage.FirstDay):
		s.Usage.FirstDay = today
	}
	firstUse := s.firstUse()
	// A device that was not counted in a cohort's first week would inflate its retention. Leaving
	// it out also means that no date can make a device memoize the answers of a second cohort.
	if calendar.Number(calendar.Week, firstUse) < calendar.Number(calendar.Week, s.Usage.FirstDay) {
		s.Usage.FirstDay = longAgo
	}
	for _, metric := range usage.Periodics {
		if calendar.Number(metric.Unit, today) == calendar.Number(metric.Unit, s.Usage.LastDay) {
			continue
		}
		first := firstUse
		if metric.Name == usage.Retention {
			first = s.Usage.FirstDay
		}
		p, err := s.record(metric.Name, Value{Kind: Text, Text: metric.Value(first, today)})
		if err != nil && !errors.Is(err, ErrAlreadyReported) {
			s.refuseOnce(p, err)
		}
	}
	s.Usage.LastDay = today
}

// firstUse is the app's date if that is before the stored one. A date in 1970 comes from a missing value or an unset clock.
func (s *step) firstUse() time.Time {
	given := s.Clock.Corrected(s.app.FirstUse)
	if s.app.FirstUse.UTC().Year() > 1970 && given.Before(s.Usage.FirstDay) {
		return given
	}
	return s.Usage.FirstDay
}
