package system

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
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

// registry labels a worker's Prometheus series, so that several workers can share a process.
func (s *System) registry(name string) prometheus.Registerer {
	return prometheus.WrapRegistererWith(prometheus.Labels{"worker": name}, s.Registry)
}

func (s *System) startRelays() error {
	signer, signerErr := s.Home.SignerKey(EdgeSignerKey)
	firstStage, stageErr := s.firstStage()
	mqtt, mqttErr := s.connectEdge(bus.MQTTUser, EdgeRelayToken)
	for number := range s.roles.Relays {
		edge, edgeErr := s.connectEdge(bus.RelayUser, EdgeRelayToken)
		core, coreErr := s.ConnectCore(bus.RelayUser, EdgeCoreToken)
		if err := cmp.Or(signerErr, stageErr, mqttErr, edgeErr, coreErr); err != nil {
			return err
		}
		s.run(relay.New(relay.Options{
			Edge: edge, Core: core, MQTT: bus.MQTT{Conn: mqtt}, Signer: signer, Apart: !s.runsCollector(), FirstStage: firstStage,
			Sizing: s.Home.sizing(), Log: s.log, Registry: s.registry(strconv.Itoa(number)),
		}))
	}
	return nil
}

// firstStage loads what relays need for crowd metrics. An edge without them may lack both the key and the shuffler's address.
func (s *System) firstStage() (relay.FirstStage, error) {
	key, err := keystore.LoadShuffler(s.Home.Path(EdgeShufflerKey))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return relay.FirstStage{}, err
	}
	if s.shuffler == nil && s.Home.Settings.ShufflerURL == "" {
		return relay.FirstStage{Key: key}, nil
	}
	second, err := s.connect(s.shuffler, bus.Endpoint{URL: s.Home.Settings.ShufflerURL, User: bus.RelayUser, Guest: true}, EdgeShufflerToken)
	return relay.FirstStage{Key: key, Second: second}, err
}

func (s *System) startAggregators() error {
	signerKey, keyErr := s.Home.SignerKey(CollectorSignerKey)
	signer, err := s.Home.Signer()
	if errors.Is(err, fs.ErrNotExist) && !s.roles.Core {
		err = nil // A worker can do without the signer, as long as another worker has it.
	}
	if err := cmp.Or(keyErr, err); err != nil {
		return err
	}
	store, err := s.openStore(signerKey)
	if err != nil {
		return err
	}
	s.onStop(func() { _ = store.Close() })
	options := aggregator.Options{
		Store: store, Signer: signer, SignerKey: signerKey, KeyDir: s.Home.Path(CollectorKeys), Versions: s.roles.Versions,
		Sources: []string{bus.EdgeSource}, Apart: !s.runsShuffle(), Retention: s.Home.Settings.Retention, Sizing: s.Home.sizing(), Log: s.log,
	}
	if s.Home.Settings.GatewayOnly {
		options.Sources = []string{bus.GatewaySource}
	}
	for number := range s.roles.Aggregators {
		options.Core, err = s.ConnectCore(bus.CollectorUser, CollectorToken)
		if err != nil {
			return err
		}
		if s.roles.Core && number == 0 {
			authority := aggregator.NewAuthority(options.Core, options.Signer, options.KeyDir)
			if err := s.retryTimeouts(func(ctx context.Context) error { return s.publish(ctx, authority) }); err != nil {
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
	options.Password, err = s.Home.Secret(CollectorRedisPassword)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	options.TLS, err = s.Home.redisTLS()
	if err != nil {
		return nil, err
	}
	if !s.roles.Core {
		return aggregator.AwaitRedis(s.ctx, options, s.log)
	}
	return aggregator.OpenRedis(s.ctx, options)
}

func (s *System) publish(ctx context.Context, authority *aggregator.Authority) error {
	if s.roles.Caps != nil {
		if err := authority.CheckCaps(ctx, s.roles.Versions, *s.roles.Caps); err != nil {
			return err
		}
	}
	manifest, err := authority.Publish(ctx, s.roles.Versions)
	if err != nil {
		return err
	}
	for _, notice := range DelayedEdits(manifest, time.Now()) {
		s.log.Warn().Msg(notice)
	}
	return nil
}
