// Package evaluate measures how accurate queries would be at each ε. It compares
// noisy answers with true ones and charges no budget, so nothing that it returns
// is private: it is for the data's owner alone.
//
// Begin with [Query], then [Summarize] and [Report.Plot].
package evaluate

import (
	"context"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/internal/query"
	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// MaxTrials bounds the noisy answers drawn for each ε and mechanism.
const MaxTrials = 10_000

// UtilityTarget is the part of the noiseless utility that an ε must keep.
const UtilityTarget = 0.8

// Grid returns the usual values of ε.
func Grid() []float64 { return []float64{0.01, 0.05, 0.1, 0.5, 1} }

// Mechanisms returns what is compared. Auto repeats one of the other two.
func Mechanisms() []central.Noise {
	return []central.Noise{central.Laplace, central.Gaussian, central.Auto}
}

// A Point is the accuracy of one query at one ε under one mechanism.
type Point struct {
	Epsilon float64       `json:"epsilon"`
	Noise   central.Noise `json:"mechanism"`
	// Score is the median over trials against the unclipped answer.
	Score float64 `json:"score"`
	// NoiseOnly is the same against the clipped answer.
	NoiseOnly float64 `json:"noise_only"`
	PassRate  float64 `json:"pass_rate"`
	// Kept is the utility as a part of that without noise.
	Kept float64 `json:"utility_kept"`
}

// A Result is the accuracy of one query.
type Result struct {
	Query     string      `json:"query"`
	Column    string      `json:"column"`
	Metric    spec.Metric `json:"metric"`
	Threshold float64     `json:"threshold"`
	// Clipping is the score without noise: the bias of the bounds alone.
	Clipping       float64 `json:"clipping_only"`
	ClippingPasses bool    `json:"clipping_passes"`
	Points         []Point `json:"points"`
}

// Query scores a query at each ε. It reads the data twice, with and without
// clipping, and draws fresh noise in every trial. Bounds that the query leaves out
// are found again for each ε and mechanism, but not for each trial.
func Query(ctx context.Context, q *query.Query, grid []float64, trials int) (Result, error) {
	if trials < 1 || trials > MaxTrials {
		return Result{}, fmt.Errorf("trials is %d; it must be from 1 to %d", trials, MaxTrials)
	}
	described := q.Plan.Query
	metric := described.Evaluate.Metric
	r := Result{Query: described.Name, Column: described.Evaluate.Column, Metric: metric, Threshold: thresholds[metric]}
	t, err := newTrial(ctx, q, q.Plan.Mechanism)
	if err != nil {
		return r, err
	}
	if len(t.truth) == 0 {
		return r, fmt.Errorf("%s has no true answer to compare with; loosen its filters or min_devices, or give it bounds", r.Query)
	}
	r.Clipping = score(metric, t.truth, t.noiseless)
	r.ClippingPasses = passes(metric, r.Clipping)
	search := q.Plan.Shape.Search
	for _, epsilon := range slices.Compact(slices.Sorted(slices.Values(grid))) {
		byNoise := map[central.Noise]Point{}
		for _, noise := range Mechanisms() {
			if noise == central.Gaussian && t.plan.Delta == 0 || noise == central.Laplace && search.Groups {
				continue
			}
			t.plan.Mechanism, err = central.Calibrate(noise, epsilon, t.plan.Delta, t.plan.Shape)
			if err != nil {
				return r, err
			}
			point, done := byNoise[t.plan.Mechanism.Noise()]
			if !done && search != (central.Search{}) {
				truth := t.truth
				t, err = newTrial(ctx, q, t.plan.Mechanism)
				if err != nil {
					return r, err
				}
				t.truth = truth // This search may have found no bounds, and so no answer.
			}
			if !done {
				point = t.repeat(ctx, trials)
			}
			point.Epsilon, point.Noise = epsilon, noise
			if best := utility(metric, r.Clipping); best > 0 {
				point.Kept = min(1, utility(metric, point.Score)/best)
			}
			byNoise[noise], r.Points = point, append(r.Points, point)
		}
	}
	return r, ctx.Err()
}

// A trial is one release, by the code that makes real ones, and its scores.
type trial struct {
	plan             answer.Plan
	clipped          []answer.Group[int64]
	truth, noiseless columnValues
	sampler          *central.Sampler
}

func newTrial(ctx context.Context, q *query.Query, mechanism central.Mechanism) (trial, error) {
	described := q.Plan.Query
	q, err := q.Bounded(ctx, mechanism)
	if err != nil {
		return trial{}, fmt.Errorf("%s: %w", described.Name, err)
	}
	clipped, unclipped, err := q.Totals(ctx)
	if err != nil {
		return trial{}, fmt.Errorf("%s: %w", described.Name, err)
	}
	return trial{
		plan: *q.Plan, clipped: clipped, sampler: central.NewSampler(),
		truth:     scoredColumn(described, q.Plan.ExactTable(unclipped)),
		noiseless: scoredColumn(described, q.Plan.ExactTable(answer.Floats(clipped))),
	}, nil
}

func (t trial) repeat(ctx context.Context, trials int) Point {
	metric, passed := t.plan.Query.Evaluate.Metric, 0.0
	scores, noiseOnly := make([]float64, trials), make([]float64, trials)
	for i := 0; i < trials && ctx.Err() == nil; i++ {
		released := scoredColumn(t.plan.Query, t.plan.Table(t.plan.Protect(t.sampler, slices.Values(t.clipped))))
		scores[i], noiseOnly[i] = score(metric, t.truth, released), score(metric, t.noiseless, released)
		if passes(metric, scores[i]) {
			passed++
		}
	}
	return Point{Score: median(scores), NoiseOnly: median(noiseOnly), PassRate: passed / float64(trials)}
}

// A Summary is the accuracy of all queries at one ε under one mechanism.
type Summary struct {
	Epsilon float64       `json:"epsilon"`
	Noise   central.Noise `json:"mechanism"`
	Queries int           `json:"queries"`
	// Passing counts the queries whose median score passes.
	Passing  int     `json:"passing"`
	PassRate float64 `json:"pass_rate"`
	Kept     float64 `json:"utility_kept"`
}

// A Report is the evaluation of several queries.
type Report struct {
	// Private is always false, to mark the report wherever it is written.
	Private   bool      `json:"private"`
	Synthetic bool      `json:"synthetic"`
	Results   []Result  `json:"queries"`
	Summaries []Summary `json:"summary"`
	// Smallest is the least ε that reaches UtilityTarget, for the mechanisms that have one.
	Smallest map[central.Noise]float64 `json:"smallest_epsilon"`
}

// Summarize averages results over queries.
func Summarize(results []Result, synthetic bool) Report {
	report := Report{Synthetic: synthetic, Results: results, Smallest: map[central.Noise]float64{}}
	for _, r := range results {
		for _, p := range r.Points {
			i := slices.IndexFunc(report.Summaries, func(s Summary) bool { return s.Epsilon == p.Epsilon && s.Noise == p.Noise })
			if i < 0 {
				i, report.Summaries = len(report.Summaries), append(report.Summaries, Summary{Epsilon: p.Epsilon, Noise: p.Noise})
			}
			s := &report.Summaries[i]
			s.Queries++
			s.PassRate += (p.PassRate - s.PassRate) / float64(s.Queries)
			s.Kept += (p.Kept - s.Kept) / float64(s.Queries)
			if passes(r.Metric, p.Score) {
				s.Passing++
			}
		}
	}
	for _, s := range report.Summaries {
		if _, found := report.Smallest[s.Noise]; !found && s.Kept >= UtilityTarget {
			report.Smallest[s.Noise] = s.Epsilon
		}
	}
	return report
}
