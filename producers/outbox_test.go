package producers

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/producers/internal/httpedge"
	"github.com/hushgram/hushgram/producers/internal/store"
)

func TestRetriesBackOffWithJitterAndAskNobodyElse(t *testing.T) {
	w, collector := newWorld(t, activity), httpedge.New(t, noon)
	w.Intercept(func(response http.ResponseWriter, r *http.Request) bool {
		http.Redirect(response, r, collector.URL+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
	d := w.open()
	receipt := w.report(d, "activity", Text("walking"))
	var shares []float64
	for failures := range 14 {
		if d.contactEdge(t.Context(), dueTasks) == nil {
			t.Fatal("the attempt succeeded, or did not happen")
		}
		s, err := d.folder.Read()
		must(t, err)
		wait, ceiling := s.Send.Next.Sub(w.now()), min(2*time.Second<<failures, time.Hour)
		if wait < ceiling/2 || wait > ceiling {
			t.Fatalf("failure %d waits %v", failures+1, wait)
		}
		shares = append(shares, float64(wait)/float64(ceiling))
		next, err := w.open().step(nil)
		if err != nil || next.Send.Due {
			t.Fatalf("a new run would not wait: %v", err)
		}
		w.advance(wait)
	}
	w.expect(receipt, Queued, nil)
	if slices.Min(shares) == slices.Max(shares) || collector.Requests() != 0 {
		t.Errorf("the waits are %v of their ceilings, with %d requests elsewhere", shares, collector.Requests())
	}
}

// block makes every write of the state fail, as a full disk does, and returns a function that undoes that.
func (w *world) block() (unblock func()) {
	must(w.t, os.MkdirAll(filepath.Join(w.path("writing"), "full"), 0o700))
	return func() { must(w.t, os.RemoveAll(w.path("writing"))) }
}

func TestAFullDiskSendsNothingUnchargedAndCountsTheLoss(t *testing.T) {
	w := newWorld(t)
	w.exact(activity, used)
	w.options.Observed = map[string]Rule{"used": Any}
	d := w.open()
	unblock := w.block()
	d.Observe("used", Bool(true))
	w.refuse(d, "activity", ErrStorage)
	if err := d.Flush(t.Context()); !errors.Is(err, ErrStorage) || !errors.Is(w.status(d).Problem, ErrStorage) || w.Requests() != 0 {
		t.Errorf("Flush gave %v after %d requests", err, w.Requests())
	}
	unblock()
	w.flush(d)
	w.advance(36 * time.Hour)
	w.flush(d)
	w.expectCells(1)
	if drops := w.status(w.open()).Drops; drops[ErrStorage] != 1 {
		t.Errorf("the drops are %v", drops)
	}
}

func TestOptingOutHoldsOnAFullDisk(t *testing.T) {
	w := newWorld(t, activity)
	d := w.open()
	w.report(d, "activity", Text("walking"))
	unblock := w.block()
	if err := d.SetConsent(Off); !errors.Is(err, ErrStorage) {
		t.Errorf("SetConsent gave %v", err)
	}
	unblock()
	w.run(func(d *Device) { must(t, d.SetConsent(On)) })
	w.expectDays()
}

func TestADamagedFolderSendsNothingAndIsNeverReset(t *testing.T) {
	for name, damage := range map[string]func(path string, data []byte) error{
		"edited": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.Replace(data, []byte(`"epsilon":2`), []byte(`"epsilon":0`), 1), 0o600)
		},
		"emptied": func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"deleted": func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, activity, used)
			d := w.open()
			w.report(d, "activity", Text("walking"))
			good := w.stateFile()
			must(t, damage(w.path("state"), good))
			w.refuse(d, "used", store.ErrDamaged)
			_, opening := Open(w.options)
			for _, err := range []error{d.Flush(t.Context()), opening} {
				if !errors.Is(err, ErrStorage) || !strings.Contains(err.Error(), w.options.Dir) || w.Requests() != 0 {
					t.Errorf("got %v after %d requests", err, w.Requests())
				}
			}
			must(t, os.WriteFile(w.path("state"), good, 0o600))
			w.run(func(d *Device) { w.refuse(d, "activity", ErrAlreadyReported) })
			w.expectDays(0)
		})
	}
}
