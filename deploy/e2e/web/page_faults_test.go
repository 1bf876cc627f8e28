package web

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

func counted(value string, count, margin float64) histogram.Value {
	return histogram.Value{Value: value, Estimate: count, Unbiased: count, Low: count - margin, High: count + margin, Detected: count > margin}
}

// result makes up a final histogram, for figures that would take too many reports to bring about.
func (p *pipeline) result(metric string, back config.Window, reports int64, values ...histogram.Value) *histogram.Histogram {
	version, window := p.versions[metric], p.window(metric)-back
	return &histogram.Histogram{
		Metric: metric, Type: version.Type, WindowStart: version.Start(window).UTC(), WindowEnd: version.Start(window + 1).UTC(),
		Final: true, Reports: reports, Mechanism: version.MechanismName(), Epsilon: 2, Values: values,
	}
}

// store publishes a histogram as an aggregator would.
func (p *pipeline) store(h *histogram.Histogram) {
	if p.core == nil {
		_, core, err := p.Home.Authority()
		testbed.Check(p.t, err)
		p.t.Cleanup(core.Close)
		p.core = core
	}
	window := bus.MetricWindow{Metric: h.Metric, Start: h.WindowStart.Unix(), End: h.WindowEnd.Unix()}
	testbed.Must(p.core.Documents(bus.ResultsStream).Swap(p.t.Context(), bus.HistogramKey(h.Metric, window.Period()), bus.AnyRevision, testbed.Must(json.Marshal(h)), nil))
}

// proxy serves the page by TLS under a path prefix, over HTTP/1.1, and can stall or fail the API's requests.
type proxy struct {
	link           string
	stalled, fails atomic.Bool
}

func (p *pipeline) proxy() *proxy {
	proxy := new(proxy)
	forward := http.StripPrefix("/tools/hushgram", httputil.NewSingleHostReverseProxy(testbed.Must(url.Parse(p.URL(system.Page)))))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case proxy.stalled.Load():
			testbed.Eventually(p.t, "the server resumes", func() bool { return !proxy.stalled.Load() || r.Context().Err() != nil })
			forward.ServeHTTP(w, r)
		case proxy.fails.Load() && strings.HasSuffix(r.URL.Path, "/histogram"):
			http.Error(w, "no upstream", http.StatusBadGateway)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	p.t.Cleanup(server.Close)
	proxy.link = server.URL + "/tools/hushgram/#token=" + url.QueryEscape(p.analystToken)
	return proxy
}

func TestPageStaysTruthfulBehindAProxy(t *testing.T) {
	t.Parallel()
	p := start(t, activity)
	proxy := p.proxy()
	b := openBrowser(t, chromedp.Flag("ignore-certificate-errors", true))
	p.store(p.result("activity", 2, 2222, counted("walking", 2222, 50)))
	p.store(p.result("activity", 1, 1111, counted("walking", 1111, 50)))
	b.do(chromedp.Navigate(proxy.link + "&metric=activity"))
	b.awaitText("#figures", "1,111")

	b.run("the latest window moves on", func(b browser) {
		b.awaitText("#scope", "has ended")
		p.store(p.result("activity", 0, 5000, counted("walking", 5000, 50)))
		b.awaitText("#figures", "5,000")
		b.awaitText("#scope", p.day("activity", 0))
		b.await(`$("#period").selectedOptions[0].text == ` + literal("Latest: "+p.day("activity", 0)))
	})
	b.run("a paused server is noticed", func(b browser) {
		proxy.stalled.Store(true)
		defer proxy.stalled.Store(false)
		b.awaitText("#trouble", "Out of date")
		b.awaitText("#figures", "5,000")
		b.choose("#period", p.day("activity", 1))
		b.awaitText("#trouble", "previous view")
		b.awaitText("#scope", p.day("activity", 0))
		proxy.stalled.Store(false)
		b.awaitText("#figures", "1,111")
		b.await(`$("#trouble").hidden`)
	})
	b.run("a failed request leaves no figures under another window's name", func(b browser) {
		proxy.fails.Store(true)
		defer proxy.fails.Store(false)
		b.choose("#period", p.day("activity", 2))
		b.awaitText(".notice", "502")
		b.await(`!$("#figures")`)
		proxy.fails.Store(false)
		b.awaitText("#figures", "2,222")
		b.await(`$("#period").selectedOptions[0].text == ` + literal(p.day("activity", 2)))
	})
	b.run("more tabs than a browser has connections", func(b browser) {
		b.await(`(window.tabs = Array.from({ length: 6 }, () => open(` + literal(proxy.link+"&metric=activity") + `)), true)`)
		b.await(`tabs.every(tab => tab.document.querySelector("#figures").textContent.includes("5,000"))`)
		b.choose("#period", p.day("activity", 1))
		b.awaitText("#figures", "1,111")
	})
}

func TestPageShowsAwkwardResultsWhole(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("com.example.feature.", 6)
	names := []string{long + "alpha", long + "beta", "שלום (2)", "مرحبا 10"}
	sites := append(numbered("go-%04d.example", 9998), "go", "caf\u00e9")
	edges := make([]float64, 299)
	for i := range edges {
		edges[i] = float64(i)
	}
	b, p := openBrowser(t), start(t, activity,
		config.Metric{Name: "names", Values: names, Epsilon: 2}, config.Metric{Name: "sites", Values: sites, Epsilon: 2},
		config.Metric{Name: "sizes", Buckets: &config.Buckets{Edges: edges}, Epsilon: 2})
	storeEvenly := func(metric string, values []string) {
		h := p.result(metric, 0, int64(1000*len(values)))
		for i, value := range values {
			h.Values = append(h.Values, counted(value, 1000-float64(i)/20, 100))
		}
		p.store(h)
	}
	storeEvenly("names", names)
	storeEvenly("sites", sites)
	storeEvenly("sizes", p.versions["sizes"].Labels())
	newer := counted("sleeping", 400, 20)
	newer.OutOf = 1000
	p.store(p.result("activity", 0, 4000, counted("walking", 4000, 40), newer))
	p.store(p.result("activity", 1, 123_456_789, counted("walking", 123_444_444, 3000), counted("running", 12_345, 3000)))
	b.do(chromedp.Navigate(p.PageLink()))
	b.awaitView()

	b.run("shares with different bases name them", func(b browser) {
		b.visit("metric=activity")
		b.awaitText("#values tbody tr:nth-child(1) .base", "of all 4,000 reports")
		b.awaitText("#values tbody tr:nth-child(2) .base", "of 1,000 reports")
	})
	b.run("digits suit the interval", func(b browser) {
		b.choose("#period", p.day("activity", 1))
		for _, text := range []string{"123,444,444", "99.9900%", "99.9876% to 99.9924%", "0.0100%"} {
			b.awaitText("#values td", text)
		}
	})
	b.run("an exact match comes first", func(b browser) {
		for typed, first := range map[string]string{"go": "go", " GO ": "go", "cafe\u0301": "caf\u00e9"} {
			b.visit("metric=sites")
			b.awaitText("#shown", "The 20 largest of 10,000")
			b.do(chromedp.Focus(chromedp.CSS("#search")))
			testbed.Must(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: typed}))
			b.await(`$("#values tbody th").textContent == ` + literal(first) + ` && document.activeElement.value == ` + literal(typed))
		}
	})
	b.run("every bucket is shown, in order", func(b browser) {
		b.visit("metric=sizes")
		b.await(`JSON.stringify($$("#values tbody th").map(th => th.textContent)) == JSON.stringify(` + string(testbed.Must(json.Marshal(p.versions["sizes"].Labels()))) + `)`)
	})
	b.run("long and right-to-left values are readable on a phone", func(b browser) {
		b.visit("metric=names")
		b.do(chromedp.EmulateViewport(390, 844))
		b.await(`$$("#values tbody th").length == 4 && $$("#values tbody tr").every(({ cells: [label, , share] }) =>
			label.querySelector("bdi") && label.clientWidth > innerWidth / 2 &&
			label.scrollWidth <= label.clientWidth && label.getBoundingClientRect().right <= share.getBoundingClientRect().left)`)
		b.inspect("awkward")
	})
}
