package deploy

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

// AnyPort asks for a free port on loopback.
const AnyPort = "127.0.0.1:0"

// SandboxOptions describe a sandbox. Only Versions is needed.
type SandboxOptions struct {
	Versions []*config.Version
	// Settings can name a Redis and further listeners. Edge and core take free ports.
	Settings            config.Settings
	Relays, Aggregators int
	KEM                 config.KEM
	Log                 zerolog.Logger
}

// Sandbox is the real pipeline in a temporary folder with new keys, for simulations, demos
// and the tests of apps that use the SDK. Home.Device says how to reach it as a device.
type Sandbox struct {
	*System
	SignerKey config.SignerKey
	// Manifest is the first one, and Key the key that it offers.
	Manifest  *config.Manifest
	Key       config.PublicKey
	Shufflers config.Shufflers
	Analyst   *streams.Client
	Authority *aggregator.Authority
}

// StartSandbox returns once every part is ready. Stop deletes the folder.
func StartSandbox(ctx context.Context, options SandboxOptions) (*Sandbox, error) {
	dir, err := os.MkdirTemp("", "hushgram-")
	if err != nil {
		return nil, err
	}
	home := Home{Dir: dir, Settings: options.Settings}
	home.Settings.EdgeListen, home.Settings.CoreListen, home.Settings.NoFsync, home.Settings.Data = AnyPort, AnyPort, true, ""
	roles := Roles{Edge: true, Core: true, Relays: cmp.Or(options.Relays, 1), Aggregators: cmp.Or(options.Aggregators, 1), Versions: options.Versions, Throwaway: true}
	roles.Shuffler = config.HasCrowd(options.Versions)

	sandbox := new(Sandbox)
	if err = Init(dir, options.KEM); err == nil {
		sandbox.System, err = Start(ctx, home, roles, options.Log)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	// A folder that cannot be removed is left to the system's cleaning of temporary files.
	sandbox.cleanUps = append([]func(){func() { _ = os.RemoveAll(dir) }}, sandbox.cleanUps...)
	if err := sandbox.join(ctx); err != nil {
		return nil, errors.Join(err, sandbox.Stop())
	}
	return sandbox, nil
}

func (s *Sandbox) join(ctx context.Context) (err error) {
	if s.SignerKey, err = s.Home.SignerKey(DeviceSignerKey); err != nil {
		return err
	}
	if s.Shufflers, err = s.Home.Shufflers(); err != nil {
		return err
	}
	analyst, err := s.connectCore(bus.AnalystUser, AnalystToken)
	if err != nil {
		return err
	}
	s.Analyst = streams.NewClient(analyst)
	collector, err := s.connectCore(bus.CollectorUser, CollectorToken)
	if err != nil {
		return err
	}
	signer, err := s.Home.Signer()
	if err != nil {
		return err
	}
	s.Authority = aggregator.NewAuthority(collector, signer, s.Home.Path(CollectorKeys))
	if s.Manifest, err = s.Analyst.Manifest(ctx, s.SignerKey); err != nil {
		return err
	}
	s.Key, _ = s.Manifest.SealingKey(time.Now())
	for s.Ready() != nil {
		if !bus.Sleep(s.ctx, 10*time.Millisecond) {
			return s.Ready()
		}
	}
	return nil
}

// Finish ends a version's window early, and returns its final histogram.
func (s *Sandbox) Finish(ctx context.Context, version *config.Version, window config.Window) (*histogram.Histogram, error) {
	if _, err := s.Authority.Close(ctx, version.Name, version.Start(window)); err != nil {
		return nil, err
	}
	return s.Analyst.AwaitFinal(ctx, bus.SpanOf(version, window))
}
