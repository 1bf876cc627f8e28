package simulation

import (
	"cmp"
	"context"
	"errors"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams/histogram"
)

// pipeline is a sandbox with a device's connection to its edge.
type pipeline struct {
	*deploy.Sandbox
	edge transport.Transport
}

// withPipeline starts a sandbox, runs work, and stops the sandbox. A worker that fails cancels the work.
func withPipeline(ctx context.Context, options deploy.SandboxOptions, work func(context.Context, pipeline) error) error {
	sandbox, err := deploy.StartSandbox(ctx, options)
	if err != nil {
		return err
	}
	device, err := sandbox.Home.Device()
	if err != nil {
		return errors.Join(err, sandbox.Stop())
	}
	edge, err := transport.Dial(ctx, device)
	if err != nil {
		return errors.Join(err, sandbox.Stop())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = sandbox.Wait() // Stop returns the same error.
		cancel()
	}()
	err = work(ctx, pipeline{sandbox, edge})
	edge.Close()
	return cmp.Or(sandbox.Stop(), err)
}

// play sends every device's report, closes the window, and returns its final histogram.
func (p pipeline) play(ctx context.Context, version *config.Version, devices *fleet.Fleet, window config.Window, pace fleet.Options) (*histogram.Histogram, error) {
	pace.Shufflers = p.Shufflers
	if _, err := devices.Play(ctx, p.edge, window, p.Key, pace); err != nil {
		return nil, err
	}
	return p.Finish(ctx, version, window)
}

func (s *Simulation) runPipeline(ctx context.Context, emit func(*histogram.Histogram) error) error {
	options := deploy.SandboxOptions{
		Versions: []*config.Version{s.version}, Settings: config.Settings{Redis: s.options.Redis},
		Relays: s.options.Relays, Aggregators: s.options.Aggregators, Log: s.options.Log,
	}
	return withPipeline(ctx, options, func(ctx context.Context, p pipeline) error {
		return s.eachStep(func(devices *fleet.Fleet, window config.Window, before int64) error {
			pace := fleet.Options{Progress: func(acked int64) { s.options.Progress(before + acked) }}
			h, err := p.play(ctx, s.version, devices, window, pace)
			if err != nil {
				return err
			}
			return emit(s.addTruth(h, s.lossAt(devices, before)))
		})
	})
}
