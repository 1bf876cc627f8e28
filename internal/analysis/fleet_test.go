package analysis

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Tests of single results allow six standard deviations, which chance passes 2e-9 of the time.
const sigmas = 6

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compile(m config.Metric) *config.Version {
	m.Name = "m"
	return must(config.Compile(m))
}

// fleet maps the text form of a value to the number of devices that hold it.
type fleet map[string]int

// devices report through a version's real randomizer, and keep their memos between windows.
type devices struct {
	version *config.Version
	values  []config.Value
	memos   []privacy.Memo
}

func (f fleet) on(v *config.Version) *devices {
	d := &devices{version: v}
	for text, n := range f {
		d.values = append(d.values, slices.Repeat([]config.Value{must(v.Parse(text))}, n)...)
	}
	d.memos = make([]privacy.Memo, len(d.values))
	return d
}

func (d *devices) report() Part {
	v, rng := d.version, &privacy.Rand{Rand: rand.New(rand.NewPCG(rand.Uint64(), 0))}
	p := Part{Version: v, Counters: make([]int64, v.Counters())}
	for i, value := range d.values {
		p.addReport(rng, value, &d.memos[i])
	}
	return p
}

func (p *Part) addReport(rng *privacy.Rand, value config.Value, memo *privacy.Memo) {
	v := p.Version
	payload := v.Payload(v.PublicGroup(value), must(v.Mechanism.Randomize(rng, must(v.Item(value)), memo)))
	for _, cell := range must(v.Increments(make([]uint32, 0, 16), payload)) {
		p.Counters[cell]++
	}
	p.Reports++
}

// trial is a report by new devices with the same values. Memoized answers would make all trials err the same way.
func (d *devices) trial() Part {
	clear(d.memos)
	return d.report()
}

func window(day int, parts ...Part) Tally {
	start := newYear.AddDate(0, 0, day)
	return Tally{Metric: "m", Start: start, End: start.AddDate(0, 0, 1), Final: true, Parts: parts}
}

func estimate(parts ...Part) *histogram.Histogram {
	return must(Estimate([]Tally{window(0, parts...)}, histogram.Options{}))
}

func find(t *testing.T, values []histogram.Value, name string) histogram.Value {
	t.Helper()
	i := slices.IndexFunc(values, func(v histogram.Value) bool { return v.Value == name })
	if i < 0 {
		t.Fatalf("no value %q in %v", name, values)
	}
	return values[i]
}

func deviation(v histogram.Value) float64 { return (v.High - v.Low) / 2 / privacy.Z95 }

func near(t *testing.T, v histogram.Value, truth float64) {
	t.Helper()
	if math.Abs(v.Unbiased-truth) > sigmas*deviation(v) || v.Estimate < 0 || v.Estimate < v.Low || v.Estimate > v.High {
		t.Errorf("got %+v, want about %v", v, truth)
	}
}

func sumsToReports(t *testing.T, h *histogram.Histogram) {
	t.Helper()
	sum := 0.0
	for r := range rowsOf(h) {
		if r.group == nil {
			sum += r.Estimate
		}
	}
	if math.Abs(sum-float64(h.Reports)) > 0.002 {
		t.Errorf("estimates sum to %v, and there are %d reports", sum, h.Reports)
	}
}
