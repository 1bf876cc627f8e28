package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// rareCase is an enum or a string over ranges of windows, with some values to ask about.
type rareCase struct {
	metric    config.Metric
	a, b      fleet
	asked     []string
	sides     int // privateArms, publicArms or sameDevicesLater
	reportsOn attendance
	// sampled draws the devices from the fleets, which then stand for two populations.
	sampled bool
}

// texts lists the value of each device.
func (f fleet) texts() (texts []string) {
	for _, text := range slices.Sorted(maps.Keys(f)) {
		texts = append(texts, slices.Repeat([]string{text}, f[text])...)
	}
	return texts
}

// play returns each side's windows, and the values behind its reports. Two ranges have the same devices.
func (c rareCase) play(rng *privacy.Rand, v *config.Version) (tallies [2][]Tally, sent [2]fleet) {
	var memos []privacy.Memo
	var seed uint64
	for side, f := range []fleet{c.a, c.b} {
		texts, suffix := f.texts(), ""
		if side == 0 || c.sides == sameDevicesLater {
			for day := range rangeDays {
				tallies[side] = append(tallies[side], window(side*rangeDays+day, Part{Version: v, Counters: make([]int64, v.Counters())}))
			}
		} else {
			tallies[side] = tallies[0]
		}
		if side == 0 || c.sides != sameDevicesLater {
			memos, seed = make([]privacy.Memo, max(len(texts), len(c.b.texts()))), rng.Uint64()
		}
		if c.sides != sameDevicesLater {
			suffix = ";arm=" + []string{"a", "b"}[side]
		}
		sent[side] = fleet{}
		draws := rand.New(rand.NewPCG(seed, 0))
		for device, text := range texts {
			luck, place := draws.Float64(), draws.Float64()
			if c.sampled {
				text = texts[int(place*float64(len(texts)))]
			}
			value := must(v.Parse(text + suffix))
			for day, t := range tallies[side] {
				if c.reportsOn(luck, day) {
					t.Parts[0].addReport(rng, value, &memos[device])
					sent[side][text]++
				}
			}
		}
	}
	return tallies, sent
}

// covered says of each interval whether it holds the truth.
func (c rareCase) covered(tallies [2][]Tally, sent [2]fleet) map[string]bool {
	covers := map[string]bool{}
	note := func(name string, low, high, truth float64) { covers[name] = low <= truth && truth <= high }
	share := func(f fleet, value string) float64 { return float64(f[value]) / float64(len(f.texts())) }
	var q histogram.Question
	if c.sides != sameDevicesLater {
		q.A, q.B = arm("a"), arm("b")
	}
	truth := [2]fleet{c.a, c.b}
	if !c.sampled {
		q.NoiseOnly, truth = true, sent
		h := must(Estimate(tallies[0], histogram.Options{}))
		values := h.Values
		if i := slices.IndexFunc(h.Groups, func(g histogram.Group) bool { return maps.Equal(g.Dimensions, q.A) }); i >= 0 {
			values = h.Groups[i].Values
		}
		for _, v := range values {
			if slices.Contains(c.asked, v.Value) {
				note("count of "+v.Value, v.Low, v.High, float64(sent[0][v.Value]))
				note("share of "+v.Value, v.Share.Low, v.Share.High, share(sent[0], v.Value))
			}
		}
	}
	for _, value := range c.asked {
		q.Values = []string{value}
		got, a, b := must(Compare(tallies[0], tallies[1], q)), share(truth[0], value), share(truth[1], value)
		note("side A of "+value, got.A.Low, got.A.High, a)
		note("side B of "+value, got.B.Low, got.B.High, b)
		note("difference of "+value, got.Difference.Low, got.Difference.High, b-a)
		if got.Ratio != nil {
			note("ratio of "+value, got.Ratio.Low, got.Ratio.High, b/a)
		}
	}
	return covers
}

func (c rareCase) check(t *testing.T, trials int) {
	c.metric.MinBatch = 1
	if c.sides != sameDevicesLater {
		c.metric.Dimensions = []config.Dimension{{Name: "arm", Values: []string{"a", "b"}, Public: c.sides == publicArms}}
	}
	v := compile(c.metric)
	checkIntervals(t, v, trials, func(rng *privacy.Rand) map[string]bool { return c.covered(c.play(rng, v)) })
}

// rareCases names each case by its data, ε, noise, attendance, sides and subject.
func rareCases(data map[string]rareCase) map[string]rareCase {
	cases := map[string]rareCase{}
	for name, c := range data {
		for _, epsilon := range []float64{1, 4, 8, 12} {
			for noise, memoize := range map[string]bool{"fresh": false, "memoized": true} {
				for who, reportsOn := range map[string]attendance{"same": everyDay, "changing": joinAndLeave, "growing": growing} {
					for between, sides := range map[string]int{"public": publicArms, "private": privateArms, "ranges": sameDevicesLater} {
						for about, sampled := range map[string]bool{"devices": false, "population": true} {
							c.metric.Epsilon, c.metric.Memoize, c.reportsOn, c.sides, c.sampled = epsilon, &memoize, reportsOn, sides, sampled
							if c.metric.Type != config.TypeString || sides == sameDevicesLater {
								cases[fmt.Sprintf("%s,%g,%s,%s,%s,%s", name, epsilon, noise, who, between, about)] = c
							}
						}
					}
				}
			}
		}
	}
	return cases
}

// checkRareCases runs the cases that have quick trials, or all if -range-trials is set.
func checkRareCases(t *testing.T, data map[string]rareCase, quickTrials map[string]int) {
	cases := rareCases(data)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		if trials := cmp.Or(*rangeTrials, quickTrials[name]); trials > 0 {
			t.Run(name, func(t *testing.T) { cases[name].check(t, trials) })
		}
	}
}

func TestRangesOfEnumsAndStringsCover(t *testing.T) {
	a, b, asked := fleet{"0": 2, "1": 38, "2": 20}, fleet{"0": 5, "1": 55}, []string{"0", "2"}
	// With one candidate, no other count shows what variance a holder adds.
	lone := config.Metric{Type: config.TypeString, Candidates: numbered(1)}
	checkRareCases(t, map[string]rareCase{
		"enum3":           {metric: config.Metric{Values: numbered(3)}, a: a, b: b, asked: asked},
		"enum300":         {metric: config.Metric{Values: numbered(300)}, a: a, b: b, asked: asked},
		"string,listed":   {metric: config.Metric{Type: config.TypeString, Candidates: numbered(3)}, a: a, b: b, asked: asked},
		"string,unseen":   {metric: lone, a: fleet{"0": 3, "x": 17}, b: fleet{"0": 4, "x": 16}, asked: asked[:1]},
		"string,unlisted": {metric: lone, a: fleet{"0": 40, "x": 160}, b: fleet{"0": 80, "x": 120}, asked: asked[:1]},
	}, map[string]int{
		// A trial of strings takes too long to be among these.
		"enum3,12,memoized,growing,private,devices":  150,
		"enum3,4,memoized,growing,ranges,population": 150,
	})
}

func TestRangesOfEnumsAndStringsCoverOnRealData(t *testing.T) {
	hours, rng := workingHours(t), rand.New(rand.NewPCG(1, 2))
	a, b, asked := fleet{}, fleet{}, []string{"40", "50", "25", "99"}
	for range 300 {
		a[hours[rng.IntN(len(hours))]]++
		b[hours[rng.IntN(len(hours))]]++
	}
	checkRareCases(t, map[string]rareCase{
		"enum":   {metric: config.Metric{Values: numbered(100)}, a: a, b: b, asked: asked},
		"string": {metric: config.Metric{Type: config.TypeString, Candidates: asked}, a: a, b: b, asked: asked},
	}, map[string]int{"enum,8,memoized,growing,ranges,population": 60})
}
