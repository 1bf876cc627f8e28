package dashboard

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hushgram/hushgram/internal/packed"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/hushgram/hushgram/internal/analysis"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

const (
	maxReads = 4
	// This bounds the counters of a range that cannot be added up as they are read. Sums run one at a time.
	maxSumBytes = 128 << 20
	// Work on a result takes many times its size in memory, so only one larger than this is worked on at a time.
	largeBytes = 4 << 20

	// These are rough sizes in memory, for the cache's bound.
	entryBytes, valueBytes, counterBytes = 2 << 10, 128, 8
)

// The keys of the cache. A question is written out as text, since its lists cannot be compared.
type (
	histogramKey streams.Window
	previewKey   streams.Window
	tallyKey     streams.Window
	questionKey  string
)

// reader gets results from the core and has package analysis work on them, through one cache.
type reader struct {
	client  *streams.Client
	results bus.DocumentStore
	cache   *cache
	// These limit reads from the core, questions about one window, and questions about several.
	reads, estimates, sums *semaphore.Weighted
	// large lets one large result be decoded or estimated at a time.
	large sync.Mutex
}

func newReader(core *bus.Conn) *reader {
	return &reader{
		client: streams.NewClient(core), results: core.Documents(bus.ResultsStream), cache: newCache(maxCachedBytes),
		reads: semaphore.NewWeighted(maxReads), estimates: semaphore.NewWeighted(maxReads), sums: semaphore.NewWeighted(1),
	}
}

func histogramEntry(h *packed.Histogram) cacheEntry {
	return cacheEntry{value: h, bytes: h.Bytes(), final: h.Frame.Final, revision: h.Frame.Revision}
}

// histogram gives a window's published histogram.
func (r *reader) histogram(ctx context.Context, window streams.Window) (*packed.Histogram, error) {
	return r.read(ctx, histogramKey(window), window, func(bus.Document) bool { return false })
}

// preview is like histogram, but may give a large one truncated to its largest values, which is far quicker to read.
func (r *reader) preview(ctx context.Context, window streams.Window) (*packed.Histogram, error) {
	if whole, found := r.cache.get(histogramKey(window)).(*packed.Histogram); found {
		return whole, nil
	}
	// One packed chunk is quicker to read than the JSON of a preview.
	h, err := r.read(ctx, previewKey(window), window, func(document bus.Document) bool { return document.Unread() > bus.ChunkSize })
	if err == nil && h.Frame.Metric == "" {
		return r.histogram(ctx, window) // It was stored without a preview.
	}
	return h, err
}

func (r *reader) read(ctx context.Context, key any, window streams.Window, previewWillDo func(bus.Document) bool) (*packed.Histogram, error) {
	return cached[*packed.Histogram](ctx, r.cache, key, r.reads, func() (cacheEntry, error) {
		document, err := r.results.Peek(ctx, bus.HistogramKey(window.Metric, window.Period()))
		if err == nil && !previewWillDo(document) {
			defer r.takeRoom(document.Unread())()
			document, err = r.results.Complete(ctx, document)
		}
		if err != nil {
			return cacheEntry{}, err
		}
		h, err := packed.Decode(document.Body)
		if err != nil {
			return cacheEntry{}, fmt.Errorf("%s: %w", document.Key, err)
		}
		return histogramEntry(h), nil
	})
}

// takeRoom waits until a result of some size may be worked on.
func (r *reader) takeRoom(bytes int) (release func()) {
	if bytes <= largeBytes {
		return func() {}
	}
	r.large.Lock()
	return r.large.Unlock
}

// estimate gives the histogram of one window or the sum of several.
func (r *reader) estimate(ctx context.Context, windows []streams.Window, options histogram.Options) (*packed.Histogram, error) {
	if len(windows) == 1 && options.By == nil && options.Add == nil {
		return r.histogram(ctx, windows[0])
	}
	return r.estimateGroup(ctx, windows, options, nil)
}

// estimateGroup always works from the tallies. Unless group is nil, the result may lack the other groups.
func (r *reader) estimateGroup(ctx context.Context, windows []streams.Window, options histogram.Options, group map[string]string) (*packed.Histogram, error) {
	return answer[*packed.Histogram](ctx, r, fmt.Sprintf("%#v %#v", options, group), windows, nil, func(tallies, _ []analysis.Tally, lost bool) (cacheEntry, error) {
		h, err := analysis.EstimateGroup(tallies, options, group)
		if err != nil {
			return cacheEntry{}, err
		}
		h.Incomplete = h.Incomplete || lost
		return histogramEntry(packed.Pack(h)), nil
	})
}

func (r *reader) compare(ctx context.Context, a, b []streams.Window, question histogram.Question) (*histogram.Comparison, error) {
	return answer[*histogram.Comparison](ctx, r, fmt.Sprintf("%#v", question), a, b, func(a, b []analysis.Tally, lost bool) (cacheEntry, error) {
		c, err := analysis.Compare(a, b, question)
		if err != nil {
			return cacheEntry{}, err
		}
		c.Incomplete = c.Incomplete || lost
		return cacheEntry{value: c, bytes: entryBytes, final: c.Final}, nil
	})
}

// answer caches what solve makes of the tallies of one or two lists of windows. It tells solve
// whether storage may have lost a whole window from between them.
func answer[T any](ctx context.Context, r *reader, question string, a, b []streams.Window, solve func(a, b []analysis.Tally, lost bool) (cacheEntry, error)) (none T, _ error) {
	lostA, err := r.results.LostBetween(ctx, a)
	if err != nil {
		return none, err
	}
	lostB, err := r.results.LostBetween(ctx, b)
	if err != nil {
		return none, err
	}
	key, limit := questionKey(fmt.Sprint(question, a, b, lostA || lostB)), r.estimates
	if len(a) > 1 || len(b) > 1 {
		limit = r.sums
	}
	return cached[T](ctx, r.cache, key, limit, func() (cacheEntry, error) {
		talliesA, err := r.tallies(ctx, a)
		talliesB := talliesA
		if err == nil && !slices.Equal(a, b) {
			talliesB, err = r.tallies(ctx, b)
		}
		if err != nil {
			return cacheEntry{}, err
		}
		size := 0
		for _, tally := range slices.Concat(talliesA, talliesB) {
			size = max(size, tallyBytes(tally))
		}
		defer r.takeRoom(size)()
		entry, err := solve(talliesA, talliesB, lostA || lostB)
		entry.bytes += len(key)
		return entry, err
	})
}

func (r *reader) tallies(ctx context.Context, windows []streams.Window) ([]analysis.Tally, error) {
	var mu sync.Mutex
	var compactor analysis.Compactor
	return inParallel(ctx, windows, func(ctx context.Context, window streams.Window) (analysis.Tally, error) {
		tally, err := r.tally(ctx, window)
		mu.Lock()
		defer mu.Unlock()
		tally = compactor.Add(tally)
		if counterBytes*compactor.Kept > maxSumBytes && len(windows) > 1 {
			return tally, badRequestf("the counters of these %d windows take more than %d MiB; choose a shorter range", len(windows), maxSumBytes>>20)
		}
		return tally, err
	})
}

func (r *reader) tally(ctx context.Context, window streams.Window) (analysis.Tally, error) {
	return cached[analysis.Tally](ctx, r.cache, tallyKey(window), r.reads, func() (cacheEntry, error) {
		tally, err := r.client.Tally(ctx, window)
		return cacheEntry{value: tally, bytes: tallyBytes(tally), final: tally.Final}, err
	})
}

func tallyBytes(tally analysis.Tally) int {
	bytes := entryBytes
	for _, part := range tally.Parts {
		bytes += counterBytes*len(part.Counters) + valueBytes*len(part.Found)
	}
	return bytes
}

// inParallel applies f to a few items at a time, since each call mostly waits for the core.
func inParallel[In, Out any](ctx context.Context, items []In, f func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReads)
	for i, item := range items {
		group.Go(func() (err error) {
			if err := ctx.Err(); err != nil {
				return err
			}
			results[i], err = f(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}
