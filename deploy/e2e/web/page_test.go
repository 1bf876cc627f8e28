package web

import (
	"encoding/hex"
	"math"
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
	"github.com/hushgram/hushgram/producers/fleet"
)

func TestBarsChangeAsReportsArrive(t *testing.T) {
	b, p := openBrowser(t), start(t, activity)
	b.do(chromedp.Navigate(p.PageLink()))
	b.awaitText("#empty", "Waiting for reports")
	b.await(`!location.href.includes("token")`)

	const widths = `(([walking, running]) => walking / running)($$("#values .bar").map(bar => bar.getBoundingClientRect().width + 1))`
	// Each ratio is over ten standard errors from the bound that is awaited.
	p.play("activity", 0, holding("walking", 1000))
	b.awaitText("#state", "Provisional")
	b.await(widths + ` > 2`)
	p.play("activity", 0, holding("running", 6000))
	b.await(widths + ` < 0.5`)
	p.finish("activity", 0)
	b.awaitText("#state", "Final")
	b.awaitText("#figures", "7,000")
	b.awaitText("#guarantee", "shifts the odds")
	b.awaitText("#health", "1 running")
	b.await(`performance.getEntries().every(({ entryType, name }) => entryType != "resource" || name.startsWith(location.origin) && !name.includes(` + literal(p.analystToken) + `))`)
}

func TestPageAsksForTheTokenAndKeepsValuesAsText(t *testing.T) {
	b, p := openBrowser(t), start(t, hostile)
	p.play("hostile", 0, holding(hostileValues[0], 300), holding(hostileValues[2], 300))
	p.play("hostile", 1, holding(hostileValues[0], 300))
	p.finish("hostile", 0)
	b.do(chromedp.Navigate(p.URL(system.Page)))
	b.await(`document.activeElement.id == "token"`)
	b.do(chromedp.KeyEvent("wrong" + kb.Enter))
	b.awaitText("#sign-in", "refused")
	b.photograph("sign-in")
	b.do(chromedp.KeyEvent(p.analystToken + kb.Enter))

	for _, text := range []string{hostileValues[0], "=1+1", `a"b\n`, hostileValues[3]} {
		b.awaitText("#values button", text)
	}
	b.awaitText("#legend", hostileValues[0])
	b.awaitText("#description", "<b>bold</b>")
	b.await(`$$("main script, main b, #values img, #legend img").length == 0 && document.title == "hostile · Hushgram"`)
	b.photograph("hostile")

	dir := t.TempDir()
	testbed.Must(chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}))
	b.do(chromedp.Focus(chromedp.CSS("#download")), chromedp.KeyEvent(kb.Enter))
	testbed.Eventually(t, "the CSV is saved, with its formula as text", func() bool {
		files := testbed.Must(filepath.Glob(filepath.Join(dir, "hostile-*.csv")))
		return len(files) == 1 && strings.Contains(string(testbed.Must(os.ReadFile(files[0]))), ",'=1+1,")
	})
}

func TestPageShowsWhatACrowdFoundAsText(t *testing.T) {
	b, p := openBrowser(t), start(t, config.Metric{Name: "crashes", Mechanism: config.MechanismCrowd, Epsilon: 2.25, Delta: 1e-6})
	b.do(chromedp.Navigate(p.PageLink()))
	b.awaitText("#empty", "No final result yet")
	p.play("crashes", 0, holding(hostileValues[3], 30), holding("SIGSEGV", 20), holding("rare", 1))
	p.finish("crashes", 0)
	b.awaitText("#values button", hostileValues[3])
	b.awaitText("#figures", "central")
	b.await(`$$("#values button").length == 2 && $$("#values img").length == 0`)
	b.photograph("crowd")
}

func TestBrowserReportsFromAnotherOrigin(t *testing.T) {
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

func TestPageShowsEveryKindOfResult(t *testing.T) {
	sites := numbered("site-%04d.example", 10_000)
	b, p := openBrowser(t), start(t, activity,
		config.Metric{Name: "top_site", Description: "The site that was opened most", Values: sites, Epsilon: 5},
		config.Metric{Name: "startup_ms", Description: "Time from launch to the first frame", Epsilon: 4,
			Buckets:    &config.Buckets{Edges: []float64{100, 200, 300, 400, 600, 800, 1200}},
			Dimensions: []config.Dimension{{Name: "os", Values: []string{"android", "ios"}}}},
		config.Metric{Name: "crashed", Description: "Whether the app crashed today", Type: config.TypeBoolean, Epsilon: 1},
		config.Metric{Name: "theme", Values: []string{"light", "dark"}, Epsilon: 1, Release: config.ReleaseFinal})
	for back := range config.Window(3) {
		p.play("activity", back, holding("walking", 2400-300*int64(back)), holding("running", 500+250*int64(back)), holding("sleeping", 1300))
	}
	var visits, launches []fleet.Group
	for rank := range 300 {
		visits = append(visits, holding(sites[rank*37%len(sites)], int64(3000/math.Pow(float64(rank+1), 1.2))))
	}
	for i, count := range []int64{300, 900, 700, 400, 150, 40} {
		for system, factor := range map[string]float64{"android": 150, "ios": 110} {
			launches = append(launches, fleet.Group{Value: config.Value{Number: factor * float64(i+1), Dimensions: map[string]string{"os": system}}, Count: count})
		}
	}
	p.play("top_site", 0, visits...)
	p.play("startup_ms", 0, launches...)
	p.play("theme", 0, holding("dark", 7))
	p.finish("activity", 1)
	p.finish("top_site", 0)
	p.finish("startup_ms", 0)

	b.do(chromedp.Navigate(p.PageLink()))
	b.awaitText("#state", "Provisional")
	b.awaitChart("3")
	b.photograph("three-values")
	b.do(chromedp.Focus(chromedp.CSS("#values button")), chromedp.KeyEvent(kb.Enter))
	b.awaitChart("2")
	b.do(chromedp.KeyEvent(kb.Enter), chromedp.Focus(chromedp.CSS("#window")), chromedp.KeyEvent(kb.ArrowDown+kb.ArrowDown))
	b.awaitText("#state", "Final")
	b.awaitText("#figures", "4,150")

	b.click(`a[href="#metric=crashed"]`)
	b.awaitText("#empty", "Waiting for reports")
	b.photograph("empty")
	b.click(`a[href="#metric=theme"]`)
	b.awaitText("#empty", "No final result yet")
	p.finish("theme", 0)
	b.awaitText("#empty", "Too few reports")

	b.click(`a[href="#metric=top_site"]`)
	b.awaitText("#shown", "The 20 largest of 10,000")
	b.photograph("ten-thousand-values")
	// Unlike a keyboard, the driver types the slash even when the page has taken it as a shortcut.
	b.do(chromedp.KeyEvent("/" + kb.Backspace + "SITE-999"))
	b.awaitText("#shown", "10 of 10,000 values")
	b.awaitText("#values .faint", "may be 0")

	b.click(`a[href="#metric=startup_ms"]`)
	b.awaitText("#figures", "Median")
	b.photograph("number")
	b.click("#groups button")
	b.awaitText("#values-title", "for android")

	b.prefer("dark")
	b.do(chromedp.EmulateViewport(390, 844, chromedp.EmulateMobile, chromedp.EmulateScale(2)), chromedp.Navigate(p.URL(system.Page)))
	b.awaitChart("3")
	b.await(`innerWidth == 390 && $$("#values button").every(label => label.scrollWidth <= label.clientWidth)`)
	b.photograph("phone-dark")
}
