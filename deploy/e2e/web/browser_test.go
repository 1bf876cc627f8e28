package web

import (
	"context"
	"encoding/json"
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

func openBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testbed.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopChromium := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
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
	testbed.Eventually(b.t, condition, func() bool {
		holds, err := evaluate[bool](b, "Boolean("+condition+")")
		return err == nil && holds
	})
}

func (b browser) awaitText(selector, text string) {
	b.t.Helper()
	b.await(`$$(` + literal(selector) + `).some(e => e.checkVisibility() && e.textContent.includes(` + literal(text) + `))`)
}

func (b browser) awaitChart(lines string) {
	b.t.Helper()
	b.await(`$("#chart").checkVisibility() && $("#chart").complete && $("#chart").naturalWidth && $$("#legend li").length == ` + lines)
}

func (b browser) click(selector string) { b.do(chromedp.Click(chromedp.CSS(selector))) }

func literal(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// photograph also checks that nothing sticks out sideways, and that the page reports no trouble.
func (b browser) photograph(name string) {
	b.t.Helper()
	b.await(`document.documentElement.scrollWidth <= innerWidth && $("main").scrollWidth <= $("main").clientWidth && $("#trouble").hidden`)
	if dir := os.Getenv("HUSHGRAM_SCREENSHOTS"); dir != "" {
		testbed.Check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), testbed.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o644))
	}
}
