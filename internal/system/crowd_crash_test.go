package system_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

// fuse passes a worker's traffic to a server until a mark has gone by some times. Then it goes
// dead in mid-message, as the worker's socket would if it were killed.
func fuse(t *testing.T, serverURL, mark string, passes int) (url string, blown <-chan struct{}) {
	listener, err := net.Listen("tcp", system.AnyPort)
	testbed.Check(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		worker, err := listener.Accept()
		listener.Close()
		if err != nil {
			return
		}
		defer worker.Close()
		server, err := net.Dial("tcp", strings.TrimPrefix(serverURL, "nats://"))
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(worker, server) }()
		var seen []byte
		for piece := make([]byte, 64); err == nil; {
			var n int
			n, err = worker.Read(piece)
			seen = append(seen, piece[:n]...)
			if bytes.Count(seen, []byte(mark)) > passes {
				// The server gets to read all that came before.
				_ = server.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, server)
				return
			}
			_, _ = server.Write(piece[:n])
		}
	}()
	return "nats://" + listener.Addr().String(), done
}

// stages is a deployment whose shufflers are processes apart, started by the test.
type stages struct {
	*pipeline
	home system.Home
}

func startStages(t *testing.T, dir string, version *config.Version, window config.Window) *stages {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	s := &stages{pipeline: &pipeline{Sandbox: new(deploy.Sandbox), t: t, ctx: ctx, version: version, window: window, logs: new(logBuffer)}}
	s.home = system.Home{Accounts: deploy.Accounts(), Dir: dir, Settings: config.Settings{
		EdgeListen: system.AnyPort, CoreListen: system.AnyPort, ShufflerListen: testbed.FreeAddress(t), Data: t.TempDir(), NoFsync: true,
	}}
	s.System = s.start(system.Roles{Edge: true, Core: true, Aggregators: 1, Versions: []*config.Version{version}}, nil)
	s.home = s.Home
	s.home.Settings.ShufflerURL = "nats://" + s.home.Settings.ShufflerListen
	keys, err := keystore.LoadKeys(s.home.Path(system.CollectorKeys))
	testbed.Check(t, err)
	s.Key = keys[0].Public()
	s.Shufflers, err = s.home.Shufflers()
	testbed.Check(t, err)
	s.Analyst, err = s.home.Analyst()
	testbed.Check(t, err)
	t.Cleanup(s.Analyst.Close)
	authority, conn, err := s.home.Authority()
	testbed.Check(t, err)
	t.Cleanup(conn.Close)
	s.Authority = authority
	return s
}

func (s *stages) start(roles system.Roles, edit func(*config.Settings)) *system.System {
	home := s.home
	roles.Throwaway = true
	if edit != nil {
		edit(&home.Settings)
	}
	system, err := system.Start(s.ctx, home, roles, zerolog.New(s.logs))
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { _ = system.Stop() })
	return system
}

func (s *stages) closeWindow() {
	_, err := s.Authority.Close(s.ctx, s.version.Name, s.version.Start(s.window))
	testbed.Check(s.t, err)
}

func (s *stages) await(blown <-chan struct{}) {
	select {
	case <-blown:
	case <-s.ctx.Done():
		s.t.Fatalf("the stage never got that far:\n%s", s.logs)
	}
}

// The drop has a deviation of 2.8 here, so two independent releases of these eight crowds would
// agree less than once in a million runs.
func TestKillingEitherStageChangesNoResult(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testbed.Check(t, system.Init(dir, config.X25519))
	version := compile(t, config.Metric{Name: "words", Mechanism: config.MechanismCrowd, Epsilon: 0.5, Delta: 0.01, MinCrowd: 1, MaxBytes: 8})
	window := version.WindowAt(time.Now())
	first, second := system.Roles{Relays: 1}, system.Roles{Shuffler: true}

	calm := startStages(t, dir, version, window)
	var reports [][]byte
	for value := range 8 {
		reports = append(reports, calm.sealCrowd(fmt.Sprint(value), 20)...)
	}
	tap := calm.tapBatches()
	calm.sendTo(calm.subject(), reports...)
	calm.start(second, nil)
	calm.start(first, nil)
	_, want := calm.found()
	wantBatches := tap()

	s := startStages(t, dir, version, window)
	tap = s.tapBatches()
	s.sendTo(s.subject(), reports...)
	s.closeWindow()
	var secondBlown, firstBlown <-chan struct{}
	crashingSecond := s.start(second, func(c *config.Settings) { c.CoreURL, secondBlown = fuse(t, c.CoreURL, "PUB batches.", 6) })
	crashingFirst := s.start(first, func(c *config.Settings) { c.ShufflerURL, firstBlown = fuse(t, c.ShufflerURL, "PUB handovers.whole", 0) })
	s.await(firstBlown)
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(func() { _ = crashingFirst.Stop() })
	s.start(first, nil)
	s.await(secondBlown)
	testbed.Check(t, crashingSecond.Stop())
	before := tap()
	s.start(second, nil)

	_, got := s.found()
	if len(want) != 8 || !reflect.DeepEqual(got, want) {
		t.Errorf("found %v, and without crashes %v", got, want)
	}
	if len(before) == 0 || len(before) >= len(wantBatches) || !reflect.DeepEqual(before, wantBatches[:len(before)]) || !reflect.DeepEqual(tap(), wantBatches) {
		t.Errorf("the retry, or the %d batches before the crash, differ from the %d without crashes", len(before), len(wantBatches))
	}
}

func TestAChangedInputIsNeverReleased(t *testing.T) {
	t.Parallel()
	dir, version := t.TempDir(), compile(t, crashes)
	testbed.Check(t, system.Init(dir, config.X25519))
	s := startStages(t, dir, version, version.WindowAt(time.Now()))
	tap := s.tapBatches()
	s.sendTo(s.subject(), s.sealCrowd("common-crash", 12)...)
	s.start(system.Roles{Shuffler: true}, nil)

	url := s.home.Settings.ShufflerURL
	asRelay, err := s.home.Connect(bus.Endpoint{URL: url, User: bus.RelayUser, Guest: true}, system.EdgeShufflerToken)
	testbed.Check(t, err)
	defer asRelay.Close()
	key, begun := bus.ReleaseKey(s.subject()), bus.Release{Input: []byte("other reports")}
	_, err = bus.PutRecord(s.ctx, s.operator(url, bus.ShufflerUser, system.ShufflerToken).Documents(bus.ReleasesStream), key, 0, begun)
	testbed.Check(t, err)
	_, overwritten := bus.PutRecord(s.ctx, asRelay.Documents(bus.ReleasesStream), key, bus.AnyRevision, bus.Release{})
	if removed := asRelay.Documents(bus.ReleasesStream).Remove(s.ctx, key, bus.AnyRevision); slices.Contains([]error{overwritten, removed}, nil) {
		t.Error("a relay can undo the second stage's pin")
	}

	s.start(system.Roles{Relays: 1}, nil)
	s.expectWithheld(tap, "a second release would reveal")
}

// expectWithheld checks that the window ends as incomplete, with no report at the core and none left at the edge.
func (s *stages) expectWithheld(tap func() [][]byte, logged string) {
	if h, found := s.found(); !h.Incomplete || len(found) > 0 || !strings.Contains(s.logs.String(), logged) {
		s.t.Errorf("published %+v, and logged:\n%s", h, s.logs)
	}
	for _, message := range tap() {
		batch, err := bus.DecodeBatch(message)
		if err != nil || len(batch.Reports) != 1 || !s.layers().IsWithheld(batch.Reports[0]) {
			s.t.Errorf("the core was sent reports (%v)", err)
		}
	}
	state, err := s.edge().Stream(bus.ReportsStream).State(s.ctx, bus.BundleSubjects)
	if err != nil || len(state.Counts) > 0 {
		s.t.Errorf("the edge still holds %v (%v)", state.Counts, err)
	}
}

func TestAWindowWhosePinWasLostIsNeverReleased(t *testing.T) {
	t.Parallel()
	dir, version := t.TempDir(), compile(t, crashes)
	testbed.Check(t, system.Init(dir, config.X25519))
	s := startStages(t, dir, version, version.WindowAt(time.Now()))
	tap := s.tapBatches()
	s.sendTo(s.subject(), s.sealCrowd("common-crash", 12)...)

	shuffler, key := s.start(system.Roles{Shuffler: true}, nil), bus.ReleaseKey(s.subject())
	releases := s.operator(s.home.Settings.ShufflerURL, bus.ShufflerUser, system.ShufflerToken).Documents(bus.ReleasesStream)
	_, err := bus.PutRecord(s.ctx, releases, key, 0, bus.Release{Input: []byte("other reports")})
	testbed.Check(t, err)
	testbed.Check(t, shuffler.Stop())
	blocks, _ := filepath.Glob(filepath.Join(s.home.DataDir(), "shuffler/jetstream/*/streams/RELEASES/msgs/1.blk"))
	block, err := os.ReadFile(blocks[0])
	testbed.Check(t, err)
	block[bytes.Index(block, []byte(key))] ^= 1
	testbed.Check(t, os.WriteFile(blocks[0], block, 0o600))

	s.start(system.Roles{Shuffler: true}, nil)
	s.start(system.Roles{Relays: 1}, nil)
	s.expectWithheld(tap, "may have been released already")
}
