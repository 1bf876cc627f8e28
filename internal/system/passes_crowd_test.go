package system_test

import (
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/pass/passtest"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestAPassAdmitsAsManyCrowdReportsAsThereAreFragments(t *testing.T) {
	provider := passtest.NewProvider()
	t.Cleanup(provider.Close)
	metric := crashes
	metric.Separator, metric.Fragments, metric.Window = ",", 2, 10*24*time.Hour
	p := passPipeline{startPipeline(t, metric, deploy.SandboxOptions{Settings: config.Settings{
		IssuerListen: system.AnyPort, SignInProvider: provider.URL, SignInAudience: passtest.Audience, PassAllowance: 1,
	}}), provider}
	edge, reports := p.dial(testbed.Must(p.Home.Device())), p.sealCrowd("parser", 3)
	pass := p.newPass("one", p.window, reports[0], false)
	p.expect(edge, "", reports[0], pass)
	p.expect(edge, "", reports[1], pass)
	p.expect(edge, "already admitted", reports[2], pass)
	p.expect(edge, "", reports[1], pass)
}
