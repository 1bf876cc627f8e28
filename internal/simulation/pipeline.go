package simulation

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams/histogram"
)

// stage is a sandbox with a way into its edge.
type stage struct {
	*deploy.Sandbox
	edge transport.Transport
}

func openStage(ctx context.Context, options deploy.SandboxOptions) (*stage, error) {
	sandbox, err := deploy.StartSandbox(ctx, options)
	if err != nil {
		return nil, err
	}
	s := &stage{Sandbox: sandbox}
	device, err := sandbox.Home.Device()
	if err == nil {
		s.edge, err = transport.Dial(ctx, device)
	}
	if err != nil {
		return nil, errors.Join(err, sandbox.Stop())
	}
	return s, nil
}

// use runs work, which a failing worker interrupts, and then stops everything.
func (s *stage) use(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		// Stop reports the failure.
		_ = s.Wait()
		cancel()
	}()
	err := work(ctx)
	s.edge.Close()
	if failure := s.Stop(); failure != nil {
		return failure
	}
	return err
}

// play sends every device's report, closes the window, and returns its final histogram.
func (s *stage) play(ctx context.Context, version *config.Version, devices *fleet.Fleet, window config.Window, pace fleet.Options) (*histogram.Histogram, error) {
	pace.Shufflers = s.Shufflers
	if _, err := devices.Play(ctx, s.edge, window, s.Key, pace); err != nil {
		return nil, err
	}
	return s.Finish(ctx, version, window)
}

func (s *Simulation) runPipeline(ctx context.Context, emit func(*histogram.Histogram) error) error {
	stage, err := openStage(ctx, deploy.SandboxOptions{
		Versions: []*config.Version{s.version}, Settings: config.Settings{Redis: s.options.Redis},
		Relays: s.options.Relays, Aggregators: s.options.Aggregators, Log: s.options.Log,
	})
	if err != nil {
		return err
	}
	return stage.use(ctx, func(ctx context.Context) error {
		return s.eachStep(func(devices *fleet.Fleet, window config.Window, before int64) error {
			pace := fleet.Options{Progress: func(acked int64) { s.options.Progress(before + acked) }}
			h, err := stage.play(ctx, s.version, devices, window, pace)
			if err != nil {
				return err
			}
			return emit(s.reveal(h, s.lossAt(devices, before)))
		})
	})
}
