package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/producers/fleet"
)

const (
	// 20 reports each millisecond are 20,000 a second.
	burstSize     = 20
	burstInterval = time.Millisecond
)

// compareLatencies measures how long acknowledgements take at a steady rate.
func compareLatencies(ctx context.Context, chosen options) ([]row, error) {
	var trials []trial
	for _, metrics := range []int{1, 200} {
		trials = append(trials, trial{name: fmt.Sprintf("20,000 a second, %d × 1000 values", metrics), run: func(ctx context.Context) (row, error) {
			return withLoad(ctx, metrics, 1000, chosen.reports, func(l *load) (row, error) { return atSteadyRate(ctx, l) })
		}})
	}
	return interleave(ctx, chosen.matching(trials), chosen.rounds)
}

// atSteadyRate sends on schedule whether or not earlier reports are answered, and times each burst
// from when it was due. So a slow edge cannot hide its delay by slowing the sender.
func atSteadyRate(ctx context.Context, l *load) (row, error) {
	running, err := rig.Start(ctx, rig.Options{Project: l.project, Relays: 1, Aggregators: 1})
	if err != nil {
		return row{}, err
	}
	defer running.Close()
	edge, err := running.Device(ctx)
	if err != nil {
		return row{}, err
	}
	bursts := slices.Collect(slices.Chunk(l.reports, burstSize))
	waits := make([]time.Duration, len(bursts))
	spent := newMeter(running)
	var senders errgroup.Group
	for i, burst := range bursts {
		due := spent.began.Add(time.Duration(i) * burstInterval)
		if !bus.Sleep(ctx, time.Until(due)) {
			break
		}
		senders.Go(func() error {
			err := fleet.Send(ctx, edge, burst, fleet.Options{})
			waits[i] = time.Since(due)
			return err
		})
	}
	if err := senders.Wait(); err != nil {
		return row{}, err
	}
	err = l.finish(ctx, running)
	result := spent.read(l)
	slices.Sort(waits)
	result.AckMillis = map[string]float64{"p50": waits[len(waits)/2].Seconds() * 1e3, "p99": waits[len(waits)*99/100].Seconds() * 1e3}
	return result, err
}
