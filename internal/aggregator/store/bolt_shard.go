package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/report"
)

// A shard is one bucket. The first byte of a key says what it is.
const (
	checksumTag = 'c'
	idTag       = 'i'
	metaTag     = 'm'
	pageTag     = 'p'
	sequenceTag = 's'
	// Counters are stored in pages, so that a commit rewrites only what it touches.
	pageCounters = 256
)

var (
	checksumKey = []byte{checksumTag}
	metaKey     = []byte{metaTag}

	// entryTags lists the kinds of key that a shard has many of, in the order of their checksums.
	entryTags = []byte{idTag, pageTag, sequenceTag}
	keySizes  = map[byte]int{idTag: 1 + len(report.ID{}), pageTag: 1 + 4, sequenceTag: 1 + 8}

	errChecksum = errors.New("a shard does not match its checksum")
)

type boltMeta struct {
	Reports  int64                   `json:"reports"`
	Batches  int64                   `json:"batches"`
	Pool     int64                   `json:"pool"`
	Rejected map[report.Reason]int64 `json:"rejected"`
	Frozen   bool                    `json:"sealed"`
	// Dropped marks a tombstone. Only files without checksums have any.
	Dropped time.Time `json:"dropped,omitzero"`
}

// boltShard is a shard within one transaction.
type boltShard struct {
	root *bolt.Bucket
	name []byte
	// bucket is nil until the shard's first write.
	bucket *bolt.Bucket
	// totals has neither counters nor sequences.
	totals Sketch
	frozen bool
	// sums holds, by tag, the sum of the entries' CRCs, since bbolt checks no data itself.
	// A commit can update such a sum without reading the other entries.
	sums map[byte]uint32
}

func bucketName(shard bus.Shard) []byte {
	return fmt.Appendf(nil, "%s:%d:%d", shard.Version, shard.Window, shard.Index)
}

func crc(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}

func newShard(root *bolt.Bucket, name []byte) *boltShard {
	return &boltShard{root: root, name: name, bucket: root.Bucket(name),
		totals: Sketch{Rejected: map[report.Reason]int64{}}, sums: map[byte]uint32{}}
}

// loadShard reads and checks a shard's totals.
func loadShard(root *bolt.Bucket, name []byte) (*boltShard, error) {
	s := newShard(root, name)
	if s.bucket == nil {
		return s, nil
	}
	checksums := s.bucket.Get(checksumKey)
	if len(checksums) != 4*(len(entryTags)+1) {
		return nil, errChecksum
	}
	for i, tag := range entryTags {
		s.sums[tag] = binary.BigEndian.Uint32(checksums[4*i:])
	}
	if !bytes.Equal(checksums, s.checksums(s.bucket.Get(metaKey))) {
		return nil, errChecksum
	}
	_, err := s.readMeta()
	return s, err
}

func (s *boltShard) readMeta() (dropped bool, err error) {
	meta := boltMeta{Rejected: s.totals.Rejected}
	err = json.Unmarshal(s.bucket.Get(metaKey), &meta)
	s.totals.Reports, s.totals.Batches, s.totals.SmallestPool, s.frozen = meta.Reports, meta.Batches, meta.Pool, meta.Frozen
	return !meta.Dropped.IsZero(), err
}

// checksums lists the sums, and then a CRC of those, the shard's name and its totals.
func (s *boltShard) checksums(meta []byte) (encoded []byte) {
	for _, tag := range entryTags {
		encoded = binary.BigEndian.AppendUint32(encoded, s.sums[tag])
	}
	return binary.BigEndian.AppendUint32(encoded, crc(encoded, nil)+crc(s.name, meta))
}

func (s *boltShard) create() (err error) {
	if s.bucket == nil {
		s.bucket, err = s.root.CreateBucket(s.name)
	}
	return err
}

func (s *boltShard) save() error {
	meta, err := json.Marshal(boltMeta{
		Reports: s.totals.Reports, Batches: s.totals.Batches, Pool: s.totals.SmallestPool, Rejected: s.totals.Rejected, Frozen: s.frozen})
	if err != nil {
		return err
	}
	return errors.Join(s.bucket.Put(metaKey, meta), s.bucket.Put(checksumKey, s.checksums(meta)))
}

func (s *boltShard) put(key, value []byte) error {
	s.sums[key[0]] += crc(key, value)
	return s.bucket.Put(key, value)
}

func (s *boltShard) has(key []byte) bool {
	if s.bucket == nil {
		return false
	}
	found, _ := s.bucket.Cursor().Seek(key)
	return bytes.Equal(found, key)
}

func idKey(id report.ID) []byte { return append([]byte{idTag}, id[:]...) }

func (s *boltShard) contains(id report.ID) bool { return s.has(idKey(id)) }

// add merges a commit whose ids are all new.
func (s *boltShard) add(commit Commit) error {
	if err := s.create(); err != nil {
		return err
	}
	keys := make([][]byte, len(commit.IDs))
	for i, id := range commit.IDs {
		keys[i] = idKey(id)
	}
	if key := binary.BigEndian.AppendUint64([]byte{sequenceTag}, commit.Sequence); !s.has(key) {
		keys = append(keys, key)
		s.totals.countBatch(commit)
	}
	slices.SortFunc(keys, bytes.Compare)
	for _, key := range keys {
		if err := s.put(key, nil); err != nil {
			return err
		}
	}
	s.totals.Reports += int64(len(commit.IDs))
	return errors.Join(s.addCounters(commit.Increments), s.save())
}

func (s *boltShard) addCounters(increments []Increment) error {
	pageKey := func(number uint32) []byte { return binary.BigEndian.AppendUint32([]byte{pageTag}, number) }
	pages := map[uint32][]byte{}
	for _, increment := range increments {
		number := increment.Counter / pageCounters
		page, loaded := pages[number]
		if !loaded {
			page = s.bucket.Get(pageKey(number))
			if len(page) > 4*pageCounters {
				return errChecksum
			}
			if page != nil {
				// If the page is damaged, this leaves the sum wrong, and the next read notices.
				s.sums[pageTag] -= crc(pageKey(number), page)
			}
			page = bytes.Clone(page)
		}
		pages[number] = increase(page, increment.Counter%pageCounters, increment.By)
	}
	for number, page := range pages {
		if err := s.put(pageKey(number), page); err != nil {
			return err
		}
	}
	return nil
}

// walk passes each entry with a tag to a function, and returns their number. It fails unless they
// match their checksum, which only a shard from the first release lacks.
func (s *boltShard) walk(tag byte, each func(key, value []byte) error) (entries int64, err error) {
	if s.bucket == nil {
		return 0, nil
	}
	var previous []byte
	var sum uint32
	cursor, keySize := s.bucket.Cursor(), keySizes[tag]
	for key, value := cursor.Seek([]byte{tag}); key != nil && key[0] == tag; key, value = cursor.Next() {
		if len(key) != keySize || len(value) > 4*pageCounters || bytes.Compare(previous, key) >= 0 {
			return 0, errors.New("a shard has a malformed or misplaced entry")
		}
		if err := each(key, value); err != nil {
			return 0, err
		}
		previous, entries, sum = key, entries+1, sum+crc(key, value)
	}
	if want, known := s.sums[tag]; known && sum != want {
		return 0, errChecksum
	}
	return entries, nil
}

func (s *boltShard) verify(tag byte) error {
	_, err := s.walk(tag, func(_, _ []byte) error { return nil })
	return err
}

// freeze also checks the ids. They are too many to check on every read.
func (s *boltShard) freeze() error {
	if err := errors.Join(s.verify(idTag), s.create()); err != nil {
		return err
	}
	s.frozen = true
	return s.save()
}

func (s *boltShard) read(mode Mode) (Sketch, error) {
	// Pages are checked first, because a damaged page number could make the counters take gigabytes.
	offset := func(key []byte) int { return 4 * pageCounters * int(binary.BigEndian.Uint32(key[1:])) }
	size := 0
	_, err := s.walk(pageTag, func(key, page []byte) error {
		size = offset(key) + len(page)
		return nil
	})
	if err != nil {
		return Sketch{}, err
	}
	sketch := s.totals
	_, err = s.walk(sequenceTag, func(key, _ []byte) error {
		sketch.Sequences = append(sketch.Sequences, binary.BigEndian.Uint64(key[1:]))
		return nil
	})
	if err != nil || mode == Sequences {
		return sketch, err
	}
	sketch.counters = make([]byte, size)
	_, err = s.walk(pageTag, func(key, page []byte) error {
		copy(sketch.counters[offset(key):], page)
		return nil
	})
	return sketch, err
}

// copyShard copies a shard to another file, or fails if it is damaged. A shard that was stored
// without checksums is checked against its totals, and gets them here.
func copyShard(sourceRoot, targetRoot *bolt.Bucket, name []byte) (err error) {
	source := newShard(sourceRoot, name)
	if source.bucket == nil {
		return errors.New("a shard cannot be found by its name")
	}
	if source.has(checksumKey) {
		source, err = loadShard(sourceRoot, name)
		if err != nil {
			return err
		}
	} else if dropped, err := source.readMeta(); dropped || err != nil {
		return err
	}

	target := newShard(targetRoot, name)
	target.totals, target.frozen = source.totals, source.frozen
	if err := target.create(); err != nil {
		return err
	}
	counted := map[byte]int64{}
	for _, tag := range entryTags {
		counted[tag], err = source.walk(tag, target.put)
		if err != nil {
			return err
		}
	}
	if counted[idTag] != source.totals.Reports || counted[sequenceTag] != source.totals.Batches {
		return errors.New("a shard does not match its totals")
	}
	return target.save()
}
