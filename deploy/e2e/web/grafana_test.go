package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
)

func TestGrafanaQueriesAreValidAndNameRealSeries(t *testing.T) {
	promtool, p := testbed.Program(t, "promtool"), start(t, activity,
		config.Metric{Name: "crashed", Type: config.TypeBoolean, Epsilon: 6, Dimensions: []config.Dimension{{Name: "version", Values: []string{"1", "2"}, Public: true}}},
		config.Metric{Name: "battery", Type: config.TypeMean, Max: 100, Epsilon: 4})
	for metric, texts := range map[string][]string{"crashed": {"false;version=1", "true;version=2"}, "battery": {"40"}} {
		var groups []fleet.Group
		for _, text := range texts {
			groups = append(groups, fleet.Group{Value: testbed.Must(p.versions[metric].Parse(text)), Count: 200})
		}
		p.play(metric, 0, groups...)
		p.finish(metric, 0)
	}
	p.play("activity", 0, holding("walking", 200))
	// A counter by reason has no series until something is refused.
	edge := testbed.Must(transport.Dial(t.Context(), testbed.Must(p.Home.Device())))
	defer edge.Close()
	sealed, _ := p.seal("activity", holding("walking", 1))
	if _, err := edge.Send(t.Context(), [][]byte{append(sealed[0], 0)}); err == nil {
		t.Fatal("the edge took a malformed report")
	}
	for range 2 {
		testbed.Must(edge.Send(t.Context(), sealed)) // The relay drops the duplicate.
	}
	p.finish("activity", 0)
	fetch(t, http.DefaultClient, bearing(t, "wrong", p.URL(system.HTTP)+report.ManifestPath), http.StatusUnauthorized)
	series := append(fetch(t, http.DefaultClient, bearing(t, "", p.URL(system.Health)+"/metrics"), http.StatusOK),
		fetch(t, http.DefaultClient, bearing(t, p.analystToken, p.URL(system.Page)+"/metrics"), http.StatusOK)...)

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testbed.Check(t, json.Unmarshal(testbed.Must(os.ReadFile("../../grafana/hushgram.json")), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	names := regexp.MustCompile(`hushgram_\w+`).FindAllString(rules+string(testbed.Must(os.ReadFile("../../grafana/alerts.yml"))), -1)
	if len(names) == 0 {
		t.Fatal("the dashboard has no query")
	}
	for _, name := range names {
		if !bytes.Contains(series, []byte("\n"+name+"{")) {
			t.Errorf("there is no series %s", name)
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	testbed.Check(t, os.WriteFile(file, []byte(rules), 0o644))
	run(t, nil, promtool, "check", "rules", file)
	run(t, nil, promtool, "check", "config", "--syntax-only", "../../grafana/prometheus.yml")
}

func TestAlertsOnResults(t *testing.T) {
	run(t, nil, testbed.Program(t, "promtool"), "test", "rules", "../../grafana/alerts_test.yml")
}
