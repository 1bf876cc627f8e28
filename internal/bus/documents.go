package bus

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrConflict says that a document changed since it was read.
var ErrConflict = errors.New("written by another worker meanwhile")

// InlineLimit is the largest body that is stored in one message.
const InlineLimit = 256 << 10

const (
	// ChunkSize still fits NATS's 1 MiB when the API sends it in base64.
	ChunkSize = 512 << 10
	// maxReservedChunks keeps a damaged count from exhausting memory. Larger documents are still read.
	maxReservedChunks = 1024
	// chunkedMark begins the stored form of a document in chunks. No inline body begins with it.
	chunkedMark = `{"chunks":`
	// AnyRevision makes a write unconditional.
	AnyRevision = ^uint64(0)
)

// DocumentStore keeps the latest document under each key, of any size, with compare-and-swap.
// Unlike a key-value bucket with an object store, it can be read with two API calls that
// create nothing, which is all that a guest account gets.
type DocumentStore struct {
	Stream
	prefix string
}

// Documents returns the document store in the named stream.
func (c *Conn) Documents(stream string) DocumentStore {
	return DocumentStore{Stream: c.Stream(stream), prefix: keyPrefix(stream)}
}

func keyPrefix(stream string) string { return strings.ToLower(stream) + "." }

// Document is what a key holds.
type Document struct {
	Key  string
	Body []byte
	// Revision grows with every write to the store.
	Revision uint64
	// Time is the server's clock at the write.
	Time time.Time
}

// chunks says where a large body is.
type chunks struct {
	ID    string `json:"id"`
	Count int    `json:"count"`
	// Packed more chunks follow those of the body. They hold a shorter form of it, which readers take in its place.
	Packed int `json:"packed,omitempty"`
}

// chunks is zero for a document that is whole.
func (d Document) chunks() (where chunks, _ error) {
	rest, isChunked := bytes.CutPrefix(d.Body, []byte(chunkedMark))
	if !isChunked {
		return where, nil
	}
	if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&where); err != nil {
		return chunks{}, fmt.Errorf("%s is damaged: %w", d.Key, err)
	}
	return where, nil
}

// toRead is the range of chunks that a reader fetches.
func (c chunks) toRead() (first, count int) {
	if c.Packed > 0 {
		return c.Count, c.Packed
	}
	return 0, c.Count
}

// Unread bounds the bytes that [DocumentStore.Complete] would fetch.
func (d Document) Unread() int {
	where, _ := d.chunks() // Complete reports any damage.
	_, count := where.toRead()
	return min(max(count, 0), maxReservedChunks) * ChunkSize
}

func (s DocumentStore) chunkSubject(key, id, index string) string {
	return s.prefix + "chunk." + key + "." + id + "." + index
}

// Peek returns a document without fetching its chunks: a large one has its preview for a body.
func (s DocumentStore) Peek(ctx context.Context, key string) (Document, error) {
	message, err := s.Last(ctx, s.prefix+key)
	return s.document(message), err
}

// PeekNext is Peek for the first document written after a revision, among the keys that match.
func (s DocumentStore) PeekNext(ctx context.Context, filter string, after uint64) (Document, error) {
	message, err := s.Next(ctx, s.prefix+filter, after)
	return s.document(message), err
}

// Announced is what Peek would have given for a write that the stream republished.
func (s DocumentStore) Announced(subject string, revision uint64, body []byte) Document {
	return s.document(Message{Subject: subject, Sequence: revision, Data: body})
}

func (s DocumentStore) document(message Message) Document {
	return Document{Key: strings.TrimPrefix(message.Subject, s.prefix), Body: message.Data, Revision: message.Sequence, Time: message.Time}
}

// Get returns a whole document, or ErrNotFound.
func (s DocumentStore) Get(ctx context.Context, key string) (Document, error) {
	document, err := s.Peek(ctx, key)
	if err != nil {
		return Document{}, err
	}
	return s.Complete(ctx, document)
}

// Complete fetches the body behind a preview. If the document was replaced meanwhile, it
// returns the newer one.
func (s DocumentStore) Complete(ctx context.Context, document Document) (Document, error) {
	where, err := document.chunks()
	if err != nil || where == (chunks{}) {
		return document, err
	}
	first, count := where.toRead()
	body := make([]byte, 0, document.Unread())
	for index := range count {
		chunk, err := s.Last(ctx, s.chunkSubject(document.Key, where.ID, fmt.Sprint(first+index)))
		if errors.Is(err, ErrNotFound) {
			newer, err := s.Peek(ctx, document.Key)
			if err != nil {
				return Document{}, err
			}
			if newer.Revision == document.Revision {
				return Document{}, fmt.Errorf("%s is damaged: a part is missing; restore the stream %s", document.Key, s.name)
			}
			return s.Complete(ctx, newer)
		}
		if err != nil {
			return Document{}, err
		}
		body = append(body, chunk.Data...)
	}
	document.Body = body
	return document, nil
}

// Swap writes a document if its key is still at a revision (zero: absent), and returns the
// new revision or ErrConflict. A body beyond [InlineLimit] goes into chunks, and the key's own
// message then holds the preview, a JSON object that may be nil.
func (s DocumentStore) Swap(ctx context.Context, key string, revision uint64, body, preview []byte) (uint64, error) {
	return s.SwapPacked(ctx, key, revision, body, preview, nil)
}

// SwapPacked is Swap for a document that may have a packed form too. Readers then get that form,
// except those of the first release, which get the body.
func (s DocumentStore) SwapPacked(ctx context.Context, key string, revision uint64, body, preview, packed []byte) (uint64, error) {
	var options []jetstream.PublishOpt
	if revision != AnyRevision {
		options = append(options, jetstream.WithExpectLastSequencePerSubject(revision))
	}
	var where chunks
	if len(body) > InlineLimit || packed != nil {
		var err error
		where, err = s.storeChunks(ctx, key, body, packed)
		if err != nil {
			return 0, err
		}
		place, _ := json.Marshal(where) // A string and two numbers always encode.
		body = append([]byte(chunkedMark), place...)
		if len(preview) > len("{}") {
			body = append(append(body, ','), preview[1:]...)
		} else {
			body = append(body, '}')
		}
	}
	ack, err := s.conn.JetStream.Publish(ctx, s.prefix+key, body, options...)
	if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, errCodeWrongSequenceInFlight) {
		err = ErrConflict
		if where.Count > 0 {
			err = errors.Join(err, s.Purge(ctx, s.chunkSubject(key, where.ID, "*"), AnyRevision))
		}
	}
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", key, err)
	}
	if revision != 0 && revision != AnyRevision && where.Count > 0 {
		// Chunks older than the replaced document are its own, or were left by a crash.
		// Failing to remove them loses nothing, and the next write tries again.
		_ = s.Purge(ctx, s.chunkSubject(key, "*", "*"), revision)
	}
	return ack.Sequence, nil
}

// A cluster answers with this code while another write to the key is still being replicated.
const errCodeWrongSequenceInFlight jetstream.ErrorCode = 10164

func (s DocumentStore) storeChunks(ctx context.Context, key string, body, packed []byte) (chunks, error) {
	where := chunks{ID: rand.Text()}
	var messages []*nats.Msg
	add := func(data []byte) (count int) {
		for chunk := range slices.Chunk(data, ChunkSize) {
			messages = append(messages, &nats.Msg{Subject: s.chunkSubject(key, where.ID, fmt.Sprint(len(messages))), Data: chunk})
			count++
		}
		return count
	}
	where.Count, where.Packed = add(body), add(packed)
	for group := range slices.Chunk(messages, 8) {
		if err := s.conn.Store(ctx, group); err != nil {
			return chunks{}, fmt.Errorf("write %s: %w", key, err)
		}
	}
	return where, nil
}

// Remove deletes a key, unless it was written after a revision.
func (s DocumentStore) Remove(ctx context.Context, key string, revision uint64) error {
	return s.Purge(ctx, s.prefix+key, revision)
}

// RemoveChunks deletes the chunks that a key's documents up to a revision left.
func (s DocumentStore) RemoveChunks(ctx context.Context, key string, revision uint64) error {
	return s.Purge(ctx, s.chunkSubject(key, "*", "*"), revision)
}

// Keys lists the keys that match a filter, sorted, with the stream's state.
func (s DocumentStore) Keys(ctx context.Context, filter string) ([]string, StreamState, error) {
	state, err := s.State(ctx, s.prefix+filter)
	keys := slices.Sorted(maps.Keys(state.Counts))
	for i, subject := range keys {
		keys[i] = strings.TrimPrefix(subject, s.prefix)
	}
	return keys, state, err
}
