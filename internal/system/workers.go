package system

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay"
)

type worker interface {
	Run(context.Context) error
	Ready() error
}

func (s *System) run(w worker) {
	s.checks = append(s.checks, w.Ready)
	s.workers.Go(func() error { return w.Run(s.ctx) })
}

// registry keeps apart the series of several workers in one process.
func (s *System) registry(name string) prometheus.Registerer {
	return prometheus.WrapRegistererWith(prometheus.Labels{"worker": name}, s.Registry)
}

func (s *System) startRelays() error {
	signer, err := s.Home.SignerKey(EdgeSignerKey)
	if err != nil {
		return err
	}
	firstStage, err := s.firstStage()
	if err != nil {
		return err
	}
	for number := range s.roles.Relays {
		options := relay.Options{Signer: signer, Apart: !s.runsCollector(), FirstStage: firstStage, Sizing: s.Home.sizing(), Log: s.log, Registry: s.registry(strconv.Itoa(number))}
		if options.Edge, err = s.connectEdge(bus.RelayUser, EdgeRelayToken); err != nil {
			return err
		}
		if options.Core, err = s.ConnectCore(bus.RelayUser, EdgeCoreToken); err != nil {
			return err
		}
		s.run(relay.New(options))
	}
	return nil
}

func (s *System) startAggregators() error {
	settings := s.Home.Settings
	options := aggregator.Options{
		KeyDir: s.Home.Path(CollectorKeys), Versions: s.roles.Versions, Sources: []string{bus.EdgeSource},
		Apart: !s.runsShuffle(), Retention: settings.Retention, Sizing: s.Home.sizing(), Log: s.log,
	}
	if settings.GatewayOnly {
		options.Sources = []string{bus.GatewaySource}
	}
	var err error
	if options.SignerKey, err = s.Home.SignerKey(CollectorSignerKey); err != nil {
		return err
	}
	// A worker may do without the signer, as long as another has it.
	if options.Signer, err = s.Home.Signer(); err != nil && (s.roles.Core || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if options.Store, err = s.openStore(options.SignerKey); err != nil {
		return err
	}
	s.onStop(func() { _ = options.Store.Close() })

	for number := range s.roles.Aggregators {
		if options.Core, err = s.ConnectCore(bus.CollectorUser, CollectorToken); err != nil {
			return err
		}
		if s.roles.Core && number == 0 {
			if _, err := aggregator.NewAuthority(options.Core, options.Signer, options.KeyDir).Publish(s.ctx, options.Versions); err != nil {
				return err
			}
		}
		options.Registry = s.registry(strconv.Itoa(number))
		worker, err := aggregator.New(options)
		if err != nil {
			return err
		}
		s.run(worker)
	}
	return nil
}

func (s *System) openStore(signer config.SignerKey) (aggregator.Store, error) {
	if s.Home.Settings.Redis == "" {
		if !s.roles.Core {
			return nil, errors.New("an aggregator needs a Redis to share with the others; pass --redis URL, or run `hushgram serve`")
		}
		return aggregator.OpenEmbedded(filepath.Join(s.Home.DataDir(), "sketches.db"), !s.roles.Throwaway)
	}
	options := aggregator.RedisOptions{URL: s.Home.Settings.Redis, Namespace: hex.EncodeToString(signer[:6])}
	var err error
	if options.Password, err = s.Home.Secret(CollectorRedisPassword); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if options.TLS, err = s.Home.redisTLS(); err != nil {
		return nil, err
	}
	if !s.roles.Core {
		return aggregator.AwaitRedis(s.ctx, options, s.log)
	}
	return aggregator.OpenRedis(s.ctx, options)
}
