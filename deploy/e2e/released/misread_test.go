//go:build unix

package released

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestStoredAnswerIsReturnedOnlyIfItsFileWasReadRightly(t *testing.T) {
	t.Parallel()
	releasedProgram, todayProgram := programs(t, "hushgram-query")
	const dataset = "{name: fleet, budget: {epsilon: 9, delta: 1e-6}, tables: {t: {file: t.csv, device: id, types: {x: number}, decimal: %q}}}"
	for file, stored := range map[string]map[string]bool{
		"id\tx\n1\t1.234\n": {".": true, ",": false},
		"id;x\n1;1,234\n":   {".": false, ",": true},
	} {
		dir := t.TempDir()
		released, today := user{t, releasedProgram, dir}, user{t, todayProgram, dir}
		writeFile(t, filepath.Join(dir, "t.csv"), file)
		writeFile(t, filepath.Join(dir, "dataset.yaml"), fmt.Sprintf(dataset, ""))
		writeFile(t, filepath.Join(dir, "q.yaml"), "{from: t, epsilon: 1, columns: [{name: x, sum: x, min: 0, max: 2000}]}")
		records[answer](released, "release", "q.yaml")
		if _, err := today.try("release", "q.yaml"); !strings.Contains(fmt.Sprint(err), "line 2: a number such as 1.234") {
			t.Errorf("%q gave %v, want a question about its decimal mark", file, err)
		}
		// The answer is free again if the owner confirms the mark that the release assumed.
		for mark, want := range stored {
			writeFile(t, filepath.Join(dir, "dataset.yaml"), fmt.Sprintf(dataset, mark))
			if got := records[answer](today, "release", "q.yaml"); got[0].Stored != want {
				t.Errorf("%q with the mark %q gave %+v", file, mark, got)
			}
		}
	}
}
