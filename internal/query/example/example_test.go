//go:build cgo

package example_test

import (
	"os"
	"testing"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/evaluate"
	"github.com/hushgram/hushgram/internal/query/example"
)

// checkExamples requires each query to be released, and its bounds to leave an
// answer that passes when there is no noise.
func checkExamples(t *testing.T, files example.Files, count int) {
	t.Helper()
	dataset, err := query.Open(t.Context(), files.Dataset, "")
	if err != nil {
		t.Fatal(err)
	}
	defer dataset.Close()
	if len(files.Queries) != count {
		t.Errorf("the queries are %v", files.Queries)
	}
	for _, path := range files.Queries {
		q, err := dataset.Prepare(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		if release, err := q.Release(t.Context()); err != nil || len(release.Rows) == 0 {
			t.Errorf("%s released %d rows, %v", path, len(release.Rows), err)
		}
		if result, err := evaluate.Query(t.Context(), q, nil, 1); err != nil || !result.ClippingPasses {
			t.Errorf("%s: %+v, %v", path, result, err)
		}
	}
}

func TestSyntheticQueriesAreReleased(t *testing.T) {
	folder := t.TempDir()
	files, err := example.Synthetic(t.Context(), folder, 20_000, "")
	if err != nil {
		t.Fatal(err)
	}
	checkExamples(t, files, 12)
	if _, err := example.Synthetic(t.Context(), folder, 10, ""); err == nil {
		t.Error("a folder in use was overwritten")
	}
}

func TestHardwareQueriesAreReleased(t *testing.T) {
	source := os.Getenv("HUSHGRAM_DATA")
	if source == "" {
		t.Skip("set HUSHGRAM_DATA to the folder with probes.csv, components.csv and drives.csv")
	}
	files, err := example.Hardware(t.TempDir(), source)
	if err != nil {
		t.Fatal(err)
	}
	checkExamples(t, files, 5)
}
