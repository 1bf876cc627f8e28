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
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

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
	*system.System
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
	home := system.Home{Accounts: Accounts(), Dir: dir, Settings: options.Settings}
	home.Settings.EdgeListen, home.Settings.CoreListen, home.Settings.NoFsync, home.Settings.Data = system.AnyPort, system.AnyPort, true, ""
	roles := system.Roles{Edge: true, Core: true, Relays: cmp.Or(options.Relays, 1), Aggregators: cmp.Or(options.Aggregators, 1), Versions: options.Versions, Throwaway: true}
	roles.Shuffler = config.HasCrowd(options.Versions)

	if err := system.Init(dir, options.KEM); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	running, err := system.Start(ctx, home, roles, options.Log)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	sandbox := &Sandbox{System: running}
	if err := sandbox.connect(ctx); err != nil {
		return nil, errors.Join(err, sandbox.Stop())
	}
	return sandbox, nil
}

// connect fills in the sandbox's keys and clients, and waits until every part is ready.
func (s *Sandbox) connect(ctx context.Context) (err error) {
	shufflers, shufflersErr := s.Home.Shufflers()
	signer, signerErr := s.Home.Signer()
	analyst, analystErr := s.ConnectCore(bus.AnalystUser, system.AnalystToken)
	collector, collectorErr := s.ConnectCore(bus.CollectorUser, system.CollectorToken)
	if err := cmp.Or(shufflersErr, signerErr, analystErr, collectorErr); err != nil {
		return err
	}
	s.SignerKey, s.Shufflers, s.Analyst = signer.Public(), shufflers, streams.NewClient(analyst)
	s.Authority = aggregator.NewAuthority(collector, signer, s.Home.Path(system.CollectorKeys))
	s.Manifest, err = s.Analyst.Manifest(ctx, s.SignerKey)
	if err != nil {
		return err
	}
	s.Key, _ = s.Manifest.SealingKey(time.Now())
	// Devices are off in CI, except those that trust this signer.
	return errors.Join(os.Setenv(policy.SandboxVariable(s.SignerKey), "1"), s.AwaitReady())
}

// AnalystOptions say how to reach the sandbox with [streams.Dial].
func (s *Sandbox) AnalystOptions() (streams.Options, error) {
	token, tokenErr := s.Home.Secret(system.AnalystToken)
	trust, trustErr := s.Home.ClientTLS()
	return streams.Options{URL: s.Home.CoreURL(), Token: token, TLS: trust}, errors.Join(tokenErr, trustErr)
}

// Wait returns when the context has ended or a worker has failed, and the folder is deleted.
func (s *Sandbox) Wait() error { return errors.Join(s.System.Wait(), s.cleanUp()) }

// Stop lets the workers finish their current work, stops the servers and deletes the folder.
func (s *Sandbox) Stop() error { return errors.Join(s.System.Stop(), s.cleanUp()) }

func (s *Sandbox) cleanUp() error {
	return errors.Join(os.Unsetenv(policy.SandboxVariable(s.SignerKey)), os.RemoveAll(s.Home.Dir))
}

// Finish ends a version's window early, and returns its final histogram.
func (s *Sandbox) Finish(ctx context.Context, version *config.Version, window config.Window) (*histogram.Histogram, error) {
	if _, err := s.Authority.Close(ctx, version.Name, version.Start(window)); err != nil {
		return nil, err
	}
	return s.Analyst.AwaitFinal(ctx, bus.MetricWindowOf(version, window))
}
