package bus

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/formats"
	"github.com/hushgram/hushgram/internal/packed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// CompareWindows orders a metric's windows by their start, and then by their end.
func CompareWindows(a, b MetricWindow) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}

// Latest chooses the window that every reader shows as a metric's latest.
//
// That is the last one to start, unless an edit has changed the windows' length. Then windows overlap,
// and the last one of the newest version is chosen. An older version's window takes its place only
// if it has figures, and either starts after the chosen one ends or overlaps one that is too small.
type Latest struct {
	Results DocumentStore
	// Control says which version is the newest. Without a manifest, that of the last window to start is taken to be.
	Control *Control
	// FinalOnly passes over windows that are not final. The last one given must be final.
	FinalOnly bool
}

// NewLatest is for a reader that has no signer's key. It takes the order of the versions from the
// core's manifest unverified, which trusts the core no more than reading its results does.
func NewLatest(core *Conn) Latest {
	control := &Control{documents: core.Documents(ControlStream), open: openUnverified}
	return Latest{Results: core.Documents(ResultsStream), Control: control}
}

// openUnverified takes a manifest that it cannot read for an empty one, so that a manifest of a
// later release does not keep results from an older program.
func openUnverified(signed []byte) (*config.Manifest, error) {
	manifest := new(config.Manifest)
	plain, err := formats.InflateManifest(signed, config.MaxManifestBytes)
	if readable := err == nil && manifest.UnmarshalJSON(plain) == nil; !readable {
		return new(config.Manifest), nil
	}
	return manifest, nil
}

// WindowsBefore takes windows oldest first, and gives up to count of them that lead up to next and
// overlap neither it nor each other. Of windows that end together, it prefers one as long as the one after it.
func WindowsBefore(windows []MetricWindow, next MetricWindow, count int) []MetricWindow {
	byEnd := slices.SortedFunc(slices.Values(windows), func(a, b MetricWindow) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
	})
	var chosen []MetricWindow
	for _, window := range slices.Backward(byEnd) {
		if len(chosen) == count {
			break
		}
		if window.End > next.Start {
			continue
		}
		alike := MetricWindow{Metric: window.Metric, Start: window.End - (next.End - next.Start), End: window.End}
		if _, listed := slices.BinarySearchFunc(windows, alike, CompareWindows); listed {
			window = alike
		}
		chosen, next = append(chosen, window), window
	}
	slices.Reverse(chosen)
	return chosen
}

// Among takes at least one window that has a histogram, oldest first. If all have one length, it reads nothing.
func (l Latest) Among(ctx context.Context, windows []MetricWindow) (MetricWindow, error) {
	candidates, err := l.candidates(ctx, windows)
	if err != nil {
		return MetricWindow{}, err
	}
	chosen := candidates[0]
	for _, older := range candidates[1:] {
		if older.End <= chosen.Start {
			continue
		}
		own, err := l.frame(ctx, chosen)
		if err != nil {
			return MetricWindow{}, err
		}
		other, err := l.frame(ctx, older)
		if err != nil {
			return MetricWindow{}, err
		}
		if !other.TooSmall && (older.Start >= chosen.End || own.TooSmall) {
			chosen = older
		}
	}
	return chosen, nil
}

// candidates gives the last window of each length, with the newest version's first.
func (l Latest) candidates(ctx context.Context, windows []MetricWindow) ([]MetricWindow, error) {
	last := windows[len(windows)-1]
	candidates := []MetricWindow{last}
	for _, window := range slices.Backward(windows) {
		if slices.ContainsFunc(candidates, func(c MetricWindow) bool { return c.End-c.Start == window.End-window.Start }) {
			continue
		}
		if l.FinalOnly {
			frame, err := l.frame(ctx, window)
			if err != nil {
				return nil, err
			}
			if !frame.Final {
				continue
			}
		}
		candidates = append(candidates, window)
	}
	if len(candidates) == 1 {
		return candidates, nil
	}
	control, err := l.Control.Refresh(ctx)
	if errors.Is(err, ErrNoManifest) {
		return candidates, nil
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(candidates, func(a, b MetricWindow) int {
		return cmp.Compare(b.newestVersionIn(control.Manifest), a.newestVersionIn(control.Manifest))
	})
	return candidates, nil
}

// newestVersionIn is the position of the last listed version that has the window, or -1.
func (w MetricWindow) newestVersionIn(manifest *config.Manifest) int {
	versions := w.Versions(manifest)
	return slices.IndexFunc(manifest.Versions, func(listed config.ListedVersion) bool {
		return len(versions) > 0 && listed.Version == versions[len(versions)-1]
	})
}

// frame reads a histogram's state. A window that retention has just removed counts as too small.
func (l Latest) frame(ctx context.Context, window MetricWindow) (histogram.Histogram, error) {
	document, err := l.Results.Peek(ctx, HistogramKey(window.Metric, window.Period()))
	if errors.Is(err, ErrNotFound) {
		return histogram.Histogram{TooSmall: true}, nil
	}
	if err != nil {
		return histogram.Histogram{}, err
	}
	// A damaged histogram is reported when somebody asks for it.
	if h, err := packed.Decode(document.Body); err == nil {
		return h.Frame, nil
	}
	return histogram.Histogram{}, nil
}
