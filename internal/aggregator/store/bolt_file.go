package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// The name of the file's one top-level bucket has the version of its layout.
var (
	boltRoot  = []byte("hushgram:v1")
	anyLayout = regexp.MustCompile(`^hushgram:v[1-9][0-9]*$`)
)

var errDamaged = errors.New("the file is damaged")

// boltFile is a bbolt file that is replaced when it turns out to be damaged.
type boltFile struct {
	path  string
	fsync bool
	// damage is the latest that was found and has not been reported.
	damage error
	// db is nil from the moment that damage is found until a new file is made.
	db *bolt.DB
}

// open copies the sound shards of the file to a new one, which takes its place. The old file is
// only ever read: to open it for writing, bbolt would walk its pages in a goroutine of its own,
// where damage ends the process.
func (f *boltFile) open() error {
	old, err := f.openOld()
	if errors.Is(err, errDamaged) {
		f.noteDamage(err)
	} else if err != nil {
		return err
	}
	if old == nil {
		return f.create(nil)
	}
	defer old.Close()
	// Pages that point to each other in a circle are fatal to bbolt, so no copy is tried twice.
	if _, err := os.Stat(f.draftPath()); err == nil {
		f.noteDamage(errors.New("the last start ended while it read this file"))
		return f.create(nil)
	}
	return f.create(old)
}

func (f *boltFile) draftPath() string { return f.path + ".new" }

// openOld returns nil if there is no file.
func (f *boltFile) openOld() (old *bolt.DB, err error) {
	if info, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%w: it is empty", errDamaged)
	}
	err = catchFaults(func() (err error) {
		old, err = bolt.Open(f.path, 0o600, &bolt.Options{Timeout: time.Second, ReadOnly: true})
		return err
	})
	errno, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use by another process; stop that one, or give the workers a Redis to share", f.path)
	case errors.Is(err, bolterrors.ErrVersionMismatch):
		return nil, fmt.Errorf("%s has a newer format than this release reads; upgrade hushgram", f.path)
	case fromSystem && errno != syscall.EIO:
		return nil, fmt.Errorf("open the sketch store: %w", err)
	case err != nil:
		return nil, asDamage(err)
	}
	err = catchFaults(func() error {
		return old.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, _ *bolt.Bucket) error {
				if anyLayout.Match(name) && !bytes.Equal(name, boltRoot) {
					return fmt.Errorf("%s has the layout %q, and this release reads %q; upgrade hushgram", f.path, name, boltRoot)
				}
				return nil
			})
		})
	})
	if err != nil {
		return nil, errors.Join(err, old.Close())
	}
	return old, nil
}

// create puts a new file at the path, with the sound shards of an old one, if that is not nil.
func (f *boltFile) create(old *bolt.DB) error {
	draft := f.draftPath()
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: time.Second, NoSync: true, NoFreelistSync: true, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return fmt.Errorf("create the sketch store: %w", err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket(boltRoot)
		return err
	})
	if err == nil && old != nil {
		err = f.copyShards(old, db)
	}
	if err == nil && f.fsync {
		db.NoSync = false
		err = db.Sync()
	}
	if err == nil {
		err = os.Rename(draft, f.path)
	}
	if err != nil {
		return fmt.Errorf("create the sketch store: %w", errors.Join(err, db.Close(), os.Remove(draft)))
	}
	f.db = db
	return nil
}

func (f *boltFile) copyShards(from, to *bolt.DB) error {
	var failure error
	damage := transact(from, false, func(source *bolt.Bucket) error {
		var damage error
		cursor := source.Cursor()
		for name, _ := cursor.First(); name != nil && failure == nil; name, _ = cursor.Next() {
			err := transact(to, true, func(target *bolt.Bucket) error { return copyShard(source, target, name) })
			if errors.Is(err, errDamaged) {
				damage = err
			} else {
				failure = err
			}
		}
		return damage
	})
	if damage != nil {
		f.noteDamage(damage)
	}
	return failure
}

// transact runs a transaction. If that finds damage, it runs it again on an empty file.
func (f *boltFile) transact(writable bool, act func(root *bolt.Bucket) error) error {
	if f.db != nil {
		err := transact(f.db, writable, act)
		if !errors.Is(err, errDamaged) {
			return err
		}
		f.noteDamage(err)
		// A panic can leave bbolt's locks held, and then Close never returns.
		go f.db.Close()
		f.db = nil
	}
	if err := f.create(nil); err != nil {
		return err
	}
	return transact(f.db, writable, act)
}

func (f *boltFile) noteDamage(err error) {
	f.damage = fmt.Errorf("%s: %w", f.path, err)
}

func (f *boltFile) close() error {
	if f.db == nil {
		return nil
	}
	return f.db.Close()
}

// transact replaces bbolt's Update, which walks the damaged file after a panic. The
// action works in memory, so unless it refuses a commit, its failure means damage.
func transact(db *bolt.DB, writable bool, act func(root *bolt.Bucket) error) error {
	return catchFaults(func() error {
		tx, err := db.Begin(writable)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // It fails only after a commit.
		root := tx.Bucket(boltRoot)
		if root == nil {
			return fmt.Errorf("%w: it has no list of shards", errDamaged)
		}
		switch err := act(root); {
		case errors.Is(err, ErrFrozen), errors.Is(err, ErrFull), errors.Is(err, ErrChanged):
			return err
		case err != nil:
			return asDamage(err)
		case writable:
			return tx.Commit()
		}
		return nil
	})
}

// catchFaults returns an error if bbolt panics or reads outside the mapped file, as it does on a bad page.
func catchFaults(act func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w: %.200v", errDamaged, fault)
		}
	}()
	return act()
}

func asDamage(err error) error {
	if errors.Is(err, errDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}
