package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/hushgram/hushgram/internal/testbed"
)

// NATS is the stock servers of one side.
type NATS struct {
	Servers []*Process

	scheme string
	fronts []string
}

// URL lists every server, as workers take it.
func (n *NATS) URL() string { return n.scheme + strings.Join(n.fronts, ","+n.scheme) }

// Leader finds the server that says it leads a stream.
func (n *NATS) Leader(ctx context.Context, stream string) (*Process, error) {
	if len(n.Servers) == 1 {
		return n.Servers[0], nil
	}
	for _, server := range n.Servers {
		var state struct {
			Accounts []struct {
				Streams []struct {
					Name    string
					Cluster struct{ Leader string }
				} `json:"stream_detail"`
			} `json:"account_details"`
		}
		if body, err := server.Get(ctx, "/jsz?streams=true"); err != nil || json.Unmarshal(body, &state) != nil {
			continue
		}
		for _, account := range state.Accounts {
			for _, found := range account.Streams {
				if found.Name == stream && found.Cluster.Leader == server.Name {
					return server, nil
				}
			}
		}
	}
	return nil, fmt.Errorf("no server leads %s", stream)
}

func (r *Rig) startNATS(ctx context.Context, side string, secrets func() (map[string]string, error)) (*NATS, error) {
	variables, err := secrets()
	if err != nil {
		return nil, err
	}
	conf, err := r.natsConfiguration(side)
	if err != nil {
		return nil, err
	}
	servers := &NATS{scheme: "nats://"}
	if r.options.TLS {
		servers.scheme = "tls://"
	}
	routes := make([]string, r.nodes())
	for i := range routes {
		routes[i] = local(testbed.FreePort())
	}
	// The edge's certificate must not admit a server to the core.
	routeDir := filepath.Join(r.Dir, side+"-routes")
	if err := writeCertificates(routeDir); err != nil {
		return nil, err
	}
	for i, route := range routes {
		server, err := r.newProcess(fmt.Sprintf("%s-%d", side, i))
		if err != nil {
			return nil, err
		}
		listen := local(testbed.FreePort())
		front, err := r.front(listen)
		if err != nil {
			return nil, err
		}
		maps.Copy(variables, map[string]string{
			"SERVER_NAME": server.Name, "LISTEN": listen, "MONITOR": server.monitorAt("/healthz"), "STORE_DIR": server.Dir,
			"GOGC": "400", "GOMEMLIMIT": "3GiB", // as in the samples
			"TLS_CERT": filepath.Join(r.tlsDir(), "tls.crt"), "TLS_KEY": filepath.Join(r.tlsDir(), "tls.key"),
			"CLUSTER_NAME": side, "CLUSTER_LISTEN": route, "ROUTES": "[nats://" + strings.Join(routes, ", nats://") + "]",
			"ROUTE_CERT": filepath.Join(routeDir, "tls.crt"), "ROUTE_KEY": filepath.Join(routeDir, "tls.key"), "ROUTE_CA": filepath.Join(routeDir, "ca.crt"),
		})
		for name, value := range variables {
			server.env = append(server.env, name+"="+value)
		}
		server.command = []string{r.programs.nats, "--config", conf}
		if err := r.launch(server); err != nil {
			return nil, err
		}
		servers.Servers, servers.fronts = append(servers.Servers, server), append(servers.fronts, front)
	}
	return servers, allReady(ctx, servers.Servers...)
}

// natsConfiguration writes a file that only includes shipped ones. With TLS, those are the
// files that Compose and Kubernetes name.
func (r *Rig) natsConfiguration(side string) (string, error) {
	parts := []string{"server", side}
	switch {
	case r.options.TLS && r.options.Clustered:
		parts = []string{side + "-cluster"}
	case r.options.TLS:
		parts = []string{side + "-server"}
	case r.options.Clustered:
		parts = append(parts, "cluster")
	}
	if r.options.NoFsync && side == "edge" {
		parts = append(parts, "no-fsync")
	}
	path := filepath.Join(r.Dir, "nats", side+"-rig.conf")
	return path, os.WriteFile(path, []byte("include "+strings.Join(parts, ".conf\ninclude ")+".conf\n"), 0o600)
}
