package simulation_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

func evenTable(values int, each int64) (counts []table.Count) {
	for i := range values {
		counts = append(counts, table.Count{Value: fmt.Sprint(i), Count: each})
	}
	return counts
}

func runOffline(t *testing.T, counts []table.Count, options simulation.Options) (results []*histogram.Histogram) {
	t.Helper()
	options.Offline = true
	s, err := simulation.New(counts, options)
	if err == nil {
		err = s.Run(t.Context(), func(h *histogram.Histogram) error {
			results = append(results, h)
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func TestASampleHasTheFleetsSizeAndOnlyValuesThatOccur(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		weights := rapid.SliceOfN(rapid.Int64Min(0), 0, 20).Draw(t, "weights")
		counts := []table.Count{{Value: "some", Count: 1}}
		for i, weight := range weights {
			counts = append(counts, table.Count{Value: fmt.Sprint(i), Count: weight})
		}
		devices := rapid.Int64Range(1, simulation.MaxOfflineDevices).Draw(t, "devices")
		drawn, err := simulation.Sample(counts, devices)
		if err != nil {
			t.Fatal(err)
		}
		for i, count := range drawn {
			devices -= count.Count
			if count.Value != counts[i].Value || count.Count < 0 || counts[i].Count == 0 && count.Count != 0 {
				t.Fatalf("%v became %v", counts[i], count)
			}
		}
		if devices != 0 {
			t.Fatalf("%d devices are missing", devices)
		}
	})
}

func TestASampleKeepsTheShares(t *testing.T) {
	const devices = 1e8
	drawn, err := simulation.Sample(simulation.Trackers(), devices)
	if err != nil {
		t.Fatal(err)
	}
	// Three counts leave six standard deviations once in 1e8 runs.
	for i, share := range []float64{0.6, 0.3, 0.1} {
		if math.Abs(float64(drawn[i].Count)-share*devices) > 6*math.Sqrt(devices*share*(1-share)) {
			t.Errorf("%v is not a share of %g", drawn[i], share)
		}
	}
}

func TestStepsComeInOrderAndEachTrialStartsAfresh(t *testing.T) {
	const steps = 12
	results := runOffline(t, evenTable(20, 50), simulation.Options{Metric: config.Metric{Mechanism: "l-grr", Epsilon: 1, EpsilonInf: 2}, Trials: 2, Steps: steps})
	if len(results) != 2*steps {
		t.Fatalf("got %d histograms", len(results))
	}
	for i, h := range results {
		loss := *h.MeanLifetimeLoss
		if i%steps == 0 && loss != 2 || i%steps > 0 && (loss <= *results[i-1].MeanLifetimeLoss || !h.WindowStart.Equal(results[i-1].WindowEnd)) {
			t.Errorf("histogram %d starts at %s with a loss of %g", i, h.WindowStart, loss)
		}
	}
}

func TestLossWithoutMemoizationAddsUp(t *testing.T) {
	for i, h := range runOffline(t, evenTable(2, 100), simulation.Options{Metric: config.Metric{Epsilon: 3, Memoize: new(false)}, Trials: 2, Steps: 3}) {
		if want := 3 * float64(i%3+1); *h.MeanLifetimeLoss != want {
			t.Errorf("histogram %d has a loss of %g, not %g", i, *h.MeanLifetimeLoss, want)
		}
	}
}

func TestAFailedOutputEndsTheRun(t *testing.T) {
	s, err := simulation.New(evenTable(2, 100), simulation.Options{Metric: config.Metric{Epsilon: 1}, Offline: true, Trials: simulation.MaxTrials})
	if err != nil {
		t.Fatal(err)
	}
	broken := errors.New("broken pipe")
	if err := s.Run(context.WithoutCancel(t.Context()), func(*histogram.Histogram) error { return broken }); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestCountsWhoseSumOverflowsAreRefused(t *testing.T) {
	_, err := simulation.New(evenTable(4, 1<<62), simulation.Options{Metric: config.Metric{Epsilon: 1}, Offline: true})
	if !errors.Is(err, simulation.ErrTooManyDevices) {
		t.Errorf("got %v", err)
	}
}

func TestAForecastsMarginIsWhatASimulationFinds(t *testing.T) {
	const values, devices = 50, 20_000
	metric := config.Metric{Epsilon: 2, Devices: devices}
	forecast, err := simulation.Question{Metric: metric, Values: values}.Answer()
	if err != nil {
		t.Fatal(err)
	}
	// The mean width of an interval varies by under 1% between runs.
	var margin float64
	for _, value := range runOffline(t, evenTable(values, devices/values), simulation.Options{Metric: metric})[0].Values {
		margin += (value.High - value.Low) / 2 / devices / values
	}
	if math.Abs(margin/forecast.Margin-1) > 0.1 {
		t.Errorf("the forecast is ±%g, and the simulation has ±%g", forecast.Margin, margin)
	}
}
