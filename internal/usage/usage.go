// Package usage defines the ready-made metrics: active and new devices, retention and crashes.
// The project file, the SDK and the analysis all take their names and values from here.
package usage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/calendar"
)

// The names of the metrics.
const (
	Daily     = "active_daily"
	Weekly    = "active_weekly"
	Monthly   = "active_monthly"
	Retention = "retention"
	Crashed   = "crashed"
)

// The values of the three metrics of active devices.
const (
	New       = "new"
	Returning = "returning"
)

const (
	// Weeks is how many weeks a cohort is followed for, counting its first.
	Weeks = 13
	// earlier is the cohort of a device whose first week is longer ago than that.
	earlier = "earlier"
)

// Periodic is a metric that a device reports once in each period in which the app runs.
type Periodic struct {
	Name, Unit string
}

// Periodics lists them all.
var Periodics = []Periodic{{Daily, calendar.Day}, {Weekly, calendar.Week}, {Monthly, calendar.Month}, {Retention, calendar.Week}}

// Value is what a device reports at a time, given the time of its first run.
func (p Periodic) Value(firstRun, now time.Time) string {
	first, current := calendar.Number(p.Unit, firstRun), calendar.Number(p.Unit, now)
	switch {
	case p.Name == Retention && current-first >= Weeks:
		return earlier
	case p.Name == Retention:
		return Cohort(first)
	case first == current:
		return New
	}
	return Returning
}

// Cohort is the value of the devices that first ran in a week. Unlike the device's age, it stays the
// same until it becomes "earlier", so a device memoizes two answers and not one for each week.
// The names repeat, but never within the weeks that one result covers.
func Cohort(week int64) string { return fmt.Sprintf("cohort-%d", week%Weeks) }

// Metrics declares them all. On the day that costs most, they spend ε = 12 of the default daily cap of 16.
func Metrics() []config.Metric {
	cohorts := []string{earlier}
	for week := range int64(Weeks) {
		cohorts = append(cohorts, Cohort(week))
	}
	active := func(name, unit string) config.Metric {
		return config.Metric{
			Name: name, Description: "Whether the app first ran in this " + unit, Review: config.Review{Purpose: "Count active and new devices"},
			Values: []string{Returning, New}, Closed: true, Default: Returning, Epsilon: 2, Calendar: unit, Window: calendar.Shortest(unit),
		}
	}
	return []config.Metric{
		active(Daily, calendar.Day), active(Weekly, calendar.Week), active(Monthly, calendar.Month),
		{
			Name: Retention, Description: fmt.Sprintf("The week in which the app first ran, if it is among the last %d", Weeks),
			Review: config.Review{Purpose: "See how many new devices come back"},
			Values: cohorts, Closed: true, Default: earlier, Epsilon: 4, Calendar: calendar.Week, Window: calendar.Shortest(calendar.Week),
		},
		{
			Name: Crashed, Description: "Whether the app crashed on this day", Review: config.Review{Purpose: "See how many devices run without a crash"},
			Type: config.TypeBoolean, Epsilon: 2,
		},
	}
}

// Complete fills in a metric that has a ready-made one's name and no type or values of its own, so
// that a project can add an owner or change ε without repeating the rest. It returns any other unchanged.
func Complete(m config.Metric) config.Metric {
	all := Metrics()
	i := slices.IndexFunc(all, func(ready config.Metric) bool { return ready.Name == m.Name })
	if i < 0 || m.Type != "" || len(m.Values) > 0 || m.Buckets != nil || m.Mechanism == config.MechanismCrowd {
		return m
	}
	ready := all[i]
	m.Type, m.Values, m.Closed = ready.Type, ready.Values, ready.Closed
	m.Description, m.Purpose = cmp.Or(m.Description, ready.Description), cmp.Or(m.Purpose, ready.Purpose)
	m.Default, m.Epsilon = cmp.Or(m.Default, ready.Default), cmp.Or(m.Epsilon, ready.Epsilon)
	if m.Window == 0 {
		m.Window, m.Calendar = ready.Window, ready.Calendar
	}
	return m
}

// ShownFrom gives the start of a range that has none: two weeks back for the daily metrics, and a cohort's life for the others.
func ShownFrom(metric string, from, to time.Time) time.Time {
	if !from.IsZero() {
		return from
	}
	if to.IsZero() {
		to = time.Now()
	}
	if metric == Daily || metric == Crashed {
		return to.AddDate(0, 0, -13)
	}
	return to.AddDate(0, 0, -7*Weeks)
}
