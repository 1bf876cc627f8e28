package ledger

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hushgram/hushgram/internal/query/answer"
)

const (
	formatVersion = 1
	lockWait      = time.Minute
)

var (
	metaBucket, entryBucket, answerBucket = []byte("meta"), []byte("entries"), []byte("answers")
	versionKey                            = []byte("version")
)

var errDamaged = errors.New("damaged, or not a ledger; restore it from a backup, since a new ledger forgets what was spent")

// transact runs one transaction under the file's lock, and syncs it.
func (l Ledger) transact(work func(*bolt.Tx) error) (err error) {
	// bbolt maps the file, and panics or faults on a page that was cut off.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
		if errors.Is(err, errDamaged) {
			err = fmt.Errorf("the ledger %s is %w", l.Path, err)
		}
	}()
	if err := l.create(); err != nil {
		return fmt.Errorf("cannot create the ledger: %w; set ledger in the data set file to a local path that you can write", err)
	}
	db, err := bolt.Open(l.Path, 0o600, &bolt.Options{Timeout: lockWait})
	var pathError *os.PathError
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("another process has held the ledger %s for %v; try again when it ends", l.Path, lockWait)
	case errors.As(err, &pathError):
		return fmt.Errorf("cannot open the ledger: %w; run as the user who owns it", err)
	case err != nil:
		return errDamaged
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return db.Update(func(tx *bolt.Tx) error {
		if err := l.checkVersion(tx); err != nil {
			return err
		}
		return work(tx)
	})
}

func (l Ledger) checkVersion(tx *bolt.Tx) error {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errDamaged
	}
	version, err := strconv.Atoi(string(meta.Get(versionKey)))
	if err != nil {
		return errDamaged
	}
	if version > formatVersion {
		return fmt.Errorf("the ledger %s has format %d and this program reads format %d; upgrade hushgram-query", l.Path, version, formatVersion)
	}
	return nil
}

// create writes a new ledger under a temporary name and links it into place, unless
// one exists. An empty file is therefore damaged, and never taken for an unspent budget.
func (l Ledger) create() error {
	if _, err := os.Lstat(l.Path); err == nil {
		return nil
	}
	temporary := l.Path + "." + rand.Text()
	db, err := bolt.Open(temporary, 0o600, nil)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, entryBucket, answerBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(formatVersion)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(temporary, l.Path); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a folder.
	}
	// Without this a power cut could lose the new file, and its charges.
	folder, err := os.Open(filepath.Dir(l.Path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func key(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func put[Record Entry | []answer.Group[int64]](bucket *bolt.Bucket, number uint64, record Record) error {
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return bucket.Put(key(number), encoded)
}

func readEntries(tx *bolt.Tx) (entries []Entry, err error) {
	err = tx.Bucket(entryBucket).ForEach(func(_, encoded []byte) error {
		var entry Entry
		if json.Unmarshal(encoded, &entry) != nil || entry.Number != uint64(len(entries))+1 {
			return errDamaged
		}
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

func readAnswer(tx *bolt.Tx, receipt *Receipt) error {
	if receipt.Answered() && json.Unmarshal(tx.Bucket(answerBucket).Get(key(receipt.Number)), &receipt.Answer) != nil {
		return errDamaged
	}
	return nil
}
