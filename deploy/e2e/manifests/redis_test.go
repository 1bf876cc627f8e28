package manifests

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// tlsRedis is a server that speaks only TLS and, as by default, demands a client certificate.
type tlsRedis struct {
	*redis.Client
	host, port, busPort string
}

// startTLSRedis starts a server on a loopback address, with a certificate for one name.
func startTLSRedis(t *testing.T, host, name, configuration string, options ...string) tlsRedis {
	socket, err := net.Listen("tcp", host+":0")
	if err != nil {
		t.Skipf("this system has no loopback address %s", host)
	}
	_, port, _ := net.SplitHostPort(socket.Addr().String())
	_, busPort, _ := net.SplitHostPort(testbed.FreeAddress(t))
	testbed.Check(t, socket.Close())
	dir := t.TempDir()
	certify(t, dir, name)
	testbed.Check(t, os.WriteFile(filepath.Join(dir, "redis.conf"), fmt.Appendf(nil, `bind %s
bind-source-addr %[1]s
protected-mode no
port 0
tls-port %s
cluster-port %s
tls-cert-file tls.crt
tls-key-file tls.key
tls-ca-cert-file ca.crt
tls-replication yes
tls-cluster yes
%s
`, host, port, busPort, configuration), 0o600))
	server := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("HUSHGRAM_REDIS_SERVER"), "redis-server"), append([]string{"redis.conf"}, options...)...)
	server.Dir = dir
	testbed.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	testbed.Eventually(t, "Redis listens", func() bool { return testbed.Listening(host + ":" + port) })

	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	testbed.Check(t, err)
	client := redis.NewClient(&redis.Options{Addr: host + ":" + port, TLSConfig: &tls.Config{ServerName: name, RootCAs: authorities(t, dir), Certificates: []tls.Certificate{pair}}})
	t.Cleanup(func() { _ = client.Close() })
	return tlsRedis{client, host, port, busPort}
}

func TestAggregatorsReachRedisOverMutualTLS(t *testing.T) {
	t.Setenv("AUTHORITY", t.TempDir())
	version, err := config.Compile(config.Metric{Name: "on", Type: config.TypeBoolean, Epsilon: 1})
	testbed.Check(t, err)
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{CoreListen: system.AnyPort, TLSCA: "tls/ca.crt"}}
	testbed.Check(t, system.Init(home.Dir, config.X25519))
	certify(t, home.Path("tls"), "worker")
	// An aggregator checks every primary before it starts.
	start := func(url string) error {
		home.Settings.Redis = url
		system, err := system.Start(t.Context(), home, system.Roles{Core: true, Aggregators: 1, Versions: []*config.Version{version}, Throwaway: true}, zerolog.Nop())
		if err != nil {
			return err
		}
		return system.Stop()
	}
	watch := func(primary tlsRedis) string {
		sentinel := startTLSRedis(t, "127.0.0.1", "127.0.0.1", fmt.Sprintf("sentinel monitor hushgram %s %s 1", primary.host, primary.port), "--sentinel")
		return "rediss-sentinel://127.0.0.1:" + sentinel.port + "?master_name=hushgram"
	}
	refused := func(url, want string) {
		t.Helper()
		if err := start(url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}

	single := startTLSRedis(t, "127.0.0.2", "127.0.0.2", "")
	refused("rediss://127.0.0.2:"+single.port, "collector/redis.crt")
	home.Settings.TLSCert, home.Settings.TLSKey = "tls/tls.crt", "tls/tls.key"
	testbed.Check(t, start("rediss://127.0.0.2:"+single.port))

	home.Settings.TLSCert, home.Settings.TLSKey = "", ""
	testbed.Check(t, os.Rename(home.Path("tls/tls.crt"), home.Path(system.CollectorRedisCertificate)))
	testbed.Check(t, os.Rename(home.Path("tls/tls.key"), home.Path(system.CollectorRedisKey)))
	testbed.Check(t, start(watch(single)))
	// This primary shares the certificate of the URL's host, and the next has one for neither address.
	testbed.Check(t, start(watch(startTLSRedis(t, "127.0.0.3", "127.0.0.1", ""))))
	refused(watch(startTLSRedis(t, "127.0.0.3", "127.0.0.4", "")), "not 127.0.0.3")

	var nodes []tlsRedis
	for i, host := range []string{"127.0.0.2", "127.0.0.3"} {
		node := startTLSRedis(t, host, host, "cluster-enabled yes\ncluster-announce-ip "+host)
		testbed.Check(t, node.ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err())
		nodes = append(nodes, node)
	}
	testbed.Check(t, nodes[0].Do(t.Context(), "cluster", "meet", nodes[1].host, nodes[1].port, nodes[1].busPort).Err())
	testbed.Eventually(t, "the nodes have met", func() bool {
		return strings.Contains(nodes[0].ClusterInfo(t.Context()).Val(), "cluster_slots_assigned:16384")
	})
	testbed.Check(t, start("rediss-cluster://127.0.0.2:"+nodes[0].port))
}
