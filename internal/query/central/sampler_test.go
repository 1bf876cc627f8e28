package central

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"
)

const draws = 20_000

// By the Dvoretzky-Kiefer-Wolfowitz inequality, a correct sampler's distribution
// function strays this far anywhere with probability below 1e-8.
var tolerance = math.Sqrt(math.Log(2/1e-8) / (2 * draws))

func checkDistribution(t *testing.T, draw func() int64, cdf func(int64) float64) {
	t.Helper()
	samples := make([]int64, draws)
	for i := range samples {
		samples[i] = draw()
	}
	slices.Sort(samples)
	for _, x := range samples {
		below, _ := slices.BinarySearch(samples, x)
		through, _ := slices.BinarySearch(samples, x+1)
		if gap := max(math.Abs(float64(below)/draws-cdf(x-1)), math.Abs(float64(through)/draws-cdf(x))); gap > tolerance {
			t.Fatalf("the distribution is off by %.4f at %d; the tolerance is %.4f", gap, x, tolerance)
		}
	}
}

func summedCDF(weight func(x float64) float64) func(int64) float64 {
	const reach = 400
	cumulative, total := map[int64]float64{}, 0.0
	for x := int64(-reach); x <= reach; x++ {
		total += weight(float64(x))
		cumulative[x] = total
	}
	return func(x int64) float64 { return cumulative[x] / total }
}

func TestSamplersMatchTheirMassFunctions(t *testing.T) {
	for _, scale := range []float64{1, 2, 7} {
		t.Run(fmt.Sprint("scale ", scale), func(t *testing.T) {
			s, exact := NewSampler(), big.NewInt(int64(scale))
			checkDistribution(t, func() int64 { return s.laplace(exact).Int64() },
				summedCDF(func(x float64) float64 { return math.Exp(-math.Abs(x) / scale) }))
			checkDistribution(t, func() int64 { return s.gaussian(exact).Int64() },
				summedCDF(func(x float64) float64 { return math.Exp(-x * x / (2 * scale * scale)) }))
		})
	}
}

func TestMechanismsAddNoiseOfTheCalibratedScale(t *testing.T) {
	const total = 5 * Unit
	shape := Shape{Groups: 2, Measures: 2}
	for noise, tail := range map[Noise]func(x float64) float64{
		Laplace:  func(x float64) float64 { return math.Exp(-x/4) / 2 },
		Gaussian: func(x float64) float64 { return normalTail(x / (2 * 4.224679)) },
	} {
		m, s := mustCalibrate(t, noise, 1, 1e-6, shape), NewSampler()
		checkDistribution(t, func() int64 { return m.Add(s, total) - total }, func(x int64) float64 {
			if x < 0 {
				return tail(-float64(x) / Unit)
			}
			return 1 - tail(float64(x)/Unit)
		})
		if miss := 2 * tail(m.Margin(0.05)); math.Abs(miss-0.05) > 1e-5 {
			t.Errorf("%s: the 95%% margin is missed with probability %v", noise, miss)
		}
	}
}

// Floating-point noise leaves gaps in the low bits, which betray the true total.
func TestNoiseFillsTheLowBits(t *testing.T) {
	for _, noise := range []Noise{Laplace, Gaussian} {
		m, s := mustCalibrate(t, noise, MinEpsilon, 1e-9, Shape{Groups: MaxGroups, Measures: MaxMeasures}), NewSampler()
		checkDistribution(t, func() int64 { return m.Add(s, 0) & 15 }, func(x int64) float64 { return float64(x+1) / 16 })
	}
}

func BenchmarkAdd(b *testing.B) {
	for _, noise := range []Noise{Laplace, Gaussian} {
		m, s := mustCalibrate(b, noise, 1, 1e-6, Shape{Groups: 1, Measures: 1}), NewSampler()
		b.Run(string(noise), func(b *testing.B) {
			for b.Loop() {
				m.Add(s, 0)
			}
		})
	}
}
