package fleet

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/edgetest"
	"github.com/hushgram/hushgram/producers/transport"
)

var (
	must     = edgetest.Must
	activity = config.Metric{Name: "activity", Values: []string{"walking", "running", "sleeping"}, Epsilon: 2}
)

func groupsOf(counts ...int64) (groups []Group) {
	for i, count := range counts {
		groups = append(groups, Group{config.Value{Text: activity.Values[i]}, count})
	}
	return groups
}

func setUp(t *testing.T, groups []Group) (*edgetest.Edge, *Fleet, config.Window) {
	edge := edgetest.New(t, time.Now(), activity)
	version := edge.Manifest().Versions[0].Version
	f, err := New(version, groups)
	must(t, err)
	return edge, f, version.WindowAt(time.Now())
}

func dial(t *testing.T, url, token string) transport.Transport {
	link, err := transport.Dial(t.Context(), transport.Options{URL: url, Token: token})
	must(t, err)
	t.Cleanup(link.Close)
	return link
}

func distinct(reports [][]byte) (once [][]byte) {
	seen := map[string]bool{}
	for _, sealed := range reports {
		if !seen[string(sealed)] {
			seen[string(sealed)], once = true, append(once, sealed)
		}
	}
	return once
}

func TestTheTallyIsWhatTheSentReportsSumToDespiteLostAcks(t *testing.T) {
	edge, f, window := setUp(t, groupsOf(700, 0, 500))
	var requests atomic.Int32
	edge.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if requests.Add(1) > 2 {
			return false
		}
		edge.Store(r)
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	var progress, retried int64
	tally, err := f.Play(t.Context(), dial(t, edge.URL, edgetest.Token), window, edge.Key.Public(), Options{
		Progress: func(acked int64) { progress = acked },
		Retrying: func(error) { retried++ },
	})
	must(t, err)
	once := distinct(edge.Reports())
	if len(once) != 1200 || len(edge.Reports()) == 1200 || tally.Reports != 1200 || progress != 1200 || retried != 2 {
		t.Errorf("%d distinct of %d arrived; tally %d, progress %d, %d retries", len(once), len(edge.Reports()), tally.Reports, progress, retried)
	}
	if got := edge.Count(f.metric, once); !slices.Equal(got, tally.Counters) {
		t.Errorf("the reports sum to %v, and the tally is %v", got, tally.Counters)
	}
}

func TestSealedReportsOutlastARestartOfNATS(t *testing.T) {
	edge, f, window := setUp(t, groupsOf(60, 30, 10))
	sealed, tally, err := f.Seal(t.Context(), window, edge.Key.Public())
	must(t, err)
	server := edge.ServeNATS(0, nil)
	link := dial(t, server.ClientURL(), edgetest.Token)
	server.Stop()
	failed, done := make(chan error, 1), make(chan error)
	go func() {
		done <- Send(t.Context(), link, sealed, Options{Rate: 2000, Retrying: func(cause error) {
			select {
			case failed <- cause:
			default:
			}
		}})
	}()
	t.Log(<-failed)
	server.Start()
	must(t, <-done)
	var arrived [][]byte
	for _, message := range server.Messages() {
		arrived = append(arrived, message.Data)
	}
	if got := edge.Count(f.metric, distinct(arrived)); !slices.Equal(got, tally.Counters) {
		t.Errorf("the reports sum to %v, and the tally is %v", got, tally.Counters)
	}
}

func TestTheRateIsACeiling(t *testing.T) {
	edge, f, window := setUp(t, groupsOf(210))
	began := time.Now()
	_, err := f.Play(t.Context(), dial(t, edge.URL, edgetest.Token), window, edge.Key.Public(), Options{Rate: 1000})
	if took := time.Since(began); err != nil || took < 200*time.Millisecond {
		t.Errorf("210 reports at 1,000 a second took %v: %v", took, err)
	}
}

func TestAHugeFleetStopsOnAWrongTokenOrWhenTold(t *testing.T) {
	edge, f, window := setUp(t, groupsOf(100_000_000))
	if _, err := f.Play(t.Context(), dial(t, edge.URL, "wrong"), window, edge.Key.Public(), Options{Rate: 1000}); !errors.Is(err, transport.ErrUnauthorized) {
		t.Errorf("a wrong token gave %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := f.Play(ctx, dial(t, edge.URL, edgetest.Token), window, edge.Key.Public(), Options{Rate: 1000, Progress: func(int64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	if _, _, err := f.Seal(t.Context(), window, edge.Key.Public()); err == nil {
		t.Error("100 million reports were to be held in memory")
	}
}

func TestImpossibleFleetsAreRefused(t *testing.T) {
	version := edgetest.Compile(t, activity)[0]
	for _, groups := range [][]Group{groupsOf(-1), groupsOf(math.MaxInt64, math.MaxInt64), groupsOf(MaxDevices, 1)} {
		if _, err := New(version, groups); err == nil {
			t.Errorf("%v was accepted", groups)
		}
	}
	f, err := New(version, nil)
	must(t, err)
	if tally, err := f.Offline(t.Context()); err != nil || tally.Reports != 0 || slices.Max(tally.Counters) != 0 {
		t.Errorf("an empty fleet gave %v, %v", tally, err)
	}
}

func TestTheUrnDrawsEveryDeviceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		counts := rapid.SliceOfN(rapid.Int64Range(0, 9), 0, 40).Draw(t, "counts")
		groups := make([]Group, len(counts))
		for i, count := range counts {
			groups[i].Count = count
		}
		u, chunk := newUrn(groups, rapid.Bool().Draw(t, "shuffled")), make([]int, rapid.IntRange(1, 20).Draw(t, "chunk"))
		got := make([]int64, len(counts))
		for _, drawn := u.draw(chunk); drawn > 0; _, drawn = u.draw(chunk) {
			for _, group := range chunk[:drawn] {
				got[group]++
			}
		}
		if !slices.Equal(got, counts) {
			t.Fatalf("drawn %v", got)
		}
	})
}

func TestTheUrnDrawsEveryOrderEquallyOften(t *testing.T) {
	const trials, orders = 24_000, 12 // of a, a, b and c
	seen := map[[4]int]float64{}
	for range trials {
		var chunk [4]int
		newUrn(groupsOf(2, 1, 1), true).draw(chunk[:])
		seen[chunk]++
	}
	// Six standard deviations, over twelve orders: 3e-8.
	mean := float64(trials) / orders
	for order, n := range seen {
		if len(seen) != orders || math.Abs(n-mean) > 6*math.Sqrt(mean) {
			t.Errorf("%v came %v times in %d", order, n, trials)
		}
	}
}

func TestOfflineCountersEstimateTheTruth(t *testing.T) {
	truth := []float64{12_000, 6_000, 2_000, 0}
	_, f, _ := setUp(t, groupsOf(12_000, 6_000, 2_000))
	tally, err := f.Offline(t.Context())
	must(t, err)
	estimate, err := f.metric.Mechanism.Estimate(tally.Counters, tally.Reports, nil)
	must(t, err)
	for i, want := range truth {
		if math.Abs(estimate.Counts[i]-want) > 6*math.Sqrt(estimate.Variances[i]) { // 1e-8 in all
			t.Errorf("value %d: %v, want %v", i, estimate.Counts[i], want)
		}
	}
}

func TestLongitudinalLossGrowsWithTheValuesMetAndStopsAtTheBound(t *testing.T) {
	metric := activity
	metric.Mechanism, metric.Epsilon, metric.EpsilonInf, metric.Devices = "l-grr", 1, 2, 3000
	f, err := NewLongitudinal(edgetest.Compile(t, metric)[0], groupsOf(1000, 1000, 1000))
	must(t, err)
	for step := 1; step <= 12; step++ {
		_, err := f.Offline(t.Context())
		must(t, err)
		// A device has met each value with probability 1-(2/3)^step. Its loss lies in a range of 4,
		// so by Hoeffding's bound the mean is off by 0.22 with probability 3e-8.
		if want := 2 * 3 * (1 - math.Pow(2.0/3, float64(step))); math.Abs(f.MeanLoss()-want) > 0.22 || f.MeanLoss() > 6 {
			t.Errorf("step %d: mean loss %v, want %v", step, f.MeanLoss(), want)
		}
	}
}

// BenchmarkOffline is one trial of 45,222 devices over 96 values.
func BenchmarkOffline(b *testing.B) {
	metric := config.Metric{Name: "hours", Epsilon: 4, Closed: true}
	var groups []Group
	for i := range 96 {
		metric.Values = append(metric.Values, strconv.Itoa(i))
		groups = append(groups, Group{config.Value{Text: strconv.Itoa(i)}, 45_222 / 96})
	}
	groups[0].Count += 45_222 % 96
	f, err := New(edgetest.Compile(b, metric)[0], groups)
	must(b, err)
	for b.Loop() {
		_, err := f.Offline(b.Context())
		must(b, err)
	}
}
