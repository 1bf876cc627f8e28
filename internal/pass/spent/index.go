package spent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/pass"
)

// index maps each slot to its first report, with a bucket for each day. It is a temporary file,
// because a large fleet's slots would not fit in memory, and it is never synced, because the stream can rebuild it.
type index struct {
	db *bolt.DB
	// leftover is the file's path if the system could not remove it while open.
	leftover string
}

func newIndex() (*index, error) {
	file, err := os.CreateTemp("", "hushgram-spent-")
	if err != nil {
		return nil, explain(err)
	}
	db, err := bolt.Open(file.Name(), 0o600, &bolt.Options{
		NoSync: true, NoGrowSync: true, NoFreelistSync: true, NoStatistics: true, FreelistType: bolt.FreelistMapType,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	x := &index{db: db}
	if os.Remove(file.Name()) != nil {
		x.leftover = file.Name()
	}
	return x, explain(err)
}

func explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the index of spent passes: %w; set TMPDIR to a writable folder with room", err)
}

func (x *index) close() error {
	err := x.db.Close()
	if x.leftover != "" {
		return errors.Join(err, os.Remove(x.leftover))
	}
	return err
}

func bucketName(day pass.Day) []byte { return binary.BigEndian.AppendUint32(nil, uint32(day)) }

// find puts into first the first report of each spend's slot, where there is one.
func (x *index) find(spends []Spend, first map[slot]digest) error {
	return explain(x.db.View(func(tx *bolt.Tx) error {
		cursors := map[pass.Day]*bolt.Cursor{}
		for i := range spends {
			s := &spends[i]
			if cursors[s.slot.day] == nil {
				bucket := tx.Bucket(bucketName(s.slot.day))
				if bucket == nil {
					continue
				}
				cursors[s.slot.day] = bucket.Cursor()
			}
			if report, found := lookUp(cursors[s.slot.day], &s.slot.name); found {
				first[s.slot] = report
			}
		}
		return nil
	}))
}

// lookUp reuses a cursor, since each Get would allocate one.
func lookUp(cursor *bolt.Cursor, name *digest) (report digest, found bool) {
	key, value := cursor.Seek(name[:])
	if key == nil || digest(key) != *name {
		return digest{}, false
	}
	return digest(value), true
}

// add stores the spends whose slots are free, in order. If first is not nil, it gets each slot's first report.
func (x *index) add(spends []Spend, first map[slot]digest) error {
	return explain(x.db.Update(func(tx *bolt.Tx) error {
		cursors := map[pass.Day]*bolt.Cursor{}
		for i := range spends {
			s := &spends[i]
			if cursors[s.slot.day] == nil {
				bucket, err := tx.CreateBucketIfNotExists(bucketName(s.slot.day))
				if err != nil {
					return err
				}
				cursors[s.slot.day] = bucket.Cursor()
			}
			cursor := cursors[s.slot.day]
			report, found := lookUp(cursor, &s.slot.name)
			if !found {
				report = s.report
				if err := cursor.Bucket().Put(s.slot.name[:], s.report[:]); err != nil {
					return err
				}
			}
			if first != nil {
				first[s.slot] = report
			}
		}
		return nil
	}))
}

func (x *index) deleteDay(day pass.Day) error {
	return explain(x.db.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket(bucketName(day)) }))
}
