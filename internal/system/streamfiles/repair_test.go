package streamfiles

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

// edge is a real server with the edge's streams. Its size gives REPORTS blocks of 32,000 bytes.
type edge struct {
	t    *testing.T
	dir  string
	conn *bus.Conn
	stop func()
}

func start(t *testing.T, dir string) *edge {
	running, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir})
	testbed.Check(t, err)
	running.Start()
	testbed.Eventually(t, "NATS is ready", func() bool { return running.ReadyForConnections(time.Second) })
	conn, err := bus.Connect(bus.Endpoint{InProcess: running, Log: zerolog.Nop()})
	testbed.Check(t, err)
	e := &edge{t: t, dir: dir, conn: conn, stop: func() {
		conn.Close()
		running.Shutdown()
		running.WaitForShutdown()
	}}
	t.Cleanup(e.stop)
	testbed.Check(t, conn.SetUpEdge(t.Context(), bus.Sizing{MaxBytes: 120_000}))
	return e
}

func payload(number int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%04d", number), 250) }

const stored = 80

// storedEdge returns the folder of a stopped server with three blocks of reports.
func storedEdge(t *testing.T) string {
	e := start(t, t.TempDir())
	for number := range stored {
		message := &nats.Msg{Subject: "intake.reports.a.b.c", Data: payload(number)}
		if number%2 == 1 {
			message.Header = nats.Header{"Name": {"value"}}
		}
		testbed.Check(t, e.conn.Store(t.Context(), []*nats.Msg{message}))
	}
	_, err := e.conn.JetStream.CreateConsumer(t.Context(), bus.ReportsStream, jetstream.ConsumerConfig{Durable: "reader"})
	testbed.Check(t, err)
	e.stop()
	testbed.Check(t, MarkStopped(e.dir))
	return e.dir
}

func copyOf(t *testing.T, dir string) string {
	copied := t.TempDir()
	testbed.Check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func reportsFile(dir, name string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", bus.ReportsStream, name)
}

func edit(t *testing.T, path string, change func([]byte) []byte) []byte {
	data, err := os.ReadFile(path)
	testbed.Check(t, err)
	data = change(data)
	testbed.Check(t, os.WriteFile(path, data, 0o600))
	return data
}

// crash makes a folder look as if its server never wrote an index.
func crash(t *testing.T, dir string) {
	testbed.Check(t, os.Remove(filepath.Join(dir, stoppedFile)))
	testbed.Check(t, os.Remove(reportsFile(dir, "msgs/index.db")))
}

type outcome struct {
	bus.StreamState
	messages int
	loud     bool
}

// repairAndRead repairs twice, since the second time must change nothing, and reads the reports through the server.
func repairAndRead(t *testing.T, dir string) outcome {
	t.Helper()
	var first, second strings.Builder
	testbed.Check(t, Repair(t.Context(), dir, zerolog.New(&first)))
	testbed.Check(t, Repair(t.Context(), dir, zerolog.New(&second)))
	if second.Len() > 0 {
		t.Errorf("a second repair logged %s", &second)
	}
	e := start(t, dir)
	defer e.stop()
	reports := e.conn.Stream(bus.ReportsStream)
	got := outcome{loud: strings.Contains(first.String(), `"level":"error"`)}
	testbed.Check(t, reports.Scan(t.Context(), bus.Range{Through: bus.AnyRevision}, func(message bus.Message) bool {
		if !bytes.Equal(message.Data, payload(int(message.Sequence)-1)) {
			t.Errorf("message %d has changed", message.Sequence)
		}
		got.messages++
		return true
	}))
	var err error
	got.StreamState, err = reports.State(t.Context(), ">")
	testbed.Check(t, err)
	// This fails if NATS itself found something to cut.
	testbed.Check(t, reports.Confirm(t.Context(), got.StreamState))
	testbed.Check(t, e.conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c"}}))
	return got
}

func TestDamageCostsOnlyTheMessagesThatItTouches(t *testing.T) {
	original, random := storedEdge(t), rand.New(rand.NewPCG(1, 2))
	for trial := range 24 {
		dir, width := copyOf(t, original), []int{1, 512}[trial%2]
		if trial%4 < 2 {
			crash(t, dir)
		}
		damaged := edit(t, reportsFile(dir, fmt.Sprintf("msgs/%d.blk", 1+trial%3)), func(data []byte) []byte {
			at := random.IntN(len(data) - 2000)
			if trial < 6 {
				at = trial // in the first record's length or sequence
			}
			if width == 1 {
				data[at] ^= 0x40
			} else {
				clear(data[at : at+width])
			}
			return data
		})
		got := repairAndRead(t, dir)
		if lost := stored - got.messages; lost < 1 || lost > min(width, 2) || !got.loud || len(got.Losses) != 1 || got.Last < stored {
			t.Errorf("trial %d: %+v", trial, got)
		}
		copies, _ := filepath.Glob(filepath.Join(dir, KeptFolder, "*"))
		if kept, err := os.ReadFile(copies[0]); err != nil || !bytes.Equal(kept, damaged) {
			t.Errorf("trial %d: the damaged block was not kept (%v)", trial, err)
		}
	}
}

func TestWhatIsDamageAndWhatIsNot(t *testing.T) {
	original := storedEdge(t)
	cut := func(count int) func([]byte) []byte { return func(data []byte) []byte { return data[:len(data)-count] } }
	zeroEnd := func(data []byte) []byte {
		clear(data[len(data)-600:])
		return data
	}
	flip := func(data []byte) []byte {
		data[len(data)-20] ^= 1
		return data
	}
	for name, c := range map[string]struct {
		file       string
		change     func([]byte) []byte
		crashed    bool
		messages   int
		loud, loss bool
	}{
		"nothing":                             {"msgs/3.blk", cut(0), false, stored, false, false},
		"a torn last write":                   {"msgs/3.blk", cut(100), true, stored - 1, false, false},
		"a last write with unwritten sectors": {"msgs/3.blk", zeroEnd, true, stored - 1, false, false},
		"zeros after the last write":          {"msgs/3.blk", func(data []byte) []byte { return append(data, make([]byte, 4096)...) }, true, stored, false, false},
		"a changed last message":              {"msgs/3.blk", flip, true, stored - 1, true, true},
		"a cut after an orderly stop":         {"msgs/3.blk", cut(100), false, stored - 1, true, true},
		"zeros after an orderly stop":         {"msgs/3.blk", zeroEnd, false, stored - 1, true, true},
		"a cut in an older block":             {"msgs/1.blk", cut(100), true, stored - 1, true, true},
		"an emptied block":                    {"msgs/2.blk", func([]byte) []byte { return nil }, false, stored - 30, true, true},
		"a missing block":                     {"msgs/2.blk", nil, false, stored - 30, true, true},
		"a missing last block":                {"msgs/3.blk", nil, false, 60, true, true},
		"a damaged index":                     {"msgs/index.db", flip, false, stored, false, false},
		"damaged settings":                    {"meta.inf", flip, false, stored, true, false},
		"missing settings":                    {"meta.inf", nil, false, stored, true, false},
		"a damaged consumer":                  {"obs/reader/meta.inf", flip, false, stored, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyOf(t, original)
			if c.crashed {
				crash(t, dir)
			}
			if c.change == nil {
				testbed.Check(t, os.Remove(reportsFile(dir, c.file)))
			} else {
				edit(t, reportsFile(dir, c.file), c.change)
			}
			got := repairAndRead(t, dir)
			if got.messages != c.messages || got.loud != c.loud || (len(got.Losses) > 0) != c.loss || c.loss && got.Last < stored {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// A copy of a running server's folder is what a crash would leave: its index is out of date.
func TestPurgesAndCrashesAreNotDamage(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	for round := range 30 {
		e := start(t, dir)
		reports := e.conn.Stream(bus.ReportsStream)
		for range 1 + random.IntN(4) {
			subject := fmt.Sprint("reports.a.b.", random.IntN(2))
			testbed.Check(t, reports.Purge(t.Context(), subject, bus.AnyRevision))
			if random.IntN(3) > 0 {
				for range random.IntN(50) {
					testbed.Check(t, e.conn.Store(t.Context(), []*nats.Msg{{Subject: "intake." + subject, Data: payload(0)}}))
				}
			}
		}
		before, err := reports.State(t.Context(), ">")
		testbed.Check(t, err)
		if round%3 == 2 {
			dir = copyOf(t, dir)
		}
		e.stop()
		if round%3 != 2 {
			testbed.Check(t, MarkStopped(dir))
		}

		var log strings.Builder
		testbed.Check(t, Repair(t.Context(), dir, zerolog.New(&log)))
		e = start(t, dir)
		reports = e.conn.Stream(bus.ReportsStream)
		testbed.Check(t, reports.Confirm(t.Context(), bus.StreamState{}))
		after, err := reports.State(t.Context(), ">")
		if err != nil || log.Len() > 0 || len(after.Losses) > 0 || after.Last != before.Last || fmt.Sprint(after.Counts) != fmt.Sprint(before.Counts) {
			t.Fatalf("round %d: %+v became %+v (%v) %s", round, before, after, err, &log)
		}
		e.stop()
	}
}

// A worker that can neither join its consumer nor make it again would never become ready.
func TestAConsumerWithADamagedStateCanBeJoined(t *testing.T) {
	changes := map[string]func([]byte) []byte{"intact": slices.Clone[[]byte]}
	// A state with one unacknowledged message has 16 bytes.
	for at := range 16 {
		changes[fmt.Sprint("cut-", at)] = func(state []byte) []byte { return state[:at] }
		changes[fmt.Sprint("zeroed-", at)] = func(state []byte) []byte { return append(state[:at], make([]byte, len(state)-at)...) }
		changes[fmt.Sprint("flipped-", at)] = func(state []byte) []byte { return slices.Replace(state, at, at+1, state[at]^0x80) }
	}
	e := start(t, t.TempDir())
	testbed.Check(t, e.conn.Store(t.Context(), []*nats.Msg{{Subject: "intake.reports.a.b.c"}}))
	join := func(name string) (jetstream.Consumer, error) {
		return e.conn.JetStream.CreateOrUpdateConsumer(t.Context(), bus.ReportsStream, jetstream.ConsumerConfig{Durable: name})
	}
	for name := range changes {
		consumer := testbed.Must(join(name))
		testbed.Must(consumer.Next())
		// The server sends a message before it notes the delivery.
		testbed.Eventually(t, "the state is written", func() bool {
			state, _ := os.ReadFile(reportsFile(e.dir, "obs/"+name+"/o.dat"))
			return len(state) >= 16
		})
	}
	e.stop()
	for name, change := range changes {
		edit(t, reportsFile(e.dir, "obs/"+name+"/o.dat"), change)
	}

	var log strings.Builder
	testbed.Check(t, Repair(t.Context(), e.dir, zerolog.New(&log)))
	if strings.Contains(log.String(), "REPORTS-intact") || !strings.Contains(log.String(), "REPORTS-cut-3") {
		t.Errorf("the repair logged %s", &log)
	}
	e = start(t, e.dir)
	for name := range changes {
		if _, err := join(name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzConsumerState(f *testing.F) {
	f.Add([]byte{22, 2, 0, 0, 1, 1, 1, 9, 1, 1, 0, 0})
	f.Fuzz(func(t *testing.T, state []byte) {
		if isConsumerState(state) && len(state) < 8 {
			t.Fatalf("%x is too short for a state", state)
		}
	})
}

func FuzzBlock(f *testing.F) {
	checksum := blockChecksum("S", 1)
	intact := tombstone(7, time.Unix(1, 0), checksum)
	f.Add(slices.Concat(intact, []byte("damage"), intact))
	f.Fuzz(func(t *testing.T, data []byte) {
		gaps, highest := scanBlock(data, checksum)
		if left, after := scanBlock(removeGaps(data, gaps), checksum); len(left) > 0 || after != highest {
			t.Fatalf("after a repair, %v is left and the highest sequence went from %d to %d", left, highest, after)
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte{1, 30, 1, 0, 1, 0, 1, 1, 'a', 1, 1, 1, 1, 1, 30, 1, 0, 1, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, body []byte) {
		data := append([]byte{indexMagic, indexVersion}, body...)
		checksum := newChecksum("S")
		checksum.Write(data)
		if parsed := parseIndex(checksum.Sum(data), "S"); len(parsed.blocks) > len(body)/9 {
			t.Fatalf("%d bytes list %d blocks", len(body), len(parsed.blocks))
		}
	})
}
