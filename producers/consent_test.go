package producers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

func TestWithoutConsentNothingIsCreatedOrSent(t *testing.T) {
	for name, withhold := range map[string]func(*testing.T, *Options){
		"by default":   func(_ *testing.T, o *Options) { o.Consent = "" },
		"off":          func(_ *testing.T, o *Options) { o.Consent = Off },
		"in CI":        func(t *testing.T, _ *Options) { t.Setenv("CI", "true") },
		"DO_NOT_TRACK": func(t *testing.T, _ *Options) { t.Setenv("DO_NOT_TRACK", "1") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, activity, used)
			w.options.Observed = map[string]Rule{"used": Any}
			withhold(t, &w.options)
			w.run(func(d *Device) {
				d.start()
				d.Observe("used", Bool(true))
				w.refuse(d, "activity", ErrNoConsent)
				must(t, d.Refresh(t.Context()))
				if d.Consent() != Off || w.status(d).Consent != Off {
					t.Error("consent is not off")
				}
				if problem := fmt.Sprint(w.status(d).Problem); strings.Contains(problem, "AllowCI") != (name == "in CI") {
					t.Errorf("the problem is %s", problem)
				}
			})
			if _, err := os.Stat(w.options.Dir); !errors.Is(err, fs.ErrNotExist) || w.Requests() != 0 {
				t.Errorf("%d requests; the folder: %v", w.Requests(), err)
			}
		})
	}
}

func TestAnOptOutOutlastsADamagedState(t *testing.T) {
	w := newWorld(t, activity)
	w.report(w.open(), "activity", Text("walking"))
	good := w.stateFile()
	must(t, os.Truncate(w.path("state"), 10))
	d, opening := Open(w.options)
	if err := d.SetConsent(Off); !errors.Is(opening, ErrStorage) || !strings.Contains(fmt.Sprint(err), "the opt-out is stored") {
		t.Errorf("Open gave %v, and SetConsent %v", opening, err)
	}
	must(t, d.Close())
	must(t, os.WriteFile(w.path("state"), good, 0o600))
	w.run(idle)
	if w.Requests() != 0 {
		t.Errorf("%d requests followed the opt-out", w.Requests())
	}
}

func TestOptingOutEndsAConnectionInProgress(t *testing.T) {
	w := newWorld(t, activity)
	address, accepted := httpedge.Silent(t)
	w.options.Edge.URL = "nats://" + address
	d := w.open()
	w.report(d, "activity", Text("walking"))
	go func() {
		<-accepted
		_ = d.SetConsent(Off)
	}()
	if err := d.Flush(t.Context()); !errors.Is(err, context.Canceled) {
		t.Errorf("Flush gave %v", err)
	}
}
