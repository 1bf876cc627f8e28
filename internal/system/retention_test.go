package system_test

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestResultsExpireWithoutAReadOfThoseThatStay(t *testing.T) {
	t.Parallel()
	const kept = 500
	p := startPipeline(t, activity, deploy.SandboxOptions{Settings: config.Settings{Retention: 24 * time.Hour}})
	core := p.core()
	results := core.Documents(bus.ResultsStream)
	store := func(metric string, age time.Duration) string {
		end := time.Now().Add(-age).Unix()
		key := bus.FinalKey(metric, bus.MetricWindow{Start: end - 10, End: end}.Period())
		_, err := results.Swap(p.ctx, key, 0, []byte("a result"), nil)
		testbed.Check(t, err)
		return key
	}
	expired := []string{store("retired", 72*time.Hour), store(activity.Name, 72*time.Hour), store(activity.Name, 48*time.Hour)}
	for i := range kept {
		store(activity.Name, time.Hour-time.Duration(i)*2*time.Second)
	}

	// The work is counted in results read, and a listing reads them all.
	var read atomic.Int64
	_, err := core.NATS.Subscribe("$JS.API.STREAM.>", func(request *nats.Msg) {
		if bytes.Contains(request.Data, []byte(`"subjects_filter":"results.final.`)) {
			read.Add(kept)
		} else if bytes.Contains(request.Data, []byte(`"next_by_subj":"results.final.`)) {
			read.Add(1)
		}
	})
	testbed.Check(t, errors.Join(err, core.NATS.Flush()))
	testbed.Eventually(t, "a watermark is posted", func() bool {
		_, err := core.Documents(bus.StatusStream).Peek(p.ctx, bus.WatermarkKey(bus.EdgeSource))
		return err == nil
	})
	// A new manifest makes the workers tidy at once.
	p.replaceManifest(func(manifest *config.Manifest) *config.Manifest { return manifest.Renew(time.Now()) })
	for _, key := range expired {
		testbed.Eventually(t, key+" expires", func() bool {
			_, err := results.Peek(p.ctx, key)
			return errors.Is(err, bus.ErrNotFound)
		})
	}
	if reads := read.Load(); reads == 0 || reads > kept/10 {
		t.Errorf("expiry read %d results", reads)
	}
	if left, _, err := results.Keys(p.ctx, bus.FinalKey("*", "*")); err != nil || len(left) != kept {
		t.Errorf("%d of %d results are left (%v)", len(left), kept, err)
	}
}
