// Package calendar numbers the days, ISO weeks and months of UTC.
package calendar

import "time"

// The units. A metric whose window is a day needs no calendar, since every UTC day has 86,400 seconds.
const (
	Day   = "day"
	Week  = "week"
	Month = "month"
)

const (
	day = 24 * time.Hour
	// firstMonday is 5 January 1970, in Unix seconds.
	firstMonday = 4 * 86400
)

// Shortest is the least length of a unit, or zero if there is no such unit.
func Shortest(unit string) time.Duration {
	return map[string]time.Duration{Day: day, Week: 7 * day, Month: 28 * day}[unit]
}

// Number counts the whole units from the first one of 1970 to a time. It is zero for earlier times.
func Number(unit string, t time.Time) int64 {
	switch unit {
	case Month:
		year, month, _ := t.UTC().Date()
		return max(0, int64(year-1970)*12+int64(month-time.January))
	case Week:
		return max(0, t.Unix()-firstMonday) / (7 * 86400)
	}
	return max(0, t.Unix()) / 86400
}

// Start is the first instant of the unit with a number.
func Start(unit string, number int64) time.Time {
	switch unit {
	case Month:
		return time.Date(1970+int(number/12), time.January+time.Month(number%12), 1, 0, 0, 0, 0, time.UTC)
	case Week:
		return time.Unix(firstMonday+number*7*86400, 0).UTC()
	}
	return time.Unix(number*86400, 0).UTC()
}
