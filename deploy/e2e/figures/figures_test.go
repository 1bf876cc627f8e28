package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNormSubShiftsAndClips(t *testing.T) {
	if got := normSub([]float64{8, -3, 1, 6}, 10); !slices.Equal(got, []float64{6, 0, 0, 4}) {
		t.Errorf("got %v", got)
	}
}

func TestAMissedTargetFails(t *testing.T) {
	data := t.TempDir()
	t.Setenv("HUSHGRAM_DATA", data)
	if err := os.WriteFile(filepath.Join(data, "t.csv"), []byte("value,count\na,300\nb,100\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// No error of shares exceeds 1, and none is negative.
	var out strings.Builder
	err := checkTargets(t.Context(), &out, []target{{"t.csv", 1, 0, 3, 1 / errorUnit}, {"t.csv", 1, 0, 3, -1}})
	if err == nil || !strings.Contains(err.Error(), "1 of 2") || !strings.Contains(out.String(), "met\n") || !strings.Contains(out.String(), "MISSED\n") {
		t.Errorf("got %v after\n%s", err, &out)
	}
}

func TestTheCrowdTableCountsWordsFound(t *testing.T) {
	data := t.TempDir()
	t.Setenv("HUSHGRAM_DATA", data)
	if err := os.WriteFile(filepath.Join(data, "words_en.csv"), []byte("value,count\nthe,1\nnever,0\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// Only with min_crowd 1 can a crowd of 4 be found, and one of 1,000 always is.
	var out strings.Builder
	err := drawCrowds(t.Context(), &out, data, []float64{4, 1000})
	if err != nil || strings.Count(out.String(), "| 0 | 1 |\n") < 6 || !strings.Contains(out.String(), "| Distinct words sent | 1 | 1 |") {
		t.Errorf("got %v after\n%s", err, &out)
	}
}
