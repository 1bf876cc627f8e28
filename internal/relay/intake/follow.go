package intake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
)

const (
	refreshInterval = 200 * time.Millisecond
	// shortestInterval keeps a flood of unlisted reports from becoming a flood of requests to the core.
	shortestInterval = 20 * time.Millisecond
)

// edgeState is what the claims' stream held at one moment. It is never modified.
type edgeState struct {
	// time is the edge's clock then, and readAt is this process's.
	time, readAt time.Time
	// margin is how far the clock of the reports' stream may be from that.
	margin time.Duration
	closed map[bus.MetricWindow]bool
	// serial is that of the newest manifest copy, or zero.
	serial uint64
}

// now estimates the edge's clock, whatever this machine's says. Before the edge has answered, it is this machine's.
func (e *edgeState) now() time.Time {
	if e == nil {
		return time.Now()
	}
	return e.time.Add(time.Since(e.readAt))
}

func (e *edgeState) isClosed(window bus.MetricWindow) bool { return e.closed[window] }

// readEdge returns a state that is no older than the call.
func (in *Intake) readEdge(ctx context.Context) (*edgeState, error) {
	records, err := in.options.Edge.EdgeRecords(ctx, in.options.Signer)
	if bus.IsMissingStream(err) {
		in.needsSetUp.Store(true)
	}
	if err != nil {
		return nil, err
	}
	state := &edgeState{time: records.Time, readAt: time.Now(), closed: records.Closed, serial: records.Serial}
	if records.Replicated {
		state.margin = bus.SettleTime
	}
	in.edge.Store(state)
	return state, nil
}

// follow keeps the manifest and the edge's state current, and checks unlisted reports again after each refresh.
func (in *Intake) follow(ctx context.Context) {
	var waiting []pending
	bus.Repeat(ctx, in.options.Log, "follow the manifest", shortestInterval, func(ctx context.Context) error {
		if in.hasStarted() {
			select {
			case <-in.unlisted.filled:
			case <-time.After(refreshInterval - shortestInterval):
			case <-ctx.Done():
			}
		}
		waiting = in.unlisted.take(waiting)
		age, err := in.refresh(ctx)
		if !in.hasStarted() {
			close(in.started)
		}
		for _, p := range waiting {
			in.admit(p, age)
		}
		return errors.Join(err, in.probeForOlderRelays())
	})
	for _, p := range in.unlisted.close() {
		in.admit(p, unconfirmed)
	}
}

// refresh takes the newer of the core's manifest and the edge's copy.
func (in *Intake) refresh(ctx context.Context) (manifestAge, error) {
	var setUpErr error
	if in.needsSetUp.Swap(false) {
		setUpErr = in.options.Edge.SetUpEdge(ctx, in.options.Sizing)
	}
	if setUpErr != nil {
		in.needsSetUp.Store(true)
	}
	edge, err := in.readEdge(ctx)
	if err != nil {
		return unconfirmed, errors.Join(setUpErr, err)
	}
	err = errors.Join(setUpErr, in.loadCopy(ctx, edge.serial))
	if in.control == nil {
		return unconfirmed, err
	}
	core, coreErr := in.control.Refresh(ctx)
	// A core that was restored from a back-up has an older manifest than devices may have.
	if coreErr != nil || core.Manifest.Serial < max(edge.serial, in.serial()) {
		return unconfirmed, errors.Join(err, coreErr)
	}
	// The copy is written before the manifest is used, so that other intakes and relays know what may have been admitted.
	if core.Manifest.Serial > edge.serial {
		if err := in.saveCopy(ctx, core, edge.serial); err != nil {
			return unconfirmed, err
		}
	}
	if current := in.catalog.Load(); current == nil || !bytes.Equal(current.signed, core.Signed) {
		in.catalog.Store(newCatalog(core.Manifest, core.Signed))
	}
	return confirmed, err
}

func (in *Intake) serial() uint64 {
	if current := in.catalog.Load(); current != nil {
		return current.manifest.Serial
	}
	return 0
}

func (in *Intake) loadCopy(ctx context.Context, serial uint64) error {
	if serial <= in.serial() {
		return nil
	}
	document, err := in.claims.Get(ctx, bus.ManifestCopyKey(in.options.Signer, serial))
	if err != nil {
		return fmt.Errorf("read the edge's copy of the manifest: %w", err)
	}
	manifest, err := config.OpenManifest(document.Body, in.options.Signer)
	if err != nil {
		return fmt.Errorf("the edge's copy of the manifest: %w", err)
	}
	in.catalog.Store(newCatalog(manifest, document.Body))
	return nil
}

func (in *Intake) saveCopy(ctx context.Context, core *bus.ControlState, previous uint64) error {
	_, err := in.claims.Swap(ctx, bus.ManifestCopyKey(in.options.Signer, core.Manifest.Serial), 0, core.Signed, nil)
	if err != nil && !errors.Is(err, bus.ErrConflict) {
		return err
	}
	old := bus.ManifestCopyKey(in.options.Signer, previous)
	return errors.Join(in.claims.Remove(ctx, old, bus.AnyRevision), in.claims.RemoveChunks(ctx, old, bus.AnyRevision))
}
