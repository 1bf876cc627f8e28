package aggregator

import (
	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// versionWindow is one version's share of a window.
type versionWindow struct {
	version *config.Version
	window  config.Window
}

// versionWindows lists the versions that can report in a window, oldest first.
func versionWindows(manifest *config.Manifest, metricWindow bus.MetricWindow) []versionWindow {
	var windows []versionWindow
	for _, version := range metricWindow.Versions(manifest) {
		windows = append(windows, versionWindow{version: version, window: version.WindowAt(metricWindow.StartTime())})
	}
	return windows
}

func (w versionWindow) shards() []bus.Shard {
	shards := make([]bus.Shard, w.version.Shards)
	for index := range shards {
		shards[index] = bus.Shard{Metric: w.version.Name, Version: w.version.Fingerprint, Window: w.window, Index: index}
	}
	return shards
}

// sum adds up the shards, each as read gives it.
func (w versionWindow) sum(read func(bus.Shard) (store.Sketch, error)) (analysis.Part, error) {
	part := analysis.Part{Version: w.version, Counters: make([]int64, w.version.Mechanism.Counters()), Rejected: map[string]int64{}}
	var batches, rejected int64
	for _, shard := range w.shards() {
		sketch, err := read(shard)
		if err == nil {
			err = sketch.AddTo(part.Counters)
		}
		if err != nil {
			return analysis.Part{}, err
		}
		if sketch.Batches > 0 && (batches == 0 || sketch.SmallestPool < part.SmallestPool) {
			part.SmallestPool = sketch.SmallestPool
		}
		batches += sketch.Batches
		part.Reports += sketch.Reports
		for reason, reports := range sketch.Rejected {
			part.Rejected[string(reason)] += reports
			rejected += reports
		}
	}
	// The collector can tell rejected reports from the rest, and they may all have been in the smallest pool.
	part.SmallestPool = max(part.SmallestPool-rejected, 0)
	return part, nil
}

// follow records the smallest set of reports that an analyst can isolate by subtracting one
// publication from the next. earlier is zero if the part was never published.
func follow(earlier, part analysis.Part) analysis.Part {
	part.SmallestStep = part.Reports - earlier.Reports
	if earlier.Reports > 0 {
		part.SmallestStep = min(part.SmallestStep, earlier.SmallestStep)
	}
	return part
}

func partOf(tally analysis.Tally, version *config.Version) analysis.Part {
	for _, part := range tally.Parts {
		if part.Version.Fingerprint == version.Fingerprint {
			return part
		}
	}
	return analysis.Part{}
}
