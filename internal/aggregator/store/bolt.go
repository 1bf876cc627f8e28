package store

import (
	"context"
	"errors"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/bus"
)

type boltStore struct {
	// mu allows one transaction at a time, so that a damaged file can be replaced between two.
	mu      sync.Mutex
	file    boltFile
	dropped tombstones
}

// OpenBolt opens the embedded store, which serves one process. Whatever is damaged in the file,
// now or later, is discarded.
func OpenBolt(path string, fsync bool) (Store, error) {
	s := &boltStore{file: boltFile{path: path, fsync: fsync}, dropped: tombstones{since: map[bus.Shard]time.Time{}}}
	if err := s.file.open(); err != nil {
		return nil, err
	}
	return s, nil
}

// use runs a transaction on a shard that is not dropped.
func (s *boltStore) use(shard bus.Shard, writable bool, act func(*boltShard) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dropped.has(shard) {
		return ErrDropped
	}
	return s.file.transact(writable, func(root *bolt.Bucket) error {
		stored, err := loadShard(root, bucketName(shard))
		if err != nil {
			return err
		}
		return act(stored)
	})
}

func (s *boltStore) Commit(_ context.Context, shard bus.Shard, commit Commit) (duplicates []int, err error) {
	err = s.use(shard, true, func(stored *boltShard) (err error) {
		if stored.frozen && !commit.Replay {
			return ErrFrozen
		}
		duplicates, err = commit.check(stored.totals.Reports, stored.contains)
		if err != nil || len(duplicates) > 0 {
			return err
		}
		return stored.add(commit)
	})
	return duplicates, err
}

func (s *boltStore) Progress(_ context.Context, shards []bus.Shard) ([]Progress, error) {
	progress := make([]Progress, len(shards))
	for i, shard := range shards {
		err := s.use(shard, false, func(stored *boltShard) error {
			progress[i] = stored.totals.Progress
			return nil
		})
		if err != nil && !errors.Is(err, ErrDropped) {
			return nil, err
		}
	}
	return progress, nil
}

func (s *boltStore) Read(_ context.Context, shard bus.Shard, mode Mode) (sketch Sketch, err error) {
	err = s.use(shard, mode == Freeze, func(stored *boltShard) (err error) {
		if mode == Freeze {
			if err := stored.freeze(); err != nil {
				return err
			}
		}
		sketch, err = stored.read(mode)
		return err
	})
	return sketch, err
}

func (s *boltStore) Drop(_ context.Context, shards ...bus.Shard) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shard := range shards {
		s.dropped.add(shard, time.Now())
	}
	return s.file.transact(true, func(root *bolt.Bucket) error {
		for _, shard := range shards {
			if root.Bucket(bucketName(shard)) == nil {
				continue
			}
			if err := root.DeleteBucket(bucketName(shard)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *boltStore) Reopen(_ context.Context, shard bus.Shard) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.dropped.since, shard)
	return nil
}

func (s *boltStore) TakeDamage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	damage := s.file.damage
	s.file.damage = nil
	return damage
}

func (s *boltStore) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file.close()
}

// tombstones remembers the shards that were dropped lately. They need not be in the file,
// because the slow workers that they guard against end with this process.
type tombstones struct {
	since       map[bus.Shard]time.Time
	oldestFirst []bus.Shard
}

func (t *tombstones) has(shard bus.Shard) bool {
	_, dropped := t.since[shard]
	return dropped
}

func (t *tombstones) add(shard bus.Shard, now time.Time) {
	for len(t.oldestFirst) > 0 && now.Sub(t.since[t.oldestFirst[0]]) > tombstoneLifetime {
		delete(t.since, t.oldestFirst[0])
		t.oldestFirst = t.oldestFirst[1:]
	}
	if !t.has(shard) {
		t.since[shard] = now
		t.oldestFirst = append(t.oldestFirst, shard)
	}
}
