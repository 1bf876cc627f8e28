package system

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/relay/gate"
)

// EdgeVariables gives the values that nats/edge.conf refers to. They are secrets.
func (h Home) EdgeVariables() (map[string]string, error) {
	variables, err := h.secrets(map[string]File{"RELAY_TOKEN": EdgeRelayToken, "GATE_TOKEN": EdgeGateToken})
	if err != nil {
		return nil, err
	}
	keeper, err := h.gate()
	if err != nil {
		return nil, err
	}
	variables["GATE_ISSUER"], err = keeper.Issuer()
	return variables, err
}

// CoreVariables gives the values that nats/core.conf refers to. They are secrets.
func (h Home) CoreVariables() (map[string]string, error) {
	return h.secrets(map[string]File{"COLLECTOR_TOKEN": CollectorToken, "RELAY_TOKEN": CollectorRelayToken, "ANALYST_TOKEN": CollectorAnalystToken})
}

func (h Home) secrets(files map[string]File) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		var err error
		if values[name], err = h.Secret(files[name]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (h Home) gate() (*gate.Gate, error) {
	secrets, err := h.secrets(map[string]File{"seed": EdgeGateKey, "token": EdgeDeviceToken})
	if err != nil {
		return nil, err
	}
	return gate.New(secrets["seed"], secrets["token"])
}

func (s *System) startEdge() error {
	variables, err := s.Home.EdgeVariables()
	if err != nil {
		return err
	}
	settings := s.Home.Settings
	options, err := s.serverOptions("edge", cmp.Or(settings.EdgeListen, DefaultEdgeListen), s.Home.Accounts.Edge, variables)
	if err != nil {
		return err
	}
	if settings.WebSocketListen != "" {
		at, err := s.Home.checkListener("websocket_listen", settings.WebSocketListen)
		if err != nil {
			return err
		}
		options.Websocket = server.WebsocketOpts{Host: at.natsHost(), Port: at.natsPort(), TLSConfig: at.tls, NoTLS: at.tls == nil, HandshakeTimeout: bus.RequestTimeout}
	}
	if settings.MQTTListen != "" {
		at, err := s.Home.checkListener("mqtt_listen", settings.MQTTListen)
		if err != nil {
			return err
		}
		options.MQTT = server.MQTTOpts{Host: at.natsHost(), Port: at.natsPort(), TLSConfig: at.tls}
	}
	if s.edge, err = s.startServer(options); err != nil {
		return err
	}
	s.Home.Settings.EdgeURL = s.listening(Edge, s.edge.ClientURL())
	if settings.WebSocketListen != "" {
		s.listening(WebSocket, s.edge.current.Load().WebsocketURL())
	}
	if settings.MQTTListen != "" {
		// The server has written the port that it chose into its options.
		s.listening(MQTT, "mqtt://"+listener{host: options.MQTT.Host, port: options.MQTT.Port}.address())
	}

	// The gate comes first: a device that finds none waits for seconds, and one that finds no stream is told at once.
	if err := s.startGate(); err != nil {
		return err
	}
	// Devices can then report even if no relay has run yet.
	relay, err := s.connectEdge(bus.RelayUser, EdgeRelayToken)
	if err != nil {
		return err
	}
	return relay.SetUpEdge(s.ctx, s.Home.sizing())
}

func (s *System) startGate() error {
	keeper, err := s.Home.gate()
	if err != nil {
		return err
	}
	conn, err := s.connectEdge(gate.User, EdgeGateToken)
	if err != nil {
		return err
	}
	if err := keeper.Serve(conn.NATS, runtime.GOMAXPROCS(0)); err != nil || s.edge == nil {
		return err
	}
	return conn.NATS.Flush()
}

func (s *System) startCore() error {
	variables, err := s.Home.CoreVariables()
	if err != nil {
		return err
	}
	options, err := s.serverOptions("core", cmp.Or(s.Home.Settings.CoreListen, DefaultCoreListen), s.Home.Accounts.Core, variables)
	if err != nil {
		return err
	}
	if s.core, err = s.startServer(options); err != nil {
		return err
	}
	s.Home.Settings.CoreURL = s.listening(Core, s.core.ClientURL())
	collector, err := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err != nil {
		return err
	}
	return collector.SetUpCore(s.ctx, s.Home.sizing())
}

var plainToken = regexp.MustCompile(`^[\w.+/=~-]+$`)

func (s *System) serverOptions(name, address, accounts string, variables map[string]string) (*server.Options, error) {
	at, err := s.Home.checkListener(name+"_listen", address)
	if err != nil {
		return nil, err
	}
	if accounts == "" {
		return nil, fmt.Errorf("the %s has no accounts, and would let anyone in", name)
	}
	var text strings.Builder
	for variable, value := range variables {
		// A parser's complaint could quote the secret.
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
	options.SyncAlways = !s.Home.Settings.NoFsync || name == "core" && !s.roles.Throwaway
	return options, nil
}

func (l listener) natsHost() string { return cmp.Or(l.host, "0.0.0.0") }
func (l listener) natsPort() int    { return cmp.Or(l.port, server.RANDOM_PORT) }
