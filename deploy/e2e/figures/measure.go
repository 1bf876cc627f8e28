package main

import (
	"context"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/hushgram/hushgram/internal/simulation"
	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

// Errors are mean squared errors of shares, in units of 1e-6.
const errorUnit = 1e-6

// measurement holds the errors of three ways to read the same reports, for each trial and step.
type measurement struct {
	published, unbiased, normSub []float64
	last                         *histogram.Histogram
}

func measure(ctx context.Context, counts []table.Count, options simulation.Options) (m measurement, _ error) {
	options.Offline = true
	prepared, err := simulation.New(counts, options)
	if err != nil {
		return m, err
	}
	err = prepared.Run(ctx, func(h *histogram.Histogram) error {
		published, unbiased := make([]float64, len(h.Values)), make([]float64, len(h.Values))
		for i, value := range h.Values {
			published[i], unbiased[i] = value.Estimate, value.Unbiased
		}
		m.published = append(m.published, squaredError(h, published))
		m.unbiased = append(m.unbiased, squaredError(h, unbiased))
		m.normSub = append(m.normSub, squaredError(h, normSub(unbiased, float64(h.Reports))))
		m.last = h
		return nil
	})
	return m, err
}

func squaredError(h *histogram.Histogram, estimates []float64) (sum float64) {
	for i, value := range h.Values {
		miss := (estimates[i] - float64(*value.True)) / float64(h.Reports)
		sum += miss * miss
	}
	return sum / float64(len(h.Values)) / errorUnit
}

// normSub is the peers' best post-processing: it shifts all counts alike, so that those which stay
// above zero add up to total. It shares no code with what it is compared to.
func normSub(counts []float64, total float64) []float64 {
	var sum, shift float64
	falling := slices.Sorted(slices.Values(counts))
	slices.Reverse(falling)
	for i, count := range falling {
		sum += count
		if next := (sum - total) / float64(i+1); count > next {
			shift = next
		}
	}
	shifted := make([]float64, len(counts))
	for i, count := range counts {
		shifted[i] = max(count-shift, 0)
	}
	return shifted
}

func mean(errors []float64) float64 { return stat.Mean(errors, nil) }
