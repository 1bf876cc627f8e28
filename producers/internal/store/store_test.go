package store

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

func sample() *machine.State {
	at := func(hour int) time.Time { return time.Date(2027, 3, 1, hour, 0, 0, 0, time.UTC) }
	starts := machine.Value{Kind: machine.Number, Number: 2}
	starts.SetDimension("os", "linux")
	return &machine.State{
		LastID: 4,
		Ledger: machine.Ledger{Latest: at(12), Today: 3, Accounts: map[string]machine.Account{
			"activity": {Until: at(24), Reports: 40, Reserved: 4, Memos: map[string][]byte{"00112233445566778899aabb": {1, 2, 3}}},
			"used":     {Until: at(24), Reports: 2, Spent: 4},
		}},
		Serials: map[string]uint64{"ed25519:00": 1803902400000},
		Fetched: at(11),
		Pending: []machine.Pending{{
			ID: 3, Metric: "starts", At: at(12), Value: starts,
			Observed: true, Rule: 2, Start: at(0), End: at(24), Due: at(31),
		}},
		Outbox:     []machine.Entry{{ID: 2, Metric: "used", At: at(12), Start: at(0), End: at(24), Deadline: at(72), Epsilon: 2, Sealed: []byte{1, 1}}},
		Overdue:    []machine.Entry{{ID: 4, Metric: "rare", At: at(-100), Version: "00112233445566778899aabb", Payload: []byte{7}}},
		History:    []machine.Entry{{ID: 1, Metric: "typo", At: at(11), Outcome: "refused", Reason: "unknown metric", Detail: "check the name"}},
		Drops:      map[machine.Reason]int64{"the outbox is full": 1},
		Replaced:   1,
		Fetch:      machine.Retry{Next: at(30)},
		Send:       machine.Retry{Next: at(13), Failures: 2, Cause: "connection refused"},
		ShortLived: true,
		Linger:     machine.Retry{Next: at(10), Failures: 1},
	}
}

func golden(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/state.golden")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheStoredFormatIsStable(t *testing.T) {
	if got, err := decode(golden(t)); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Errorf("read %+v: %v", got, err)
	}
	if got, err := encode(sample()); err != nil || !bytes.Equal(got, golden(t)) {
		t.Errorf("wrote %s: %v", got, err)
	}
}

func TestEveryCutAndEveryFlippedByteIsNoticed(t *testing.T) {
	good := golden(t)
	for i := range good {
		flipped := bytes.Clone(good)
		flipped[i] ^= 1
		for _, data := range [][]byte{good[:i], flipped} {
			if _, err := decode(data); !errors.Is(err, ErrDamaged) {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
}

func TestANewerFormatAsksForAnUpgrade(t *testing.T) {
	if _, err := decode([]byte("hushgram-state 2 anything\n")); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedChangeStoresNothing(t *testing.T) {
	folder, fault := Folder(t.TempDir()), errors.New("fault")
	if err := folder.Update(func(s *machine.State) error { s.LastID = 1; return nil }); err != nil {
		t.Fatal(err)
	}
	err := folder.Update(func(s *machine.State) error { s.LastID = 2; return fault })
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
		err = folder.Update(func(*machine.State) error { return nil })
		if waited := time.Since(began).Truncate(time.Second); err == nil || waited != time.Minute+lockTimeout {
			t.Errorf("waited %v: %v", waited, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	_, body, _ := bytes.Cut(golden(f), []byte("\n"))
	for _, seed := range [][]byte{golden(f), body, []byte("null"), []byte(`{"ledger":{"today":-1}}`), []byte("hushgram-state 9")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Each input is also tried with a valid checksum, so that the fuzzer reaches the JSON.
		for _, file := range [][]byte{data, append(append(header(data), '\n'), data...)} {
			s, err := decode(file)
			if err != nil {
				continue
			}
			if s.Ledger.Today < 0 {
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
