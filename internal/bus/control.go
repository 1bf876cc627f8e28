package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/internal/inuse"

	"github.com/hushgram/hushgram/config"
)

// ManifestKey holds the signed manifest in the control stream.
const ManifestKey = "manifest"

// ErrNoManifest says that the collector has published nothing yet.
var ErrNoManifest = errors.New("the core has no manifest yet; start `hushgram serve` or an aggregator, or run `hushgram publish`")

// UnknownMetric is the error for a name that a manifest does not list.
func UnknownMetric(manifest *config.Manifest, metric string) error {
	return fmt.Errorf("%w %q; the manifest lists: %s", ErrUnknownMetric, metric, strings.Join(manifest.Metrics(), ", "))
}

// ErrUnknownMetric is what [UnknownMetric] wraps.
var ErrUnknownMetric = errors.New("there is no metric")

// CloseKey, when present in the control stream, ends a metric window early.
func CloseKey(metric, period string) string { return "close." + metric + "." + period }

// ClosedOnlyKey, when present in the control stream, sets [ControlState.ClosedOnly].
const ClosedOnlyKey = "hold.open.windows"

// ControlState is what the collector has told the workers. It is never modified.
type ControlState struct {
	Manifest *config.Manifest
	// Signed is the manifest as devices get it.
	Signed []byte
	// Revision is the manifest's revision in the control stream.
	Revision uint64
	// Closing lists the metric windows that were ended early.
	Closing []MetricWindow
	// ClosedOnly says that the core has room only for the reports of windows that have closed.
	ClosedOnly bool
	// Time is the core's clock at the refresh.
	Time time.Time
	// Losses are those of the control stream. They include each [Receipt] that the core was found to be behind.
	Losses []Loss

	lastSequence uint64
	// document keeps the shared copy of Signed in use.
	document *Document
}

// Control caches the content of the control stream. It is safe for concurrent use.
type Control struct {
	documents DocumentStore
	open      func(signed []byte) (*config.Manifest, error)

	refreshing sync.Mutex
	cached     atomic.Pointer[ControlState]
}

// NewControl follows a core's control stream, and accepts only manifests by one signer.
func NewControl(core *Conn, signer config.SignerKey) *Control {
	open := func(signed []byte) (*config.Manifest, error) { return config.OpenManifest(signed, signer) }
	return &Control{documents: core.Documents(ControlStream), open: open}
}

// Known returns the state from the last refresh, or nil.
func (c *Control) Known() *ControlState { return c.cached.Load() }

// Refresh reads the current state from the core.
func (c *Control) Refresh(ctx context.Context) (*ControlState, error) {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	keys, stream, err := c.documents.Keys(ctx, "*.*.*") // This matches CloseKey and ClosedOnlyKey.
	if IsMissingStream(err) {
		return nil, ErrNoManifest
	}
	if err != nil {
		return nil, err
	}
	var state ControlState
	if known := c.Known(); known != nil {
		state = *known
	}
	if state.Manifest == nil || state.lastSequence != stream.Last {
		if err := c.readManifest(ctx, &state); err != nil {
			return nil, err
		}
	}
	state.lastSequence, state.Time, state.Closing = stream.Last, stream.Time, nil
	state.ClosedOnly, state.Losses = slices.Contains(keys, ClosedOnlyKey), stream.Losses
	for _, key := range keys {
		if window, ok := ParseMetricWindow(key); ok && key == CloseKey(window.Metric, window.Period()) {
			state.Closing = append(state.Closing, window)
		}
	}
	c.cached.Store(&state)
	return &state, nil
}

func (c *Control) readManifest(ctx context.Context, state *ControlState) error {
	document, err := c.documents.Peek(ctx, ManifestKey)
	if errors.Is(err, ErrNotFound) {
		return ErrNoManifest
	}
	if err != nil || document.Revision == state.Revision {
		return err
	}
	whole, err := c.complete(ctx, document)
	if err != nil {
		return err
	}
	manifest, err := c.open(whole.Body)
	if err != nil {
		return fmt.Errorf("the core's manifest: %w", err)
	}
	state.Manifest, state.Signed, state.Revision, state.document = manifest, whole.Body, whole.Revision, whole
	return nil
}

// largeManifests lets the workers of a process fetch and keep one copy of a manifest that is stored in chunks.
var largeManifests inuse.Values[Document]

func (c *Control) complete(ctx context.Context, document Document) (*Document, error) {
	fetch := func() (*Document, error) {
		whole, err := c.documents.Complete(ctx, document)
		return &whole, err
	}
	if document.Unread() == 0 {
		return fetch()
	}
	// The body names the chunks by a random id.
	return largeManifests.Get(fetch, fmt.Appendf(nil, "%d %s", document.Revision, document.Body))
}
