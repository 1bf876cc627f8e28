package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
)

func newLedger(t *testing.T) Ledger {
	return Ledger{Path: filepath.Join(t.TempDir(), "fleet.ledger"), Budget: central.Budget{Epsilon: 2}}
}

func entry(query, data string) Entry {
	return Entry{Name: query, Query: query, Data: data, Cost: central.Cost{Epsilon: 1, Rho: 0.5}}
}

func charge(t *testing.T, l Ledger, want Entry) Receipt {
	t.Helper()
	receipt, err := l.Charge(want)
	if err != nil {
		t.Fatal(err)
	}
	return receipt
}

func answerOf(total int64) []answer.Group[int64] {
	return []answer.Group[int64]{{Key: answer.Key{nil, new("linux")}, Totals: []int64{total}}}
}

func TestAChargeBuysOneAnswer(t *testing.T) {
	l := newLedger(t)
	first, second := charge(t, l, entry("q", "monday")), charge(t, l, entry("q", "monday"))
	if first.Answered() || first.Number != second.Number {
		t.Fatalf("an interrupted charge was not taken up again: %+v, %+v", first, second)
	}
	for _, total := range []int64{1<<62 + 1, 5} {
		if got, err := l.Settle(first.Entry, "monday", answerOf(total)); err != nil || !reflect.DeepEqual(got.Answer, answerOf(1<<62+1)) {
			t.Errorf("settling with %d gave %+v, %v", total, got, err)
		}
	}
	if _, err := l.Settle(second.Entry, "tuesday", answerOf(7)); err == nil {
		t.Error("one charge paid for answers from two snapshots")
	}
	if next := charge(t, l, entry("q", "tuesday")); next.Number != 2 || next.Answered() {
		t.Errorf("new data got %+v", next)
	}
	if _, err := l.Charge(entry("other", "monday")); !errors.Is(err, ErrOverBudget) {
		t.Errorf("a third charge gave %v", err)
	}
	if again := charge(t, l, entry("q", "monday")); !reflect.DeepEqual(again.Answer, answerOf(1<<62+1)) {
		t.Errorf("with the budget spent, the stored answer is %+v", again)
	}
}

func TestAnUnansweredChargeServesOneVersionOfTheData(t *testing.T) {
	l, old := newLedger(t), entry("q", "")
	old.Number = 1 // Older ledgers do not say what an unanswered charge was for.
	if err := l.transact(func(tx *bolt.Tx) error { return put(tx.Bucket(entryBucket), 1, old) }); err != nil {
		t.Fatal(err)
	}
	for i, data := range []string{"monday", "tuesday", "monday", "tuesday"} {
		if got := charge(t, l, entry("q", data)); got.Number != uint64(i%2+1) {
			t.Errorf("attempt %d, on %s, got %+v", i, data, got)
		}
	}
	if _, err := l.Charge(entry("q", "wednesday")); !errors.Is(err, ErrOverBudget) {
		t.Errorf("a third version gave %v", err)
	}
}

func TestQuoteAddsUpQueriesAndChargesNothing(t *testing.T) {
	l := newLedger(t)
	if paid, err := l.Quote([]Entry{entry("a", "d"), entry("b", "d"), entry("a", "d")}); err != nil || !reflect.DeepEqual(paid, []bool{false, false, true}) {
		t.Errorf("got %v, %v", paid, err)
	}
	if _, err := l.Quote([]Entry{entry("a", "d"), entry("b", "d"), entry("c", "d")}); !errors.Is(err, ErrOverBudget) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(l.Path); err == nil {
		t.Error("a quote created the ledger")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	l := newLedger(t)
	if err := l.transact(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("2")) }); err != nil {
		t.Fatal(err)
	}
	if _, err := l.Charge(entry("q", "d")); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

func TestADamagedLedgerNeverRefillsTheBudget(t *testing.T) {
	whole := newLedger(t)
	charge(t, whole, entry("a", "d"))
	charge(t, whole, entry("b", "d"))
	content, err := os.ReadFile(whole.Path)
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{0, 1, 100, 4096, 8192, 12288, 16384, 20480} {
		l := newLedger(t)
		if err := os.WriteFile(l.Path, content[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := l.Charge(entry("c", "d")); err == nil {
			t.Errorf("a ledger cut at %d bytes accepted a charge", size)
		}
	}
}
