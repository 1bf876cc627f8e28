package simulation

import (
	"context"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Trackers gives the shares of the sports trackers in Odoh's case study, for [Sample].
func Trackers() []table.Count {
	return []table.Count{{Value: "walking", Count: 6}, {Value: "running", Count: 3}, {Value: "sleeping", Count: 1}}
}

// Demo plays sports trackers through the real pipeline, slowly enough to watch.
type Demo struct {
	Devices int64
	// Rate is in reports a second.
	Rate    float64
	Epsilon float64
	// PageListen is the address of the page, or empty for none.
	PageListen string
	Log        zerolog.Logger

	// Started is given the page's link, before the first report.
	Started func(link string)
	// Live is given each histogram but the last.
	Live func(*histogram.Histogram) error
	// Final is given the last one, with the truth. The page stays up until it returns.
	Final func(context.Context, *histogram.Histogram) error
}

// Run plays the demo to its end, or until the context ends.
func (d Demo) Run(ctx context.Context) error {
	counts, err := Sample(Trackers(), d.Devices)
	if err != nil {
		return err
	}
	s, err := New(counts, Options{Metric: config.Metric{Name: "activity", Description: "What each sports tracker's wearer is doing", Epsilon: d.Epsilon}})
	if err != nil {
		return err
	}
	options := deploy.SandboxOptions{Versions: []*config.Version{s.version}, Settings: config.Settings{PageListen: d.PageListen}, Log: d.Log}
	return withPipeline(ctx, options, func(ctx context.Context, p pipeline) error {
		updates, err := p.Analyst.Subscribe(ctx, s.version.Name)
		if err != nil {
			return err
		}
		defer updates.Stop()
		d.Started(p.PageLink())
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			return s.eachStep(func(devices *fleet.Fleet, window config.Window, _ int64) error {
				_, err := p.play(ctx, s.version, devices, window, fleet.Options{Rate: d.Rate})
				return err
			})
		})
		group.Go(func() error {
			for {
				h, err := updates.Next(ctx)
				if err == nil && h.Final {
					return d.Final(ctx, s.addTruth(h, nil))
				}
				if err != nil {
					return err
				}
				if err := d.Live(h); err != nil {
					return err
				}
			}
		})
		return group.Wait()
	})
}
