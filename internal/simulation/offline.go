package simulation

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

// runOffline estimates earlier steps while it randomizes the next, so that every core has work.
func (s *Simulation) runOffline(ctx context.Context, emit func(*histogram.Histogram) error) error {
	group, ctx := errgroup.WithContext(ctx)
	inOrder := make(chan chan *histogram.Histogram, runtime.GOMAXPROCS(0))
	group.Go(func() error {
		defer close(inOrder)
		return s.eachStep(func(devices *fleet.Fleet, window config.Window, before int64) error {
			counted, err := devices.Offline(ctx)
			if err != nil {
				return err
			}
			s.options.Progress(before + s.devices)
			loss, result := s.lossAt(devices, before), make(chan *histogram.Histogram, 1)
			select {
			case inOrder <- result:
			case <-ctx.Done():
				return ctx.Err()
			}
			group.Go(func() error {
				defer close(result)
				h, err := analysis.Estimate([]analysis.Tally{s.tally(window, counted)}, histogram.Options{})
				if err == nil {
					result <- s.addTruth(h, loss)
				}
				return err
			})
			return nil
		})
	})
	group.Go(func() error {
		for result := range inOrder {
			h, estimated := <-result
			if !estimated {
				return nil
			}
			if err := emit(h); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (s *Simulation) tally(window config.Window, counted fleet.Tally) analysis.Tally {
	part := analysis.Part{Version: s.version}
	if s.version.Crowd != nil {
		part.AddFound(counted.Found)
	} else {
		part.Reports, part.Counters = counted.Reports, counted.Counters
		part.FoldSmallGroups()
	}
	return analysis.Tally{
		Metric: s.version.Name, Start: s.version.Start(window), End: s.version.End(window), Final: true,
		Parts: []analysis.Part{part},
	}
}
