package dashboard_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams"
)

func TestEveryReaderFindsTheLatestWindowAfterItsLengthIsEdited(t *testing.T) {
	const day, week = 1, 7
	// stored is a window from a first day. Its reports tell it from the others, and none makes it too small.
	type stored struct {
		first, days, reports int64
		final                bool
	}
	cases := map[string]struct {
		before, after int64
		windows       []stored
		latest, final int64
	}{
		"empty_old_day":    {day, week, []stored{{7, week, 100, true}, {9, day, 0, true}}, 100, 100},
		"full_old_day":     {day, week, []stored{{7, week, 100, false}, {8, day, 200, true}, {9, day, 300, false}}, 100, 200},
		"later_empty_day":  {day, week, []stored{{7, week, 100, true}, {14, week, 200, false}, {15, day, 0, true}}, 200, 100},
		"edit_not_adopted": {day, week, []stored{{7, week, 100, true}, {14, day, 200, true}}, 200, 200},
		"old_week":         {week, day, []stored{{7, week, 100, false}, {8, day, 200, true}, {9, day, 300, false}}, 300, 200},
		"same_start":       {week, day, []stored{{7, day, 200, true}, {7, week, 100, true}}, 200, 200},
		"empty_new_day":    {week, day, []stored{{7, week, 100, true}, {9, day, 0, true}}, 100, 100},
		"reports_stopped":  {day, week, []stored{{6, day, 100, true}, {7, week, 0, true}}, 0, 0},
	}
	var metrics []config.Metric
	for name, c := range cases {
		for _, days := range []int64{c.before, c.after} {
			metrics = append(metrics, config.Metric{Name: name, Values: []string{"x"}, Epsilon: 1, Window: time.Duration(days) * 24 * time.Hour})
		}
	}
	r := newRigOf(t, metrics...)
	client := streams.NewClient(r.core)

	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r, path := r, "/api/v1/metrics/"+name
			r.t = t
			// These two follow from the start, so they choose as the updates arrive.
			subscription := testbed.Must(client.Subscribe(t.Context(), name))
			defer subscription.Stop()
			var feed *bufio.Scanner
			reportsOf := map[string]int64{}
			for _, w := range c.windows {
				h := result(name, w.first, w.reports, "x")
				h.WindowEnd, h.Final, h.TooSmall = h.WindowStart.AddDate(0, 0, int(w.days)), w.final, w.reports == 0
				reportsOf[fmt.Sprintf("%d-%d", h.WindowStart.Unix(), h.WindowEnd.Unix())] = w.reports
				r.publish(h)
				if feed == nil {
					feed = bufio.NewScanner(r.open(path+"/events", token, http.StatusOK))
				}
				nextEvent(t, feed)
				testbed.Must(subscription.Next(t.Context()))
			}
			late := testbed.Must(client.Subscribe(t.Context(), name))
			defer late.Stop()
			got := map[string]int64{
				"histogram":         r.histogram(path + "/histogram").Reports,
				"first event":       nextEvent(t, bufio.NewScanner(r.open(path+"/events", token, http.StatusOK))).Reports,
				"new subscription":  testbed.Must(late.Next(t.Context())).Reports,
				"last window":       reportsOf[testbed.Must(client.Last(t.Context(), testbed.Must(client.Windows(t.Context(), name, time.Time{}, time.Time{})), 1))[0].Period()],
				"open subscription": reportsOf[subscription.Latest().Period()],
			}
			var windows []struct {
				ID     string
				Latest bool
			}
			testbed.Check(t, json.Unmarshal([]byte(r.text(path+"/windows")), &windows))
			for _, w := range windows {
				if w.Latest {
					got["list of windows"] += reportsOf[w.ID]
				}
			}
			var listed []struct {
				Name   string
				Latest struct{ Reports int64 }
			}
			testbed.Check(t, json.Unmarshal([]byte(r.text("/api/v1/metrics")), &listed))
			for _, metric := range listed {
				if metric.Name == name {
					got["list of metrics"] = metric.Latest.Reports
				}
			}
			for _, reader := range []string{"histogram", "first event", "new subscription", "open subscription", "last window", "list of windows", "list of metrics"} {
				if got[reader] != c.latest {
					t.Errorf("the %s gives the window with %d reports, want %d", reader, got[reader], c.latest)
				}
			}
			series := r.text("/metrics")
			for label, reports := range map[string]int64{"latest": c.latest, "final": c.final} {
				want := fmt.Sprintf("hushgram_result_reports{metric=%q,window=%q} %d\n", name, label, reports)
				if reports == 0 {
					want = fmt.Sprintf("hushgram_result_too_small{metric=%q,window=%q} 1\n", name, label)
				}
				if !strings.Contains(series, want) {
					t.Errorf("the series lack %s", want)
				}
			}
		})
	}
}
