package analysis

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/streams/histogram"
)

// AddFound adds the forwarded counts of one release. A window has one for each of the collector's
// keys in use, so a value can be listed more than once.
func (p *Part) AddFound(forwarded map[string]int64) {
	for _, value := range slices.Sorted(maps.Keys(forwarded)) {
		p.Found = append(p.Found, Found{Value: value, Forwarded: forwarded[value]})
		p.Reports += forwarded[value]
	}
}

// releases is a lower bound on the number of releases in a part: the most times that one value is listed.
func (p *Part) releases() int {
	most, listed := 1, make(map[string]int, len(p.Found))
	for _, found := range p.Found {
		listed[found.Value]++
		most = max(most, listed[found.Value])
	}
	return most
}

// crowdModel estimates from the values that the shufflers forwarded. It never publishes rejected
// reports, because those totals carry no noise.
type crowdModel struct{}

func (crowdModel) publishable(Part) bool    { return true }
func (crowdModel) variance(*source) float64 { return 0 }

// estimate lists the values found, most common first. A release that did not find a value adds
// nothing to its estimate, but raises its upper bound by the most reports that could have been missed.
func (crowdModel) estimate(h *histogram.Histogram, sources []*source, options histogram.Options) error {
	if len(options.Add) > 0 {
		return badQuestionf("a crowd's values cannot be added up, because its threshold may have hidden some; read each value's interval")
	}
	type sum struct {
		size, squaredMargin, forwarded float64
		// The lower end is bias and the root of squaredBelow away. Survival raises every estimate
		// near the threshold, so the errors of those releases do not cancel, and add up in bias.
		bias, squaredBelow float64
		// seen is the part of unseen that comes from the releases that found the value.
		seen float64
		// clear counts the releases in which the value was well above the threshold.
		clear int
	}
	sums, unseen, releases := map[string]*sum{}, 0.0, 0
	// A window in which nothing survived leaves no result, yet may have had the value too.
	silent, unseenWhenSilent := h.WindowEnd.Sub(h.WindowStart).Seconds(), 0.0
	for _, s := range sources {
		rule, err := s.Crowd.Rule()
		if err != nil {
			return err
		}
		rate, luckOf := s.Crowd.Rate(), map[int64]float64{}
		unseenWhenSilent = max(unseenWhenSilent, rule.Unseen(rate)/s.Window.Seconds())
		for _, part := range s.parts {
			silent -= s.Window.Seconds()
			inPart := part.releases()
			releases, unseen = releases+inPart, unseen+float64(inPart)*rule.Unseen(rate)
			for _, found := range part.Found {
				value := sums[found.Value]
				if value == nil {
					value = new(sum)
					sums[found.Value] = value
				}
				size, margin := rule.Estimate(found.Forwarded, rate)
				if _, known := luckOf[found.Forwarded]; !known {
					luckOf[found.Forwarded] = rule.Luck(found.Forwarded, rate)
				}
				value.size += size
				if luck := luckOf[found.Forwarded]; luck > 0 {
					value.bias += margin + luck
				} else {
					value.squaredBelow += margin * margin
				}
				value.squaredMargin += margin * margin
				value.forwarded += float64(found.Forwarded)
				value.seen += rule.Unseen(rate)
				if rule.Clears(found.Forwarded, rate) {
					value.clear++
				}
			}
		}
	}
	unseen += max(silent, 0) * unseenWhenSilent
	var total float64
	for name, value := range sums {
		total += value.size
		below, above := value.bias+math.Sqrt(value.squaredBelow), math.Sqrt(value.squaredMargin)
		h.Values = append(h.Values, histogram.Value{
			Value: name, Estimate: value.size, Unbiased: value.size, Detected: true, Censored: value.clear < releases || silent > 0,
			Low: max(value.size-below, value.forwarded), High: value.size + above + (unseen - value.seen),
		})
	}
	// The true total has no noise, so it is unknown here. Shares are of the values found.
	h.Reports = int64(math.Round(total))
	h.MinBatch = 0 // min_crowd takes its place
	slices.SortFunc(h.Values, func(a, b histogram.Value) int {
		return cmp.Or(cmp.Compare(b.Estimate, a.Estimate), strings.Compare(a.Value, b.Value))
	})
	return nil
}

func (crowdModel) guarantee(g *histogram.Guarantee, sources []*source) {
	g.MinCrowd, g.Assumes = math.MaxInt, crowd.HonestSenders+", and that analysts and operators do not collude"
	if g.Apart {
		g.Assumes = crowd.HonestSenders + ", and that the shufflers and the collector do not collude"
	}
	for _, s := range sources {
		g.Epsilon, g.Delta, g.MinCrowd = max(g.Epsilon, s.Crowd.Epsilon), max(g.Delta, s.Crowd.Delta), min(g.MinCrowd, s.Crowd.MinCrowd)
		g.ChangeEpsilon, g.ChangeDelta = max(g.ChangeEpsilon, s.Cost()), max(g.ChangeDelta, crowd.ChangeCost(s.Crowd.Delta, s.Crowd.Fragments))
		g.Fragments, g.PublicLabel = max(g.Fragments, s.Crowd.Fragments), g.PublicLabel || s.Crowd.PublicLabel
	}
}
