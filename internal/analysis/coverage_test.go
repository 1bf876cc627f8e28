package analysis

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var coverageTrials = flag.Int("coverage-trials", 120, "trials of each comparison; with -v, the test prints the coverage")

// mostByChance is the number of events that trials with this chance pass less than once in a billion, by Chernoff's bound.
func mostByChance(trials int, chance float64) int {
	n, most := float64(trials), math.Ceil(float64(trials)*chance)
	for most < n-1 && most*math.Log(most/(n*chance))+(n-most)*math.Log((n-most)/(n-n*chance)) < math.Log(1e9) {
		most++
	}
	return int(most)
}

// sample draws as many devices as there are, with replacement.
func (d *devices) sample() *devices {
	drawn := &devices{version: d.version, memos: make([]privacy.Memo, len(d.values))}
	for range d.values {
		drawn.values = append(drawn.values, d.values[rand.IntN(len(d.values))])
	}
	return drawn
}

// renewed has the same devices, without their memos.
func (d *devices) renewed() *devices {
	return &devices{version: d.version, values: d.values, memos: make([]privacy.Memo, len(d.values))}
}

func (d *devices) days(first, n int) (tallies []Tally) {
	for day := range n {
		tallies = append(tallies, window(first+day, d.report()))
	}
	return tallies
}

func arm(name string) map[string]string { return map[string]string{"arm": name} }

// inArms puts one fleet in arm a and the other in arm b.
func inArms(a, b fleet) fleet {
	both := fleet{}
	for name, f := range map[string]fleet{"a": a, "b": b} {
		for value, n := range f {
			both[value+";arm="+name] = n
		}
	}
	return both
}

// truth is the figure that a question asks for, in a fleet without dimensions.
func (f fleet) truth(q histogram.Question) float64 {
	var numbers []float64
	for text, n := range f {
		x, _ := strconv.ParseFloat(text, 64)
		if q.Values != nil {
			x = 0
			if slices.ContainsFunc(strings.Split(text, ","), func(value string) bool { return slices.Contains(q.Values, value) }) {
				x = 1
			}
		}
		numbers = append(numbers, slices.Repeat([]float64{x}, n)...)
	}
	if percent, err := strconv.ParseFloat(strings.TrimPrefix(q.Statistic, "p"), 64); err == nil {
		slices.Sort(numbers)
		return numbers[int(math.Ceil(percent/100*float64(len(numbers))))-1]
	}
	var sum float64
	for _, x := range numbers {
		sum += x
	}
	return sum / float64(len(numbers))
}

// How the two sides of a comparison are told apart.
const (
	privateArms = iota
	publicArms
	otherDevicesLater
	sameDevicesLater
)

type coverageCase struct {
	metric   config.Metric
	a, b     fleet
	question histogram.Question
	sides    int
	days     int
}

// check counts the misses of each interval, about the devices and about the population.
func (c coverageCase) check(t *testing.T, misses map[string]int) {
	c.metric.MinBatch = 1
	first, second := c.a, c.b
	if c.sides == privateArms || c.sides == publicArms {
		c.metric.Dimensions = []config.Dimension{{Name: "arm", Values: []string{"a", "b"}, Public: c.sides == publicArms}}
		c.question.A, c.question.B, first = arm("a"), arm("b"), inArms(c.a, c.b)
	}
	v, a, b := compile(c.metric), c.a.truth(c.question), c.b.truth(c.question)
	fleetA, fleetB := first.on(v), second.on(v)
	for about, draw := range map[string]func(*devices) *devices{"devices": (*devices).renewed, "population": (*devices).sample} {
		c.question.NoiseOnly = about == "devices"
		own, width := map[string]int{}, 0.0
		for range *coverageTrials {
			d := draw(fleetA)
			talliesA := d.days(0, c.days)
			talliesB := talliesA
			switch c.sides {
			case otherDevicesLater:
				talliesB = draw(fleetB).days(c.days, c.days)
			case sameDevicesLater:
				talliesB = d.days(c.days, c.days)
			}
			got := must(Compare(talliesA, talliesB, c.question))
			count := func(name string, s histogram.Statistic, truth float64) {
				if low, high := s.Bounds(); !(low <= truth && truth <= high) && !math.IsNaN(truth) {
					own[name]++
				}
			}
			count("a", got.A.Statistic, a)
			count("b", got.B.Statistic, b)
			count("difference", got.Difference, b-a)
			if got.Ratio != nil {
				count("ratio", *got.Ratio, b/a)
			}
			width += (got.Difference.High - got.Difference.Low) / float64(*coverageTrials)
		}
		t.Logf("%s: misses %v of %d, width %.3g", about, own, *coverageTrials, width)
		for name, n := range own {
			misses[name] += n
			if n > mostByChance(*coverageTrials, 0.06) {
				t.Errorf("about the %s, the interval of %s missed %d of %d times", about, name, n, *coverageTrials)
			}
		}
	}
}

func checkCoverage(t *testing.T, cases map[string]coverageCase) {
	misses := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		t.Run(name, func(t *testing.T) { cases[name].check(t, misses) })
	}
	for name, n := range misses {
		if trials := 2 * len(cases) * *coverageTrials; n > mostByChance(trials, 0.06) {
			t.Errorf("in all, the interval of %s missed %d of %d times", name, n, trials)
		}
	}
}

func TestComparisonsCoverOnAwkwardData(t *testing.T) {
	fresh := new(bool)
	boolean := func(epsilon float64, memoize *bool) config.Metric {
		return config.Metric{Type: config.TypeBoolean, Epsilon: epsilon, Memoize: memoize}
	}
	crashes := func(crashed, of int) fleet { return fleet{"true": crashed, "false": of - crashed} }
	share := func(values ...string) histogram.Question { return histogram.Question{Values: values} }
	letters := config.Metric{Values: strings.Split("abcdefghijkl", ""), Epsilon: 3}
	set := config.Metric{Type: config.TypeSet, Values: []string{"x", "y", "z"}, MaxFlags: 2, Epsilon: 4}
	mean := config.Metric{Type: config.TypeMean, Max: 100, Epsilon: 4}
	number := config.Metric{Buckets: &config.Buckets{Edges: []float64{0, 10, 20, 30, 40}}, Epsilon: 4}
	spread := fleet{"5": 60, "15": 60, "25": 50, "35": 30}
	checkCoverage(t, map[string]coverageCase{
		"private arms":         {boolean(3, fresh), crashes(40, 200), crashes(90, 200), share("true"), privateArms, 1},
		"public arms":          {boolean(1, nil), crashes(100, 200), crashes(50, 100), share("true"), publicArms, 1},
		"nobody in one arm":    {boolean(2, nil), crashes(60, 200), crashes(0, 200), share("true"), publicArms, 1},
		"rare, little noise":   {boolean(8, nil), crashes(3, 200), crashes(1, 200), share("true"), privateArms, 1},
		"none against all":     {boolean(3, nil), crashes(0, 150), crashes(150, 150), share("true"), privateArms, 1},
		"small private group":  {boolean(3, nil), crashes(100, 300), crashes(2, 20), share("true"), privateArms, 1},
		"empty private group":  {boolean(3, nil), crashes(50, 200), fleet{}, share("true"), privateArms, 1},
		"empty public group":   {boolean(3, nil), crashes(50, 200), fleet{}, share("true"), publicArms, 1},
		"memoized range":       {boolean(3, nil), crashes(20, 100), crashes(40, 100), share("true"), privateArms, 4},
		"fresh range":          {boolean(3, fresh), crashes(20, 100), crashes(40, 100), share("true"), publicArms, 4},
		"other devices later":  {boolean(2, nil), crashes(20, 100), crashes(40, 100), share("true"), otherDevicesLater, 3},
		"same devices later":   {boolean(2, nil), crashes(20, 100), crashes(20, 100), share("true"), sameDevicesLater, 3},
		"added values":         {letters, fleet{"a": 50, "b": 30, "c": 120}, fleet{"a": 20, "d": 180}, share("a", "b"), privateArms, 2},
		"flag":                 {set, fleet{"x,y": 60, "z": 140}, fleet{"x": 120, "y": 80}, share("x"), privateArms, 2},
		"mean":                 {mean, fleet{"30": 100, "50": 100}, fleet{"10": 150, "90": 50}, histogram.Question{}, privateArms, 1},
		"mean at the ends":     {mean, fleet{"100": 100}, fleet{"0": 100}, histogram.Question{}, publicArms, 2},
		"mean with a far tail": {mean, fleet{"2": 196, "100": 4}, fleet{"5": 200}, histogram.Question{}, publicArms, 1},
		"buckets at the edges": {number, fleet{"10": 150}, fleet{"19.99": 150}, histogram.Question{}, privateArms, 1},
		"median":               {number, spread, fleet{"0": 99, "30": 101}, histogram.Question{Statistic: "p50"}, publicArms, 1},
		"tail quantile":        {number, spread, spread, histogram.Question{Statistic: "p90"}, otherDevicesLater, 1},
	})
}

// workingHours lists the weekly hours of each person in a real table, or skips the test.
func workingHours(t *testing.T) (hours []string) {
	folder := os.Getenv("HUSHGRAM_DATA")
	if folder == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	for _, row := range strings.Fields(string(must(os.ReadFile(filepath.Join(folder, "adult_hours.csv")))))[1:] {
		value, count, _ := strings.Cut(row, ",")
		hours = append(hours, slices.Repeat([]string{value}, must(strconv.Atoi(count)))...)
	}
	return hours
}

func TestComparisonsCoverOnRealData(t *testing.T) {
	hours := workingHours(t)
	a, b := fleet{}, fleet{}
	for range 400 {
		a[hours[rand.IntN(len(hours))]]++
		b[hours[rand.IntN(len(hours))]]++
	}
	var edges []float64
	for edge := 0.0; edge <= 100; edge += 10 {
		edges = append(edges, edge)
	}
	number := config.Metric{Buckets: &config.Buckets{Edges: edges}, Epsilon: 3}
	cases := map[string]coverageCase{
		"share": {config.Metric{Values: []string{"35", "40", "45", "50"}, Epsilon: 3}, a, b, histogram.Question{Values: []string{"40"}}, privateArms, 1},
		"mean":  {config.Metric{Type: config.TypeMean, Max: 100, Epsilon: 4}, a, b, histogram.Question{}, publicArms, 1},
	}
	for _, statistic := range []string{"mean", "p25", "p95"} {
		cases[fmt.Sprint("bucketed ", statistic)] = coverageCase{number, a, b, histogram.Question{Statistic: statistic}, publicArms, 1}
	}
	checkCoverage(t, cases)
}
