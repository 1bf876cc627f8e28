package config

import (
	"math"
	"time"

	"github.com/hushgram/hushgram/internal/calendar"
)

// Window numbers a period of a version. The first one of 1970 has the number 0.
type Window uint32

// WindowAt is the window that holds t. Times out of range give the first or the last window.
func (v *Version) WindowAt(t time.Time) Window {
	number := max(t.Unix(), 0) / int64(v.Window/time.Second)
	if v.Calendar != "" {
		number = calendar.Number(v.Calendar, t)
	}
	return Window(min(number, math.MaxUint32))
}

// Start is the first instant of a window, in UTC.
func (v *Version) Start(w Window) time.Time { return v.start(int64(w)) }

// End is the first instant after a window.
func (v *Version) End(w Window) time.Time { return v.start(int64(w) + 1) }

// Deadline is when the edge stops taking a window's reports.
func (v *Version) Deadline(w Window) time.Time { return v.End(w).Add(v.Late) }

func (v *Version) start(number int64) time.Time {
	if v.Calendar != "" {
		return calendar.Start(v.Calendar, number)
	}
	return time.Unix(number*int64(v.Window/time.Second), 0).UTC()
}

func (d *Definition) checkCalendar() error {
	if d.Calendar != "" && calendar.Shortest(d.Calendar) != d.Window {
		return fieldError("window", "is %.70q and %v; give day, week, month or a length of time", d.Calendar, d.Window)
	}
	return nil
}
