package store_test

import (
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/hushgram/hushgram/internal/aggregator/store"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

// replyCutter forwards to Redis, and when armed hangs up in place of the next reply.
func replyCutter(t *testing.T, target string, armed *atomic.Bool) string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	t.Cleanup(func() { socket.Close() })
	forward := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", strings.TrimPrefix(target, "redis://"))
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, client) }()
		for reply := make([]byte, 1<<16); ; {
			size, err := server.Read(reply)
			if err != nil || armed.CompareAndSwap(true, false) {
				return
			}
			_, _ = client.Write(reply[:size])
		}
	}
	go func() {
		for client, err := socket.Accept(); err == nil; client, err = socket.Accept() {
			go forward(client)
		}
	}()
	return "redis://" + socket.Addr().String()
}

func TestALostReplyDoesNotCountTwice(t *testing.T) {
	var armed atomic.Bool
	s := openRedis(t, replyCutter(t, testbed.Redis(t), &armed))
	_, err := s.Commit(t.Context(), bus.Shard{}, commitOf(1, 0)) // loads the script
	testbed.Check(t, err)

	armed.Store(true)
	duplicates, err := s.Commit(t.Context(), bus.Shard{}, commitOf(2, 1, 2))
	sketch, counters := read(t, s, bus.Shard{}, store.Counters)
	if err != nil || len(duplicates) != 2 || sketch.Reports != 3 || counters[1] != 1 {
		t.Fatalf("the retry found %d duplicates (%v); the store has %d reports and a count of %d", len(duplicates), err, sketch.Reports, counters[1])
	}
}

func direct(t *testing.T, url string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: strings.TrimPrefix(url, "redis://")})
	t.Cleanup(func() { client.Close() })
	return client
}

func TestAFullRedisRefusesCommitsWholeAndStillFinishesWindows(t *testing.T) {
	url := testbed.Redis(t)
	s := openRedis(t, url)
	_, err := s.Commit(t.Context(), bus.Shard{}, commitOf(1, 0))
	testbed.Check(t, err)
	testbed.Check(t, direct(t, url).ConfigSet(t.Context(), "maxmemory", "1").Err())

	if _, err := s.Commit(t.Context(), bus.Shard{}, commitOf(2, 1)); err == nil {
		t.Fatal("a full Redis took a commit")
	}
	if sketch, _ := read(t, s, bus.Shard{}, store.Freeze); sketch.Reports != 1 || len(sketch.Sequences) != 1 {
		t.Fatalf("the refused commit left a trace: %+v", sketch)
	}
	replay := commitOf(2, 1)
	replay.Replay = true
	_, err = s.Commit(t.Context(), bus.Shard{}, replay)
	testbed.Check(t, err)
	testbed.Check(t, s.Drop(t.Context(), bus.Shard{}))
}

func TestAnIDTakesUnder32Bytes(t *testing.T) {
	const reports = 25 * bus.MaxBatchReports
	url := testbed.Redis(t)
	s, client := openRedis(t, url), direct(t, url)
	for from := 0; from < reports; from += bus.MaxBatchReports {
		_, err := s.Commit(t.Context(), bus.Shard{}, commitOf(uint64(from+1), numbers(from, from+bus.MaxBatchReports)...))
		testbed.Check(t, err)
	}
	var used int64
	for _, key := range client.Keys(t.Context(), "*").Val() {
		used += client.MemoryUsage(t.Context(), key, 0).Val()
	}
	each := float64(used) / reports
	t.Log(strconv.FormatFloat(each, 'f', 1, 64), "bytes a report")
	if each < 12 || each > 32 {
		t.Fatalf("%.1f bytes a report", each)
	}
}

func TestOpenRedisNamesTheFaultAndNeverThePassword(t *testing.T) {
	for url, want := range map[string]string{
		testbed.Redis(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru"): "noeviction",
		"redis://:hunter2@" + testbed.FreeAddress(t) + "?max_retries=-1":             "cannot reach Redis",
		"redis://:hunter2@bad host/":                                                 "not valid",
		"127.0.0.1:1":                                                                "no scheme",
	} {
		_, err := store.OpenRedis(t.Context(), store.RedisOptions{URL: url})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}
