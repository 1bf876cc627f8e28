package system_test

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/common/expfmt"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestNothingButTheReportPassesTheRelay(t *testing.T) {
	t.Parallel()
	const marker = "TELLTALE-MARK-OF-A-SENDER"
	options, client := withRedis(t)
	p := startPipeline(t, activity, options)
	device := p.device(marker)
	reports, _ := p.seal(100)
	for i, sealed := range reports {
		header := nats.Header{"X-Device": {marker}, "Nats-Msg-Id": {marker + string(rune('A'+i))}}
		testbed.Check(t, device.PublishMsg(&nats.Msg{Subject: p.subject(), Reply: marker, Header: header, Data: sealed}))
	}
	p.awaitMeter(merged, "", 100)

	places := map[string]string{"the log": p.logs.String()}
	testbed.Check(t, filepath.WalkDir(filepath.Join(p.Home.DataDir(), "core"), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		places["the core"] += string(content)
		return nil
	}))
	for _, key := range client.Keys(p.ctx, "*").Val() {
		places["Redis"] += key + client.Dump(p.ctx, key).Val()
	}
	var series strings.Builder
	families, _ := p.Registry.Gather()
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&series, family)
	}
	places["the metrics"] = series.String()
	if !strings.Contains(places["the core"], string(reports[0])) || places["Redis"] == "" {
		t.Fatal("the search does not see what the core and Redis hold")
	}
	for place, content := range places {
		if strings.Contains(content, marker) || strings.Contains(content, report.InboxPrefix(marker)) {
			t.Errorf("%s names the sender", place)
		}
	}
}

func TestAPoolWaitsUntilItIsACrowdAndIsThenShuffled(t *testing.T) {
	t.Parallel()
	unsharded := activity
	unsharded.Shards = 1
	p := startPipeline(t, unsharded, deploy.SandboxOptions{})
	reports, _ := p.seal(100)
	// Copies make no crowd.
	p.sendTo(p.subject(), slices.Concat(reports[:99], reports[:50])...)
	p.awaitRelay()
	core := p.core()
	if batches := p.countBySubject(core, bus.BatchesStream); len(batches) > 0 {
		t.Fatalf("99 reports were forwarded: %v", batches)
	}

	p.send(reports[99:])
	p.awaitMeter(merged, "", 100)
	message, err := core.Stream(bus.BatchesStream).At(p.ctx, 1)
	testbed.Check(t, err)
	batch, err := bus.DecodeBatch(message.Data)
	testbed.Check(t, err)
	unmoved := 0
	for i, sealed := range batch.Reports {
		if bytes.Equal(sealed, reports[i]) {
			unmoved++
		}
	}
	// A uniform permutation has k fixed points or more with probability at most 1/k!, and 1/12! is 2e-9.
	// A relay in the collector's process claims no pool.
	if batch.Pool != 0 || len(batch.Reports) != 100 || unmoved >= 12 {
		t.Fatalf("a pool of %d has %d reports, %d of them unmoved", batch.Pool, len(batch.Reports), unmoved)
	}
}

// refusals collects what a server tells a connection that oversteps.
func refusals() (nats.Option, chan error) {
	heard := make(chan error, 64)
	return nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { heard <- err }), heard
}

func TestADeviceCanDoNothingButReportAndFetchTheManifest(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	listen, heard := refusals()
	device := p.device("the name of one device", listen)
	refused := func(attempt string) {
		t.Helper()
		select {
		case err := <-heard:
			if !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("%s: %v", attempt, err)
			}
		case <-p.ctx.Done():
			t.Fatalf("%s was allowed", attempt)
		}
	}
	for _, subject := range []string{">", "reports.>", p.subject(), "_I.>", "_INBOX.>", "_R_.>", report.InboxPrefix("the name of another device") + ".>", report.ManifestSubject, "$SYS.>", "histograms.>"} {
		_, err := device.SubscribeSync(subject)
		testbed.Check(t, err)
		refused("subscribing to " + subject)
	}
	targets := []string{
		"claims." + p.subject(), "control.manifest", "results.final.activity.0-1", "status.watermark.edge", "batches.a.b.c.d", "histograms.activity",
		"$JS.API.STREAM.PURGE.REPORTS", "$JS.API.STREAM.MSG.GET.REPORTS", "$SYS.REQ.USER.AUTH", report.InboxPrefix("the name of another device") + ".x",
	}
	for _, subject := range targets {
		testbed.Check(t, device.Publish(subject, []byte("x")))
		refused("publishing to " + subject)
	}

	edge, core := p.edge(), p.core()
	replies := append(targets[:6:6], p.subject())
	for _, reply := range replies {
		testbed.Check(t, device.PublishRequest(p.subject(), reply, []byte("x")))
		testbed.Check(t, device.PublishRequest(report.ManifestSubject, reply, nil))
	}
	manifest, err := device.RequestWithContext(p.ctx, report.ManifestSubject, nil)
	testbed.Check(t, err)
	_, err = config.OpenManifest(manifest.Data, p.SignerKey)
	testbed.Check(t, err)
	p.awaitMeter(intakeRefused, "", float64(len(replies)))
	p.expect(report.Malformed, p.subject(), []byte("x"))
	if refused := p.meter(intakeRefused, ""); refused != float64(len(replies)+1) {
		t.Errorf("%v messages reached the intake, so an answer came back as a report", refused)
	}
	if stored := p.countBySubject(edge, bus.ReportsStream); len(stored) > 0 {
		t.Errorf("replies were stored as reports: %v", stored)
	}
	claims := p.countBySubject(edge, bus.ClaimsStream)
	maps.DeleteFunc(claims, func(subject string, _ uint64) bool { return strings.HasPrefix(subject, "claims.manifest.") })
	if results, batches := p.countBySubject(core, bus.ResultsStream), p.countBySubject(core, bus.BatchesStream); len(claims)+len(results)+len(batches) > 0 {
		t.Errorf("replies were stored: %v %v %v", claims, results, batches)
	}

	token, _ := p.Home.Secret(system.DeviceToken)
	for _, login := range [][3]string{
		{p.Home.CoreURL(), report.DeviceUser, token}, {p.Home.CoreURL(), bus.RelayUser, token}, {p.Home.CoreURL(), "", ""},
		{p.Home.EdgeURL(), bus.RelayUser, token}, {p.Home.EdgeURL(), report.DeviceUser, "guess"}, {p.Home.EdgeURL(), "", ""},
	} {
		if conn, err := nats.Connect(login[0], nats.UserInfo(login[1], login[2]), nats.Timeout(time.Minute)); err == nil {
			conn.Close()
			t.Errorf("%q got into %s", login[1], login[0])
		}
	}
}

func TestGuestsOfTheCoreCannotWriteResultsOrReadBatches(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	core := p.core()
	before, err := core.Documents(bus.ControlStream).Peek(p.ctx, bus.ManifestKey)
	testbed.Check(t, err)
	for user, token := range map[string]system.File{bus.AnalystUser: system.AnalystToken, bus.RelayUser: system.EdgeCoreToken} {
		quiet, _ := refusals()
		guest := p.connect(p.Home.CoreURL(), user, token, quiet)
		for _, target := range []string{"control.manifest", "results.final.activity.0-1"} {
			testbed.Check(t, errors.Join(guest.Publish(target, []byte("x")), guest.PublishRequest(bus.GuestAPI+".STREAM.INFO.CONTROL", target, nil)))
		}
		for _, call := range []string{bus.GuestAPI + ".STREAM.INFO.BATCHES", bus.GuestAPI + ".STREAM.PURGE.RESULTS", "$JS.API.STREAM.INFO.BATCHES"} {
			if answer, err := guest.Request(call, nil, 300*time.Millisecond); err == nil && !bytes.Contains(answer.Data, []byte(`"error"`)) {
				t.Errorf("%s may call %s", user, call)
			}
		}
		_, err := guest.RequestWithContext(p.ctx, bus.GuestAPI+".STREAM.INFO.CONTROL", nil)
		testbed.Check(t, err)
	}
	after, err := core.Documents(bus.ControlStream).Peek(p.ctx, bus.ManifestKey)
	if results := p.countBySubject(core, bus.ResultsStream); err != nil || after.Revision != before.Revision || len(results) > 0 {
		t.Fatalf("the manifest went from revision %d to %d (%v), and the results are %v", before.Revision, after.Revision, err, results)
	}
}

func TestAProjectIsClosedByDefault(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Check(t, system.Init(dir, config.X25519))
	if err := system.Init(dir, config.X25519); err == nil {
		t.Error("a second init replaced the keys")
	}
	secrets, _ := filepath.Glob(filepath.Join(dir, "*", "*.*"))
	keys, _ := filepath.Glob(filepath.Join(dir, "*", "*", "*"))
	for _, path := range append(secrets, keys...) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v (%v)", path, info.Mode(), err)
		}
	}

	for _, settings := range []config.Settings{
		{EdgeListen: "0.0.0.0:0"}, {EdgeListen: ":0"}, {EdgeListen: system.AnyPort, MQTTListen: ":0"}, {EdgeListen: system.AnyPort, HealthListen: ":0"},
	} {
		system, err := system.Start(t.Context(), system.Home{Accounts: deploy.Accounts(), Dir: dir, Settings: settings}, system.Roles{Edge: true}, zerolog.Nop())
		if err == nil {
			testbed.Check(t, system.Stop())
		}
		if err == nil || !strings.Contains(err.Error(), "tls_cert") {
			t.Errorf("%+v gave %v", settings, err)
		}
	}
}
