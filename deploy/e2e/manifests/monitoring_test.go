package manifests

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// side is one party's process, and a client with the TLS settings of that party's scrape job.
type side struct {
	*system.System
	t       *testing.T
	scraper *http.Client
}

func startSide(t *testing.T, party string, home system.Home, roles system.Roles) side {
	system, err := system.Start(t.Context(), home, roles, zerolog.Nop())
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, system.Stop()) })
	job := find(t, `(?s)job_name: hushgram-`+party+`\n.*?server_name: (\w+)`, read(t, "kubernetes/prometheus.yaml"))
	trust := &tls.Config{RootCAs: authorities(t, home.Path("tls")), ServerName: job[0]}
	return side{system, t, &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}}
}

func (s side) get(path string) (status int, body string) {
	response, err := s.scraper.Get(s.URL(system.Health) + path)
	testbed.Check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testbed.Check(s.t, err)
	return response.StatusCode, string(text)
}

func (s side) await(text string) {
	testbed.Eventually(s.t, "the scrape has "+text, func() bool {
		_, scrape := s.get("/metrics")
		return strings.Contains(scrape, "\n"+text)
	})
}

// ruleSeries lists the series in a party's alerts and scaling.
func ruleSeries(t *testing.T, party string) []string {
	var rules struct {
		Groups []struct {
			Name  string
			Rules []struct{ Expr string }
		}
	}
	testbed.Check(t, yaml.Unmarshal([]byte(read(t, "kubernetes/alerts.yaml")), &rules))
	text := read(t, "kubernetes/"+party+"/scaling.yaml")
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			if group.Name == "hushgram-"+party {
				text += rule.Expr + "\n"
			}
		}
	}
	return find(t, `(hushgram_\w+)`, text)
}

func TestAlertsAndProbesMatchWhatEachSideServes(t *testing.T) {
	version, err := config.Compile(config.Metric{Name: "on", Type: config.TypeBoolean, Epsilon: 1})
	testbed.Check(t, err)
	home := system.Home{Accounts: deploy.Accounts(), Dir: t.TempDir(), Settings: config.Settings{
		EdgeListen: system.AnyPort, CoreListen: system.AnyPort, HealthListen: system.AnyPort, NoFsync: true,
		TLSCert: "tls/tls.crt", TLSKey: "tls/tls.key", TLSCA: "tls/ca.crt",
	}}
	testbed.Check(t, system.Init(home.Dir, config.X25519))
	// The names are those of the manual, so the scrapes below go to an address that they lack.
	names := strings.Fields(find(t, `NODES="(.*)"`, read(t, "../docs/operations.md"))[0])
	certify(t, home.Path("tls"), append(names, "localhost")...)
	byName := strings.NewReplacer("127.0.0.1", "localhost")

	collector := startSide(t, "collector", home, system.Roles{Core: true, Aggregators: 1, Versions: []*config.Version{version}, Throwaway: true})
	home.Settings.CoreURL = byName.Replace(collector.URL(system.Core))
	edge := startSide(t, "edge", home, system.Roles{Edge: true, Relays: 1})
	store := func(url, user string, token system.File, subject string) {
		conn, err := home.Connect(bus.Endpoint{URL: byName.Replace(url), User: user}, token)
		testbed.Check(t, err)
		defer conn.Close()
		_, err = conn.JetStream.Publish(t.Context(), subject, []byte("junk"))
		testbed.Check(t, err)
	}
	// A series with a reason exists only after the first rejection.
	store(edge.URL(system.Edge), bus.RelayUser, system.EdgeRelayToken, bus.NewBundle(report.Route{}, 1, nil).Subject)
	sender := testbed.Must(home.Connect(bus.Endpoint{URL: byName.Replace(edge.URL(system.Edge)), User: bus.RelayUser}, system.EdgeRelayToken))
	defer sender.Close()
	testbed.Must(sender.NATS.RequestWithContext(t.Context(), report.Route{}.Subject(), []byte("junk")))
	store(collector.URL(system.Core), bus.CollectorUser, system.CollectorToken, bus.Shard{Metric: "on"}.Subject())

	sides := map[string]side{"edge": edge, "collector": collector}
	for party, own := range sides {
		own.await("hushgram_ready 1")
		for _, series := range ruleSeries(t, party) {
			own.await(series)
		}
		for _, path := range find(t, `httpGet: \{path: (/\w+)(?:, port: health|\})`, read(t, "kubernetes/base/worker.yaml", "kubernetes/"+party+"/roles.yaml")) {
			if status, body := own.get(path); status != http.StatusOK {
				t.Errorf("%s of the %s: %d %s", path, party, status, body)
			}
		}
		_, scrape := own.get("/metrics")
		for _, series := range find(t, `absent\((\w+)\)`, read(t, "kubernetes/alerts.yaml")) {
			if !slices.Contains(ruleSeries(t, party), series) && strings.Contains(scrape, series) {
				t.Errorf("the %s exports %s, so the other side's absence would go unnoticed", party, series)
			}
		}
	}

	// HushgramRelaysStalled needs the backlog to grow while the core is away.
	edge.await(`hushgram_relay_waiting_reports{worker="0"} 0`)
	testbed.Check(t, collector.Stop())
	edge.await("hushgram_ready 0")
	store(edge.URL(system.Edge), bus.RelayUser, system.EdgeRelayToken, bus.NewBundle(report.Route{Version: version.Fingerprint, Window: version.WindowAt(time.Now()), Key: 1}, 1, nil).Subject)
	edge.await(`hushgram_relay_waiting_reports{worker="0"} 1`)
}
