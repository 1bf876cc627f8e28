package dashboard

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parameter describes one query parameter, both to check requests and for the OpenAPI description.
type parameter struct {
	name, help string
	// A parameter is text, unless one of these makes it a whole number from 1 to largest, one of some choices, or a time.
	largest int
	choices []string
	isTime  bool
	// repeats is how often it may be given, if that is more than once.
	repeats int
}

func (p parameter) check(texts []string) error {
	if most := max(p.repeats, 1); len(texts) > most {
		return badRequestf("%s is given %d times; give it at most %d", p.name, len(texts), most)
	}
	for _, text := range texts {
		count, countErr := strconv.Atoi(text)
		_, timeErr := parseTime(text)
		switch {
		case text == "":
		case p.largest > 0 && (countErr != nil || count < 1 || count > p.largest):
			return badRequestf("%s is %.70q; give a whole number from 1 to %d", p.name, text, p.largest)
		case p.choices != nil && !slices.Contains(p.choices, text):
			return badRequestf("%s is %.70q; use %s", p.name, text, strings.Join(p.choices, " or "))
		case p.isTime && timeErr != nil:
			return badRequestf("%s is %.70q; give a date such as 2027-01-31, or a time such as 2027-01-31T09:00:00Z", p.name, text)
		}
	}
	return nil
}

func parseTime(text string) (time.Time, error) {
	if len(text) == len(time.DateOnly) {
		return time.Parse(time.DateOnly, text)
	}
	// In a query, the plus of an offset arrives as a space unless the client escapes it.
	return time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1))
}

// request is an HTTP request whose query has passed the checks of its route.
type request struct {
	*http.Request
	metric string
	query  url.Values
}

func newRequest(r *http.Request, parameters []parameter) (request, error) {
	// A semicolon joins the dimensions of a group, and Go would refuse one that is not escaped.
	query, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return request{}, badRequestf("cannot read the query (%v); percent-encode each value", err)
	}
	var names []string
	for _, p := range parameters {
		if err := p.check(query[p.name]); err != nil {
			return request{}, err
		}
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if len(names) == 0 {
			return request{}, badRequestf("unknown parameter %.70q; this path takes none", name)
		}
		if !slices.Contains(names, name) {
			return request{}, badRequestf("unknown parameter %.70q; use %s", name, strings.Join(names, ", "))
		}
	}
	return request{Request: r, metric: r.PathValue("metric"), query: query}, nil
}

func (r request) count(name string, absent int) int {
	if count, err := strconv.Atoi(r.query.Get(name)); err == nil {
		return count
	}
	return absent
}

// timeRange is [from, to). A zero time leaves that side open.
type timeRange struct{ from, to time.Time }

func (t timeRange) isSet() bool { return !t.from.IsZero() || !t.to.IsZero() }

// timeRange reads the parameters "from" and "to" that have a prefix.
func (r request) timeRange(prefix string) (timeRange, error) {
	// Both have been checked, so an error only means that one is absent.
	from, _ := parseTime(r.query.Get(prefix + "from"))
	to, _ := parseTime(r.query.Get(prefix + "to"))
	if !to.IsZero() && !from.Before(to) {
		return timeRange{}, badRequestf("%sfrom is not before %[1]sto; a range holds its start and not its end, so one day ends on the next", prefix)
	}
	return timeRange{from, to}, nil
}

// by gives the dimensions that a roll-up keeps. It is nil if there is no roll-up, and empty if none is kept.
func (r request) by() []string {
	if !r.query.Has("by") {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(r.query.Get("by"), func(c rune) bool { return c == ',' || c == ' ' })...)
}
