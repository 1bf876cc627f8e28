package producers

import (
	"net/http"
	"testing"
	"time"

	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

func TestADailyProgramSeldomWaitsForASilentEdge(t *testing.T) {
	w := newWorld(t, activity)
	address, _ := httpedge.Silent(t)
	w.options.Edge.URL, w.options.Linger = "http://"+address, time.Millisecond
	waits := 0
	run := func() {
		w.renew()
		w.options.Manifest = w.Signed()
		d := w.open()
		w.report(d, "activity", Text("walking"))
		must(t, d.Close())
		s, err := d.folder.Read()
		must(t, err)
		waits = s.Linger.Failures
		w.advance(day)
	}
	for range 20 {
		run()
	}
	// The shortest pauses allow days 0, 1, 2, 3, 5, 9, 13 and 17.
	if waits < 4 || waits > 8 {
		t.Errorf("%d runs of 20 waited", waits)
	}

	w.options.Edge.URL, w.options.Linger = w.URL, time.Minute
	w.advance(8 * day)
	run()
	run()
	w.expectDays(28, 29)
}

func TestCloseWaitsWhileTheEdgeAnswersAndNoLonger(t *testing.T) {
	t.Parallel()
	const linger = time.Second
	for name, c := range map[string]struct {
		serve       func(http.ResponseWriter)
		least, most time.Duration
	}{
		"silent": {func(http.ResponseWriter) {}, linger, maxLingers * linger},
		"endless": {func(response http.ResponseWriter) {
			_, _ = response.Write([]byte{0})
			_ = http.NewResponseController(response).Flush()
		}, maxLingers * linger, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, activity)
			w.options.Manifest, w.options.Linger = nil, linger
			w.Intercept(func(response http.ResponseWriter, r *http.Request) bool {
				for ticks := time.Tick(10 * time.Millisecond); ; {
					select {
					case <-ticks:
						c.serve(response)
					case <-r.Context().Done():
						return true
					}
				}
			})
			d := w.open()
			w.report(d, "activity", Text("walking"))
			began := time.Now()
			timedOut := d.linger()
			if took := time.Since(began); !timedOut || took < c.least || took >= c.most {
				t.Errorf("waited %v, and timed out: %v", took, timedOut)
			}
		})
	}
}
