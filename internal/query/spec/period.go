package spec

import (
	"maps"
	"slices"
	"time"
)

// A Period groups a date or a timestamp by the first day of its day, week or month.
type Period struct {
	By string `yaml:"by"`
	// From and To are days in the first and the last period to list.
	From string `yaml:"from"`
	To   string `yaml:"to"`
}

// checkPeriods adds each range of periods to the listed groups.
func (q *Query) checkPeriods() error {
	seen := names{}
	for key := range q.Groups {
		_ = seen.add(q.At(), key) // checkGroups reports a key that is listed twice.
	}
	for _, key := range slices.Sorted(maps.Keys(q.Periods)) {
		at := q.At("periods", key)
		if err := q.checkKeys(at, List{key}); err != nil {
			return err
		}
		if seen.add(at, key) != nil {
			return at.Errorf("%q already has groups or a period; keep one, and list periods with from and to", key)
		}
		starts, err := q.Periods[key].starts(at)
		if err != nil {
			return err
		}
		if q.Groups == nil {
			q.Groups = map[string]List{}
		}
		if starts != nil {
			q.Groups[key] = starts
		}
	}
	return nil
}

// starts lists the first day of each period in the range, if there is one.
func (p Period) starts(at Place) (starts List, err error) {
	step, known := map[string]struct{ months, days int }{"day": {0, 1}, "week": {0, 7}, "month": {1, 0}}[p.By]
	if !known {
		return nil, at.At("by").Errorf("is %q; use day, week or month", p.By)
	}
	if p.From == "" && p.To == "" {
		return nil, nil
	}
	day, fromErr := time.Parse(time.DateOnly, p.From)
	last, toErr := time.Parse(time.DateOnly, p.To)
	if fromErr != nil || toErr != nil || last.Before(day) {
		return nil, at.Errorf("the range is from %q to %q; write two dates such as 2027-01-31, the earlier first", p.From, p.To)
	}
	for p.By == "week" && day.Weekday() != time.Monday || p.By == "month" && day.Day() != 1 {
		day = day.AddDate(0, 0, -1)
	}
	for ; !day.After(last) && len(starts) <= MaxListedGroups; day = day.AddDate(0, step.months, step.days) {
		starts = append(starts, day.Format(time.DateOnly))
	}
	return starts, nil
}
