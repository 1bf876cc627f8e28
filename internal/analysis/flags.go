package analysis

import (
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

// estimateFlags estimates how many devices hold each flag of a set.
func estimateFlags(h *histogram.Histogram, sources []*source, _ histogram.Options) error {
	f := newFrame(sources)
	flags := newTotal(f.width())
	for _, s := range sources {
		places := f.valuePlaces(s.Version)
		if err := s.each(nil, func(u privacy.Unbiased) { flags.add(u, places) }); err != nil {
			return err
		}
	}
	// Flags do not exclude each other, so their sum has no useful bound; each has one of its own.
	h.Values, _ = label(flags.values(float64(h.Reports)*float64(f.width()), false), f.labels.list)
	return nil
}
