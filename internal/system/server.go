package system

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay"
	"github.com/hushgram/hushgram/internal/relay/gate"
)

// EdgeVariables gives the values that nats/edge.conf refers to. They are secrets.
func (h Home) EdgeVariables() (map[string]string, error) {
	variables, tokensErr := h.secrets(map[string]File{"RELAY_TOKEN": EdgeRelayToken, "GATE_TOKEN": EdgeGateToken})
	deviceGate, gateErr := h.gate()
	if err := cmp.Or(tokensErr, gateErr); err != nil {
		return nil, err
	}
	issuer, err := deviceGate.Issuer()
	variables["GATE_ISSUER"] = issuer
	return variables, err
}

// CoreVariables gives the values that nats/core.conf refers to. They are secrets.
func (h Home) CoreVariables() (map[string]string, error) {
	return h.secrets(map[string]File{"COLLECTOR_TOKEN": CollectorToken, "RELAY_TOKEN": CollectorRelayToken, "ANALYST_TOKEN": CollectorAnalystToken})
}

func (h Home) shufflerVariables() (map[string]string, error) {
	return h.secrets(map[string]File{"SHUFFLER_TOKEN": ShufflerToken, "RELAY_TOKEN": ShufflerRelayToken})
}

func (h Home) secrets(files map[string]File) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		var err error
		values[name], err = h.Secret(files[name])
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (h Home) gate() (*gate.Gate, error) {
	seed, seedErr := h.Secret(EdgeGateKey)
	token, tokenErr := h.Secret(EdgeDeviceToken)
	if err := cmp.Or(seedErr, tokenErr); err != nil {
		return nil, err
	}
	return gate.New(seed, token)
}

func (s *System) startEdge() error {
	settings := s.Home.Settings
	options, err := s.serverOptions(Edge, cmp.Or(settings.EdgeListen, DefaultEdgeListen), s.Home.Accounts.Edge, s.Home.EdgeVariables)
	if err != nil {
		return err
	}
	// A TCP proxy may then pass on each device's address. NATS has no such option for WebSocket or MQTT.
	options.ProxyProtocol = settings.BehindProxy
	if settings.WebSocketListen != "" {
		at, err := s.Home.checkListener(WebSocket, settings.WebSocketListen)
		if err != nil {
			return err
		}
		options.Websocket = server.WebsocketOpts{Host: at.natsHost(), Port: at.natsPort(), TLSConfig: at.tls, NoTLS: at.tls == nil, HandshakeTimeout: bus.RequestTimeout}
	}
	if settings.MQTTListen != "" {
		at, err := s.Home.checkListener(MQTT, settings.MQTTListen)
		if err != nil {
			return err
		}
		options.MQTT = server.MQTTOpts{Host: at.natsHost(), Port: at.natsPort(), TLSConfig: at.tls}
	}
	s.edge, err = s.startServer(options)
	if err != nil {
		return err
	}
	s.evictor = gate.NewEvictor(s.edge.current.Load, options.MaxConn, settings.BehindProxy)
	s.workers.Go(func() error {
		s.evictor.Run(s.ctx)
		return nil
	})
	s.Home.Settings.EdgeURL = s.listening(Edge, s.edge.ClientURL())
	if settings.WebSocketListen != "" {
		s.listening(WebSocket, s.edge.current.Load().WebsocketURL())
	}
	if settings.MQTTListen != "" {
		// The server has written the port that it chose into its options.
		s.listening(MQTT, "mqtt://"+listener{host: options.MQTT.Host, port: options.MQTT.Port}.address())
	}
	edge, err := s.connectEdge(bus.RelayUser, EdgeRelayToken)
	if err != nil {
		return err
	}
	return s.retryTimeouts(func(ctx context.Context) error { return edge.SetUpEdge(ctx, s.Home.sizing()) })
}

func (s *System) startGate() error {
	deviceGate, gateErr := s.Home.gate()
	conn, connErr := s.connectEdge(gate.User, EdgeGateToken)
	if err := cmp.Or(gateErr, connErr); err != nil {
		return err
	}
	if s.evictor != nil {
		deviceGate.Bars = s.evictor.Bars
	}
	if err := deviceGate.Serve(conn.NATS, runtime.GOMAXPROCS(0), s.announceInbox); err != nil || s.edge == nil {
		return err
	}
	return conn.NATS.Flush()
}

func (s *System) startCore() error {
	options, err := s.serverOptions(Core, cmp.Or(s.Home.Settings.CoreListen, DefaultCoreListen), s.Home.Accounts.Core, s.Home.CoreVariables)
	if err != nil {
		return err
	}
	s.core, err = s.startServer(options)
	if err != nil {
		return err
	}
	s.Home.Settings.CoreURL = s.listening(Core, s.core.ClientURL())
	collector, err := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err != nil {
		return err
	}
	return s.retryTimeouts(func(ctx context.Context) error { return collector.SetUpCore(ctx, s.Home.sizing()) })
}

// startShuffler runs the second stage of crowds with a server of its own, which neither the edge nor
// the collector can read. Beside an embedded edge, that server listens only if it is given an address.
func (s *System) startShuffler() error {
	address := s.Home.Settings.ShufflerListen
	key, keyErr := keystore.LoadShuffler(s.Home.Path(ShufflerKey))
	signer, signerErr := s.Home.SignerKey(ShufflerSignerKey)
	options, err := s.serverOptions(Shuffler, cmp.Or(address, DefaultShufflerListen), s.Home.Accounts.Shuffler, s.Home.shufflerVariables)
	if err := cmp.Or(s.Home.explainMissing(ShufflerKey, keyErr), signerErr, err); err != nil {
		return err
	}
	// If a power cut undid the record of a release, the window could be released twice.
	options.SyncAlways, options.DontListen = !s.roles.Throwaway, s.roles.Edge && address == ""
	s.shuffler, err = s.startServer(options)
	if err != nil {
		return err
	}
	if !options.DontListen {
		s.Home.Settings.ShufflerURL = s.listening(Shuffler, s.shuffler.ClientURL())
	}
	own, ownErr := s.connect(s.shuffler, bus.Endpoint{User: bus.ShufflerUser}, ShufflerToken)
	core, coreErr := s.ConnectCore(bus.RelayUser, ShufflerCoreToken)
	if err := cmp.Or(ownErr, coreErr); err != nil {
		return err
	}
	if err := s.retryTimeouts(own.SetUpShuffler); err != nil {
		return err
	}
	s.run(relay.NewShuffler(relay.ShufflerOptions{Own: own, Core: core, Key: key, Signer: signer, Log: s.log}))
	return nil
}

var plainToken = regexp.MustCompile(`^[\w.+/=~-]+$`)

// serverOptions configures an embedded server from the text of its accounts and the secrets that the text refers to.
func (s *System) serverOptions(service Service, address, accounts string, secrets func() (map[string]string, error)) (*server.Options, error) {
	name := string(service)
	variables, secretsErr := secrets()
	at, listenErr := s.Home.checkListener(service, address)
	if err := cmp.Or(secretsErr, listenErr); err != nil {
		return nil, err
	}
	if accounts == "" {
		return nil, fmt.Errorf("the %s has no accounts, and would let anyone in", name)
	}
	var text strings.Builder
	for variable, value := range variables {
		// The check comes before parsing, because a parser's error could quote the secret.
		if !plainToken.MatchString(value) {
			return nil, fmt.Errorf("the %s's %s holds more than letters, digits and ._+/=~-; check its file", name, strings.ToLower(variable))
		}
		fmt.Fprintf(&text, "%s: '%s'\n", variable, value)
	}
	options := &server.Options{}
	if err := options.ProcessConfigString(text.String() + accounts); err != nil {
		return nil, fmt.Errorf("configure the %s: %w", name, err)
	}
	options.ServerName, options.NoSigs = name, true
	options.Host, options.Port, options.TLSConfig, options.TLSTimeout = at.natsHost(), at.natsPort(), at.tls, bus.RequestTimeout.Seconds()
	options.JetStream, options.StoreDir = true, filepath.Join(s.Home.DataDir(), name)
	options.SyncAlways = !s.Home.Settings.NoFsync || service == Core && !s.roles.Throwaway
	return options, nil
}
