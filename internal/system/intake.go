package system

import (
	"cmp"
	"context"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/relay/ingress"
	"github.com/hushgram/hushgram/internal/relay/intake"
)

// startIntake runs this process's intake and its ways in. An edge without a relay has one too, so
// that devices can report to it. That one contacts the core only if the settings name it.
func (s *System) startIntake() error {
	signer, signerErr := s.Home.SignerKey(EdgeSignerKey)
	edge, edgeErr := s.connectEdge(bus.RelayUser, EdgeRelayToken)
	devices, devicesErr := s.connectEdge(ingress.NATSUser, EdgeRelayToken)
	// On the connection that stores reports, the stream's answers would wait behind a flood by MQTT.
	imports, importsErr := s.connectEdge(bus.RelayUser, EdgeRelayToken)
	if err := cmp.Or(signerErr, edgeErr, devicesErr, importsErr); err != nil {
		return err
	}
	options := intake.Options{Edge: edge, Signer: signer, Sizing: s.Home.sizing(), Log: s.log, Registry: s.registry("intake")}
	if s.roles.Relays > 0 || s.Home.Settings.CoreURL != "" {
		core, err := s.ConnectCore(bus.RelayUser, EdgeCoreToken)
		if err != nil {
			return err
		}
		options.Core = core
	}
	in := intake.New(options)
	s.workers.Go(func() error { return in.Run(s.ctx) })
	// An edge must be ready before any relay has brought it a manifest.
	if s.roles.Relays > 0 {
		s.checks = append(s.checks, in.Ready)
	}

	byNATS := ingress.NewNATS(in)
	s.announceInbox = func(prefix string, sender fair.Sender) { byNATS.AnnounceInbox(devices.NATS, prefix, sender) }
	if s.evictor != nil {
		byNATS.Server = s.evictor
	}
	if err := cmp.Or(byNATS.ServeDevices(s.ctx, devices.NATS), byNATS.ServeImports(s.ctx, imports.NATS), s.followMQTT(byNATS)); err != nil {
		return err
	}
	// The gate starts next, and the devices that it admits must find the subscriptions.
	if s.edge != nil {
		if err := cmp.Or(devices.NATS.Flush(), imports.NATS.Flush()); err != nil {
			return err
		}
	}
	if s.roles.Relays == 0 || s.Home.Settings.HTTPListen == "" {
		return nil
	}
	token, err := s.Home.Secret(EdgeDeviceToken)
	if err != nil {
		return err
	}
	byHTTP := ingress.NewHTTP(ingress.HTTPOptions{Intake: in, Token: token, RateLimit: s.Home.Settings.RateLimit, Registry: s.registry(string(HTTP))})
	return s.serveHTTP(HTTP, s.Home.Settings.HTTPListen, byHTTP)
}

// followMQTT looks after what NATS stores for MQTT clients. It also runs on an edge that has no
// MQTT listener now, since reports may wait from when it had one.
func (s *System) followMQTT(byNATS *ingress.NATS) error {
	conn, err := s.connectEdge(bus.MQTTUser, EdgeRelayToken)
	if err != nil {
		return err
	}
	mqtt := bus.MQTT{Conn: conn}
	// This comes first, because NATS has a data race if a stream is updated while it gains a consumer.
	if s.URL(MQTT) != "" {
		if err := s.retryTimeouts(mqtt.SetUp); err != nil {
			return err
		}
	}
	for job, step := range map[string]func(context.Context) error{
		"discard retained MQTT messages": mqtt.DiscardRetained,
		"read stored MQTT reports":       func(ctx context.Context) error { return byNATS.ReplayMQTT(ctx, mqtt) },
	} {
		s.workers.Go(func() error {
			bus.Repeat(s.ctx, s.log, job, 2*time.Second, func(ctx context.Context) error {
				// The first release's edge.conf lacks this user, which the connection logs by itself.
				if !conn.NATS.IsConnected() {
					return nil
				}
				return step(ctx)
			})
			return nil
		})
	}
	return nil
}
