package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/producers/fleet"
)

// load is a project and reports for it, sealed beforehand.
type load struct {
	project *rig.Project
	dir     string
	window  config.Window
	reports [][]byte
	// sent holds the sum of each metric's reports.
	sent []fleet.Tally
}

func newLoad(ctx context.Context, metrics, values, reports int) (*load, error) {
	dir, err := os.MkdirTemp("", "hushgram-bench-")
	if err != nil {
		return nil, err
	}
	declared := make([]config.Metric, metrics)
	names := make([]string, values)
	for i := range names {
		names[i] = "v" + strconv.Itoa(i)
	}
	for i := range declared {
		declared[i] = config.Metric{Name: "m" + strconv.Itoa(i), Values: names, Epsilon: 4}
	}
	l := &load{dir: dir}
	if l.project, err = rig.NewProject(dir, declared...); err != nil {
		return nil, err
	}
	l.window = l.project.Versions[0].WindowAt(time.Now())
	for _, version := range l.project.Versions {
		devices, err := fleet.New(version, longTail(names, reports/metrics))
		if err != nil {
			return nil, err
		}
		sealed, sent, err := devices.Seal(ctx, l.window, l.project.Key)
		if err != nil {
			return nil, err
		}
		l.reports, l.sent = append(l.reports, sealed...), append(l.sent, sent)
	}
	rand.Shuffle(len(l.reports), func(i, j int) { l.reports[i], l.reports[j] = l.reports[j], l.reports[i] })
	return l, nil
}

// withLoad runs a measurement on a new load, and then removes that.
func withLoad(ctx context.Context, metrics, values, reports int, measure func(*load) (row, error)) (row, error) {
	l, err := newLoad(ctx, metrics, values, reports)
	if err != nil {
		return row{}, err
	}
	defer l.remove()
	return measure(l)
}

func longTail(names []string, devices int) []fleet.Group {
	groups := make([]fleet.Group, len(names))
	for i, name := range names {
		groups[i].Value = config.Value{Text: name}
	}
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(len(names)-1))
	for range devices {
		groups[zipf.Uint64()].Count++
	}
	return groups
}

func (l *load) remove() { _ = os.RemoveAll(l.dir) }

// send gives the edge one report to a message.
func (l *load) send(ctx context.Context, running *rig.Rig) error {
	edge, err := running.Device(ctx)
	if err != nil {
		return err
	}
	return fleet.Send(ctx, edge, l.reports, fleet.Options{})
}

// finish makes every window final, and checks that it holds exactly what was sent.
func (l *load) finish(ctx context.Context, running *rig.Rig) error {
	for _, version := range l.project.Versions {
		if _, err := running.Authority.Close(ctx, version.Name, version.Start(l.window)); err != nil {
			return err
		}
	}
	for i, version := range l.project.Versions {
		tally, err := running.AwaitFinal(ctx, version, l.window)
		if err != nil {
			return err
		}
		if !slices.Equal(tally.Parts[0].Counters, l.sent[i].Counters) {
			return fmt.Errorf("%s counted %d reports, which are not the %d sent", version.Name, tally.Parts[0].Reports, l.sent[i].Reports)
		}
	}
	return nil
}
