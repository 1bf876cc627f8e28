package systemtest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/producers"
)

func TestAMeanByPublicGroupGoesThroughTheRealPipeline(t *testing.T) {
	sandbox, version := startSandbox(t, config.Metric{
		Name: "age", Type: config.TypeMean, Max: 10, Epsilon: 20, MinBatch: 2, Shards: 2, Window: config.MaxDuration,
		Dimensions: []config.Dimension{{Name: "arm", Values: []string{"a", "b", "c"}, Public: true}},
	})
	send := func(allowed map[string]string, value producers.Value) error {
		device, err := producers.Open(producers.Options{
			Dir: t.TempDir(), Edge: edgeOf(t, sandbox, system.HTTP), Signer: sandbox.SignerKey.String(), Consent: producers.On,
			Caps: producers.Caps{Report: 20, Daily: 20}, PublicDimensions: allowed,
		})
		must(t, err)
		defer func() { must(t, device.Close()) }()
		must(t, device.Refresh(t.Context()))
		_, err = device.Report("age", value)
		return errors.Join(err, device.Flush(t.Context()))
	}
	if err := send(map[string]string{"os": ""}, producers.Number(1).By("arm", "a")); !errors.Is(err, producers.ErrNotAllowed) {
		t.Errorf("an app that does not allow the dimension gets %v", err)
	}
	inA := map[string]string{"arm": "a"}
	for _, value := range []producers.Value{
		producers.Number(2), producers.Number(99), producers.Number(3).By("arm", "b"), producers.Written("3;arm=b"), producers.Number(9).By("arm", "c"),
	} {
		must(t, send(inA, value))
	}

	final, err := sandbox.Finish(t.Context(), version, version.WindowAt(time.Now()))
	must(t, err)
	got := fmt.Sprint(final.Reports, final.Withheld, final.Guarantee.Analyst.Reports)
	for _, g := range final.Groups {
		got += fmt.Sprintf(" %s:%g:%.0f", final.GroupName(&g), g.Total.Estimate, g.Summary.Mean.Estimate)
	}
	if want := "4 1 2 arm=a:2:6 arm=b:2:3"; got != want {
		t.Errorf("the result is %q, want %q", got, want)
	}
}
