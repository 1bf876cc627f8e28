package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

func at(hour int) time.Time { return time.Date(2027, 3, 1, hour, 0, 0, 0, time.UTC) }

// sample is the state of format 1's golden file, after migration.
func sample() machine.State {
	starts := machine.Value{Kind: machine.Number, Number: 2}
	starts.SetDimension("os", "linux")
	return machine.State{
		LastID: 4,
		Ledger: machine.Ledger{Latest: at(12), Charges: []machine.Charge{{At: at(12), Epsilon: 3}}, Accounts: map[string]machine.Account{
			"activity": {From: at(12), Until: at(24), Reports: 40, Inherited: 2, Memos: map[string][]byte{"00112233445566778899aabb": {1, 2, 3}}},
			"used":     {From: at(12), Until: at(24), Reports: 2, Spent: 4},
		}},
		Serials: map[string]uint64{"ed25519:00": 1803902400000},
		Fetched: at(11),
		Pending: []machine.Pending{{
			ID: 3, Metric: "starts", At: at(12), Last: at(12), Value: starts,
			Observed: true, Rule: 2, Start: at(0), End: at(24), Due: at(31),
		}},
		Outbox: []machine.Entry{
			{ID: 4, Metric: "rare", At: at(-100), Charged: at(-100)},
			{ID: 2, Metric: "used", At: at(12), Charged: at(12), Start: at(0), End: at(24), Deadline: at(72), Epsilon: 2, Sealed: []byte{1, 1}},
		},
		History:  []machine.Entry{{ID: 1, Metric: "typo", At: at(11), Outcome: "refused", Reason: "unknown metric", Detail: "check the name"}},
		Drops:    map[machine.Reason]int64{"the outbox is full": 1},
		Replaced: 1,
		Fetch:    machine.Retry{Next: at(30)},
		Send:     machine.Retry{Next: at(13), Failures: 2, Cause: "connection refused"},
		Linger:   machine.Retry{Next: at(10), Failures: 1},
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func golden(t testing.TB) []byte { return readFile(t, "testdata/state-2.golden") }

func expectState(t *testing.T, folder Folder, want machine.State) {
	t.Helper()
	if got, err := folder.Read(); err != nil || !reflect.DeepEqual(*got, want) {
		t.Fatalf("read %+v (%v), want %+v", got, err, want)
	}
}

func TestFormat1OpensWholeAndIsRewrittenAsFormat2(t *testing.T) {
	folder := Folder(t.TempDir())
	must(t, os.WriteFile(folder.path(stateFile), readFile(t, "testdata/state-1.golden"), 0o600))
	expectState(t, folder, sample())
	must(t, folder.Update(new(Cache), func(*machine.State) error { return nil }))
	expectState(t, folder, sample())
	for name, want := range map[string]string{stateFile: "state-2.golden", "reports-1": "reports-2.golden"} {
		if got := readFile(t, folder.path(name)); !bytes.Equal(got, readFile(t, "testdata/"+want)) {
			t.Errorf("%s is\n%s", name, got)
		}
	}
}

func TestTheLogKeepsAnyChangesAndStaysSmall(t *testing.T) {
	folder, rng := Folder(t.TempDir()), rand.New(rand.NewPCG(1, 2))
	var caches [2]Cache
	for range 300 {
		var want machine.State
		must(t, folder.Update(&caches[rng.IntN(2)], func(s *machine.State) error {
			s.Outbox = slices.DeleteFunc(s.Outbox, func(e machine.Entry) bool {
				finished := rng.IntN(5) == 0
				if finished {
					s.History = append(s.History[max(0, len(s.History)-9):], e)
				}
				return finished
			})
			for range rng.IntN(4) {
				s.LastID++
				s.Outbox = append(s.Outbox, machine.Entry{ID: s.LastID})
			}
			want = *s
			return nil
		}))
		got, err := folder.Read()
		if err != nil || !slices.Equal(idsOf(got.Outbox), idsOf(want.Outbox)) || !slices.Equal(idsOf(got.History), idsOf(want.History)) {
			t.Fatalf("read %+v (%v), want %+v", got, err, want)
		}
		if logs, _ := filepath.Glob(folder.path(logPrefix + "*")); len(logs) > 1 || len(logs) == 1 && len(readFile(t, logs[0])) > 16<<10 {
			t.Fatalf("the logs %v are too many or too long", logs)
		}
	}
}

func TestALineOfTheLogCountsOnlyWithItsState(t *testing.T) {
	folder := Folder(t.TempDir())
	queue := func(id uint64) {
		must(t, folder.Update(new(Cache), func(s *machine.State) error { s.Outbox = append(s.Outbox, machine.Entry{ID: id}); return nil }))
	}
	queue(1)
	before := readFile(t, folder.path(stateFile))
	queue(2)
	must(t, os.WriteFile(folder.path(stateFile), before, 0o600)) // The process died between its two writes.
	queue(3)
	expectState(t, folder, machine.State{Outbox: []machine.Entry{{ID: 1}, {ID: 3}}})

	must(t, os.Truncate(folder.path("reports-1"), 10))
	if _, err := folder.Read(); !errors.Is(err, ErrDamaged) {
		t.Errorf("a cut log gave %v", err)
	}
}

func TestAMountThatCannotSyncAFolderIsNoFault(t *testing.T) {
	const mount = "/proc/self"
	dir, err := os.Open(mount)
	if err != nil {
		t.Skip("this system has no /proc")
	}
	defer dir.Close()
	if dir.Sync() == nil {
		t.Skip("this system can sync /proc")
	}
	must(t, Folder(mount).Sync())
}

func TestAJournalThatOutlivesItsRecoveryCountsOnce(t *testing.T) {
	folder, state := Folder(t.TempDir()), new(machine.State)
	journal, value := folder.NewJournal("consent", 1), sample().Pending[0].Value
	page := journal.Page(0, 1)
	page.Start(1, "starts", machine.Sum, at(12))
	page.Write(&value)
	page.Write(&machine.Value{Kind: machine.Text, Text: strings.Repeat("x", cellSize)})
	if got, finished := folder.Recover(state, "consent"); len(got)+len(finished) > 0 {
		t.Fatalf("took %v from a process that is running", got)
	}
	journal.Close()
	if got, finished := folder.Recover(new(machine.State), "later"); len(got) != 0 || len(finished) != 1 {
		t.Errorf("took %v from an earlier consent", got)
	}
	first, _ := folder.Recover(state, "consent")
	second, _ := folder.Recover(state, "consent")
	if want := []machine.Observation{{Metric: "starts", Rule: machine.Sum, Value: value, At: at(12), Ran: true}}; !slices.Equal(first, want) || len(second) != 0 {
		t.Errorf("recovered %v, and then %v", first, second)
	}
}

func FuzzJournalPage(f *testing.F) {
	seed := make(Page, pageSize)
	seed.Start(1, "starts", machine.Sum, at(12))
	seed.Write(&sample().Pending[0].Value)
	f.Add([]byte(seed[:2*headerSize]))
	f.Fuzz(func(t *testing.T, data []byte) {
		page := make(Page, pageSize)
		copy(page, data)
		if entry, ok := page.read(); ok {
			if _, err := json.Marshal(entry.Observation); err != nil {
				t.Errorf("%+v cannot be stored: %v", entry, err)
			}
		}
	})
}

func TestEveryCutAndEveryFlippedByteIsNoticed(t *testing.T) {
	good := golden(t)
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		for _, data := range [][]byte{good[:i], flipped} {
			if _, err := decode(data); err == nil || !errors.Is(err, ErrDamaged) && i != len(magic)+1 { // That byte is the format's number.
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	if _, err := decode([]byte("hushgram-state 3 anything\n")); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedChangeStoresNothing(t *testing.T) {
	folder, fault := Folder(t.TempDir()), errors.New("fault")
	if err := folder.Update(new(Cache), func(s *machine.State) error { s.LastID = 1; return nil }); err != nil {
		t.Fatal(err)
	}
	err := folder.Update(new(Cache), func(s *machine.State) error { s.LastID = 2; return fault })
	if s, _ := folder.Read(); !errors.Is(err, fault) || s.LastID != 1 {
		t.Errorf("the state is %+v: %v", s, err)
	}
}

func TestAWaiterOutlastsABusyLockButNotAStuckOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := Folder(t.TempDir())
		unlock, err := folder.lockState()
		if err != nil {
			t.Fatal(err)
		}
		defer unlock()
		go func() {
			for range 60 {
				time.Sleep(time.Second)
				_ = os.Chtimes(folder.path(stateLock), time.Time{}, time.Now()) // Each process does this when it gets the lock.
			}
		}()
		began := time.Now()
		err = folder.Update(new(Cache), func(*machine.State) error { return nil })
		if waited := time.Since(began).Truncate(time.Second); err == nil || waited != time.Minute+lockTimeout {
			t.Errorf("waited %v: %v", waited, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	_, body, _ := bytes.Cut(golden(f), []byte("\n"))
	for _, seed := range [][]byte{golden(f), body, readFile(f, "testdata/state-1.golden"), []byte("null"), []byte(`{"ledger":{"today":-1}}`), []byte("hushgram-state 9")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Each input is also tried with a valid checksum, so that the fuzzer reaches the JSON.
		for _, file := range [][]byte{data, append(append(header(1, data), '\n'), data...), append(append(header(2, data), '\n'), data...)} {
			s, err := decode(file)
			if err != nil {
				continue
			}
			if s.Ledger.SpentInDay(time.Time{}) < 0 {
				t.Fatal("a negative charge was accepted")
			}
			if again, err := encode(s); err == nil {
				if _, err := decode(again); err != nil {
					t.Fatalf("what was written cannot be read: %v", err)
				}
			}
		}
	})
}
