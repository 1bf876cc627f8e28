package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
)

func compareWorkers(ctx context.Context, chosen options) ([]row, error) {
	sealed, err := newLoad(ctx, 1, 1000, chosen.reports)
	if err != nil {
		return nil, err
	}
	defer sealed.remove()
	var trials []trial
	for _, workers := range []int{1, 2} {
		trials = append(trials, trial{name: fmt.Sprintf("backlog, %d one-core aggregators", workers), run: func(ctx context.Context) (row, error) {
			return drainBacklog(ctx, sealed, workers)
		}})
	}
	for _, workers := range []int{1, 2, 4, 8} {
		trials = append(trials, trial{name: fmt.Sprintf("%d relays and %[1]d aggregators", workers), run: func(ctx context.Context) (row, error) {
			return throughPipeline(ctx, sealed, rig.Options{Relays: workers, Aggregators: workers})
		}})
	}
	return interleave(ctx, chosen.matching(trials), chosen.rounds)
}

// drainBacklog lets all reports reach the core while the aggregators are paused, and measures from their waking.
func drainBacklog(ctx context.Context, l *load, aggregators int) (row, error) {
	running, err := rig.Start(ctx, rig.Options{Project: l.project, Relays: 1, Aggregators: aggregators, Env: []string{"GOMAXPROCS=1"}})
	if err != nil {
		return row{}, err
	}
	defer running.Close()
	each(running.Aggregators, (*rig.Process).Pause)
	if err := errors.Join(l.send(ctx, running), awaitTotal(ctx, running.Relays, "hushgram_relay_forwarded_reports_total", l)); err != nil {
		return row{}, err
	}
	spent := newMeter(running)
	each(running.Aggregators, (*rig.Process).Resume)
	err = awaitTotal(ctx, running.Aggregators, mergedTotal, l)
	return spent.read(l), errors.Join(err, l.finish(ctx, running))
}

const mergedTotal = "hushgram_aggregator_merged_reports_total"

func each(processes []*rig.Process, do func(*rig.Process)) {
	for _, process := range processes {
		do(process)
	}
}

// awaitTotal waits until the workers have handled all of a load but what is too few for a pool.
func awaitTotal(ctx context.Context, workers []*rig.Process, series string, l *load) error {
	return rig.Until(ctx, series+" reaches the load", func() error {
		time.Sleep(time.Duration(max(len(l.reports)/2000, 50)) * time.Millisecond) // a scrape is not free
		total := l.project.Versions[0].MinBatch
		for _, worker := range workers {
			handled, err := worker.Metric(ctx, series)
			if err != nil {
				return err
			}
			total += int(handled)
		}
		if total < len(l.reports) {
			return fmt.Errorf("at %d", total)
		}
		return nil
	})
}

// soak compares a tenth of the reports with all of them. Each time they all wait at the edge
// first, then all at the core.
func soak(ctx context.Context, reports int) ([]row, error) {
	var trials []trial
	for _, size := range []int{reports / 10, reports} {
		trials = append(trials, trial{name: fmt.Sprintf("%d reports, all waiting", size), run: func(ctx context.Context) (row, error) {
			return withLoad(ctx, 1, 1000, size, func(l *load) (row, error) { return afterOutage(ctx, l) })
		}})
	}
	return interleave(ctx, trials, 1)
}

func afterOutage(ctx context.Context, l *load) (row, error) {
	running, err := rig.Start(ctx, rig.Options{Project: l.project, Relays: 1, Aggregators: 1})
	if err != nil {
		return row{}, err
	}
	defer running.Close()
	spent := newMeter(running)
	// Without the core, the relay takes reports and cannot forward them.
	core, aggregator := running.Core.Servers[0], running.Aggregators[0]
	aggregator.Pause()
	core.Pause()
	if err := l.send(ctx, running); err != nil {
		return row{}, err
	}
	core.Resume()
	if err := awaitTotal(ctx, running.Relays, "hushgram_relay_forwarded_reports_total", l); err != nil {
		return row{}, err
	}
	aggregator.Resume()
	if err := awaitTotal(ctx, running.Aggregators, mergedTotal, l); err != nil {
		return row{}, err
	}
	used, usedErr := strconv.ParseFloat(running.Redis.Servers[0].Admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
	err = l.finish(ctx, running)
	result := spent.read(l)
	result.RedisBytes = used / float64(len(l.reports))
	return result, errors.Join(usedErr, err)
}
