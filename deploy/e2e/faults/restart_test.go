package faults

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestATruncatedSketchFileIsRebuiltFromTheCore(t *testing.T) {
	tr := newTrial(t, 1200, rig.Options{Serve: true})
	testbed.Check(t, tr.send(tr.share(0, 2), 0))
	tr.awaitLive(len(tr.reports) / 2)
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	// The two pages that stay point to others, which are gone.
	testbed.Check(t, os.Truncate(filepath.Join(tr.Serve.Dir, "data", "sketches.db"), int64(2*os.Getpagesize())))
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "the sketch store was damaged")
	testbed.Check(t, tr.send(tr.share(1, 2), 0))
	tr.finish()
}

func TestDamageToOneFinalWindowSparesTheOthers(t *testing.T) {
	tr := newTrial(t, 3, rig.Options{Serve: true})
	var days []load
	for ago := 3; ago >= 0; ago-- {
		tr.load = seal(t, tr.Project, time.Now().Add(-time.Duration(ago)*24*time.Hour), 150)
		testbed.Check(t, tr.send(tr.reports, 0))
		tr.finish()
		days = append(days, tr.load)
	}
	testbed.Check(t, tr.Serve.Terminate(tr.ctx))
	// This text first occurs in the oldest window's histogram.
	zeroWithin(t, filepath.Join(tr.Serve.Dir, "data", "core"), bus.ResultsStream, `"final":true,"min_batch"`)
	tr.restart(tr.Serve)
	tr.awaitLog(tr.Serve, "a stream is damaged")
	for _, day := range days[1:] {
		tr.load = day
		tr.requireExact(testbed.Must(tr.AwaitFinal(tr.ctx, tr.version, tr.window)))
	}
}
