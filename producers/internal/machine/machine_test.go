package machine

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/httpedge"
)

// The rules themselves are tested through the SDK, by the scenarios in producers/testdata.

var must = httpedge.Must

func TestTheSameInputsGiveTheSameStatesAndEffects(t *testing.T) {
	start := time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)
	var metrics []config.Metric
	for _, name := range []string{"a", "b", "c", "d"} {
		metrics = append(metrics, config.Metric{Name: name, Type: config.TypeBoolean, Epsilon: 1})
	}
	manifest := httpedge.New(t, start, metrics...).Manifest()
	app := &App{Observed: map[string]Rule{"a": Any, "b": Any, "c": Any}, Outbox: 5, MayLinger: true}
	app.Caps.Report, app.Caps.Daily, app.Caps.Lifetime = 1, 2, 2
	app.Sealer = func(*config.Version, config.Window, config.PublicKey) (SealFunc, error) {
		return func(payload []byte) ([]byte, error) { return payload, nil }, nil
	}
	yes := Value{Kind: Bool, Text: "true"}
	events := []Event{nil, Report{"d", yes}, Close{}, LingerTimedOut{}, SendStarted{}, SendFinished{Err: errors.New("down")}, Fetched{Manifest: manifest}}
	play := func(seed uint64) (log []string, charged int) {
		rng := &privacy.Rand{Rand: mathrand.New(mathrand.NewPCG(seed, 0))}
		state, run, now := new(State), &Run{LastStep: start}, start
		for range 60 {
			now = now.Add(time.Duration(rng.IntN(12)) * time.Hour)
			effects, err := Step(app, run, state, Input{
				Event: events[rng.IntN(len(events))], Reading: now, Consent: []string{On, On, On, On, Local, Off}[rng.IntN(6)],
				Observations: []Observation{{Metric: "a", Value: yes, At: now}, {Metric: "b", Value: yes, At: run.LastStep, Ran: true}}, Manifest: manifest, Rand: rng,
			})
			must(t, err)
			stored, err := json.Marshal(state)
			must(t, err)
			saved := effects.Save != nil
			effects.Save = nil // Its address differs between runs.
			log = append(log, fmt.Sprint(string(stored), state.Outbox, state.History, *run, effects, saved))
		}
		return log, len(state.Ledger.Accounts)
	}
	for seed := range uint64(5) {
		first, charged := play(seed)
		if second, _ := play(seed); charged == 0 || !slices.Equal(first, second) {
			t.Errorf("seed %d charged %d metrics; its two runs are equal: %v", seed, charged, slices.Equal(first, second))
		}
	}
}

func TestThePackageUsesNoDiskClockNetworkOrRandomSource(t *testing.T) {
	impure := regexp.MustCompile(`"(os|net|io|sync|crypto|math/rand)[/"]|time\.(Now|Since|Until|After|Sleep|Tick|New\w+)\(|NewRand|\.Delay\(`)
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		must(t, err)
		if found := impure.Find(source); found != nil && !strings.HasSuffix(path, "_test.go") {
			t.Errorf("%s uses %s; pass it in through Input instead", path, found)
		}
	}
}

func TestAUnionOfFlagsKeepsEachOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flags := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,3}`), 1, 20).Draw(t, "flags")
		united := ""
		for some := range slices.Chunk(flags, 3) {
			united = union(united, strings.Join(some, ","))
		}
		slices.Sort(flags)
		if got := slices.Sorted(strings.SplitSeq(united, ",")); !slices.Equal(got, slices.Compact(flags)) {
			t.Fatalf("united as %q", united)
		}
	})
}

// BenchmarkSeal alternates the SDK's randomizing and sealing with a bare seal, and gives their ratio.
func BenchmarkSeal(b *testing.B) {
	for _, size := range []int{96, 10_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			metric := config.Metric{Name: "choice", Epsilon: 4}
			for i := range size {
				metric.Values = append(metric.Values, strconv.Itoa(i))
			}
			edge := httpedge.New(b, time.Now(), metric)
			version, key := edge.Manifest().Versions[0].Version, edge.Key.Public()
			suite, err := key.KEM.Suite()
			must(b, err)
			s := &step{State: new(State)}
			var ours, bare time.Duration
			for b.Loop() {
				began := time.Now()
				s.Rand = privacy.NewRand()
				payloads, err := s.encode(new(Account), version, Pending{Value: Value{Kind: Text, Text: "7"}})
				must(b, err)
				shape, err := report.NewShape(version, 1, key)
				must(b, err)
				_, err = shape.Seal(payloads[0])
				must(b, err)
				middle := time.Now()
				sender, err := suite.NewSender(key.Key, nil)
				must(b, err)
				_, sealer, err := sender.Setup(rand.Reader)
				must(b, err)
				_, err = sealer.Seal(payloads[0], nil)
				must(b, err)
				ours, bare = ours+middle.Sub(began), bare+time.Since(middle)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(ours)/float64(bare), "x-bare")
		})
	}
}
