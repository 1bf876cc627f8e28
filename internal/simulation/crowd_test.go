package simulation_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
)

// The means are 1,104 and 1,714. The words are found independently, with a variance below 50 in
// all, so by Bernstein's inequality a shortfall of 54 has a chance below 1e-9.
func TestCrowdsFindTheStatedNumberOfWords(t *testing.T) {
	folder := os.Getenv("HUSHGRAM_DATA")
	if folder == "" {
		t.Skip("HUSHGRAM_DATA is not set")
	}
	counts, err := table.ReadCounts(filepath.Join(folder, "words_10k.csv"), "value", "count")
	if err != nil {
		t.Fatal(err)
	}
	for minCrowd, fewest := range map[int]int{config.DefaultMinCrowd: 1050, 1: 1650} {
		metric := config.Metric{Mechanism: config.MechanismCrowd, Epsilon: 2.25, Delta: 1e-6, MinCrowd: minCrowd}
		h := runOffline(t, counts, simulation.Options{Metric: metric})[0]
		if len(h.Values) < fewest {
			t.Errorf("min_crowd %d found %d words", minCrowd, len(h.Values))
		}
		for _, value := range h.Values {
			if *value.True < int64(minCrowd) {
				t.Errorf("min_crowd %d found %q, which %d devices sent", minCrowd, value.Value, *value.True)
			}
		}
	}
}
