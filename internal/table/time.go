package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-strftime"
)

var (
	errAmbiguousDate = errors.New(`a date such as 01/02/2027 may start with the day or the month; set date_format on the table, as in "%d/%m/%Y"`)
	errNumericDate   = errors.New(`a date is a bare number, which may count days or seconds; convert it in a view, or set date_format on the table, as in "%Y%m%d"`)
	errZoneName      = errors.New("a time ends in an abbreviation such as BST, which names several time zones; write an offset such as +01:00, or a name such as Europe/London")
)

// SetDateFormat declares how dates are written, in strptime's notation. The year
// may then have two digits or four, and a time of day may follow.
func (n *Notation) SetDateFormat(format string) error {
	// Go reads a fraction of a second by itself, and a zone's name is read by [parseClock].
	format = strings.NewReplacer(".%f", "", ".%g", "", ".%n", "", " %Z", "", "%y", "%Y").Replace(format)
	layout, err := strftime.Layout(lenientDigits.Replace(format))
	if err != nil || !strings.Contains(layout, "2006") {
		return fmt.Errorf(`%q is not a format with a year that can be read; write one such as "%%d/%%m/%%Y"`, format)
	}
	date, _, _ := strings.Cut(strings.Replace(layout, " 3:", " 15", 1), " 15")
	for _, layout := range slices.Compact([]string{layout, date}) {
		n.dateLayouts = append(n.dateLayouts, layout, strings.Replace(layout, "2006", "06", 1))
	}
	return nil
}

// lenientDigits lets a day, month or hour have one digit where a separator shows its end.
var lenientDigits = strings.NewReplacer("%m%d", "%m%d", "%d%m", "%d%m", "%d", "%-d", "%m", "%-m", "%I", "%-I")

var (
	// isoClocks holds the layouts of a time of day in ISO 8601, by the length of its offset.
	isoClocks = []string{0: "15:04:05", 1: "15:04:05Z07:00", 3: "15:04:05-07", 5: "15:04:05-0700", 6: "15:04:05-07:00"}
	// plainDates are the dates that have one reading.
	plainDates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 Jan 06", "2-Jan-2006", "2-Jan-06", "2 January 2006",
		"Jan 2 2006", "Jan 2, 2006", "January 2 2006", "January 2, 2006", "Mon, 2 Jan 2006", "Monday, January 2, 2006",
	}
	clocks       = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"}
	dateAndClock = regexp.MustCompile(`^(.+?)(?:T|,?\pZ+)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)\pZ*([AaPp][Mm]\b)?\pZ*(.*)$`)
	yearLast     = regexp.MustCompile(`^\d\d?[./-]\d\d?[./-]\d`)
	bareNumber   = regexp.MustCompile(`^\d{5,}([.,]\d+)?$`)
	abbreviation = regexp.MustCompile(`^[A-Za-z]{2,5}$`)
)

// Time reads a date, which a time of day and a zone may follow, and returns it in UTC.
func (n *Notation) Time(cell string) (t time.Time, ok bool, err error) {
	cell = trim(cell)
	if t, ok := parseAny(n.dateLayouts, cell); ok || cell == "" {
		return t, ok, nil
	}
	if t, ok := parseISO(cell); ok {
		return t, true, nil
	}
	date, parts := cell, dateAndClock.FindStringSubmatch(cell)
	if parts != nil {
		date = parts[1]
	}
	t, ok = parseAny(slices.Concat(n.dateLayouts, plainDates), date)
	switch {
	case ok && parts != nil:
		return parseClock(t, parts[2]+strings.ToUpper(parts[3]), parts[4])
	case ok:
		return t, true, nil
	case yearLast.MatchString(cell) && n.dateLayouts == nil:
		return t, false, errAmbiguousDate
	case yearLast.MatchString(cell):
		return t, false, errors.New("a date does not fit date_format; check the order of its day and month, and its separators")
	case bareNumber.MatchString(cell):
		return t, false, errNumericDate
	}
	return t, false, nil
}

// parseISO is a fast path for the commonest cells. It picks the layout by their shape, since a failed attempt is slow.
func parseISO(cell string) (time.Time, bool) {
	const dateLength, fullLength = len(time.DateOnly), len(time.DateTime)
	day, err := time.Parse(time.DateOnly, cell[:min(len(cell), dateLength)])
	if err != nil || len(cell) < fullLength || cell[dateLength] != 'T' && cell[dateLength] != ' ' {
		return day, err == nil && len(cell) == dateLength
	}
	offset := strings.TrimLeft(cell[fullLength:], ".0123456789")
	if len(offset) >= len(isoClocks) {
		return day, false
	}
	clock, err := time.Parse(isoClocks[len(offset)], cell[dateLength+1:])
	return day.Add(clock.Sub(clockEpoch)), err == nil
}

// clockEpoch is the day on which package time puts a time without a date.
var clockEpoch = time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)

func parseAny(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

// parseClock returns the instant at which the clocks of a zone show a time on a day.
func parseClock(day time.Time, clock, zone string) (time.Time, bool, error) {
	location, err := parseZone(zone)
	c, ok := parseAny(clocks, clock)
	if location == nil || !ok {
		return time.Time{}, false, err
	}
	return time.Date(day.Year(), day.Month(), day.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond(), location).UTC(), true, nil
}

// namedZones caches the zones that have been loaded, by name.
var namedZones sync.Map

// parseZone returns nil for text that is no time zone.
func parseZone(zone string) (*time.Location, error) {
	offset := strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(zone), "UTC"), "GMT")
	if offset == "" || offset == "Z" {
		return time.UTC, nil
	}
	for _, layout := range []string{"-07:00", "-07", "-0700", "-0700 MST"} {
		if t, err := time.ParseInLocation(layout, offset, time.UTC); err == nil {
			_, seconds := t.Zone()
			return time.FixedZone("", seconds), nil
		}
	}
	if abbreviation.MatchString(zone) {
		return nil, errZoneName
	}
	if cached, ok := namedZones.Load(zone); ok {
		return cached.(*time.Location), nil
	}
	location, _ := time.LoadLocation(zone)
	if location != nil {
		namedZones.Store(strings.Clone(zone), location)
	}
	return location, nil
}
