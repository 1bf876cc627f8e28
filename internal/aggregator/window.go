package aggregator

import (
	"slices"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
)

// versionWindow is one window of one version of a metric.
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

func (w versionWindow) metricWindow() bus.MetricWindow {
	return bus.MetricWindowOf(w.version, w.window)
}

// subjects matches the batches of all the window's shards.
func (w versionWindow) subjects() string { return bus.WindowSubjects(w.version, w.window) }

func (w versionWindow) shards() []bus.Shard {
	shards := make([]bus.Shard, w.version.Shards)
	for index := range shards {
		shards[index] = bus.Shard{Metric: w.version.Name, Version: w.version.Fingerprint, Window: w.window, Index: index}
	}
	return shards
}

// Small shards are read at the same time, so that they share a round trip to the store.
const (
	maxShardsAtOnce   = 16
	maxCountersAtOnce = 1 << 18
)

// sum adds up the shards, each as read returns it, which it may call concurrently. It also returns
// the sequences of their batches.
func (w versionWindow) sum(read func(bus.Shard) (store.Sketch, error)) (analysis.Part, []uint64, error) {
	part := analysis.Part{Version: w.version, Counters: make([]int64, w.version.Counters()), Rejected: map[string]int64{}}
	var sequences []uint64
	var rejected int64
	add := func(sketch store.Sketch) error {
		if sketch.Batches > 0 && (len(sequences) == 0 || sketch.SmallestPool < part.SmallestPool) {
			part.SmallestPool = sketch.SmallestPool
		}
		sequences = append(sequences, sketch.Sequences...)
		part.Reports += sketch.Reports
		for reason, reports := range sketch.Rejected {
			part.Rejected[string(reason)] += reports
			rejected += reports
		}
		return sketch.AddTo(part.Counters)
	}
	for shards := range slices.Chunk(w.shards(), min(1+maxCountersAtOnce/len(part.Counters), maxShardsAtOnce)) {
		sketches := make([]store.Sketch, len(shards))
		var reading errgroup.Group
		for i, shard := range shards {
			reading.Go(func() (err error) {
				sketches[i], err = read(shard)
				return err
			})
		}
		if err := reading.Wait(); err != nil {
			return analysis.Part{}, nil, err
		}
		for _, sketch := range sketches {
			if err := add(sketch); err != nil {
				return analysis.Part{}, nil, err
			}
		}
	}
	// The collector can tell rejected reports from the rest, and they may all have been in the smallest pool.
	part.SmallestPool = max(part.SmallestPool-rejected, 0)
	return part, sequences, nil
}

func partOf(tally analysis.Tally, version *config.Version) analysis.Part {
	for _, part := range tally.Parts {
		if part.Version.Fingerprint == version.Fingerprint {
			return part
		}
	}
	return analysis.Part{}
}

func withWindow(event *zerolog.Event, metricWindow bus.MetricWindow) *zerolog.Event {
	return event.Str("metric", metricWindow.Metric).Time("window", metricWindow.StartTime())
}
