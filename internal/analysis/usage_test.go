package analysis

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/calendar"
	"github.com/hushgram/hushgram/internal/usage"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Thirty devices join each day. Each runs on half of its days, and leaves after 40 days on average.
func TestAYearOfAChangingFleetGivesItsTrueActivesAndRetention(t *testing.T) {
	rng := &privacy.Rand{Rand: rand.New(rand.NewPCG(2027, 16))}
	versions := map[string]*config.Version{}
	for _, m := range usage.Metrics() {
		versions[m.Name] = must(config.Compile(m))
	}
	type key struct {
		metric string
		start  time.Time
	}
	parts, truth := map[key]*Part{}, map[key]map[string]float64{}
	for device := range 365 * 30 {
		joined, lifetime := device/30, int(40*rng.ExpFloat64())
		memos, last := make([]privacy.Memo, len(usage.Periodics)), map[string]time.Time{}
		for day := joined; day <= joined+lifetime && day < 365; day++ {
			if day > joined && rng.IntN(2) == 0 {
				continue
			}
			now := newYear.AddDate(0, 0, day)
			for i, metric := range usage.Periodics {
				v := versions[metric.Name]
				at := key{v.Name, v.Start(v.WindowAt(now))}
				if last[v.Name].Equal(at.start) {
					continue
				}
				if last[v.Name] = at.start; parts[at] == nil {
					parts[at], truth[at] = &Part{Version: v, Counters: make([]int64, v.Counters())}, map[string]float64{}
				}
				text := metric.Value(newYear.AddDate(0, 0, joined), now)
				payload := must(v.Mechanism.Randomize(rng, must(v.Item(config.Value{Text: text})), &memos[i]))
				for _, cell := range must(v.Increments(nil, payload)) {
					parts[at].Counters[cell]++
				}
				parts[at].Reports++
				truth[at][text]++
			}
		}
	}
	u := must(UsageOf(func(metric string) (all []*histogram.Histogram, _ error) {
		v := versions[metric]
		for w := v.WindowAt(newYear); v.Start(w).Year() < 2028; w++ {
			if part := parts[key{metric, v.Start(w)}]; part != nil {
				tally := Tally{Metric: metric, Start: v.Start(w), End: v.End(w), Final: true, Parts: []Part{*part}}
				all = append(all, must(Estimate([]Tally{tally}, histogram.Options{})))
			}
		}
		return all, nil
	}))

	// The generator is seeded. Correlated noise makes the misses come in runs, so the bound on them is loose.
	var checked, missed float64
	expect := func(f Figure, want float64) {
		checked++
		if want < f.Low || want > f.High {
			missed++
		}
		if math.Abs(want-f.Estimate) > (f.High-f.Low)*sigmas/privacy.Z95 {
			t.Errorf("%+v is far from the true %g", f, want)
		}
	}
	for metric, periods := range map[string][]ActiveDevices{usage.Daily: u.Daily, usage.Weekly: u.Weekly, usage.Monthly: u.Monthly} {
		for _, p := range periods {
			counts := truth[key{metric, p.Start}]
			if float64(p.Active) != counts[usage.New]+counts[usage.Returning] {
				t.Errorf("%s from %v has %d active devices, not %v", metric, p.Start, p.Active, counts)
			}
			expect(p.New, counts[usage.New])
		}
	}
	var widths float64
	for _, cohort := range u.Cohorts {
		name := usage.Cohort(calendar.Number(calendar.Week, cohort.Start))
		size := truth[key{usage.Retention, cohort.Start}][name]
		expect(cohort.Size, size)
		for _, r := range cohort.Retained {
			expect(r.Share, truth[key{usage.Retention, r.Start}][name]/size)
			widths += r.Share.High - r.Share.Low
		}
	}
	t.Logf("%g of %g intervals missed", missed, checked)
	if len(u.Daily) < 350 || len(u.Monthly) != 12 || len(u.Cohorts) < 52 || len(u.Cohorts[0].Retained) != usage.Weeks-1 || missed > 0.06*checked || widths > 0.3*52*12 {
		t.Errorf("%d days, %d months and %d cohorts; %g of %g intervals missed, and those of retention add up to %g", len(u.Daily), len(u.Monthly), len(u.Cohorts), missed, checked, widths)
	}
}

// On an app's first day every device is new, so noise often puts the unbiased count above the fleet.
func TestNewDevicesNeverOutnumberActiveOnes(t *testing.T) {
	day := &histogram.Histogram{Reports: 100, Values: []histogram.Value{{Value: usage.New, Unbiased: 106, Low: 97, High: 100}}}
	if got, want := activeDevices([]*histogram.Histogram{day})[0].New, (Figure{100, 97, 100}); got != want {
		t.Errorf("got %+v new devices, want %+v", got, want)
	}
}
