package producers

import (
	"bytes"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
	"github.com/hushgram/hushgram/producers/internal/store"
)

func longitudinal() config.Metric {
	metric := activity
	metric.Mechanism, metric.Epsilon, metric.EpsilonInf, metric.Devices = "l-grr", 0.95, 1, 10_000
	return metric
}

func TestAYearOfOneValueConvergesOnTheMemoizedAnswer(t *testing.T) {
	t.Parallel()
	metric := longitudinal()
	metric.Late = config.MaxDuration // The whole year is delivered at its end.
	w := newWorld(t, metric)
	w.options.Outbox = 365
	for i := range 365 {
		if i%20 == 0 {
			w.renew()
			w.options.Manifest = w.Signed()
		}
		d, err := open(w.options, w.now)
		must(t, err)
		w.report(d, "activity", Text("walking"))
		d.stop() // The device is not closed, as in a crash.
		w.advance(day)
	}
	w.run(idle)
	// The second randomizer keeps the memoized answer 96 times in 100. Fresh noise would give no
	// answer more than 47 in 100. By Hoeffding's bound, either is off by 0.15 less than once in 1e7 runs.
	counters := w.Count(w.Manifest().Versions[0].Version, w.Reports())
	if len(w.Reports()) != 365 || float64(slices.Max(counters)) < 0.8*365 {
		t.Errorf("the year's answers are %v", counters)
	}
	if spent := w.status(w.open()).Spending[0]; spent != (Spending{"activity", 365, 1}) {
		t.Errorf("spent %+v, want the lifetime bound of 1 alone", spent)
	}
}

func (w *world) memos(d *Device) map[string][]byte {
	s, err := d.folder.Read()
	must(w.t, err)
	return s.Ledger.Accounts["activity"].Memos
}

func TestMemoizedAnswersSurviveEditsAndOptingOut(t *testing.T) {
	metric := longitudinal()
	w := newWorld(t, metric)
	key := w.Manifest().Versions[0].MemoKey().String()
	d := w.open()
	w.report(d, "activity", Text("walking"))
	before := w.memos(d)[key]

	must(t, d.SetConsent(Off))
	must(t, d.SetConsent(On))
	metric.Description, metric.MinBatch = "edited", 500
	w.advance(day)
	w.Edit(w.now(), metric)
	must(t, d.Refresh(t.Context()))
	w.report(d, "activity", Text("walking"))
	if after := w.memos(d); len(before) == 0 || len(after) != 1 || !bytes.Equal(after[key], before) {
		t.Error("the memoized answer was drawn anew")
	}
}

// Format 1 reserved ε∞ for every input, and a migrated state has only a bound on what was really drawn.
func TestAnInheritedReservationGivesWayToTheTrueCost(t *testing.T) {
	metric := longitudinal()
	w := newWorld(t, metric)
	w.options.Caps.Lifetime = 2
	w.run(func(d *Device) { w.report(d, "activity", Text("walking")) })
	must(t, store.Folder(w.options.Dir).Update(new(store.Cache), func(s *machine.State) error {
		account := s.Ledger.Accounts["activity"]
		account.Drawn, account.Inherited = nil, 2
		s.Ledger.Accounts["activity"] = account
		return nil
	}))
	w.advance(day)
	metric.Values = []string{"walking", "rowing"}
	w.Edit(w.now(), metric)
	w.run(func(d *Device) {
		must(t, d.Refresh(t.Context()))
		w.report(d, "activity", Text("walking"))
		if spent := w.status(d).Spending[0]; spent.Epsilon != 2 || len(w.memos(d)) != 2 {
			t.Errorf("spent %+v on %d sets of answers", spent, len(w.memos(d)))
		}
	})
}

func TestAnInheritedMemoServesOneDefault(t *testing.T) {
	metric := longitudinal()
	metric.Default = "sleeping"
	w := newWorld(t, metric)
	v := w.Manifest().Versions[0]
	var memo []byte
	w.run(func(d *Device) {
		w.report(d, "activity", Text("walking"))
		memo = w.memos(d)[v.MemoKey().String()]
	})
	must(t, store.Folder(w.options.Dir).Update(new(store.Cache), func(s *machine.State) error {
		account := s.Ledger.Accounts["activity"]
		account.Memos, account.Drawn, account.Inherited = map[string][]byte{v.CounterKey().String(): memo}, nil, 2
		s.Ledger.Accounts["activity"] = account
		return nil
	}))
	for i, edited := range []string{"sleeping", ""} {
		metric.Default = edited
		w.advance(day)
		w.Edit(w.now(), metric)
		w.run(func(d *Device) {
			must(t, d.Refresh(t.Context()))
			w.report(d, "activity", Text("walking"))
			memos, spent := w.memos(d), w.status(d).Spending[0].Epsilon
			if len(memos) != i+1 || spent != float64(i+1) || !bytes.Equal(memos[v.MemoKey().String()], memo) {
				t.Errorf("with the default %q, spent %v on the answers %x; the inherited ones are %x", edited, spent, memos, memo)
			}
		})
	}
}

// If the answers were kept under another default, only idle devices would change what they send.
func TestAnInheritedMemoKeepsItsDefaultOnceItsVersionIsUnlisted(t *testing.T) {
	for _, c := range []struct {
		name, edited string
		// unlistedEarlier means that the saved manifest no longer had the memo's version either.
		unlistedEarlier bool
		sets            int
	}{
		{"same default", "sleeping", false, 1},
		{"another default", "running", false, 2},
		{"no default", "", false, 2},
		{"another default, after a gap", "running", true, 2},
		{"no default, after a gap", "", true, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			metric := longitudinal()
			metric.Default = "sleeping"
			w := newWorld(t, metric)
			listOnly := func(metric config.Metric) {
				w.advance(day)
				w.Edit(w.now(), metric)
				m := *w.Manifest().Renew(w.now())
				m.Versions = m.Versions[len(m.Versions)-1:]
				w.Publish(&m)
				w.options.Manifest = w.Signed()
			}
			v := w.Manifest().Versions[0]
			w.run(func(d *Device) { w.report(d, "activity", Value{}) })
			if c.unlistedEarlier {
				listOnly(used)
				w.run(func(d *Device) { must(t, d.Refresh(t.Context())) })
			}
			var inherited []byte
			must(t, store.Folder(w.options.Dir).Update(new(store.Cache), func(s *machine.State) error {
				account := s.Ledger.Accounts["activity"]
				inherited = account.Memos[v.MemoKey().String()]
				account.Memos, account.Drawn, account.Inherited = map[string][]byte{v.CounterKey().String(): inherited}, nil, 1
				s.Ledger.Accounts["activity"] = account
				return nil
			}))

			metric.Default, metric.MinBatch = c.edited, 500
			listOnly(metric)
			w.run(func(d *Device) {
				w.report(d, "activity", Value{})
				if memos, spent := w.memos(d), w.status(d).Spending[0].Epsilon; len(memos) != c.sets || spent != float64(c.sets) {
					t.Errorf("spent %v on %d sets of answers, want %d of each", spent, len(memos), c.sets)
				}
			})
		})
	}
}

// A version with a public dimension shares its memo key with the plain one, but cannot adopt what format 1 stored.
func TestAnInheritedMemoNeverReplacesOneThatWasDrawnSince(t *testing.T) {
	metric := longitudinal()
	metric.Default = "sleeping"
	w := newWorld(t, metric)
	v := w.Manifest().Versions[0]
	w.run(func(d *Device) { w.report(d, "activity", Text("walking")) })
	must(t, store.Folder(w.options.Dir).Update(new(store.Cache), func(s *machine.State) error {
		account := s.Ledger.Accounts["activity"]
		account.Memos[v.CounterKey().String()], account.Inherited = account.Memos[v.MemoKey().String()], 1
		s.Ledger.Accounts["activity"] = account
		return nil
	}))
	w.advance(day)
	w.run(func(d *Device) {
		w.report(d, "activity", Text("walking"))
		if memos, spent := w.memos(d), w.status(d).Spending[0].Epsilon; len(memos) != 2 || spent != 2 {
			t.Errorf("spent %v on %d sets of answers, but two were used", spent, len(memos))
		}
	})
}

func TestOrdinaryLongitudinalMetricsFitTheDefaultCaps(t *testing.T) {
	for _, epsilonInf := range []float64{1, 2, 4} {
		metric := dictionary(96)
		metric.Epsilon, metric.EpsilonInf, metric.Devices = epsilonInf/2, epsilonInf, 45_222
		w := newWorld(t, metric)
		w.run(func(d *Device) { w.report(d, metric.Name, Text("7")) })
		w.expectDays(0)
	}
}

// If a new stand-in were drawn in each window, linked reports would tell a value that never fits from any that does.
func TestAValueThatNeverFitsKeepsOneMemoizedAnswer(t *testing.T) {
	t.Parallel()
	// At this ε, a report differs from the memoized answer less than once in 1e8 times.
	closed := dictionary(20)
	closed.Closed, closed.Mechanism, closed.Epsilon, closed.EpsilonInf = true, "l-grr", 19.999999, 20
	mean := config.Metric{Name: "mean", Type: config.TypeMean, Max: 1, Epsilon: 19.999999, EpsilonInf: 20,
		Dimensions: []config.Dimension{{Name: "os", Values: closed.Values}}}
	for _, metric := range []config.Metric{closed, mean} {
		w := newWorld(t, metric)
		w.options.Manifest, w.options.Caps = w.Signed(), Caps{Report: 20, Daily: 100}
		for range 6 {
			w.run(func(d *Device) {
				w.report(d, metric.Name, Written("NaN"))
				w.flush(d)
			})
			w.advance(day)
		}
		if cells := w.cells(); len(cells) != 6 || slices.Min(cells) != slices.Max(cells) {
			t.Errorf("%s: the reports hold the outputs %v, want one output six times", metric.Name, cells)
		}
	}
}
