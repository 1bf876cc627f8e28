package web

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	mqtt "github.com/eclipse/paho.mqtt.golang"
	"github.com/openpcc/ohttp"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/gateway"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams/histogram"
)

func list(reports [][]byte) (body []byte) {
	for _, sealed := range reports {
		body = append(binary.BigEndian.AppendUint32(body, uint32(len(sealed))), sealed...)
	}
	return body
}

func TestCurlReportsAndReadsResults(t *testing.T) {
	curl, p := testbed.Program(t, "curl"), start(t, activity)
	call := func(body []byte, token, url string, more ...string) []byte {
		return run(t, body, curl, append(more, "--fail", "--silent", "--show-error", "--header", "Authorization: Bearer "+token, url)...)
	}
	testbed.Must(config.OpenManifest(call(nil, p.deviceToken, p.URL(system.HTTP)+report.ManifestPath), p.SignerKey))
	sealed, sent := p.seal("activity", holding("walking", 150))
	for mediaType, body := range map[string][]byte{report.MediaType: sealed[0], report.ListMediaType: list(sealed[1:])} {
		call(body, p.deviceToken, p.URL(system.HTTP)+report.ReportsPath, "--header", "Content-Type: "+mediaType, "--data-binary", "@-")
	}
	p.expectCounted("activity", sent)
	if h := testbed.Must(histogram.Parse(call(nil, p.analystToken, p.URL(system.Page)+"/api/v1/metrics/activity/histogram"))); h.Reports != 150 {
		t.Errorf("the API gives %d reports", h.Reports)
	}
}

func TestSDKReportsOverWebSocket(t *testing.T) {
	p := start(t, activity)
	edge := testbed.Must(transport.Dial(t.Context(), transport.Options{URL: p.URL(system.WebSocket), Token: p.deviceToken}))
	defer edge.Close()
	testbed.Must(config.OpenManifest(testbed.Must(edge.Manifest(t.Context())), p.SignerKey))
	sealed, sent := p.seal("activity", holding("walking", 150))
	testbed.Must(edge.Send(t.Context(), sealed))
	p.expectCounted("activity", sent)
}

func topic(t *testing.T, sealed []byte) string {
	return strings.ReplaceAll(testbed.Must(report.ParseRoute(sealed)).Subject(), ".", "/")
}

// awaitReports is for MQTT, whose acknowledgement comes before the report is in the edge's stream.
func (p *pipeline) awaitReports(metric string, reports int64) {
	testbed.Eventually(p.t, "the reports are counted", func() bool {
		h, err := p.Analyst.Histogram(p.t.Context(), bus.MetricWindowOf(p.versions[metric], p.window(metric)))
		return err == nil && h.Reports == reports
	})
}

var oneAtATime = config.Metric{Name: "activity", Values: activity.Values, Epsilon: 2, MinBatch: 1}

func TestPahoReportsOverMQTT(t *testing.T) {
	p := start(t, oneAtATime)
	connect := func(token string) (mqtt.Client, error) {
		client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(p.URL(system.MQTT)).SetProtocolVersion(4).
			SetClientID(rand.Text()).SetUsername(report.DeviceUser).SetPassword(token))
		connecting := client.Connect()
		connecting.Wait()
		return client, connecting.Error()
	}
	if _, err := connect("wrong"); err == nil {
		t.Fatal("a wrong token was let in")
	}
	client := testbed.Must(connect(p.deviceToken))
	defer client.Disconnect(0)
	sealed, sent := p.seal("activity", holding("walking", 150))
	for i, one := range sealed {
		publishing := client.Publish(topic(t, one), byte(i%2), false, one)
		publishing.Wait()
		testbed.Check(t, publishing.Error())
	}
	p.awaitReports("activity", sent.Reports)
	p.expectCounted("activity", sent)
}

func TestRetainedMQTTMessagesAreDiscarded(t *testing.T) {
	p := start(t, oneAtATime)
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(p.URL(system.MQTT)).SetProtocolVersion(4).
		SetClientID(rand.Text()).SetUsername(report.DeviceUser).SetPassword(p.deviceToken))
	await := func(token mqtt.Token) {
		token.Wait()
		testbed.Check(t, token.Error())
	}
	await(client.Connect())
	defer client.Disconnect(0)
	edge := testbed.Must(p.Home.Connect(bus.Endpoint{URL: p.Home.EdgeURL(), User: bus.MQTTUser}, system.EdgeRelayToken))
	defer edge.Close()
	retained := testbed.Must(edge.JetStream.Stream(t.Context(), "$MQTT_rmsgs"))

	sealed, sent := p.seal("activity", holding("walking", 2))
	for round, one := range sealed {
		for i := range 20 {
			await(client.Publish(fmt.Sprintf("reports/junk/%d/%d", round, i), 1, true, "junk"))
		}
		await(client.Publish(topic(t, one), 1, true, one))
		if state := testbed.Must(retained.Info(t.Context())).State; state.Msgs > 1 {
			t.Errorf("%d messages are retained", state.Msgs)
		}
		testbed.Eventually(t, "nothing is retained", func() bool {
			state := testbed.Must(retained.Info(t.Context())).State
			return state.Msgs == 0 && state.LastSeq == uint64(21*(round+1))
		})
	}
	p.expectCounted("activity", sent)
}

func TestMosquittoReportsOverMQTT(t *testing.T) {
	publisher, p := testbed.Program(t, "mosquitto_pub"), start(t, oneAtATime)
	broker := testbed.Must(url.Parse(p.URL(system.MQTT)))
	sealed, sent := p.seal("activity", holding("walking", 5))
	for _, one := range sealed {
		run(t, one, publisher, "-h", broker.Hostname(), "-p", broker.Port(), "-u", report.DeviceUser, "-P", p.deviceToken, "-q", "1", "-t", topic(t, one), "-s")
	}
	p.awaitReports("activity", sent.Reports)
	p.expectCounted("activity", sent)
}

func TestNATSCommandSubscribesToHistograms(t *testing.T) {
	nats, p := testbed.Optional(t, "nats"), start(t, activity)
	command := exec.CommandContext(t.Context(), nats, "--no-context", "--server", p.URL(system.Core), "--user", bus.AnalystUser, "--password", p.analystToken,
		"subscribe", "histograms.activity", "--raw", "--count", "1")
	output := testbed.Must(command.StdoutPipe())
	testbed.Check(t, command.Start())
	lines := make(chan []byte, 1)
	go func() {
		line, _ := bufio.NewReader(output).ReadBytes('\n')
		lines <- line
	}()
	// The command does not say when it has subscribed, so updates keep coming until it has one.
	testbed.Eventually(t, "the command prints a histogram", func() bool {
		p.play("activity", 0, holding("walking", 100))
		return len(lines) > 0
	})
	if h := testbed.Must(histogram.Parse(<-lines)); h.Metric != "activity" || h.Reports < 100 || len(h.Values) != 3 {
		t.Errorf("the command printed %+v", h)
	}
	testbed.Check(t, command.Wait())
}

// rentRelay is a plain reverse proxy to the gateway. It returns its URL and the gateway's keys.
func (p *pipeline) rentRelay() (string, []byte) {
	relay := httptest.NewServer(httputil.NewSingleHostReverseProxy(testbed.Must(url.Parse(p.URL(system.Gateway)))))
	p.t.Cleanup(relay.Close)
	return relay.URL + gateway.Path, fetch(p.t, http.DefaultClient, bearing(p.t, "", p.URL(system.Gateway)+gateway.Path), http.StatusOK)
}

func TestOpenPCCReportsThroughAReverseProxy(t *testing.T) {
	p := start(t, activity)
	relay, keyList := p.rentRelay()
	var keys ohttp.KeyConfigs
	testbed.Check(t, keys.UnmarshalBinary(keyList))
	sealed, sent := p.seal("activity", holding("walking", 200))
	for i, suite := range keys[0].SymmetricAlgorithms {
		key := keys[0]
		key.SymmetricAlgorithms = []ohttp.SymmetricAlgorithm{suite}
		client := &http.Client{Transport: testbed.Must(ohttp.NewTransport(key, relay))}
		manifest := fetch(t, client, bearing(t, "", "https://gateway.invalid"+report.ManifestPath), http.StatusOK)
		testbed.Must(config.OpenManifest(manifest, p.SignerKey))
		for _, one := range sealed[100*i:][:100] {
			request := testbed.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, "https://gateway.invalid"+report.ReportsPath, bytes.NewReader(one)))
			request.Header.Set("Content-Type", report.MediaType)
			fetch(t, client, request, http.StatusNoContent)
		}
		// Naming another of this test's servers reaches the gateway's own handler all the same.
		fetch(t, client, bearing(t, "", p.URL(system.Health)+"/healthz"), http.StatusNotFound)
	}
	if guarantee := p.expectCounted("activity", sent).Guarantee; guarantee.Collector != nil || guarantee.Analyst == nil {
		t.Errorf("the guarantee is %+v; want shuffling against analysts only", guarantee)
	}
}

func TestPromtoolAcceptsEverySeries(t *testing.T) {
	promtool, p := testbed.Program(t, "promtool"), start(t, hostile)
	p.play("hostile", 0, holding(hostileValues[2], 200))
	p.finish("hostile", 0)
	fetch(t, http.DefaultClient, bearing(t, "wrong", p.URL(system.HTTP)+report.ManifestPath), http.StatusUnauthorized)
	for _, path := range []string{"/healthz", "/readyz"} {
		fetch(t, http.DefaultClient, bearing(t, "", p.URL(system.Health)+path), http.StatusOK)
	}
	workers := fetch(t, http.DefaultClient, bearing(t, "", p.URL(system.Health)+"/metrics"), http.StatusOK)
	results := fetch(t, http.DefaultClient, bearing(t, p.analystToken, p.URL(system.Page)+"/metrics"), http.StatusOK)
	run(t, workers, promtool, "check", "metrics")
	run(t, results, promtool, "check", "metrics")
	for _, value := range hostileValues {
		if series := fmt.Sprintf(`hushgram_result_estimate{kind="value",metric="hostile",value=%q,window="final"}`, value); !bytes.Contains(results, []byte(series)) {
			t.Errorf("there is no series %s", series)
		}
	}
	if bytes.Contains(workers, []byte("hushgram_result_")) {
		t.Error("results can be read without a token")
	}
}
