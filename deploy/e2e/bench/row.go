package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

// row is one measurement.
type row struct {
	Case string `json:"case"`
	// CPU is user and system time over all server processes, and Parts splits it.
	CPU   float64            `json:"cpu_us_per_report"`
	Parts map[string]float64 `json:"cpu_us_by_process,omitempty"`
	// Opens is CPU over that of the bare opens just before and after.
	Opens       float64            `json:"times_bare_open,omitempty"`
	PerSecond   float64            `json:"reports_per_second,omitempty"`
	ReportBytes int                `json:"report_bytes,omitempty"`
	PeakMB      map[string]float64 `json:"peak_mb,omitempty"`
	AckMillis   map[string]float64 `json:"acknowledgement_ms,omitempty"`
	RedisBytes  float64            `json:"redis_bytes_per_report,omitempty"`
}

func microsEach(total time.Duration, reports int) float64 {
	return total.Seconds() * 1e6 / float64(reports)
}

// trial is a case that can be run again and again.
type trial struct {
	name string
	run  func(context.Context) (row, error)
}

// interleave runs the trials in turn, each between two bare opens, so that a machine whose
// speed drifts affects all alike. It gives each trial's median round.
func interleave(ctx context.Context, trials []trial, rounds int) ([]row, error) {
	bare, err := newBareOpen()
	if err != nil {
		return nil, err
	}
	before, err := bare.measure()
	if err != nil {
		return nil, err
	}
	opens, results := []row{before}, make([][]row, len(trials))
	for round := range rounds {
		for i, trial := range trials {
			result, err := trial.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", trial.name, err)
			}
			after, err := bare.measure()
			if err != nil {
				return nil, err
			}
			result.Case, result.Opens = trial.name, 2*result.CPU/(before.CPU+after.CPU)
			fmt.Fprintf(os.Stderr, "round %d: %s: %.1f µs, %.2f opens\n", round+1, trial.name, result.CPU, result.Opens)
			results[i], opens, before = append(results[i], result), append(opens, after), after
		}
	}
	var rows []row
	for _, runs := range append([][]row{opens}, results...) {
		slices.SortFunc(runs, func(a, b row) int { return cmp.Or(cmp.Compare(a.Opens, b.Opens), cmp.Compare(a.CPU, b.CPU)) })
		rows = append(rows, runs[len(runs)/2])
	}
	return rows, nil
}

func write(w io.Writer, format string, rows []row) error {
	if format == "json" {
		return json.NewEncoder(w).Encode(rows)
	}
	list := func(values map[string]float64) (text string) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			text += fmt.Sprintf("%s %.1f  ", name, values[name])
		}
		return text
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "case\tCPU µs\t× open\treports/s\tbytes\tRedis bytes\tCPU µs by process\tpeak MB\tacknowledgement ms")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%.1f\t%.2f\t%.0f\t%d\t%.1f\t%s\t%s\t%s\n", r.Case, r.CPU, r.Opens, r.PerSecond, r.ReportBytes, r.RedisBytes, list(r.Parts), list(r.PeakMB), list(r.AckMillis))
	}
	return table.Flush()
}
