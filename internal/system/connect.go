package system

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams"
)

// Analyst connects to the core with the analyst's token.
func (h Home) Analyst() (*streams.Client, error) {
	conn, err := h.Connect(bus.Endpoint{URL: h.CoreURL(), User: bus.AnalystUser, Guest: true, Log: zerolog.Nop()}, AnalystToken)
	if err != nil {
		return nil, err
	}
	return streams.NewClient(conn), nil
}

// Authority connects to the core as the collector, to edit the manifest. Close the
// connection when done.
func (h Home) Authority() (*aggregator.Authority, *bus.Conn, error) {
	signer, err := h.Signer()
	if err != nil {
		return nil, nil, err
	}
	conn, err := h.Connect(bus.Endpoint{URL: h.CoreURL(), User: bus.CollectorUser, Log: zerolog.Nop()}, CollectorToken)
	if err != nil {
		return nil, nil, err
	}
	return aggregator.NewAuthority(conn, signer, h.Path(CollectorKeys)), conn, nil
}

// Device says how a device reaches the edge.
func (h Home) Device() (transport.Options, error) {
	token, err := h.Secret(DeviceToken)
	if err != nil {
		return transport.Options{}, err
	}
	trust, err := h.ClientTLS()
	return transport.Options{URL: h.EdgeURL(), Token: token, TLS: trust}, err
}

// Connect opens an endpoint with a token and the certificate authorities from the project's folder.
func (h Home) Connect(endpoint bus.Endpoint, token File) (*bus.Conn, error) {
	var err error
	endpoint.Token, err = h.Secret(token)
	if err != nil {
		return nil, err
	}
	// An in-process connection needs no TLS, and the server's certificate names only its public host.
	if endpoint.InProcess == nil {
		endpoint.TLS, err = h.ClientTLS()
		if err != nil {
			return nil, err
		}
	}
	conn, err := bus.Connect(endpoint)
	if errors.Is(err, nats.ErrNoServers) {
		return nil, fmt.Errorf("%w. On one machine, `hushgram serve` starts it", err)
	}
	return conn, err
}

func (h Home) sizing() bus.Sizing {
	return bus.Sizing{Replicas: h.Settings.Replicas, MaxBytes: int64(h.Settings.MaxStreamGB) << 30}
}

func (s *System) connectEdge(user string, token File) (*bus.Conn, error) {
	return s.connect(s.edge, bus.Endpoint{URL: s.Home.EdgeURL(), User: user}, token)
}

// ConnectCore opens a connection to the core that is closed when the system stops.
func (s *System) ConnectCore(user string, token File) (*bus.Conn, error) {
	return s.connect(s.core, bus.Endpoint{URL: s.Home.CoreURL(), User: user, Guest: user != bus.CollectorUser}, token)
}

// connect uses the embedded server if there is one, and otherwise waits for the URL to answer.
func (s *System) connect(embedded *embeddedServer, endpoint bus.Endpoint, token File) (*bus.Conn, error) {
	endpoint.Log, endpoint.WaitForServer = s.log, embedded == nil
	if embedded != nil {
		endpoint.URL, endpoint.InProcess = "", embedded
	}
	conn, err := s.Home.Connect(endpoint, token)
	if err == nil {
		s.onStop(conn.Close)
	}
	return conn, err
}

func (s *System) monitorEdge() error {
	edge, err := s.connectEdge(bus.RelayUser, EdgeRelayToken)
	if err != nil {
		return err
	}
	s.run(bus.NewMonitor(edge, s.log, bus.ReportsStream, bus.ClaimsStream))
	return nil
}

func (s *System) monitorCore() error {
	core, err := s.ConnectCore(bus.CollectorUser, CollectorToken)
	if err != nil {
		return err
	}
	names := []string{bus.BatchesStream, bus.ResultsStream, bus.ControlStream, bus.StatusStream}
	if s.roles.Aggregators > 0 && s.Home.Settings.GatewayListen != "" {
		names = append(names, bus.ReportsStream, bus.ClaimsStream)
	}
	s.run(bus.NewMonitor(core, s.log, names...))
	return nil
}
