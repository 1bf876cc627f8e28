package privacy

import (
	"encoding/binary"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// sigmas is how far a statistic may stray. A normal one strays further with
// probability 2.6e-12, so 100,000 such checks fail by chance less than once
// in a million runs.
const sigmas = 7

func seeded(seed uint64) *Rand {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	return &Rand{rand.New(rand.NewChaCha8(key))}
}

// specFor gives longitudinal mechanisms twice epsilon for life.
func specFor(mechanism string, epsilon float64, values int) Spec {
	spec := Spec{Mechanism: mechanism, Epsilon: epsilon, Values: values}
	if slices.Contains(longitudinal, mechanism) {
		spec.EpsilonInf = min(2*epsilon, MaxEpsilon)
	}
	return spec
}

func mustNew(t testing.TB, spec Spec) *Mechanism {
	t.Helper()
	p, err := Resolve(spec)
	if err != nil {
		t.Fatal(err)
	}
	m, err := New(p)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func names(values int) []string {
	texts := make([]string, values)
	for i := range texts {
		texts[i] = fmt.Sprint("value ", i)
	}
	return texts
}

// collect has truth[i] new devices report value i, and returns the counters.
func collect(t testing.TB, m *Mechanism, rng *Rand, truth []int) (counters []int64, reports int64) {
	t.Helper()
	counters = make([]int64, m.Counters())
	var cells []uint32
	for i, text := range names(len(truth)) {
		for range truth[i] {
			report, err := m.Randomize(rng, Item{Index: i, Text: text}, new(Memo))
			if err != nil {
				t.Fatal(err)
			}
			if cells, err = m.Cells(cells[:0], report); err != nil {
				t.Fatal(err)
			}
			for _, cell := range cells {
				counters[cell]++
			}
			reports++
		}
	}
	return counters, reports
}

func simulate(t testing.TB, m *Mechanism, rng *Rand, truth []int) Unbiased {
	t.Helper()
	counters, reports := collect(t, m, rng, truth)
	u, err := m.Estimate(counters, reports, names(len(truth)))
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func shape(values int, count func(i int) int) []int {
	truth := make([]int, values)
	for i := range truth {
		truth[i] = count(i)
	}
	return truth
}

func sum(truth []int) (total int) {
	for _, count := range truth {
		total += count
	}
	return total
}

func bestGuesses(estimates []Estimate) []float64 {
	counts := make([]float64, len(estimates))
	for i, e := range estimates {
		counts[i] = e.Estimate
	}
	return counts
}

// meanSquare is the mean squared error of frequencies, in units of 1e-6.
func meanSquare(counts []float64, truth []int) (total float64) {
	n := float64(sum(truth))
	for i, count := range counts {
		miss := (count - float64(truth[i])) / n
		total += miss * miss
	}
	return 1e6 * total / float64(len(truth))
}

// dataset reads a table of values and counts, scaled down to at most 200,000 devices.
func dataset(t testing.TB, name string) []int {
	t.Helper()
	folder := os.Getenv("HUSHGRAM_DATA")
	if folder == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	file, err := os.Open(filepath.Join(folder, name+".csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	truth := make([]int, len(rows)-1)
	for i, row := range rows[1:] {
		if truth[i], err = strconv.Atoi(row[1]); err != nil {
			t.Fatal(err)
		}
	}
	scale := min(1, 200_000/float64(sum(truth)))
	return shape(len(truth), func(i int) int { return int(float64(truth[i])*scale + 0.5) })
}

// supports gives the support of each index of the dictionary, or of each candidate.
func (m *Mechanism) supports(counters []int64, candidates []string) []float64 {
	if m.sketch != nil {
		keys, _ := m.sketchKeys(candidates, nil)
		return m.sketch.Supports(counters, keys)
	}
	support, supports := m.channel.(decoder).Decode(counters), make([]float64, m.params.Values)
	for i := range supports {
		supports[i] = support(i)
	}
	return supports
}
