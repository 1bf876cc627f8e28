package privacy

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/hushgram/hushgram/privacy/internal/shrink"
)

// peerError is the error of one run of OUE with Norm-Sub. Its counters are
// binomial, so they are drawn whole.
func peerError(rng *Rand, epsilon float64, truth []int) float64 {
	n, q := float64(sum(truth)), 1/(math.Exp(epsilon)+1)
	counts := make([]float64, len(truth))
	for i, count := range truth {
		own := distuv.Binomial{N: float64(count), P: 0.5, Src: rng}.Rand()
		others := distuv.Binomial{N: n - float64(count), P: q, Src: rng}.Rand()
		counts[i] = (own + others - n*q) / (0.5 - q)
	}
	return meanSquare(shrink.Project(counts, n, true), truth)
}

// benchmarkError runs one fleet an iteration, and reports mean errors.
func benchmarkError(b *testing.B, spec Spec, truth []int) {
	m, rng := mustNew(b, spec), seeded(1)
	var refined, normSub, peer float64
	for b.Loop() {
		u := simulate(b, m, rng, truth)
		refined += meanSquare(bestGuesses(Refine(u, float64(u.Reports), true)), truth)
		normSub += meanSquare(shrink.Project(u.Counts, float64(u.Reports), true), truth)
		peer += peerError(rng, spec.Epsilon, truth)
	}
	b.ReportMetric(refined/float64(b.N), "mse-1e-6")
	b.ReportMetric(refined/normSub, "x-norm-sub")
	b.ReportMetric(refined/peer, "x-oue-norm-sub")
}

func BenchmarkErrorOnData(b *testing.B) {
	for _, name := range []string{"adult_hours", "words_1k", "words_10k", "words_en", "words_ru", "emoji"} {
		for _, epsilon := range []float64{1, 2, 4} {
			b.Run(fmt.Sprintf("%s/ε=%v", name, epsilon), func(b *testing.B) {
				truth := dataset(b, name)
				benchmarkError(b, Spec{Epsilon: epsilon, Values: len(truth)}, truth)
			})
		}
	}
}

func BenchmarkErrorOfLOLOHA(b *testing.B) {
	for _, epsilonInf := range []float64{1, 2, 4} {
		b.Run(fmt.Sprint("ε∞=", epsilonInf), func(b *testing.B) {
			truth := dataset(b, "adult_hours")
			benchmarkError(b, Spec{Epsilon: epsilonInf / 2, EpsilonInf: epsilonInf, Values: len(truth), Devices: int64(sum(truth))}, truth)
		})
	}
}

// shapes weigh value i of k.
var shapes = []struct {
	name   string
	weight func(i, k int) float64
}{
	{"flat", func(int, int) float64 { return 1 }},
	{"ramp", func(i, _ int) float64 { return float64(i) }},
	{"stepped", func(i, k int) float64 { return float64(3 * i / k) }},
	{"sparse", func(i, _ int) float64 { return float64(max(0, 1-i%10)) }},
	{"giant", func(i, _ int) float64 { return float64(max(0, 1-i)) }},
	{"giant-over-flat", func(i, k int) float64 { return float64(1 + 4*k*max(0, 1-i)) }},
	{"halving", func(i, _ int) float64 { return math.Ldexp(1, -i) }},
}

func weighed(values, devices int, weight func(i, k int) float64) []int {
	total := 0.0
	for i := range values {
		total += weight(i, values)
	}
	return shape(values, func(i int) int { return int(math.Round(float64(devices) * weight(i, values) / total)) })
}

func BenchmarkErrorOnShapes(b *testing.B) {
	for _, s := range shapes {
		for _, values := range []int{2, 3, 5, 12, 32, 300, 2000} {
			for _, epsilon := range []float64{0.5, 2, 5, 9} {
				b.Run(fmt.Sprintf("%s/k=%d/ε=%v", s.name, values, epsilon), func(b *testing.B) {
					benchmarkError(b, Spec{Epsilon: epsilon, Values: values}, weighed(values, 2000, s.weight))
				})
			}
		}
	}
}

func zipf(i, _ int) float64 { return 1 / float64(i+1) }

func BenchmarkEstimate(b *testing.B) {
	for _, c := range []struct {
		mechanism  string
		epsilon    float64
		values, of int
	}{
		{auto, 4, 96, 96}, {auto, 1, 1000, 1000}, {auto, 4, 1000, 1000}, {auto, 4, 10_000, 10_000}, {auto, 4, 100_000, 100_000},
		{auto, 8, 100_000, 100_000}, {auto, 8, MaxValues, MaxValues}, {hcms, 4, 0, 10_000}, {auto, 1, 0, 10_000}, {auto, 4, 0, 10_000}, {auto, 8, 0, 10_000},
	} {
		b.Run(fmt.Sprintf("%s/ε=%v/k=%d/estimates=%d", c.mechanism, c.epsilon, c.values, c.of), func(b *testing.B) {
			m, candidates := mustNew(b, specFor(c.mechanism, c.epsilon, c.values)), names(c.of)
			counters, reports := collect(b, m, seeded(1), weighed(c.of, 500_000, zipf))
			for b.Loop() {
				u, err := m.Estimate(counters, reports, candidates)
				if err != nil {
					b.Fatal(err)
				}
				Refine(u, float64(reports), c.values > 0)
			}
		})
	}
}

func BenchmarkReport(b *testing.B) {
	for _, spec := range []Spec{specFor(auto, 1, 96), specFor(auto, 4, 96), specFor(auto, 4, 10_000), specFor(auto, 4, 0), specFor(loloha, 2, 96)} {
		m, rng, memo := mustNew(b, spec), seeded(1), new(Memo)
		name := fmt.Sprintf("%s/ε=%v/k=%d", m.params.Mechanism, spec.Epsilon, spec.Values)
		report, err := m.Randomize(rng, Item{}, memo)
		if err != nil {
			b.Fatal(err)
		}
		b.Run("New/"+name, func(b *testing.B) {
			for b.Loop() {
				_, _ = New(m.params)
			}
		})
		b.Run("Randomize/"+name, func(b *testing.B) {
			for b.Loop() {
				_, _ = m.Randomize(rng, Item{Index: 40}, memo)
			}
		})
		b.Run("Cells/"+name, func(b *testing.B) {
			var cells []uint32
			for b.Loop() {
				cells, _ = m.Cells(cells[:0], report)
			}
		})
	}
}

func BenchmarkShuffledEpsilon(b *testing.B) {
	for _, reports := range []int64{1e4, 1e6, 1e9} {
		b.Run(fmt.Sprint(reports), func(b *testing.B) {
			for b.Loop() {
				ShuffledEpsilon(1, reports, DefaultDelta)
			}
		})
	}
}
