package render

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/usage"
)

// Usage prints what the ready-made metrics say. CSV has one row for each figure.
func Usage(w io.Writer, format Format, u *analysis.Usage) error {
	switch format {
	case JSON:
		return WriteJSON(w, u)
	case CSV:
		return Rows(w, CSV, usageRows(u))
	}
	crashFree := map[time.Time]string{}
	for _, day := range u.CrashFree {
		crashFree[day.Start] = percentRange(day.Share) + periodMark(day.Period)
	}
	daily := activeTable("DAY", u.Daily)
	daily[0] = append(daily[0], "CRASH-FREE")
	for i, day := range u.Daily {
		daily[i+1] = append(daily[i+1], crashFree[day.Start])
	}
	for _, table := range [][][]string{daily, activeTable("WEEK", u.Weekly), activeTable("MONTH", u.Monthly), cohortTable(u.Cohorts)} {
		if len(table) == 1 {
			continue
		}
		if err := Rows(w, Table, table); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintln(w, "Ranges are 95% intervals. * Devices may still report. ! Reports may have been lost.")
	return err
}

func activeTable(unit string, periods []analysis.ActiveDevices) [][]string {
	rows := [][]string{{unit, "ACTIVE", "NEW"}}
	for _, p := range periods {
		rows = append(rows, []string{p.Start.Format(time.DateOnly), strconv.FormatInt(p.Active, 10) + periodMark(p.Period), countRange(p.New)})
	}
	return rows
}

// cohortTable shows only some of the weeks, so that it fits a terminal.
func cohortTable(cohorts []analysis.Cohort) [][]string {
	weeks := []int{1, 2, 4, 8, usage.Weeks - 1}
	rows := [][]string{{"COHORT", "SIZE"}}
	for _, week := range weeks {
		rows[0] = append(rows[0], fmt.Sprint("WEEK ", week))
	}
	for _, cohort := range cohorts {
		shares := map[int]string{}
		for _, r := range cohort.Retained {
			shares[r.Week] = fmt.Sprintf("%.0f-%.0f%%", 100*r.Share.Low, 100*r.Share.High) + periodMark(r.Period)
		}
		row := []string{cohort.Start.Format(time.DateOnly), countRange(cohort.Size) + periodMark(cohort.Period)}
		for _, week := range weeks {
			row = append(row, shares[week])
		}
		rows = append(rows, row)
	}
	return rows
}

func countRange(f analysis.Figure) string {
	return fmt.Sprintf("%.0f (%.0f-%.0f)", f.Estimate, f.Low, f.High)
}

func percentRange(f analysis.Figure) string {
	return fmt.Sprintf("%.1f%% (%.1f-%.1f)", 100*f.Estimate, 100*f.Low, 100*f.High)
}

func periodMark(p analysis.Period) string {
	switch {
	case p.Incomplete:
		return " !"
	case !p.Final:
		return " *"
	}
	return ""
}

func usageRows(u *analysis.Usage) [][]string {
	rows := [][]string{{"figure", "start", "week", "estimate", "low", "high", "final", "incomplete"}}
	add := func(name string, p analysis.Period, week string, f analysis.Figure) {
		number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
		rows = append(rows, []string{
			name, p.Start.Format(time.DateOnly), week, number(f.Estimate), number(f.Low), number(f.High),
			strconv.FormatBool(p.Final), strconv.FormatBool(p.Incomplete),
		})
	}
	addActive := func(unit string, periods []analysis.ActiveDevices) {
		for _, p := range periods {
			active := float64(p.Active)
			add(unit+"_active", p.Period, "", analysis.Figure{Estimate: active, Low: active, High: active})
			add(unit+"_new", p.Period, "", p.New)
		}
	}
	addActive("daily", u.Daily)
	addActive("weekly", u.Weekly)
	addActive("monthly", u.Monthly)
	for _, day := range u.CrashFree {
		add("crash_free", day.Period, "", day.Share)
	}
	for _, cohort := range u.Cohorts {
		add("cohort_size", cohort.Period, "", cohort.Size)
		for _, r := range cohort.Retained {
			r.Start = cohort.Start
			add("retention", r.Period, strconv.Itoa(r.Week), r.Share)
		}
	}
	return rows
}
