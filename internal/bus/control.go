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

	"github.com/hushgram/hushgram/config"
)

// ManifestKey holds the signed manifest on the control shelf.
const ManifestKey = "manifest"

// ErrNoManifest says that the collector has published nothing yet.
var ErrNoManifest = errors.New("the core has no manifest yet; start `hushgram serve` or an aggregator, or run `hushgram publish`")

// UnknownMetric is the error for a name that a manifest does not list.
func UnknownMetric(manifest *config.Manifest, metric string) error {
	return fmt.Errorf("%w %q; the manifest lists: %s", ErrUnknownMetric, metric, strings.Join(manifest.Metrics(), ", "))
}

// ErrUnknownMetric is what [UnknownMetric] wraps.
var ErrUnknownMetric = errors.New("there is no metric")

// CloseKey, when present on the control shelf, ends a span early.
func CloseKey(metric, period string) string { return "close." + metric + "." + period }

// ClosedOnlyKey, when present on the control shelf, sets [Orders.ClosedOnly].
const ClosedOnlyKey = "hold.open.windows"

// ControlState is what the collector has told the workers. It is never modified.
type ControlState struct {
	Manifest *config.Manifest
	// Signed is the manifest as devices get it.
	Signed []byte
	// Revision is the manifest's revision on the control shelf.
	Revision uint64
	// Closing lists the spans that were ended early.
	Closing []MetricWindow
	// ClosedOnly says that the core has room only for the reports of windows that have closed.
	ClosedOnly bool
	// Time is the core's clock at the refresh.
	Time time.Time

	shelfRevision uint64
}

// Control follows the control shelf. It is safe for concurrent use.
type Control struct {
	shelf  DocumentStore
	signer config.SignerKey

	refreshing sync.Mutex
	orders     atomic.Pointer[ControlState]
}

// NewControl follows a core's control shelf, and accepts only manifests by one signer.
func NewControl(core *Conn, signer config.SignerKey) *Control {
	return &Control{shelf: core.Documents(ControlStream), signer: signer}
}

// Known returns the orders from the last refresh, or nil.
func (c *Control) Known() *ControlState { return c.orders.Load() }

// Refresh returns orders that are no older than the call.
func (c *Control) Refresh(ctx context.Context) (*ControlState, error) {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	keys, census, err := c.shelf.Keys(ctx, "*.*.*") // both kinds of order have three tokens
	if IsMissingStream(err) {
		return nil, ErrNoManifest
	}
	if err != nil {
		return nil, err
	}
	var orders ControlState
	if known := c.Known(); known != nil {
		orders = *known
	}
	if orders.Manifest == nil || orders.shelfRevision != census.Last {
		if err := c.readManifest(ctx, &orders); err != nil {
			return nil, err
		}
	}
	orders.shelfRevision, orders.Time, orders.Closing = census.Last, census.Time, nil
	orders.ClosedOnly = slices.Contains(keys, ClosedOnlyKey)
	for _, key := range keys {
		if span, ok := ParseMetricWindow(key); ok && key == CloseKey(span.Metric, span.Period()) {
			orders.Closing = append(orders.Closing, span)
		}
	}
	c.orders.Store(&orders)
	return &orders, nil
}

func (c *Control) readManifest(ctx context.Context, orders *ControlState) error {
	document, err := c.shelf.Peek(ctx, ManifestKey)
	if errors.Is(err, ErrNotFound) {
		return ErrNoManifest
	}
	if err != nil || document.Revision == orders.Revision {
		return err
	}
	if document, err = c.shelf.Complete(ctx, document); err != nil {
		return err
	}
	manifest, err := config.OpenManifest(document.Body, c.signer)
	if err != nil {
		return fmt.Errorf("the core's manifest: %w", err)
	}
	orders.Manifest, orders.Signed, orders.Revision = manifest, document.Body, document.Revision
	return nil
}
