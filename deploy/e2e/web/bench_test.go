//go:build unix

package web

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/fleet"
	"github.com/hushgram/hushgram/producers/transport"
	"github.com/hushgram/hushgram/streams/histogram"
)

// served is what `hushgram serve` runs. Devices and subscribers share its process and its cores.
type served struct {
	*system.System
	b       *testing.B
	version *config.Version
	edge    transport.Transport
	sealed  [][]byte
}

func serve(b *testing.B, reports int, noFsync bool) served {
	s := served{b: b, version: testbed.Must(config.Compile(config.Metric{Name: "hours", Values: numbered("%d", 96), Epsilon: 2}))}
	home := system.Home{Accounts: deploy.Accounts(), Dir: b.TempDir(), Settings: config.Settings{
		EdgeListen: system.AnyPort, CoreListen: system.AnyPort, PageListen: system.AnyPort, NoFsync: noFsync,
	}}
	testbed.Check(b, system.Init(home.Dir, config.X25519))
	roles := system.Roles{Edge: true, Core: true, Relays: 1, Aggregators: 1, Versions: []*config.Version{s.version}}
	s.System = testbed.Must(system.Start(b.Context(), home, roles, zerolog.Nop()))
	testbed.Eventually(b, "the system is ready", func() bool { return s.Ready() == nil })
	s.edge = testbed.Must(transport.Dial(b.Context(), testbed.Must(s.Home.Device())))
	manifest := testbed.Must(config.OpenManifest(testbed.Must(s.edge.Manifest(b.Context())), testbed.Must(home.SignerKey(system.DeviceSignerKey))))
	key, _ := manifest.SealingKey(time.Now())
	var groups []fleet.Group
	for _, value := range s.version.Values {
		groups = append(groups, holding(value, int64(reports/96)))
	}
	var err error
	s.sealed, _, err = testbed.Must(fleet.New(s.version, groups)).Seal(b.Context(), s.version.WindowAt(time.Now()), key)
	testbed.Check(b, err)
	return s
}

func (s served) stop() {
	s.edge.Close()
	testbed.Check(s.b, s.Stop())
}

// subscribe returns the lines of an event stream, which ends with the system.
func (s served) subscribe() (*bufio.Scanner, io.Closer) {
	response, err := http.DefaultClient.Do(bearing(s.b, testbed.Must(s.Home.Secret(system.AnalystToken)), s.URL(system.Page)+"/api/v1/metrics/hours/events"))
	testbed.Check(s.b, err)
	return bufio.NewScanner(response.Body), response.Body
}

// follow returns, for each of the first reports, when a subscriber first saw that many counted.
func (s served) follow(events *bufio.Scanner, reports int) (seen []time.Time) {
	for len(seen) < reports && events.Scan() {
		if data, found := bytes.CutPrefix(events.Bytes(), []byte("data: ")); found {
			for now, h := time.Now(), testbed.Must(histogram.Parse(data)); len(seen) < int(h.Reports); {
				seen = append(seen, now)
			}
		}
	}
	if len(seen) < reports {
		s.b.Fatalf("the stream ended after %d reports", len(seen))
	}
	return seen[:reports]
}

func (s served) send(options fleet.Options) (wait func()) {
	done := make(chan error, 1)
	go func() { done <- fleet.Send(context.WithoutCancel(s.b.Context()), s.edge, s.sealed, options) }()
	return func() { testbed.Check(s.b, <-done) }
}

// BenchmarkAckToUpdate pairs the nth ack with the first update that counts n reports, since
// nothing can follow one report through the shuffle.
func BenchmarkAckToUpdate(b *testing.B) {
	b.Run("default", func(b *testing.B) { ackToUpdate(b, false) })
	b.Run("no_fsync", func(b *testing.B) { ackToUpdate(b, true) })
}

func ackToUpdate(b *testing.B, noFsync bool) {
	// The load goes on past the reports that are timed.
	const rate, timed, sent = 2000, 40_000, 44_000
	var delays []time.Duration
	for b.Loop() {
		s := serve(b, sent, noFsync)
		events, stream := s.subscribe()
		var acked []time.Time
		wait := s.send(fleet.Options{Rate: rate, Progress: func(total int64) {
			for now := time.Now(); len(acked) < int(total); {
				acked = append(acked, now)
			}
		}})
		seen := s.follow(events, timed)
		wait()
		for i := range seen {
			delays = append(delays, seen[i].Sub(acked[i]))
		}
		b.ReportMetric(timed/acked[timed].Sub(acked[0]).Seconds(), "reports/s")
		testbed.Check(b, stream.Close())
		s.stop()
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2].Seconds(), "p50-s")
	b.ReportMetric(delays[len(delays)*99/100].Seconds(), "p99-s")
}

// BenchmarkThousandSubscribers sends as fast as the edge acknowledges, first with one subscriber
// and then with a thousand more. By default the disk sets the pace, so no_fsync is the harder test.
func BenchmarkThousandSubscribers(b *testing.B) {
	b.Run("default", func(b *testing.B) { thousandSubscribers(b, 48_000, false) })
	b.Run("no_fsync", func(b *testing.B) { thousandSubscribers(b, 192_000, true) })
}

func thousandSubscribers(b *testing.B, reports int, noFsync bool) {
	var wall, cpu [2]time.Duration
	for b.Loop() {
		for i, subscribers := range []int{0, 1000} {
			s := serve(b, reports, noFsync)
			var updated atomic.Int64
			var readers sync.WaitGroup
			for range subscribers {
				events, stream := s.subscribe()
				readers.Go(func() {
					defer stream.Close()
					count := sync.OnceFunc(func() { updated.Add(1) })
					for events.Scan() {
						if bytes.HasPrefix(events.Bytes(), []byte("data: ")) {
							count()
						}
					}
				})
			}
			events, stream := s.subscribe()
			began, used := time.Now(), processorTime(b)
			wait := s.send(fleet.Options{})
			// Live updates hold min_batch back, and a smaller remainder can wait at the edge and again at the collector.
			s.follow(events, reports-3*s.version.MinBatch)
			wall[i], cpu[i] = wall[i]+time.Since(began), cpu[i]+processorTime(b)-used
			wait()
			testbed.Eventually(b, "every subscriber has had an update", func() bool { return updated.Load() == int64(subscribers) })
			testbed.Check(b, stream.Close())
			s.stop()
			readers.Wait()
		}
	}
	b.ReportMetric(float64(b.N*reports)/wall[0].Seconds(), "alone-reports/s")
	b.ReportMetric(float64(b.N*reports)/wall[1].Seconds(), "watched-reports/s")
	b.ReportMetric(100*(1-wall[0].Seconds()/wall[1].Seconds()), "drop-%")
	b.ReportMetric(100*(cpu[1].Seconds()/cpu[0].Seconds()-1), "more-cpu-%")
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testbed.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
