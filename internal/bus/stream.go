package bus

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ErrNotFound says that a stream has no such message.
var ErrNotFound = errors.New("not found")

// Stream reads and trims one JetStream stream. It makes the API calls itself, because
// jetstream.Stream is not safe for concurrent use, needs a server to be created, and asks
// for more rights than a guest account has.
type Stream struct {
	conn *Conn
	name string
}

// Stream returns the named stream, without asking the server whether it exists.
func (c *Conn) Stream(name string) Stream { return Stream{conn: c, name: name} }

// StreamState is a stream's content at one moment.
type StreamState struct {
	// Time is the server's clock at about that moment, and no later.
	Time time.Time
	// Last is the newest sequence that the stream has given out.
	Last uint64
	// Counts holds the number of messages on each subject that matched.
	Counts map[string]uint64
	// Fullness is the share of its size limit that the stream uses.
	Fullness float64
	// Room is how many bytes are left below that limit.
	Room int64
	// Paged says that there were too many subjects for one answer, so the counts are not all of one moment.
	Paged bool
	// Partial says that Counts may lack a subject that had messages all the while.
	Partial bool
	// Replicated says that the stream has several copies.
	Replicated bool
	// Losses lists the known damage to the stream.
	Losses []Loss
	// Metadata is that of the stream's configuration.
	Metadata map[string]string

	// leaderSince changes whenever a replicated stream gets a new leader. It is zero for other streams.
	leaderSince time.Time
}

// State counts the messages by subject. An empty filter counts none.
func (s Stream) State(ctx context.Context, filter string) (StreamState, error) {
	type request struct {
		Filter string `json:"subjects_filter,omitempty"`
		Offset int    `json:"offset,omitempty"`
	}
	type response struct {
		Time  time.Time `json:"ts"`
		Total int       `json:"total"`
		Limit int       `json:"limit"`
		State struct {
			Last     uint64            `json:"last_seq"`
			Bytes    int64             `json:"bytes"`
			Subjects map[string]uint64 `json:"subjects"`
		} `json:"state"`
		Config struct {
			MaxBytes int64             `json:"max_bytes"`
			Metadata map[string]string `json:"metadata"`
		} `json:"config"`
		Cluster jetstream.ClusterInfo `json:"cluster"`
	}
	state := StreamState{Counts: map[string]uint64{}}
	var lastSubject string
	for offset := 0; ; {
		page, err := call[response](ctx, s, "INFO", request{Filter: filter, Offset: offset})
		if err != nil {
			return StreamState{}, err
		}
		if !leads(page.Cluster) {
			return StreamState{}, fmt.Errorf("stream %s has no leader that a majority follows; check that most of its NATS servers run", s.name)
		}
		if offset == 0 {
			state.Metadata, state.Losses = page.Config.Metadata, s.losses(page.Config.Metadata)
			state.Replicated = len(page.Cluster.Replicas) > 0
			if state.Replicated {
				state.leaderSince = *page.Cluster.LeaderSince
			}
			state.Time, state.Last = page.Time, page.State.Last
			if page.Config.MaxBytes > 0 {
				state.Fullness = float64(page.State.Bytes) / float64(page.Config.MaxBytes)
				state.Room = page.Config.MaxBytes - page.State.Bytes
			}
		}
		state.Paged = offset > 0
		maps.Copy(state.Counts, page.State.Subjects)
		if offset == 0 && page.Total <= page.Limit {
			return state, nil
		}
		// Subjects move between pages as others come and go. Pages are sorted, so if each overlaps the last, none was skipped.
		subjects := slices.Sorted(maps.Keys(page.State.Subjects))
		if offset > 0 && (len(subjects) == 0 || subjects[0] > lastSubject) {
			state.Partial = true
		}
		if offset+page.Limit >= page.Total || len(subjects) == 0 {
			return state, nil
		}
		offset, lastSubject = offset+page.Limit-page.Limit/10, subjects[len(subjects)-1]
	}
}

// CountSubjects says how many subjects match a filter, without listing them or reading any message.
func (s Stream) CountSubjects(ctx context.Context, filter string) (int, error) {
	response, err := call[struct{ Total int }](ctx, s, "INFO", map[string]any{"subjects_filter": filter, "offset": math.MaxInt32})
	return response.Total, err
}

// Message is one stored message.
type Message struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	Data     []byte    `json:"data"`
}

type getRequest struct {
	Sequence uint64 `json:"seq,omitempty"`
	Last     string `json:"last_by_subj,omitempty"`
	Next     string `json:"next_by_subj,omitempty"`
}

// At returns the message with a sequence.
func (s Stream) At(ctx context.Context, sequence uint64) (Message, error) {
	return s.get(ctx, getRequest{Sequence: sequence})
}

// Last returns the newest message that matches a filter.
func (s Stream) Last(ctx context.Context, filter string) (Message, error) {
	return s.get(ctx, getRequest{Last: filter})
}

// Next returns the oldest message after a sequence that matches a filter.
func (s Stream) Next(ctx context.Context, filter string, after uint64) (Message, error) {
	return s.get(ctx, getRequest{Sequence: after + 1, Next: filter})
}

func (s Stream) get(ctx context.Context, request getRequest) (Message, error) {
	reply, err := send(ctx, s, "MSG.GET", request)
	if err != nil {
		return Message{}, err
	}
	data, reply := cutData(reply)
	response, err := decodeReply[struct{ Message Message }](s, reply)
	if hasCode(err, jetstream.JSErrCodeMessageNotFound) {
		return Message{}, ErrNotFound
	}
	if data != nil {
		response.Message.Data = data
	}
	return response.Message, err
}

// cutData decodes a message's data and takes it out of the reply, because the JSON decoder would
// spend ten times as long on passing over it. No other string of a reply holds a bare quotation mark.
func cutData(reply []byte) (data, rest []byte) {
	before, after, _ := bytes.Cut(reply, []byte(`,"data":"`))
	encoded, after, found := bytes.Cut(after, []byte(`"`))
	data, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if !found || err != nil {
		return nil, reply
	}
	return data, slices.Concat(before, after)
}

// Purge removes the messages that match a filter, up to and including a sequence.
func (s Stream) Purge(ctx context.Context, filter string, through uint64) error {
	_, err := s.purge(ctx, filter, through)
	return err
}

func (s Stream) purge(ctx context.Context, filter string, through uint64) (removed uint64, err error) {
	if through == 0 {
		return 0, nil
	}
	request := jetstream.StreamPurgeRequest{Subject: filter, Sequence: min(through, math.MaxInt64) + 1}
	response, err := call[struct{ Purged uint64 }](ctx, s, "PURGE", request)
	return response.Purged, err
}

const maxDiscards = 100_000

// Discard is Purge for untrusted subjects. It counts the removed messages by subject, also when it
// fails. A sender can publish to a subject such as "reports.*.*.*", and purging that would remove
// everything, so those messages are deleted one by one.
func (s Stream) Discard(ctx context.Context, subjects []string, through uint64) (removed map[string]uint64, err error) {
	removed = map[string]uint64{}
	for _, subject := range subjects {
		if !HasWildcard(subject) {
			removed[subject], err = s.purge(ctx, subject, through)
			if err != nil {
				return removed, err
			}
		}
	}
	if !slices.ContainsFunc(subjects, HasWildcard) {
		return removed, nil
	}
	var unwanted []Message
	err = s.Scan(ctx, Range{Through: through, NoData: true}, func(message Message) bool {
		if HasWildcard(message.Subject) {
			unwanted = append(unwanted, message)
		}
		return len(unwanted) < maxDiscards
	})
	if err != nil {
		return removed, err
	}
	for _, message := range unwanted {
		if err := s.deleteOne(ctx, message.Sequence); err != nil {
			return removed, err
		}
		removed[message.Subject]++
	}
	return removed, nil
}

// Delete removes messages that are listed in order, and counts them, also when it fails. If wholeSubjects says that
// their subjects hold nothing worth keeping, it purges those that an API request can name, which is much faster.
func (s Stream) Delete(ctx context.Context, messages []Message, wholeSubjects bool) (removed uint64, err error) {
	purged := map[string]bool{}
	for _, message := range messages {
		count := uint64(1)
		switch {
		case purged[message.Subject]:
			continue
		case wholeSubjects && utf8.ValidString(message.Subject) && !HasWildcard(message.Subject):
			purged[message.Subject] = true
			count, err = s.purge(ctx, message.Subject, AnyRevision)
		default:
			err = s.deleteOne(ctx, message.Sequence)
		}
		if err != nil {
			return removed, err
		}
		removed += count
	}
	return removed, nil
}

// deleteOne succeeds if another worker has deleted the message first.
func (s Stream) deleteOne(ctx context.Context, sequence uint64) error {
	type request struct {
		Sequence uint64 `json:"seq"`
		NoErase  bool   `json:"no_erase"`
	}
	_, err := call[struct{}](ctx, s, "MSG.DELETE", request{Sequence: sequence, NoErase: true})
	if err == nil {
		return nil
	}
	if _, getErr := s.At(ctx, sequence); errors.Is(getErr, ErrNotFound) {
		return nil
	}
	return err
}

// HasWildcard reports whether a subject would match others when used as a filter.
func HasWildcard(subject string) bool {
	return slices.ContainsFunc(strings.Split(subject, "."), func(token string) bool { return token == "*" || token == ">" })
}

func call[Response, Request any](ctx context.Context, s Stream, verb string, request Request) (Response, error) {
	reply, err := send(ctx, s, verb, request)
	if err != nil {
		var none Response
		return none, err
	}
	return decodeReply[Response](s, reply)
}

func send[Request any](ctx context.Context, s Stream, verb string, request Request) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	reply, err := s.conn.NATS.RequestWithContext(ctx, s.conn.api+".STREAM."+verb+"."+s.name, body)
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		err = nats.ErrDisconnected
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", s.name, err)
	}
	return reply.Data, nil
}

func decodeReply[Response any](s Stream, reply []byte) (Response, error) {
	var response Response
	var failure struct{ Error *jetstream.APIError }
	// A reply can list thousands of subjects, so only one that may be a failure is decoded twice.
	if bytes.Contains(reply, []byte(`"error"`)) && json.Unmarshal(reply, &failure) == nil && failure.Error != nil {
		return response, fmt.Errorf("stream %s: %w", s.name, failure.Error)
	}
	if err := json.Unmarshal(reply, &response); err != nil {
		return response, fmt.Errorf("stream %s: %w", s.name, err)
	}
	return response, nil
}

// IsMissingStream reports whether an error says that a stream has not been set up.
func IsMissingStream(err error) bool { return hasCode(err, jetstream.JSErrCodeStreamNotFound) }

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	var apiErr *jetstream.APIError
	return errors.As(err, &apiErr) && slices.Contains(codes, apiErr.ErrorCode)
}
