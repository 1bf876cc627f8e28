//go:build cgo

package query_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/query"
)

const countDevices = "columns: [{name: n, count: devices}]"

func TestARenamedOrMovedDataSetDoesNotSpendItsBudgetAgain(t *testing.T) {
	s := newSite(t, eventsTable, "id,os,x\n"+fleet(3, "a"))
	_, err := s.release("events", countDevices)
	s.must(err)
	old := filepath.Join(s.folder, "fleet.ledger")
	renamed := strings.Replace(datasetStart, "fleet", "phones", 1) + eventsTable
	moved := site{t, t.TempDir()}
	moved.write("dataset.yaml", datasetStart+fmt.Sprintf("tables: {events: {file: %q, device: id}}", filepath.Join(s.folder, "events.csv")))
	refused := func(s site) {
		t.Helper()
		_, err := s.release("events", countDevices)
		_, balanceErr := query.ReadBalance(s.open().Spec)
		if !strings.Contains(fmt.Sprint(err), "fleet.ledger may hold") || balanceErr == nil || s.open().Spec.HasLedger() {
			t.Errorf("the release gave %v, and the balance %v", err, balanceErr)
		}
	}
	refused(moved)
	s.write("dataset.yaml", renamed)
	refused(s)

	// Each line that the message offers works, and so does a second data set beside the first.
	for _, c := range []struct {
		line, other string
		stored      bool
	}{
		{line: fmt.Sprintf("ledger: %q", old), stored: true},
		{other: datasetStart + eventsTable},
		{line: "ledger: phones.ledger"},
	} {
		s.write("dataset.yaml", renamed+c.line)
		s.write("other.yml", c.other)
		if r, err := s.release("events", countDevices); err != nil || r.Stored != c.stored {
			t.Errorf("%+v gave %+v, %v", c, r, err)
		}
		s.must(os.RemoveAll(filepath.Join(s.folder, "phones.ledger")))
	}
}

// asFirstVersion rewrites the ledger's entries as the first version wrote them.
func (s site) asFirstVersion() {
	db, err := bolt.Open(filepath.Join(s.folder, "fleet.ledger"), 0o600, nil)
	s.must(err)
	s.must(errors.Join(db.Update(func(tx *bolt.Tx) error {
		entries := tx.Bucket([]byte("entries"))
		key, entry := entries.Cursor().First()
		return entries.Put(key, regexp.MustCompile(`,"attempt":"\w+"`).ReplaceAll(entry, nil))
	}), db.Close()))
}

func TestOnlyAnAnswerFromAMisreadFileIsComputedAgain(t *testing.T) {
	const tables = `tables: {events: {file: events.csv, device: id, date_format: "%d/%m/%Y", types: {x: number, day: date, unused: number}}}`
	const header, row = "id,x,day,unused\n", "1,\"1,234.5\",02/01/2027,$5\n2,n/a,2027-01-02T23:00:00Z,\n"
	const text = "where: [{column: day, missing: false}]\ncolumns: [{name: c, sum: x, min: 0, max: 9}]"
	for file, misread := range map[string]bool{
		header + row:                                      false,
		"Fleet\n\n" + header + row:                        false,
		"\"Fleet,\nby day\"\n" + header + row:             true,
		header + row + "Total,1234.5,,\n":                 true,
		header + row + header:                             true,
		header + row + "3,$12.50,2027-01-02,\n":           true,
		header + row + "3,1,02/01/27,\n":                  true,
		header + row + "3,1,Jan 1 2000,\n":                true,
		header + row + "3,1,2027-01-02T23:00:00-05:00,\n": true,
	} {
		s := newSite(t, tables, file)
		first, err := s.release("events", text)
		s.must(err)
		s.asFirstVersion()
		second, err := s.release("events", text)
		s.must(err)
		third, err := s.release("events", text)
		s.must(err)
		if second.Stored == misread || second.Corrected != misread || !misread && !reflect.DeepEqual(second.Table, first.Table) {
			t.Errorf("%q: stored is %t, and corrected %t", file, second.Stored, second.Corrected)
		}
		if !third.Stored || !reflect.DeepEqual(third.Table, second.Table) || (len(s.charges()) == 2) != misread {
			t.Errorf("%q: a repeat left the charges %+v", file, s.charges())
		}
	}
}
