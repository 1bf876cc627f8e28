//go:build unix

package released

import (
	"bytes"
	"maps"
	"slices"
	"testing"
	"time"
)

type listedKey struct {
	ID         int
	KEM, State string
}

type listedVersion struct{ Metric, Fingerprint, State, Mechanism string }

type sentReport struct {
	WindowStart string    `json:"window_start"`
	WindowEnd   time.Time `json:"window_end"`
}

func TestStoredProjectOpensWhole(t *testing.T) {
	t.Run("embedded store", func(t *testing.T) {
		t.Parallel()
		testUpgrade(t, "")
	})
	t.Run("Redis", func(t *testing.T) {
		t.Parallel()
		testUpgrade(t, "redis: "+startRedis(t))
	})
}

// testUpgrade has the release leave a report at each stage of the pipeline, and today's program count them.
func testUpgrade(t *testing.T, settings string) {
	p := newProject(t)
	released, today := p.released, p.today
	p.init(released, settings)

	// The release stores a final window, open windows, and reports under two keys.
	stop := p.serve(released)
	for device, value := range map[string]string{"counted": "walking", "queued": "walking", "offline": "running"} {
		released.run(send("finished", value, "--state", device)...)
	}
	finished := map[string]int{"walking": 2, "running": 1}
	released.closeWindow("finished").expect(t, 3, finished)
	released.run(send("activity", "walking", "--state", "counted")...)
	released.run("keys", "rotate")
	released.sendSamples()
	released.run(send("activity", "walking", "--new-device")...)
	eventually(t, "the open window is in the store", func() bool {
		printed, err := released.try("export", "activity", "--format", "json")
		return err == nil && bytes.Contains(printed, []byte(`"reports":2,`))
	})
	keys, versions := records[listedKey](released, "keys", "list"), records[listedVersion](released, "metrics")
	stop()

	// With no relay, a report stays at the edge. With no edge, one stays in the device's outbox.
	stop = released.start(p.edge, "edge")
	released.run(send("activity", "running", "--state", "queued")...)
	stop()
	released.refuses("It is queued", send("activity", "café", "--state", "offline", "--timeout=2s")...)

	p.serve(today)
	if got := records[listedKey](today, "keys", "list"); !slices.Equal(got, keys) {
		t.Errorf("the keys are %v, and were %v", got, keys)
	}
	listed := records[listedVersion](today, "metrics")
	for _, version := range versions {
		if !slices.Contains(listed, version) {
			t.Errorf("the manifest has lost %v, and lists %v", version, listed)
		}
	}
	records[histogram](today, "export", "finished")[0].expect(t, 3, finished)
	// Each device remembers that it has reported, and the offline one now delivers its outbox.
	for _, device := range []string{"counted", "queued", "offline"} {
		today.refuses("already", send("activity", "walking", "--state", device)...)
	}
	today.run(send("activity", "running", "--new-device")...)
	today.closeWindow("activity").expect(t, 5, map[string]int{"walking": 2, "running": 2, "café": 1})
	today.expectSamples(1)
}

func TestStoredDeviceKeepsItsLedgerAndMemoizedAnswers(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.init(p.released, "")
	p.serve(p.today)

	day := time.Now().UTC().YearDay()
	p.released.run(send("activity", "walking")...)
	first := records[sentReport](p.released, send("memoized", "30")...)[0]

	// The device has spent 21 today, so 20 more would pass a cap of 40, unless midnight has just passed.
	if _, err := p.today.try(send("finished", "walking", "--daily-cap=40")...); err == nil && time.Now().UTC().YearDay() == day {
		t.Error("the device forgot what it had spent today")
	}
	p.today.run(send("battery", "75", "--daily-cap=42")...)

	eventually(t, "the next window begins", func() bool { return time.Now().After(first.WindowEnd) })
	second := records[sentReport](p.today, send("memoized", "30")...)[0]
	before, after := p.today.closeWindow("memoized", "--at", first.WindowStart), p.today.closeWindow("memoized", "--at", second.WindowStart)
	if before.Reports != 1 || after.Reports != 1 || len(before.counts()) == 0 || !maps.Equal(before.counts(), after.counts()) {
		t.Errorf("the device drew a new answer for the same value:\n%+v\n%+v", before, after)
	}
}
