package store

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/combine"
	"github.com/hushgram/hushgram/internal/report"
)

var (
	//go:embed commit.lua
	commitSource string
	//go:embed read.lua
	readSource string
	//go:embed drop.lua
	dropSource string
	//go:embed reopen.lua
	reopenSource string
	//go:embed check.lua
	checkSource string

	commitScript = redis.NewScript("#!lua\n" + checkSource + commitSource)
	// Only finishing a window frees memory, so the replays that it needs must pass the limit.
	replayScript = redis.NewScript(allowOOM + checkSource + commitSource)
	readScript   = redis.NewScript(allowOOM + checkSource + readSource)
	dropScript   = redis.NewScript(allowOOM + dropSource)
	reopenScript = redis.NewScript(allowOOM + reopenSource)
)

// allowOOM is the first line of a script that runs even when Redis is full.
const allowOOM = "#!lua flags=allow-oom\n"

// Committed sequences are kept in groups: a hash field is the high bits, and its value lists
// the low bits as four hexadecimal digits and a semicolon each.
const sequenceLowBits = 16

// redisStore retries freely, as go-redis does by default: a commit that had landed comes
// back as all duplicates, and changes nothing.
type redisStore struct {
	client    redis.UniversalClient
	namespace string
	calls     combine.Queue[*scriptCall]
}

func newRedisStore(client redis.UniversalClient, namespace string) *redisStore {
	s := &redisStore{client: client, namespace: namespace}
	s.calls.Send = s.sendCalls
	return s
}

type scriptCall struct {
	script *redis.Script
	keys   []string
	args   []any
	reply  *redis.Cmd
}

// run calls a script on a shard. Concurrent calls share a pipeline, since for a small batch
// the round trip costs more than the script.
func (s *redisStore) run(ctx context.Context, script *redis.Script, shard bus.Shard, args ...any) *redis.Cmd {
	call := &scriptCall{script: script, keys: s.keys(shard), args: args}
	if err := s.calls.Do(ctx, call); err != nil {
		return redis.NewCmdResult(nil, err)
	}
	// A pipeline cannot load a script that the server lacks.
	if redis.HasErrorPrefix(call.reply.Err(), "NOSCRIPT") {
		return script.Eval(ctx, s.client, call.keys, args...)
	}
	return call.reply
}

func (s *redisStore) sendCalls(ctx context.Context, calls []*scriptCall) error {
	pipeline := s.client.Pipeline()
	for _, call := range calls {
		call.reply = call.script.EvalSha(ctx, pipeline, call.keys, call.args...)
	}
	_, _ = pipeline.Exec(ctx) // Each reply has its own error.
	return nil
}

// keys returns the shard's totals, ids, sequences and counters. They share a cluster slot.
// "v1" is the version of their layout.
func (s *redisStore) keys(shard bus.Shard) []string {
	prefix := fmt.Sprintf("hushgram:v1:%s:{%s:%d:%d}:", s.namespace, shard.Version, shard.Window, shard.Index)
	return []string{prefix + "meta", prefix + "ids", prefix + "sequences", prefix + "counters"}
}

func (s *redisStore) Commit(ctx context.Context, shard bus.Shard, commit Commit) ([]int, error) {
	ids := make([]byte, 0, (len(commit.IDs)+len(commit.Duplicates))*len(report.ID{}))
	for _, id := range slices.Concat(commit.IDs, commit.Duplicates) {
		ids = append(ids, id[:]...)
	}
	args := append(make([]any, 0, 7+2*len(commit.Rejected)+2*len(commit.Increments)),
		commit.Replay, commit.Sequence>>sequenceLowBits, fmt.Sprintf("%04x;", uint16(commit.Sequence)),
		commit.Pool, ids, len(commit.IDs), len(commit.Rejected))
	for reason, reports := range commit.Rejected {
		args = append(args, string(reason), reports)
	}
	for _, increment := range commit.Increments {
		args = append(args, 32*int64(increment.Counter), increment.By)
	}

	script := commitScript
	if commit.Replay {
		script = replayScript
	}
	reply := s.run(ctx, script, shard, args...)
	switch reply.Val() {
	case "sealed": // This is how a frozen shard's state is stored.
		return nil, ErrFrozen
	case "dropped":
		return nil, ErrDropped
	case "changed":
		return nil, ErrChanged
	case "full":
		return nil, ErrFull
	}
	positions, err := reply.Int64Slice()
	if err != nil {
		return nil, fmt.Errorf("commit to Redis: %w", err)
	}
	var duplicates []int
	for _, position := range positions {
		duplicates = append(duplicates, int(position))
	}
	return duplicates, nil
}

func (s *redisStore) Progress(ctx context.Context, shards []bus.Shard) ([]Progress, error) {
	pipeline := s.client.Pipeline()
	replies := make([]*redis.SliceCmd, len(shards))
	for i, shard := range shards {
		replies[i] = pipeline.HMGet(ctx, s.keys(shard)[0], "reports", "batches")
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, fmt.Errorf("read from Redis: %w", err)
	}
	progress := make([]Progress, len(shards))
	for i, reply := range replies {
		if err := reply.Scan(&progress[i]); err != nil {
			return nil, fmt.Errorf("read from Redis: %w", err)
		}
	}
	return progress, nil
}

func (s *redisStore) Read(ctx context.Context, shard bus.Shard, mode Mode) (Sketch, error) {
	reply, err := s.run(ctx, readScript, shard, string(mode)).Slice()
	if err != nil {
		return Sketch{}, fmt.Errorf("read from Redis: %w", err)
	}
	meta, metaErr := redis.NewCmdResult(reply[0], nil).StringSlice()
	groups, groupsErr := redis.NewCmdResult(reply[1], nil).StringSlice()
	counters, countersErr := redis.NewCmdResult(reply[2], nil).StringSlice()
	sketch := Sketch{Rejected: map[report.Reason]int64{}}
	if err := errors.Join(metaErr, groupsErr, countersErr, sketch.parseMeta(meta), sketch.parseSequences(groups)); err != nil {
		return Sketch{}, fmt.Errorf("read from Redis: %w", err)
	}
	sketch.counters = []byte(counters[0])
	return sketch, nil
}

func (s *Sketch) parseMeta(pairs []string) error {
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		if pairs[0] == "state" {
			if pairs[1] == "dropped" {
				return ErrDropped
			}
			continue
		}
		number, err := strconv.ParseInt(pairs[1], 10, 64)
		if err != nil {
			return err
		}
		switch reason, rejected := strings.CutPrefix(pairs[0], "rejected:"); {
		case rejected:
			s.Rejected[report.Reason(reason)] = number
		case pairs[0] == "reports":
			s.Reports = number
		case pairs[0] == "batches":
			s.Batches = number
		case pairs[0] == "pool":
			s.SmallestPool = number
		}
	}
	return nil
}

func (s *Sketch) parseSequences(pairs []string) error {
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		high, err := strconv.ParseUint(pairs[0], 10, 64)
		if err != nil {
			return err
		}
		for entry := range strings.SplitSeq(strings.TrimSuffix(pairs[1], ";"), ";") {
			low, err := strconv.ParseUint(entry, 16, sequenceLowBits)
			if err != nil {
				return err
			}
			s.Sequences = append(s.Sequences, high<<sequenceLowBits|low)
		}
	}
	return nil
}

func (s *redisStore) Drop(ctx context.Context, shards ...bus.Shard) error {
	pipeline := s.client.Pipeline()
	for _, shard := range shards {
		// A pipeline cannot load a script that the server lacks, so each call carries it.
		dropScript.Eval(ctx, pipeline, s.keys(shard), int(tombstoneLifetime.Seconds()))
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return fmt.Errorf("delete from Redis: %w", err)
	}
	return nil
}

func (s *redisStore) Reopen(ctx context.Context, shard bus.Shard) error {
	if err := reopenScript.Run(ctx, s.client, s.keys(shard)).Err(); err != nil {
		return fmt.Errorf("delete from Redis: %w", err)
	}
	return nil
}

func (s *redisStore) TakeDamage() error { return nil }

func (s *redisStore) Close() error { return s.client.Close() }
