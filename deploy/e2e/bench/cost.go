package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
)

// meter measures a rig's processes from the moment it is made.
type meter struct {
	rig   *rig.Rig
	began time.Time
	spent map[*rig.Process]time.Duration
}

func newMeter(running *rig.Rig) meter {
	m := meter{rig: running, began: time.Now(), spent: map[*rig.Process]time.Duration{}}
	for _, process := range running.Processes() {
		m.spent[process] = process.CPU()
	}
	return m
}

func (m meter) read(l *load) row {
	reports := len(l.reports)
	result := row{
		PerSecond: float64(reports) / time.Since(m.began).Seconds(), ReportBytes: len(l.reports[0]),
		Parts: map[string]float64{}, PeakMB: map[string]float64{},
	}
	for _, process := range m.rig.Processes() {
		kind, cpu := strings.TrimRight(process.Name, "-0123456789"), microsEach(process.CPU()-m.spent[process], reports)
		result.CPU += cpu
		result.Parts[kind] += cpu
		result.PeakMB[kind] = max(result.PeakMB[kind], float64(process.PeakMemory())/1e6)
	}
	return result
}

// throughPipeline measures from the first report sent to the last window final.
func throughPipeline(ctx context.Context, l *load, options rig.Options) (row, error) {
	options.Project = l.project
	running, err := rig.Start(ctx, options)
	if err != nil {
		return row{}, err
	}
	defer running.Close()
	spent := newMeter(running)
	if err := l.send(ctx, running); err != nil {
		return row{}, err
	}
	err = l.finish(ctx, running)
	return spent.read(l), err
}

func compareCosts(ctx context.Context, chosen options) ([]row, error) {
	trials := []trial{ohttpTrial(), prioTrial(3), prioTrial(1000), prioTrial(100_000)}
	for _, size := range []struct{ metrics, values int }{{1, 3}, {1, 1000}, {1, 100_000}, {chosen.metrics, 3}, {chosen.metrics, 1000}} {
		trials = append(trials, trial{name: fmt.Sprintf("Hushgram, %d × %d values", size.metrics, size.values), run: func(ctx context.Context) (row, error) {
			return withLoad(ctx, size.metrics, size.values, chosen.reports, func(l *load) (row, error) {
				return throughPipeline(ctx, l, rig.Options{Relays: 1, Aggregators: 1})
			})
		}})
	}
	for _, way := range []string{"HTTPS", "NATS over TLS"} {
		trials = append(trials, trial{name: "Hushgram, a connection each, " + way, run: func(ctx context.Context) (row, error) {
			return withLoad(ctx, 1, 1000, chosen.reports/20, func(l *load) (row, error) { return throughOwnConnections(ctx, l, way == "HTTPS") })
		}})
	}
	trials = append(trials, passTrials(chosen.reports)...)
	return interleave(ctx, chosen.matching(trials), chosen.rounds)
}
