package web

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/hushgram/hushgram/internal/testbed"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, extra ...chromedp.ExecAllocatorOption) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testbed.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopChromium := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(options, extra...)...)
	t.Cleanup(stopChromium)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 1000))
	b.prefer("light")
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testbed.Check(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) prefer(scheme string) {
	testbed.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{
		{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"},
	}}))
}

// The scripts of these tests can use $ and $$ as in a browser's console.
func evaluate[T any](b browser, expression string) (T, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[T](`(($, $$) => `+expression+`)(s => document.querySelector(s), s => [...document.querySelectorAll(s)])`, chromedp.EvalAwaitPromise))
}

func (b browser) await(condition string) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			text, _ := evaluate[string](b, `location.hash + "\n" + document.body.innerText.slice(0, 2000)`)
			b.t.Log("the page shows", text)
		}
	}()
	testbed.Eventually(b.t, condition, func() bool {
		holds, err := evaluate[bool](b, "Boolean("+condition+")")
		held = err == nil && holds
		return held
	})
}

func (b browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(`$$(` + literal(selector) + `).some(e => e.checkVisibility() && e.textContent.includes(` + literal(text) + `))`)
}

// visit goes to an address of the page that is open.
func (b browser) visit(fragment string) {
	b.t.Helper()
	b.await(`(history.pushState(null, "", ` + literal("#"+fragment) + `), dispatchEvent(new Event("hashchange")))`)
	b.awaitView()
}

func (b browser) awaitView() {
	b.t.Helper()
	b.await(`$("#view h1") && !$("#view").ariaBusy && !$("#view").textContent.includes("has not loaded")`)
}

// follow clicks the first match whose text contains the given text.
func (b browser) follow(selector, text string) {
	b.t.Helper()
	b.await(`($$(` + literal(selector) + `).find(e => e.textContent.includes(` + literal(text) + `)).click(), true)`)
}

// choose picks the first option of a menu whose text contains the given text.
func (b browser) choose(menu, text string) {
	b.t.Helper()
	b.await(`(menu => {
		menu.value = [...menu.options].find(option => option.text.includes(` + literal(text) + `)).value
		return menu.dispatchEvent(new Event("change", { bubbles: true }))
	})($(` + literal(menu) + `))`)
}

// run makes a subtest that uses the same tab.
func (b browser) run(name string, test func(b browser)) {
	b.t.Run(name, func(t *testing.T) { test(browser{t, b.ctx}) })
}

func literal(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// nodeModule finds a development tool of the JavaScript SDK. CI must have them.
func nodeModule(t *testing.T, name string) string {
	path := testbed.Must(filepath.Abs(filepath.Join("../../../producers/js/node_modules", name)))
	if _, err := os.Stat(path); err != nil && os.Getenv("CI") == "" {
		t.Skip("run npm ci in producers/js first")
	}
	return path
}

// inspect checks the view, light and wide and then dark and narrow: nothing sticks out sideways, and axe-core
// finds nothing serious. If HUSHGRAM_SCREENSHOTS names a folder, it also saves a picture of all four combinations.
func (b browser) inspect(name string) {
	b.t.Helper()
	if !testbed.Must(evaluate[bool](b, `"axe" in window`)) {
		testbed.Must(chromedp.Run(b.ctx, chromedp.Evaluate[bool](string(testbed.Must(os.ReadFile(nodeModule(b.t, "axe-core/axe.min.js"))))+";true")))
	}
	for _, look := range []struct {
		scheme  string
		width   int64
		checked bool
	}{{"dark", 390, true}, {"light", 390, false}, {"dark", 1280, false}, {"light", 1280, true}} {
		dir := os.Getenv("HUSHGRAM_SCREENSHOTS")
		if !look.checked && dir == "" {
			continue
		}
		b.prefer(look.scheme)
		b.do(chromedp.EmulateViewport(look.width, 900))
		if dir != "" {
			file := filepath.Join(dir, fmt.Sprintf("%s-%s-%d.png", name, look.scheme, look.width))
			testbed.Check(b.t, os.WriteFile(file, testbed.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o644))
		}
		if !look.checked {
			continue
		}
		faults := testbed.Must(evaluate[[]string](b, `axe.run({ resultTypes: ["violations"], preload: false }).then(({ violations }) => violations
			.filter(({ impact }) => impact == "serious" || impact == "critical").map(({ id, nodes }) => id + ": " + nodes[0].html)
			.concat(document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : []))`))
		if len(faults) > 0 {
			b.t.Errorf("%s, %s at %d pixels: %q", name, look.scheme, look.width, faults)
		}
	}
}
