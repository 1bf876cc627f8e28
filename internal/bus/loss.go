package bus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Loss says that a stream may lack messages that it acknowledged. Losses are kept in the
// stream's metadata, so they outlast restarts and every [StreamState] lists them.
type Loss struct {
	// ID is the same each time that one piece of damage is found.
	ID string `json:"id"`
	// From and To bound the times at which the lost reports reached the edge. From is zero if unknown.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to"`
}

// lossPrefix begins the metadata keys of losses, and carries the version of their format.
const lossPrefix = "hushgram.loss.v1."

// Affects reports whether a metric window that is not yet final may lack reports because of the loss.
func (l Loss) Affects(window MetricWindow, deadline time.Time) bool {
	return !window.StartTime().After(l.To) && !deadline.Before(l.From)
}

func (l Loss) same(other Loss) bool { return l.ID == other.ID }

// AddTo returns a stream's metadata with the loss in it. A loss that is there already keeps its times.
func (l Loss) AddTo(metadata map[string]string) (map[string]string, error) {
	encoded, err := json.Marshal(l)
	if metadata == nil {
		metadata = map[string]string{}
	}
	metadata[lossPrefix+l.ID] = cmp.Or(metadata[lossPrefix+l.ID], string(encoded))
	return metadata, err
}

// losses lists the losses in a stream's metadata, and the one that its server has reported.
func (s Stream) losses(metadata map[string]string) []Loss {
	var losses []Loss
	for key, value := range metadata {
		var loss Loss
		if strings.HasPrefix(key, lossPrefix) && json.Unmarshal([]byte(value), &loss) == nil {
			losses = append(losses, loss)
		}
	}
	if reported := s.poll().reported.Load(); reported.isNewTo(losses) {
		losses = append(losses, reported.Loss)
	}
	slices.SortFunc(losses, func(a, b Loss) int { return cmp.Or(a.To.Compare(b.To), strings.Compare(a.ID, b.ID)) })
	return losses
}

// serverLoss is what NATS says that it cut from a stream's files. It forgets that when it restarts.
type serverLoss struct {
	Loss
	messages int
	bytes    uint64
	// likelyPurged marks a loss that is logged, but affects no result. After a crash, NATS
	// lists as lost the oldest blocks that it had purged since it last wrote its index.
	likelyPurged bool
}

func (l *serverLoss) isNewTo(known []Loss) bool {
	return l != nil && !l.likelyPurged && !slices.ContainsFunc(known, l.same)
}

// lossPoll limits how often a connection asks whether one stream has lost messages. NATS reports
// a loss only together with every deleted sequence number, so the answer can be large.
type lossPoll struct {
	reported atomic.Pointer[serverLoss]

	mu         sync.Mutex
	next       time.Time
	reconnects uint64
}

const (
	// maxListedDeletions keeps an answer below about 10 MB.
	maxListedDeletions = 1_000_000
	// pollPauseFactor makes polling take about 2% of the time.
	pollPauseFactor = 50
)

func (s Stream) poll() *lossPoll {
	poll, _ := s.conn.lossPolls.LoadOrStore(s.name, &lossPoll{})
	return poll.(*lossPoll)
}

// reportedLoss returns the latest loss that the server has reported, or nil. It always asks
// after a reconnection, because a server finds most damage when it starts.
func (s Stream) reportedLoss(ctx context.Context) (*serverLoss, error) {
	poll := s.poll()
	poll.mu.Lock()
	defer poll.mu.Unlock()
	began, reconnects := time.Now(), s.conn.NATS.Stats().Reconnects
	if reconnects == poll.reconnects && began.Before(poll.next) {
		return poll.reported.Load(), nil
	}
	type request struct {
		Details bool `json:"deleted_details"`
	}
	type response struct {
		Time  time.Time `json:"ts"`
		State struct {
			First   uint64 `json:"first_seq"`
			Deleted int    `json:"num_deleted"`
			Lost    struct {
				Sequences []uint64 `json:"msgs"`
				Bytes     uint64   `json:"bytes"`
			} `json:"lost"`
		} `json:"state"`
	}
	info, err := call[response](ctx, s, "INFO", request{})
	if err == nil && info.State.Deleted <= maxListedDeletions {
		info, err = call[response](ctx, s, "INFO", request{Details: true})
	}
	if err != nil {
		return nil, err
	}
	lost := info.State.Lost
	digest := sha256.Sum256(fmt.Append(nil, lost))
	found := serverLoss{Loss: Loss{ID: fmt.Sprintf("%x", digest[:8]), To: info.Time}, messages: len(lost.Sequences), bytes: lost.Bytes}
	if known := poll.reported.Load(); (lost.Bytes > 0 || found.messages > 0) && (known == nil || !known.same(found.Loss)) {
		// A write that failed also counts as lost, though it was never acknowledged.
		if err := s.purgeNothing(ctx); err != nil {
			return nil, err
		}
		afterStart := poll.next.IsZero() || reconnects != poll.reconnects
		found.likelyPurged = afterStart && found.messages > 0 && slices.Max(lost.Sequences) < info.State.First
		poll.reported.Store(&found)
	}
	poll.reconnects, poll.next = reconnects, time.Now().Add(min(pollPauseFactor*time.Since(began), time.Minute))
	return poll.reported.Load(), nil
}

// RecordLoss adds a loss to the stream's metadata.
func (s Stream) RecordLoss(ctx context.Context, loss Loss) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	stream, err := s.conn.JetStream.Stream(ctx, s.name)
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	config.Metadata, err = loss.AddTo(config.Metadata)
	if err != nil {
		return err
	}
	_, err = s.conn.JetStream.UpdateStream(ctx, config)
	return err
}
