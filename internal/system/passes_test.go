package system_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/pass/passtest"
	"github.com/hushgram/hushgram/internal/pass/wallet"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers"
	"github.com/hushgram/hushgram/producers/transport"
)

// passPipeline is a pipeline with passes on, every way in that answers, and a sign-in provider.
type passPipeline struct {
	*pipeline
	provider *passtest.Provider
}

func startWithPasses(t *testing.T, allowance int) passPipeline {
	provider := passtest.NewProvider()
	t.Cleanup(provider.Close)
	// A long window needs few keys, and has passes for several days in use at once.
	metric := activity
	metric.MinBatch, metric.Window, metric.Late = 1, 10*24*time.Hour, 11*24*time.Hour
	return passPipeline{startPipeline(t, metric, deploy.SandboxOptions{Settings: config.Settings{
		HTTPListen: system.AnyPort, GatewayListen: system.AnyPort, IssuerListen: system.AnyPort,
		SignInProvider: provider.URL, SignInAudience: passtest.Audience, PassAllowance: allowance,
	}}), provider}
}

func (p passPipeline) ways() (byNATS, byHTTP, byGateway transport.Options) {
	byNATS = testbed.Must(p.Home.Device())
	return byNATS, p.way(system.HTTP), p.way(system.Gateway)
}

func (p passPipeline) dial(way transport.Options) transport.Transport {
	edge := testbed.Must(transport.Dial(p.ctx, way))
	p.t.Cleanup(edge.Close)
	return edge
}

// newPass gets a pass as a new device of an account does, or nil if the allowance is used up.
func (p passPipeline) newPass(account string, window config.Window, sealed []byte, forGateway bool) []byte {
	passes := wallet.Wallet{Issuer: &wallet.Issuer{URL: p.URL(system.Issuer), Token: p.provider.SignedIn(account)}, Gateway: forGateway}
	ready, errs := passes.Attach(p.ctx, p.Manifest.PassKeys, []wallet.Report{{Sealed: sealed, Start: p.version.Start(window)}})
	if errors.Is(errs[0], wallet.ErrAllowance) {
		return nil
	}
	testbed.Check(p.t, errs[0])
	return ready[0][len(sealed):]
}

func (p passPipeline) expect(edge transport.Transport, refusal string, parts ...[]byte) {
	p.t.Helper()
	_, err := edge.Send(p.ctx, [][]byte{slices.Concat(parts...)})
	if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		p.t.Fatalf("got %v, want %q", err, refusal)
	}
}

func TestTenThousandReportsOfOneAccountCountOnlyAsItsAllowance(t *testing.T) {
	const allowance = 3
	p := startWithPasses(t, allowance)
	byNATS, byHTTP, _ := p.ways()
	edges := []transport.Transport{p.dial(byNATS), p.dial(byHTTP)}
	reports, _ := p.seal(10_000)

	// The account collects all the passes that it can, for every listed day.
	var passes [][]byte
	for day := range p.Manifest.PassKeys {
		issued := 0
		for range allowance + 2 {
			device := wallet.Wallet{Issuer: &wallet.Issuer{URL: p.URL(system.Issuer), Token: p.provider.SignedIn("one")}}
			if ready, errs := device.Attach(p.ctx, p.Manifest.PassKeys, []wallet.Report{{Start: pass.Day(day).Start()}}); errs[0] == nil {
				passes, issued = append(passes, ready[0]), issued+1
			}
		}
		if issued != allowance {
			t.Fatalf("day %d gave %d passes", day, issued)
		}
	}
	for i := range reports {
		reports[i] = slices.Concat(reports[i], passes[i%len(passes)])
	}
	acknowledged := 0
	for i, chunk := range slices.Collect(slices.Chunk(reports, 500)) {
		acked, _ := edges[i%2].Send(p.ctx, chunk)
		acknowledged += len(slices.DeleteFunc(acked, func(ok bool) bool { return !ok }))
	}

	// No file of the edge or the core holds a pass, or its nonce.
	testbed.Check(t, filepath.WalkDir(p.Home.DataDir(), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		if slices.ContainsFunc(passes, func(used []byte) bool { return bytes.Contains(content, (*pass.Pass)(used).Nonce()) }) {
			t.Errorf("%s holds a pass", path)
		}
		return nil
	}))
	if final := p.finish(); final.Reports != allowance || acknowledged != allowance {
		t.Errorf("%d reports were acknowledged, and %d counted", acknowledged, final.Reports)
	}
}

func TestAPassAdmitsOneReportWhereItIsGood(t *testing.T) {
	p := startWithPasses(t, 3)
	byNATS, byHTTP, byGateway := p.ways()
	edge, web, gateway := p.dial(byNATS), p.dial(byHTTP), p.dial(byGateway)
	first, firstSum := p.seal(1)
	second, secondSum := p.seal(1)
	other, _ := p.seal(1)
	edgePass, gatewayPass := p.newPass("one", p.window, first[0], false), p.newPass("one", p.window, second[0], true)
	forged := slices.Clone(edgePass)
	forged[pass.Size-1] ^= 1

	for _, way := range []transport.Transport{edge, web, gateway} {
		if acked, _ := way.Send(p.ctx, other); acked[0] {
			t.Error("a report without a pass was acknowledged")
		}
	}
	p.awaitMeter("intake_refused_reports_total", "pass_needed", 3)
	p.expect(edge, "", first[0], edgePass)
	p.expect(web, "", first[0], edgePass)
	p.expect(web, "already admitted", other[0], edgePass)
	p.expect(edge, "forged", first[0], forged)
	p.expect(edge, "another way in", second[0], gatewayPass)

	p.expect(gateway, "", second[0], gatewayPass)
	p.expect(gateway, "", second[0], gatewayPass)
	p.expect(gateway, "another report", other[0], gatewayPass)
	p.expect(gateway, "another way in", other[0], edgePass)

	// A new version of the metric is no new vote.
	edited := activity
	edited.Epsilon, edited.MinBatch, edited.Window, edited.Late = 1, 1, p.version.Window, p.version.Late
	testbed.Must(p.Authority.Publish(p.ctx, []*config.Version{compile(t, edited)}))
	newer, _ := p.sealAs(compile(t, edited), p.window, p.Key, 1)
	p.expect(edge, "already admitted", newer[0], edgePass)
	p.finishExactly(firstSum, secondSum)
}

func (p passPipeline) openDevice(dir string, way transport.Options, passes producers.Passes) *producers.Device {
	device := testbed.Must(producers.Open(producers.Options{Dir: dir, Edge: way, Signer: p.SignerKey.String(), Consent: producers.On, Passes: passes, Linger: -1}))
	p.t.Cleanup(func() { _ = device.Close() })
	return device
}

func (p passPipeline) report(device *producers.Device) (producers.Record, error) {
	receipt := testbed.Must(device.Report(activity.Name, producers.Written("walking")))
	err := device.Flush(p.ctx)
	return testbed.Must(receipt.Record()), err
}

func TestTheSDKGetsPassesAndSurvivesLostAnswers(t *testing.T) {
	p := startWithPasses(t, 1)
	byNATS, byHTTP, byGateway := p.ways()
	var losing atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(testbed.Must(url.Parse(p.URL(system.Issuer))))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if losing.Load() {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()

	for _, way := range []transport.Options{byNATS, byHTTP, byGateway} {
		dir, passes := t.TempDir(), producers.PassesFrom(front.URL, p.provider.SignedIn(way.URL))
		losing.Store(true)
		device := p.openDevice(dir, way, passes)
		if record, err := p.report(device); err == nil || record.Outcome != producers.Queued {
			t.Fatalf("%s: without the issuer's answer, the report is %v: %v", way.URL, record.Outcome, err)
		}
		testbed.Check(t, device.Close())
		losing.Store(false)
		testbed.Check(t, p.openDevice(dir, way, passes).Flush(p.ctx))

		record, _ := p.report(p.openDevice(t.TempDir(), way, passes))
		if record.Outcome != producers.Dropped || !strings.Contains(record.Cause.Error(), "pass_allowance") {
			t.Errorf("%s: a second device's report is %v: %v", way.URL, record.Outcome, record.Cause)
		}
	}

	signedOut := producers.PassesFrom(front.URL, func(context.Context) (string, error) { return "", nil })
	for hint, passes := range map[string]producers.Passes{"signs in": signedOut, "needs a pass": {}} {
		record, err := p.report(p.openDevice(t.TempDir(), byHTTP, passes))
		if record.Outcome != producers.Queued || err == nil || !strings.Contains(err.Error(), hint) {
			t.Errorf("the report is %v, with %v; want %q", record.Outcome, err, hint)
		}
	}
	if final := p.finish(); final.Reports != 3 {
		t.Errorf("%d reports were counted", final.Reports)
	}
}

func TestADeviceRefusesAnIssuerWithAKeyOfItsOwn(t *testing.T) {
	p := startWithPasses(t, 1)
	own := testbed.Must(pass.ParsePrivateKey(testbed.Must(pass.GenerateKey())))
	signature := testbed.Must(own.Sign(testbed.Must(pass.NewRequest(own.Key, pass.ForEdge(), bytes.NewReader(bytes.Repeat([]byte{7}, 1000)))).Body))
	tagging := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(signature) }))
	defer tagging.Close()
	way, _, _ := p.ways()
	record, err := p.report(p.openDevice(t.TempDir(), way, producers.PassesFrom(tagging.URL, p.provider.SignedIn("one"))))
	if record.Outcome != producers.Queued || err == nil || !strings.Contains(err.Error(), "manifest's key") || p.meter("intake_refused_reports_total", "") > 0 {
		t.Errorf("the report is %v: %v", record.Outcome, err)
	}
}

func TestPassesStayOnUntilTheyAreTurnedOff(t *testing.T) {
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	key := testbed.Must(pass.ParsePrivateKey(testbed.Must(pass.GenerateKey()))).Key
	source := func(context.Context, pass.Day) (*pass.Key, error) { return key, nil }
	listed := func() int { return len(testbed.Must(p.Analyst.Manifest(p.ctx, p.SignerKey)).PassKeys) }

	testbed.Check(t, (&aggregator.PassKeyLister{Authority: p.Authority, Source: source}).Update(p.ctx))
	if err := (&aggregator.PassKeyLister{Authority: p.Authority}).Update(p.ctx); err == nil || listed() == 0 {
		t.Fatalf("a worker without an issuer left %d keys, and said %v", listed(), err)
	}
	testbed.Check(t, (&aggregator.PassKeyLister{Authority: p.Authority, Off: true}).Update(p.ctx))
	if listed() != 0 {
		t.Fatal("passes are still on")
	}

	// A device with an older manifest still appends its pass.
	reports, sum := p.seal(100)
	for i := range reports {
		reports[i] = append(reports[i], make([]byte, pass.Size)...)
	}
	edge := passPipeline{pipeline: p}.dial(testbed.Must(p.Home.Device()))
	testbed.Eventually(t, "the intake takes them", func() bool {
		_, err := edge.Send(p.ctx, reports)
		return err == nil
	})
	p.finishExactly(sum)
}
