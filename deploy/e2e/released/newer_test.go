//go:build unix

package released

import (
	"os"
	"path/filepath"
	"testing"
)

// declare adds metrics to the project's file.
func (p *project) declare(entries string) {
	path := filepath.Join(p.today.dir, "hushgram.yaml")
	content, err := os.ReadFile(path)
	check(p.today.t, err)
	writeFile(p.today.t, path, string(content)+entries)
}

func TestReleasedSendReportsBesideADefinitionThatItCannotRead(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.init(p.today, "")
	p.declare("  - {<<: *exact, name: newer, type: set, values: [a, b], max_flags: 1, mechanism: privset}\n")
	p.serve(p.today)
	p.released.run(send("activity", "walking", "--new-device")...)
	p.released.refuses("newer", send("newer", "a", "--new-device")...)
	p.today.run(send("newer", "a", "--new-device")...)
	p.today.closeWindow("activity").expect(t, 1, map[string]int{"walking": 1})
	p.today.closeWindow("newer").expect(t, 1, map[string]int{"a": 1})
}

// Today's program memoizes the same declaration, in a format that the release cannot read.
func TestReleasedSendKeepsReportingAfterAnUpgradeMemoizesItsMetric(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.init(p.released, "")
	p.declare("  - {<<: *exact, name: search, type: string, epsilon: 4}\n")
	p.serve(p.released)()
	p.serve(p.today)
	p.today.run("publish")
	p.released.run(send("search", "shoes", "--new-device")...)
	p.today.run(send("search", "shoes", "--new-device")...)

	offered := 0
	for _, version := range records[struct{ Metric, State string }](p.today, "metrics") {
		if version.Metric == "search" && version.State != "retired" {
			offered++
		}
	}
	if result := p.today.closeWindow("search"); offered != 2 || result.Reports != 2 {
		t.Errorf("%d versions are offered and %d reports were counted, want 2 of each", offered, result.Reports)
	}
}
