package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/streams/histogram"
)

// badQuestion is an error in what was asked, as opposed to one in what was stored.
type badQuestion string

func (e badQuestion) Error() string      { return string(e) }
func (badQuestion) Is(target error) bool { return target == histogram.ErrBadQuestion }

func badQuestionf(format string, args ...any) error { return badQuestion(fmt.Sprintf(format, args...)) }

// choices lists the first few names, for an error message.
func choices(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%.70q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%.70q", names)
}

// The statistics that are not quantiles.
const (
	statisticShare = "share"
	statisticMean  = "mean"
)

// figure is what is measured on each side of a comparison.
type figure struct {
	statistic string
	values    []string // of a share
	rank      float64  // of a quantile
}

func figureOf(q histogram.Question, metricType string) (figure, error) {
	numeric := metricType == config.TypeNumber || metricType == config.TypeMean
	switch {
	case len(q.Values) > 0 && q.Statistic != "" && q.Statistic != statisticShare:
		return figure{}, badQuestionf("both values and the statistic %.70q are given; compare one at a time", q.Statistic)
	case len(q.Values) > 0:
		return figure{statistic: statisticShare, values: q.Values}, nil
	case numeric && (q.Statistic == "" || q.Statistic == statisticMean):
		return figure{statistic: statisticMean}, nil
	case q.Statistic == "" || q.Statistic == statisticShare:
		if metricType == config.TypeBoolean {
			return figure{statistic: statisticShare, values: []string{"true"}}, nil
		}
		return figure{}, badQuestionf("no value is given; name the value whose share to compare")
	case metricType != config.TypeNumber:
		return figure{}, badQuestionf("a metric of type %s has no statistic %.70q; a number has a mean and quantiles, a mean has only its mean, and other types have the shares of their values", metricType, q.Statistic)
	}
	digits, isQuantile := strings.CutPrefix(q.Statistic, "p")
	percent, err := strconv.ParseFloat(digits, 64)
	if !isQuantile || err != nil || !(percent > 0 && percent < 100) {
		return figure{}, badQuestionf("unknown statistic %.70q; use mean, or a quantile between p0 and p100 such as p50 or p99.9", q.Statistic)
	}
	return figure{statistic: q.Statistic, rank: percent / 100}, nil
}

// dimensionsOf gives the values of each dimension that any of the versions has.
func dimensionsOf(versions []*config.Version) map[string]*names {
	dimensions := map[string]*names{}
	for _, v := range versions {
		for _, d := range v.Dimensions {
			if dimensions[d.Name] == nil {
				dimensions[d.Name] = new(names)
			}
			dimensions[d.Name].add(d.Values)
		}
	}
	return dimensions
}

// versionsOf lists each version of the tallies once, including those with too few reports to count.
func versionsOf(tallies []Tally) (versions []*config.Version) {
	seen := map[config.Fingerprint]bool{}
	for _, t := range tallies {
		for _, p := range t.Parts {
			if !seen[p.Version.Fingerprint] {
				seen[p.Version.Fingerprint], versions = true, append(versions, p.Version)
			}
		}
	}
	return versions
}

// checkGroup refuses a dimension, or a value of one, that no version has.
func checkGroup(dimensions map[string]*names, group map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(group)) {
		values := dimensions[name]
		switch {
		case len(dimensions) == 0:
			return badQuestionf("there is no dimension %.70q, because the metric has none; leave it out", name)
		case values == nil:
			return badQuestionf("there is no dimension %.70q; choose from %s", name, choices(slices.Sorted(maps.Keys(dimensions))))
		case group[name] != "" && !slices.Contains(values.list, group[name]):
			return badQuestionf("dimension %s has no value %.70q; choose from %s", name, group[name], choices(values.list))
		}
	}
	return nil
}

// rollUp makes the sources add up over every dimension except those in by.
func rollUp(sources []*source, dimensions map[string]*names, by []string) error {
	kept := map[string]string{}
	for _, name := range by {
		kept[name] = ""
	}
	rolledUp := map[string]bool{}
	for name := range dimensions {
		rolledUp[name] = !slices.Contains(by, name)
	}
	for _, s := range sources {
		s.rolledUp = rolledUp
	}
	return checkGroup(dimensions, kept)
}
