package analysis

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var (
	rangeTrials = flag.Int("range-trials", 0, "run every case of ranges, with this many trials; with -v, the test prints the coverage")
	rangeSeed   = flag.Uint64("range-seed", 1, "the seed of the trials of ranges")
)

const rangeDays = 8

// attendance says whether a device reports on a day. Its luck is a lasting random number from 0 to 1.
type attendance func(luck float64, day int) bool

func everyDay(float64, int) bool { return true }

// joinAndLeave gives each device four days in a row, some of which may be outside the range.
func joinAndLeave(luck float64, day int) bool {
	first := int(luck*(rangeDays+3)) - 3
	return first <= day && day < first+4
}

// growing makes the last window eight times as large as the first.
func growing(luck float64, day int) bool { return luck*rangeDays < float64(day+1) }

// rangeCase is a mean or a set with a public dimension, whose windows are added up.
type rangeCase struct {
	metric    config.Metric
	a, b      fleet
	reportsOn attendance
}

// play returns the windows of new devices, and the values behind the reports of each arm and of all ("").
func (c rangeCase) play(rng *privacy.Rand, v *config.Version) ([]Tally, map[string]fleet) {
	tallies, sent := make([]Tally, rangeDays), map[string]fleet{"": {}, "a": {}, "b": {}}
	for day := range tallies {
		tallies[day] = window(day, Part{Version: v, Counters: make([]int64, v.Counters())})
	}
	for i, f := range []fleet{c.a, c.b} {
		name := []string{"a", "b"}[i]
		for _, text := range slices.Sorted(maps.Keys(f)) {
			value := must(v.Parse(text + ";arm=" + name))
			for range f[text] {
				luck, memo, reports := rng.Float64(), new(privacy.Memo), 0
				for day := range tallies {
					if c.reportsOn(luck, day) {
						tallies[day].Parts[0].addReport(rng, value, memo)
						reports++
					}
				}
				sent[name][text] += reports
				sent[""][text] += reports
			}
		}
	}
	return tallies, sent
}

// covered says of each interval in a range whether it holds the truth.
func (c rangeCase) covered(tallies []Tally, sent map[string]fleet) map[string]bool {
	covers := map[string]bool{}
	note := func(name string, low, high, truth float64) { covers[name] = low <= truth && truth <= high }
	read := func(name string, f fleet, reports float64, values []histogram.Value, summary *histogram.Summary) {
		if summary != nil {
			note(name+"mean", summary.Mean.Low, summary.Mean.High, f.truth(histogram.Question{}))
		}
		for _, v := range values {
			share := f.truth(histogram.Question{Values: []string{v.Value}})
			note(name+"share of "+v.Value, v.Share.Low, v.Share.High, share)
			note(name+"count of "+v.Value, v.Low, v.High, math.Round(share*reports))
		}
	}
	h := must(Estimate(tallies, histogram.Options{}))
	read("overall ", sent[""], float64(h.Reports), h.Values, h.Summary)
	for _, g := range h.Groups {
		read(g.Dimensions["arm"]+"'s ", sent[g.Dimensions["arm"]], g.Total.Estimate, g.Values, g.Summary)
	}
	q := histogram.Question{A: arm("a"), B: arm("b"), NoiseOnly: true, Values: c.metric.Values[:min(1, len(c.metric.Values))]}
	got := must(Compare(tallies, tallies, q))
	if difference := sent["b"].truth(q) - sent["a"].truth(q); math.IsNaN(difference) {
		covers["difference"] = got.Verdict == histogram.Unclear
	} else {
		note("difference", got.Difference.Low, got.Difference.High, difference)
	}
	return covers
}

func (c rangeCase) check(t *testing.T, trials int) {
	c.metric.MinBatch = 1
	c.metric.Dimensions = []config.Dimension{{Name: "arm", Values: []string{"a", "b"}, Public: true}}
	v := compile(c.metric)
	checkIntervals(t, v, trials, func(rng *privacy.Rand) map[string]bool { return c.covered(c.play(rng, v)) })
}

// checkIntervals runs seeded trials, each of which says whether its intervals held the truth.
func checkIntervals(t *testing.T, v *config.Version, trials int, trial func(*privacy.Rand) map[string]bool) {
	rng, misses := &privacy.Rand{Rand: rand.New(rand.NewPCG(*rangeSeed, 2))}, map[string]int{}
	for range trials {
		for name, covers := range trial(rng) {
			if !covers {
				misses[name]++
			}
		}
	}
	worst := "any"
	for _, name := range slices.Sorted(maps.Keys(misses)) {
		if misses[name] > misses[worst] {
			worst = name
		}
		if misses[name] > mostByChance(trials, 0.06) {
			t.Errorf("the interval of %s missed %d of %d times", name, misses[name], trials)
		}
	}
	t.Logf("%s: the worst interval (%s) covered %d of %d times", v.MechanismName(), worst, trials-misses[worst], trials)
}

// rangeCases names each case by its metric, data, ε, noise and attendance.
func rangeCases() map[string]rangeCase {
	mean := config.Metric{Type: config.TypeMean, Max: 100}
	set := func(flags, most int) config.Metric {
		return config.Metric{Type: config.TypeSet, Values: numbered(flags), MaxFlags: most}
	}
	hours := fleet{"10": 8, "20": 12, "35": 15, "40": 70, "45": 12, "50": 20, "60": 10, "99": 3}
	data := map[string]rangeCase{
		"mean,ordinary":   {metric: mean, a: hours, b: fleet{"10": 35, "90": 15}},
		"mean,ends":       {metric: mean, a: fleet{"100": 100}, b: fleet{"0": 30}},
		"mean,tail,empty": {metric: mean, a: fleet{"2": 98, "100": 2}},
		"set2of3,empty":   {metric: set(3, 2), a: fleet{"0": 2, "1": 98}},
	}
	// With little noise, the reports of so few holders often all leave the flag out.
	data["set2of40,unseen"] = rangeCase{metric: set(40, 2), a: fleet{"0": 2, "": 18}, b: fleet{"": 10}}
	// These sizes lead to different mechanisms.
	for _, m := range []config.Metric{set(3, 3), set(12, 2), set(8, 8), set(5, 1)} {
		name, common := fmt.Sprintf("set%dof%d", m.MaxFlags, len(m.Values)), strings.Join(m.Values[:min(2, m.MaxFlags)], ",")
		data[name+",ordinary"] = rangeCase{metric: m, a: fleet{common: 60, "2": 50, "1": 30, "": 10}, b: fleet{"0": 30, "1": 20}}
		data[name+",rare,edge"] = rangeCase{metric: m, a: fleet{"0": 2, "1": 1, "": 147}, b: fleet{common: 50}}
	}
	cases := map[string]rangeCase{}
	for name, c := range data {
		for _, epsilon := range []float64{1, 4, 8, 12} {
			for noise, memoize := range map[string]bool{"fresh": false, "memoized": true} {
				for who, reportsOn := range map[string]attendance{"same": everyDay, "changing": joinAndLeave, "growing": growing} {
					c.metric.Epsilon, c.metric.Memoize, c.reportsOn = epsilon, &memoize, reportsOn
					cases[fmt.Sprintf("%s,%g,%s,%s", name, epsilon, noise, who)] = c
				}
			}
		}
	}
	return cases
}

func TestRangesOfMeansAndSetsCoverInPublicGroups(t *testing.T) {
	quickTrials := map[string]int{
		"mean,ordinary,4,memoized,same":       90,
		"mean,tail,empty,1,fresh,changing":    60,
		"set2of3,empty,1,fresh,changing":      60,
		"set2of40,unseen,12,memoized,growing": 200,
	}
	cases := rangeCases()
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		if trials := cmp.Or(*rangeTrials, quickTrials[name]); trials > 0 {
			t.Run(name, func(t *testing.T) { cases[name].check(t, trials) })
		}
	}
}
