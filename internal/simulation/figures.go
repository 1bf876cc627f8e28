package simulation

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
)

// Figures are the margins of what is worked out from counts. Each is half the width of a 95% interval,
// and is for one group if the metric has dimensions. Those that do not apply are zero.
type Figures struct {
	// GroupShare is the part of the devices in that group, or in each arm of an experiment.
	GroupShare float64 `json:"group_share,omitempty"`
	// Expected is the rate, or the mean, that the figures assume.
	Expected float64 `json:"expected,omitempty"`
	// RateMargin is that of a rate within the group.
	RateMargin float64 `json:"rate_margin,omitempty"`
	// MeanMargin and QuantileMargin, which is that of the median, are in the metric's units.
	// BucketMargin is the part of the first that is due to the buckets' width, and not to noise.
	MeanMargin     float64 `json:"mean_margin,omitempty"`
	QuantileMargin float64 `json:"quantile_margin,omitempty"`
	BucketMargin   float64 `json:"bucket_margin,omitempty"`
	// ExperimentDevices is the fleet with which two such groups show Difference four times in five.
	Difference        float64 `json:"difference,omitempty"`
	ExperimentDevices int64   `json:"experiment_devices,omitempty"`
}

const (
	// zPower is the normal quantile of four in five.
	zPower = 0.8416212335729143
	// Unless a rate is given, an open string is taken to be one of this many.
	typicalStrings = 100
)

// plannedGroup is one group of a planned metric. Its variances are for a fleet of one device, and
// shrink in proportion to the fleet.
type plannedGroup struct {
	plan    privacy.Plan
	version *config.Version
	// public is the share of the fleet in its public group, and private its share of that.
	public, private float64
	hasPrivate      bool
}

func (q Question) figures(plan privacy.Plan) (Figures, error) {
	g := q.group()
	g.plan = plan
	f := Figures{GroupShare: g.public * g.private, Difference: q.Difference}
	var err error
	if v := q.Version; v != nil && (v.Type == config.TypeMean || v.Type == config.TypeNumber) {
		err = g.planNumbers(&f, q.Expected)
	} else {
		err = g.planRates(&f, q.Expected)
	}
	if q.Version == nil || len(q.Version.Dimensions) == 0 {
		if q.Difference != 0 {
			// Without dimensions, the arms are two fleets of this metric.
			f.GroupShare, f.ExperimentDevices = 0.5, 2*f.ExperimentDevices
		} else if f.MeanMargin == 0 && q.Expected == nil {
			return Figures{}, err
		}
	}
	return f, err
}

// group shares the devices evenly among the dimensions' listed values, unless the question says otherwise.
func (q Question) group() plannedGroup {
	g := plannedGroup{version: q.Version, public: 1, private: 1}
	if q.Version == nil {
		return g
	}
	for _, d := range q.Version.Dimensions {
		if d.Public {
			g.public /= float64(len(d.Values))
		} else {
			g.private, g.hasPrivate = g.private/float64(len(d.Values)), true
		}
	}
	switch {
	case q.GroupShare == 0 || len(q.Version.Dimensions) == 0:
	case g.hasPrivate && q.GroupShare <= g.public:
		g.private = q.GroupShare / g.public
	default:
		g.public, g.private = q.GroupShare, 1
	}
	return g
}

func (g plannedGroup) margin(variance float64) float64 {
	return privacy.Z95 * math.Sqrt(variance/float64(g.plan.Devices))
}

// devicesFor allows for the noise of a difference, and for the spread of the devices' own values in
// both groups together. The second is what makes a verdict one about the population.
func (g plannedGroup) devicesFor(difference, noise, spread float64) int64 {
	deviations := (privacy.Z95 + zPower) / difference
	return int64(min(math.Ceil(deviations*deviations*(noise+spread/(g.public*g.private))), 1e18))
}

func (g plannedGroup) planRates(f *Figures, expected *float64) error {
	values := g.plan.Values
	if g.version != nil {
		values = len(g.version.Labels())
	}
	f.Expected = 1 / float64(max(cmp.Or(values, typicalStrings), 2))
	if expected != nil {
		f.Expected = *expected
	}
	rate := f.Expected
	if !(rate >= 0 && rate <= 1) {
		return fmt.Errorf("the expected rate is %v; give a share from 0 to 1", rate)
	}
	f.RateMargin = g.margin(g.rateVariance(rate))
	if f.Difference == 0 {
		return nil
	}
	other, err := shifted(rate, f.Difference, 0, 1)
	if err != nil {
		return err
	}
	f.ExperimentDevices = g.devicesFor(f.Difference, g.rateVariance(rate, other), rate*(1-rate)+other*(1-other))
	return nil
}

// shifted is the second arm's figure: above the first if there is room, and otherwise below.
func shifted(first, difference, least, most float64) (float64, error) {
	for _, second := range []float64{first + difference, first - difference} {
		if second >= least && second <= most {
			return second, nil
		}
	}
	return 0, fmt.Errorf("a difference of %v from %v leaves the range %v to %v; give a smaller one", difference, first, least, most)
}

// rateVariance is the noise of a rate in the group, or of the difference between the rates of two such groups.
func (g plannedGroup) rateVariance(rates ...float64) (variance float64) {
	n := float64(g.plan.Devices)
	if g.hasPrivate && g.version.Type != config.TypeSet {
		weights, shares := make([]float64, g.version.Width()), make([][]float64, len(rates))
		weights[0] = 1
		for i, rate := range rates {
			shares[i] = slices.Repeat([]float64{(1 - rate) / float64(max(len(weights)-1, 1))}, len(weights))
			shares[i][0] = rate
		}
		return g.averageVariance(weights, shares...)
	}
	size := g.private * n
	for _, rate := range rates {
		u := g.plan.Noise([]float64{rate * size, size}, n)
		variance += u.Variances[0]
		if g.hasPrivate {
			variance += rate*rate*u.Variances[1] - 2*rate*g.plan.FlagCovariance(rate*size, size-rate*size, n-size)
		}
	}
	return variance * n / (size * size) / g.public
}

// averageVariance is the noise of the average weight over a group's cells, which have the given shares
// of it. For two lists of shares, it is that of the difference between two such groups.
func (g plannedGroup) averageVariance(weights []float64, groups ...[]float64) float64 {
	if len(groups) == 2 && !g.hasPrivate {
		return g.averageVariance(weights, groups[0]) + g.averageVariance(weights, groups[1])
	}
	var counts, centred []float64
	for i, shares := range groups {
		var average float64
		for cell, share := range shares {
			average += share * weights[cell]
		}
		for cell, share := range shares {
			counts, centred = append(counts, share*g.private), append(centred, float64(1-2*i)*(weights[cell]-average))
		}
	}
	return g.plan.Noise(counts, 1).LinearVariance(centred) / (g.private * g.private * g.public)
}

// spread is numbers that are evenly spread between two ends.
type spread struct{ from, to float64 }

// around gives the widest spread with this mean that fits inside s.
func (s spread) around(mean float64) spread {
	reach := min(mean-s.from, s.to-mean)
	return spread{mean - reach, mean + reach}
}

func (s spread) variance() float64 { return (s.to - s.from) * (s.to - s.from) / 12 }

// below is the share of the numbers that are less than x.
func (s spread) below(x float64) float64 {
	if x <= s.from {
		return 0
	}
	return min((x-s.from)/(s.to-s.from), 1)
}

// inBuckets gives each bucket's share of the numbers.
func (s spread) inBuckets(edges []float64) []float64 {
	shares, before := make([]float64, len(edges)+1), 0.0
	for i, edge := range edges {
		shares[i], before = s.below(edge)-before, s.below(edge)
	}
	shares[len(edges)] = 1 - before
	return shares
}

func (g plannedGroup) planNumbers(f *Figures, expected *float64) error {
	v := g.version
	whole := spread{v.Min, v.Max}
	if len(v.Edges) > 0 {
		whole = spread{v.Edges[0], v.Edges[len(v.Edges)-1]}
	}
	f.Expected = whole.from/2 + whole.to/2
	if expected != nil {
		f.Expected = *expected
	}
	if !(f.Expected >= whole.from && f.Expected <= whole.to) {
		return fmt.Errorf("the expected mean is %v; give one from %v to %v", f.Expected, whole.from, whole.to)
	}
	numbers := whole.around(f.Expected)
	f.MeanMargin = g.margin(g.meanVariance(whole, numbers))
	if len(v.Edges) > 0 {
		g.planBuckets(f, numbers)
	}
	if f.Difference == 0 {
		return nil
	}
	mean, err := shifted(f.Expected, f.Difference, whole.from, whole.to)
	if err != nil {
		return err
	}
	other := whole.around(mean)
	f.ExperimentDevices = g.devicesFor(f.Difference, g.meanVariance(whole, numbers, other), numbers.variance()+other.variance())
	return nil
}

// meanVariance is the noise of the group's mean, or of the difference between the means of two such groups.
func (g plannedGroup) meanVariance(whole spread, groups ...spread) (variance float64) {
	edges := g.version.Edges
	if len(edges) == 0 {
		for _, s := range groups {
			variance += g.plan.MeanVariance(whole.below(s.from), whole.below(s.to), g.private, 1)
		}
		return variance * (whole.to - whole.from) * (whole.to - whole.from) / g.public
	}
	middles, shares := make([]float64, len(edges)+1), make([][]float64, len(groups))
	for i := range middles {
		b := bucket(edges, i)
		middles[i] = b.from/2 + b.to/2
	}
	for i, s := range groups {
		shares[i] = s.inBuckets(edges)
	}
	return g.averageVariance(middles, shares...)
}

// bucket takes the first and the last bucket to hold only their one edge, as results do.
func bucket(edges []float64, i int) spread {
	return spread{edges[max(i-1, 0)], edges[min(i, len(edges)-1)]}
}

// planBuckets adds the buckets' width to the mean's margin, and gives the median's.
func (g plannedGroup) planBuckets(f *Figures, numbers spread) {
	edges := g.version.Edges
	shares, belowMedian := numbers.inBuckets(edges), make([]float64, len(edges)+1)
	for i, share := range shares {
		b := bucket(edges, i)
		f.BucketMargin += share * (b.to - b.from) / 2
		belowMedian[i] = b.below(f.Expected)
		if b.from <= f.Expected && f.Expected < b.to {
			f.QuantileMargin = (b.to - b.from) / 2
		}
	}
	f.MeanMargin += f.BucketMargin
	f.QuantileMargin += (numbers.to - numbers.from) * g.margin(g.averageVariance(belowMedian, shares))
}
