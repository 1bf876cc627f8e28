package producers

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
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
	const linger = time.Second
	for name, c := range map[string]struct{ answerEvery, want time.Duration }{
		"silent":  {time.Hour, linger},
		"endless": {linger * 3 / 10, maxLingers * linger},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, activity)
			synctest.Test(t, func(t *testing.T) {
				var d *Device
				w.t = t
				w.useCarrier(new(error))
				w.options.Linger = linger
				w.options.Edge.Carrier.Manifest = func(ctx context.Context) ([]byte, error) {
					for {
						select {
						case <-time.After(c.answerEvery):
							signal(d.progress)
						case <-ctx.Done():
							return nil, ctx.Err()
						}
					}
				}
				d = w.open()
				w.report(d, "activity", Text("walking"))
				began := time.Now()
				timedOut := d.linger()
				if took := time.Since(began); !timedOut || took != c.want {
					t.Errorf("waited %v, and timed out: %v", took, timedOut)
				}
			})
		})
	}
}

func TestEachPieceOfAnAnswerCountsAsProgress(t *testing.T) {
	w := newWorld(t, activity)
	d := w.open()
	ctx, cancel := context.WithCancel(t.Context())
	w.Intercept(func(response http.ResponseWriter, _ *http.Request) bool {
		defer cancel()
		// Connecting and the headers could not give this many signals.
		for range 20 {
			_, _ = response.Write([]byte{0})
			_ = http.NewResponseController(response).Flush()
			select {
			case <-d.progress:
			case <-time.After(time.Minute):
				t.Error("a piece of the answer was not noticed")
				return true
			}
		}
		return true
	})
	if d.Refresh(ctx) == nil {
		t.Error("twenty zeros were taken for a manifest")
	}
}
