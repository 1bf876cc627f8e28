package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams/histogram"
)

var (
	activity = config.Metric{
		Name: "activity", Description: "What the wearer mostly did today", Values: []string{"walking", "running", "sleeping"}, Epsilon: 2, Late: 96 * time.Hour,
	}
	hostileValues = []string{"<script>document.title='run'</script>", "=1+1", "a\"b\n", `<img src=x onerror=alert(1)>`}
	hostile       = config.Metric{Name: "hostile", Description: "<b>bold</b>", Values: hostileValues, Epsilon: 4}
)

// pipeline is a sandbox with every listener.
type pipeline struct {
	*deploy.Sandbox
	t        testing.TB
	versions map[string]*config.Version
	// started fixes the window, so that no test straddles two.
	started                   time.Time
	deviceToken, analystToken string
	// core is connected once a test stores a result.
	core *bus.Conn
}

func start(t testing.TB, metrics ...config.Metric) *pipeline {
	t.Helper()
	p := &pipeline{t: t, versions: map[string]*config.Version{}, started: time.Now()}
	options := deploy.SandboxOptions{Log: zerolog.Nop(), Settings: config.Settings{
		HTTPListen: system.AnyPort, WebSocketListen: system.AnyPort, MQTTListen: system.AnyPort,
		GatewayListen: system.AnyPort, PageListen: system.AnyPort, HealthListen: system.AnyPort,
	}}
	for _, metric := range metrics {
		p.versions[metric.Name] = testbed.Must(config.Compile(metric))
		options.Versions = append(options.Versions, p.versions[metric.Name])
	}
	p.Sandbox = testbed.Must(deploy.StartSandbox(t.Context(), options))
	t.Cleanup(func() { testbed.Check(t, p.Stop()) })
	p.deviceToken, p.analystToken = testbed.Must(p.Home.Secret(system.DeviceToken)), testbed.Must(p.Home.Secret(system.AnalystToken))
	return p
}

func holding(text string, count int64) fleet.Group {
	return fleet.Group{Value: config.Value{Text: text}, Count: count}
}

func numbered(pattern string, count int) []string {
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf(pattern, i)
	}
	return values
}

func (p *pipeline) window(metric string) config.Window { return p.versions[metric].WindowAt(p.started) }

func (p *pipeline) seal(metric string, groups ...fleet.Group) ([][]byte, fleet.Tally) {
	p.t.Helper()
	sealed, tally, err := testbed.Must(fleet.New(p.versions[metric], groups)).Seal(p.t.Context(), p.window(metric), p.Key)
	testbed.Check(p.t, err)
	return sealed, tally
}

// play sends a fleet's reports by HTTP, for the window that lies some way back.
func (p *pipeline) play(metric string, back config.Window, groups ...fleet.Group) {
	p.t.Helper()
	edge := testbed.Must(transport.Dial(p.t.Context(), transport.Options{URL: p.URL(system.HTTP), Token: p.deviceToken}))
	defer edge.Close()
	testbed.Must(testbed.Must(fleet.New(p.versions[metric], groups)).Play(p.t.Context(), edge, p.window(metric)-back, p.Key, fleet.Options{Shufflers: p.Shufflers}))
}

func (p *pipeline) finish(metric string, back config.Window) *histogram.Histogram {
	p.t.Helper()
	return testbed.Must(p.Finish(p.t.Context(), p.versions[metric], p.window(metric)-back))
}

// expectCounted ends the window, and checks that its counters are exactly those that were sent.
func (p *pipeline) expectCounted(metric string, sent fleet.Tally) *histogram.Histogram {
	p.t.Helper()
	final := p.finish(metric, 0)
	tally := testbed.Must(p.Analyst.Tally(p.t.Context(), bus.MetricWindowOf(p.versions[metric], p.window(metric))))
	if final.Reports != sent.Reports || !slices.Equal(tally.Parts[0].Counters, sent.Counters) {
		p.t.Fatalf("counted %d reports, %+v; want %d, %v", final.Reports, tally.Parts, sent.Reports, sent.Counters)
	}
	return final
}

func bearing(t testing.TB, token, url string) *http.Request {
	request := testbed.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}

func fetch(t testing.TB, client *http.Client, request *http.Request, status int) []byte {
	t.Helper()
	response, err := client.Do(request)
	testbed.Check(t, err)
	defer response.Body.Close()
	body := testbed.Must(io.ReadAll(response.Body))
	if response.StatusCode != status {
		t.Fatalf("%s gave %d, want %d: %s", request.URL, response.StatusCode, status, body)
	}
	return body
}

func run(t testing.TB, input []byte, path string, arguments ...string) []byte {
	t.Helper()
	var complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), path, arguments...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", path, err, output, &complaints)
	}
	return output
}
