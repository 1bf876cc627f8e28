package analysis

import (
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// estimateStrings estimates the candidates of an open metric, each cut as a device would cut it.
// Other is what they leave unexplained.
func estimateStrings(h *histogram.Histogram, sources []*source, options histogram.Options) error {
	candidates := candidatesOf(sources, options.Candidates)
	places, minusAll := make([]int, len(candidates.list)), make([]term, len(candidates.list))
	for i := range places {
		places[i], minusAll[i] = i, term{i, -1}
	}
	named, rest := newTotal(len(places)), newTotal(1)
	for _, s := range sources {
		err := s.each(candidates.list, func(u privacy.Unbiased) {
			named.add(u, places)
			remainder := combine(u, [][]term{minusAll})
			remainder.Counts[0] += float64(u.Reports)
			remainder.NullVariances[0] = remainder.Variances[0]
			rest.add(remainder, []int{0})
		})
		if err != nil {
			return err
		}
	}
	reports := float64(h.Reports)
	values, other := named.values(reports, false), rest.values(reports, false)[0]
	for _, v := range values {
		reports -= v.Estimate
	}
	other.Estimate = max(reports, 0)
	h.Values, h.Other = label(append(values, other), candidates.list)
	return nil
}

// candidatesOf gives the candidates that the versions declare, and then the others that were asked for.
func candidatesOf(sources []*source, asked []string) (candidates names) {
	for _, s := range slices.Backward(sources) {
		candidates.add(s.Candidates)
	}
	candidates.add(cutAll(asked, sources[0].MaxBytes))
	return candidates
}

func cutAll(texts []string, maxBytes int) []string {
	cut := make([]string, len(texts))
	for i, text := range texts {
		cut[i] = config.Cut(text, maxBytes)
	}
	return cut
}
