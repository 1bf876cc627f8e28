package web

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/calendar"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/producers/fleet"
)

// startApp plays four days of an app through the pipeline, and stores a longer history of the ready-made metrics.
func startApp(t *testing.T) *pipeline {
	systems := config.Dimension{Name: "os", Values: []string{"android", "ios"}}
	p := start(t, append(usage.Metrics(), activity,
		config.Metric{
			Name: "startup_ms", Description: "Time from launch to the first frame", Epsilon: 6, Late: activity.Late, Memoize: new(false),
			Buckets: &config.Buckets{Edges: []float64{100, 200, 300, 400, 600, 800, 1200}}, Dimensions: []config.Dimension{systems},
		},
		config.Metric{
			Name: "sync_failed", Description: "Whether a sync failed today", Type: config.TypeBoolean, Epsilon: 6, Late: activity.Late, Memoize: new(false),
			Dimensions: []config.Dimension{systems, {Name: "version", Values: []string{"1.4", "1.5"}}},
		},
		config.Metric{
			Name: "battery", Type: config.TypeMean, Max: 100, Epsilon: 4, Late: activity.Late, Memoize: new(false), Dimensions: []config.Dimension{systems},
		},
		config.Metric{Name: "theme", Values: []string{"light", "dark"}, Epsilon: 1, Release: config.ReleaseFinal})...)
	for back := range config.Window(4) {
		p.play("activity", back, holding("walking", 900-150*int64(back)), holding("running", 200+120*int64(back)), holding("sleeping", 400))
	}
	var launches, syncs []fleet.Group
	for system, factor := range map[string]float64{"android": 150, "ios": 110} {
		for i, count := range []int64{60, 180, 140, 80, 30, 10} {
			launches = append(launches, fleet.Group{Value: config.Value{Number: factor * float64(i+1), Dimensions: map[string]string{"os": system}}, Count: count})
		}
		for version, failures := range map[string]int64{"1.4": 20, "1.5": 100} {
			group := map[string]string{"os": system, "version": version}
			syncs = append(syncs, fleet.Group{Value: config.Value{Text: "true", Dimensions: group}, Count: failures},
				fleet.Group{Value: config.Value{Text: "false", Dimensions: group}, Count: 250 - failures})
		}
	}
	for _, back := range []config.Window{1, 0} {
		p.play("startup_ms", back, launches...)
		p.play("sync_failed", back, syncs...)
		p.play("battery", back, fleet.Group{Value: config.Value{Number: 60, Dimensions: map[string]string{"os": "ios"}}, Count: 500})
		p.finish("battery", back)
		p.finish("startup_ms", back)
		p.finish("sync_failed", back)
	}
	for _, back := range []config.Window{3, 2, 1} {
		p.finish("activity", back)
	}
	p.play("theme", 0, holding("dark", 7))
	p.finish("theme", 0)

	for back := range config.Window(28) {
		active := 12_000 - 90*float64(back) + math.Round(700*math.Sin(float64(back)))
		p.store(p.result(usage.Daily, back, int64(active), counted(usage.Returning, active-1500, 200), counted(usage.New, 1500, 200)))
		p.store(p.result(usage.Crashed, back, 12_000, counted("false", 11_640+math.Round(90*math.Sin(float64(back))), 80), counted("true", 360, 80)))
	}
	p.store(p.result(usage.Weekly, 0, 31_200, counted(usage.New, 9000, 300)))
	p.store(p.result(usage.Monthly, 0, 58_900, counted(usage.New, 30_000, 400)))
	for back := range config.Window(5) {
		h := p.result(usage.Retention, back, 30_000)
		for age := range 5 - int64(back) {
			h.Values = append(h.Values, counted(usage.Cohort(calendar.Number(calendar.Week, h.WindowStart)-age), 9000/float64(age+1), 120))
		}
		p.store(h)
	}
	return p
}

// mainViews gives each view's address, and text that it must show.
var mainViews = []struct{ Name, Address, Selector, Text string }{
	{"overview", "days=30", "#retention", "50.0%"},
	{"values", "metric=activity", "#trend .legend", "walking"},
	{"number", "metric=startup_ms", "#statistics .legend", "Median"},
	{"groups", "metric=sync_failed&last=2", "#groups", "os android, version 1.5"},
	{"comparison", "metric=sync_failed&view=compare&between=version", "#verdict", "B is higher than A"},
	{"audit", "view=audit", "#parties", "Analysts"},
}

func TestViews(t *testing.T) {
	t.Parallel()
	b, p := openBrowser(t), startApp(t)
	b.do(chromedp.Navigate(p.PageLink()))
	b.awaitView()

	b.run("overview", func(b browser) {
		for _, text := range []string{"12,000", "31,200", "58,900", "97.0%"} {
			b.awaitText("#figures", text)
		}
		b.awaitText("#metrics", "Too few reports")
		b.awaitText("#metrics", "enum, memoized")
	})
	b.run("a range is the sum of its windows, through Back and a reload", func(b browser) {
		b.visit("metric=sync_failed")
		b.awaitText("#figures", "1,000")
		b.choose("#period", "A range")
		b.awaitText("#from-menu", "From")
		b.choose("#from", p.day("sync_failed", 1))
		b.awaitText("#figures", "2,000")
		b.do(chromedp.Reload())
		b.awaitText("#figures", "2,000")
		b.await(`(history.back(), true)`)
		b.awaitText("#figures", "1,000")
	})
	b.run("groups roll up", func(b browser) {
		b.visit("metric=sync_failed")
		b.follow("#dimensions a", "os")
		b.awaitText("#groups-title", "Share of true by version")
		b.follow("#groups tbody a", "version 1.5")
		b.awaitText("#figures", "for version 1.5")
		// The rate is 40%, and its standard error is about 1 point.
		b.await(`Math.abs(parseFloat($("#figures .figure").textContent) - 40) < 8`)
	})
	b.run("values add up", func(b browser) {
		b.visit("metric=activity&line0=walking&line1=running")
		b.follow("#add", "Add up")
		b.awaitText("#values", "Marked values together")
		b.awaitText("#notes", "reuse their noise")
	})
	b.run("a mean has a trend and groups, and no values", func(b browser) {
		b.visit("metric=battery")
		b.awaitText("#statistics-title", "Mean over time")
		b.awaitText("#groups-title", "Mean by os")
		b.await(`!$("#values") && !$(".notice") && $$("#statistics .dot").length == 2`)
	})
	b.run("periods are compared", func(b browser) {
		b.visit("metric=startup_ms&view=compare")
		b.choose("#between", "Two periods")
		b.awaitText("#verdict", "A: "+p.day("startup_ms", 1))
		b.awaitText("#verdict", "B: "+p.day("startup_ms", 0))
		b.awaitText("#figures", "B minus A")
		b.awaitText("#notes", "one look")
		b.choose("#ongoing", "Ongoing")
		b.await(`!$("#notes").textContent.includes("one look")`)
	})
	b.run("a group's statistics name the group", func(b browser) {
		b.visit("metric=startup_ms")
		b.follow("#groups tbody a", "android")
		b.await(`$$("#figures > div").slice(0, 5).every(tile => tile.textContent.includes("for os android"))`)
		b.awaitText("#statistics-title", "for os android")
		b.awaitText("#values-title", "for os android")
	})
	b.run("the trend follows the window, and values keep their colours", func(b browser) {
		b.visit("metric=activity&line0=walking&line1=running&line2=sleeping")
		b.choose("#period", p.day("activity", 2))
		b.await(`$$("#trend tbody tr").length == 2`)
		b.awaitText("#trend .dates :last-child", p.day("activity", 2))
		b.follow("#values a", "walking")
		b.await(`$$("#trend .legend li").length == 2`)
		b.awaitText("#trend .legend .colour-1", "running")
		b.awaitText("#trend .legend .colour-2", "sleeping")
		b.follow("#values a", "walking")
		b.awaitText("#trend .legend .colour-0", "walking")
	})
	b.run("what does not exist is named", func(b browser) {
		for address, text := range map[string]string{
			"metric=nothing": "no metric named “nothing”", "metric=a/../b": "no metric named", "metric=activity&window=1-2": `no window "1-2"`,
			"metric=startup_ms&group=os%3Dbeos": "os=beos", "metric=activity&from=soon": "soon", "metric=theme": "Too few reports",
		} {
			b.visit(address)
			b.awaitText(".notice", text)
			b.await(`!$("#figures")`)
		}
	})
	b.run("each main view is accessible and fits", func(b browser) {
		for _, view := range mainViews {
			b.visit(view.Address)
			b.awaitText(view.Selector, view.Text)
			b.await(`!$(".notice")`)
			b.inspect(view.Name)
		}
	})
	t.Run("Firefox", func(t *testing.T) {
		run(t, testbed.Must(json.Marshal(mainViews)), testbed.Program(t, "node"), "testdata/firefox.cjs",
			nodeModule(t, "puppeteer-core"), testbed.Program(t, "firefox-esr"), p.PageLink())
	})
}

// day names a daily window as the page does.
func (p *pipeline) day(metric string, back config.Window) string {
	return p.versions[metric].Start(p.window(metric) - back).In(time.UTC).Format("Jan 2, 2006")
}
