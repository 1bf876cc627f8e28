package issuer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/pass"
)

// The file has a bucket for each day, with the day's private key and one empty value for each signed
// request. Keys and counts share a file so that the counts cannot be lost while the keys survive.
const (
	storeFormat = 1
	hashSize    = 16
)

var (
	metaBucket, formatName = []byte("meta"), []byte("format")
	daysBucket, keyName    = []byte("days"), []byte("key")

	errAllowance = errors.New("the account has had all its passes for this day")
)

type store struct{ db *bolt.DB }

func openStore(path string) (store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return store{}, err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return store{}, fmt.Errorf("another issuer is using %s; run only one", path)
	}
	if err != nil {
		return store{}, fmt.Errorf("open %s: %w", path, err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		if format := meta.Get(formatName); len(format) > 0 && format[0] > storeFormat {
			return formats.Newer("issuer's file", int(format[0]))
		}
		_, err = tx.CreateBucketIfNotExists(daysBucket)
		return errors.Join(err, meta.Put(formatName, []byte{storeFormat}))
	})
	if err != nil {
		return store{}, errors.Join(err, db.Close())
	}
	return store{db}, nil
}

func dayName(day pass.Day) []byte { return binary.BigEndian.AppendUint32(nil, uint32(day)) }

// key returns a day's key, and makes it on first use. Calls must not overlap.
func (s store) key(day pass.Day) (*pass.PrivateKey, error) {
	var stored []byte
	err := s.db.View(func(tx *bolt.Tx) error {
		if bucket := tx.Bucket(daysBucket).Bucket(dayName(day)); bucket != nil {
			stored = slices.Clone(bucket.Get(keyName))
		}
		return nil
	})
	if err == nil && stored == nil {
		stored, err = s.addKey(day)
	}
	if err != nil {
		return nil, err
	}
	return pass.ParsePrivateKey(stored)
}

func (s store) addKey(day pass.Day) ([]byte, error) {
	key, err := pass.GenerateKey()
	if err != nil {
		return nil, err
	}
	return key, s.db.Update(func(tx *bolt.Tx) error {
		bucket, err := tx.Bucket(daysBucket).CreateBucket(dayName(day))
		if err != nil {
			return err
		}
		return bucket.Put(keyName, key)
	})
}

// grant is one request of one account.
type grant struct {
	day pass.Day
	// name is a hash of the account and the day, and then a hash of the request.
	name []byte
}

func newGrant(day pass.Day, account string, request []byte) grant {
	who, what := sha256.Sum256(append(dayName(day), account...)), sha256.Sum256(request)
	return grant{day, slices.Concat(who[:hashSize], what[:hashSize])}
}

// check reports whether the grant is already counted. It fails if it is not, and the allowance is used up.
func (s store) check(g grant, allowance int) (counted bool, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		bucket, err := g.bucket(tx)
		if err != nil {
			return err
		}
		account, cursor, used := g.name[:hashSize], bucket.Cursor(), 0
		for name, _ := cursor.Seek(account); bytes.HasPrefix(name, account); name, _ = cursor.Next() {
			counted = counted || bytes.Equal(name, g.name)
			used++
		}
		if !counted && used >= allowance {
			return errAllowance
		}
		return nil
	})
	return counted, err
}

// count returns once the grant is on the disk. Concurrent calls share one sync.
func (s store) count(g grant) error {
	return s.db.Batch(func(tx *bolt.Tx) error {
		bucket, err := g.bucket(tx)
		if err != nil {
			return err
		}
		return bucket.Put(g.name, nil)
	})
}

func (g grant) bucket(tx *bolt.Tx) (*bolt.Bucket, error) {
	bucket := tx.Bucket(daysBucket).Bucket(dayName(g.day))
	if bucket == nil {
		return nil, ErrDay
	}
	return bucket, nil
}

// deleteBefore removes the keys and counts of earlier days.
func (s store) deleteBefore(day pass.Day) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		days := tx.Bucket(daysBucket)
		for {
			oldest, _ := days.Cursor().First()
			if oldest == nil || bytes.Compare(oldest, dayName(day)) >= 0 {
				return nil
			}
			if err := days.DeleteBucket(oldest); err != nil {
				return err
			}
		}
	})
}
