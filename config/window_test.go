package config

import (
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/testbed"
)

func withCalendar(unit string) *Version {
	compiled := testbed.Must(Compile(Metric{Name: "m", Type: TypeBoolean, Epsilon: 1, Calendar: unit}))
	return testbed.Must(readVersion(testbed.Must(json.Marshal(compiled))))
}

func TestCalendarWindowsAreISOWeeksAndMonths(t *testing.T) {
	week, month := withCalendar("week"), withCalendar("month")
	rapid.Check(t, func(t *rapid.T) {
		at := time.Unix(rapid.Int64Range(7*86400, 1<<35).Draw(t, "seconds"), 0).In(time.FixedZone("", 13*3600))
		for v, periodOf := range map[*Version]func(time.Time) [2]int{
			week:  func(t time.Time) [2]int { year, week := t.UTC().ISOWeek(); return [2]int{year, week} },
			month: func(t time.Time) [2]int { return [2]int{t.UTC().Year(), int(t.UTC().Month())} },
		} {
			w, want := v.WindowAt(at), periodOf(at)
			start, end := v.Start(w), v.End(w)
			if periodOf(start) != want || periodOf(start.Add(-1)) == want || periodOf(end.Add(-1)) != want || periodOf(end) == want {
				t.Errorf("the %s of %v runs from %v to %v", v.Calendar, at, start, end)
			}
		}
	})
	// These follow the formulas in docs/wire.md.
	if at := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC); week.WindowAt(at) != 2973 || month.WindowAt(at) != 684 {
		t.Errorf("the week is %d and the month %d", week.WindowAt(at), month.WindowAt(at))
	}
}

func TestADayIs24HoursAndOnlyOtherUnitsNeedTheNewerFormat(t *testing.T) {
	if withCalendar("day").Fingerprint != withCalendar("").Fingerprint || withCalendar("week").Format() != 2 {
		t.Error("a day is not the default window, or the first release is offered a week")
	}
	for _, m := range []Metric{{Calendar: "year"}, {Calendar: "week", Window: time.Hour}, {Calendar: "day", Window: time.Hour}} {
		m.Name, m.Type, m.Epsilon = "m", TypeBoolean, 1
		_, err := Compile(m)
		testbed.WantError(t, err, "window", "day, week, month")
	}
}
