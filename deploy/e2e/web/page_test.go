package web

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestBarsChangeAsReportsArrive(t *testing.T) {
	t.Parallel()
	b, p := openBrowser(t), start(t, activity)
	b.do(chromedp.Navigate(p.PageLink() + "&metric=activity"))
	b.awaitText(".notice", "Waiting for reports")
	b.await(`!location.href.includes("token")`)

	const widths = `(([walking, running]) => walking / running)($$("#values .bar").map(bar => bar.getBoundingClientRect().width + 1))`
	// Each ratio is over ten standard errors from the bound that is awaited.
	p.play("activity", 0, holding("walking", 1000))
	b.awaitText("#scope", "Provisional")
	b.await(widths + ` > 2`)
	p.play("activity", 0, holding("running", 6000))
	b.await(widths + ` < 0.5`)
	p.finish("activity", 0)
	b.awaitText("#scope", "Final")
	b.awaitText("#figures", "7,000")
	b.awaitText("#guarantee", "shifts the odds")
	b.follow("nav a", "Overview")
	b.awaitText("#health", "1 running")
	b.await(`performance.getEntries().every(({ entryType, name }) => entryType != "resource" || name.startsWith(location.origin) && !name.includes(` + literal(p.analystToken) + `))`)
}

func TestPageAsksForTheTokenAndKeepsValuesAsText(t *testing.T) {
	t.Parallel()
	b, p := openBrowser(t), start(t, hostile)
	p.play("hostile", 0, holding(hostileValues[0], 300), holding(hostileValues[2], 300))
	p.play("hostile", 1, holding(hostileValues[0], 300))
	p.finish("hostile", 0)
	b.do(chromedp.Navigate(p.URL(system.Page) + "/#metric=hostile"))
	b.await(`document.activeElement.id == "token"`)
	b.do(chromedp.KeyEvent("wrong" + kb.Enter))
	b.awaitText("#sign-in", "refused")
	b.do(chromedp.KeyEvent(p.analystToken + kb.Enter))

	for _, text := range []string{hostileValues[0], "=1+1", `a"b\n`, hostileValues[3]} {
		b.awaitText("#values a", text)
	}
	b.awaitText(".legend", hostileValues[0])
	b.awaitText("#description", "<b>bold</b>")
	b.await(`$$("#main :is(script, b, img)").length == 0 && document.title == "hostile · Hushgram"`)

	dir := t.TempDir()
	testbed.Must(chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}))
	b.do(chromedp.Focus(chromedp.CSS("#download")), chromedp.KeyEvent(kb.Enter))
	testbed.Eventually(t, "the CSV is saved, with its formula as text", func() bool {
		files := testbed.Must(filepath.Glob(filepath.Join(dir, "hostile-*.csv")))
		return len(files) == 1 && strings.Contains(string(testbed.Must(os.ReadFile(files[0]))), ",'=1+1,")
	})

	b.follow("button", "Sign out")
	b.awaitText("#sign-in", "signed out")
	b.await(`sessionStorage.length == 0 && !document.body.textContent.includes("=1+1")`)
	b.inspect("sign-in")
}

func TestPageShowsWhatACrowdFoundAsText(t *testing.T) {
	t.Parallel()
	b, p := openBrowser(t), start(t, config.Metric{Name: "crashes", Mechanism: config.MechanismCrowd, Epsilon: 2.25, Delta: 1e-6})
	b.do(chromedp.Navigate(p.PageLink() + "&metric=crashes"))
	b.awaitText(".notice", "No final result yet")
	p.play("crashes", 0, holding(hostileValues[3], 30), holding("SIGSEGV", 20), holding("rare", 1))
	p.finish("crashes", 0)
	b.awaitText("#values a", hostileValues[3])
	b.awaitText("#figures", "central")
	b.await(`$$("#values tbody a").length == 2 && $$("#values img").length == 0 && $$("#tabs a").length == 1`)
	b.awaitText("#notes", "rare rather than absent")
	b.inspect("crowd")
}

func TestBrowserReportsFromAnotherOrigin(t *testing.T) {
	t.Parallel()
	b, p := openBrowser(t), start(t, oneAtATime)
	sealed, sent := p.seal("activity", holding("walking", 1))
	b.do(chromedp.Navigate(p.URL(system.Health) + "/healthz"))
	status := testbed.Must(evaluate[int](b, `fetch(`+literal(p.URL(system.HTTP)+report.ReportsPath)+`, { method: "POST", body: Uint8Array.fromHex("`+hex.EncodeToString(sealed[0])+`"),
		headers: { Authorization: "Bearer `+p.deviceToken+`", "Content-Type": "`+report.MediaType+`" } }).then(response => response.status)`))
	if status != 204 {
		t.Fatalf("the browser got %d", status)
	}
	p.expectCounted("activity", sent)
}
