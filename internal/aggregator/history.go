package aggregator

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/policy"
)

// historyKey has the record of every set of memoized answers that was ever published, by metric.
// The manifest forgets a version once it is spent, but a device that reported it remembers.
const historyKey = "memoized"

// CheckCaps refuses versions that a device with these caps would refuse, if it had reported every version published so far.
func (a *Authority) CheckCaps(ctx context.Context, versions []*config.Version, caps policy.Caps) error {
	history, _, err := a.history(ctx)
	if err != nil {
		return err
	}
	return history.Check(versions, caps)
}

// history returns the stored record, completed from the manifest, since the first release kept no record.
func (a *Authority) history(ctx context.Context) (_ policy.History, revision uint64, _ error) {
	stored, document, err := bus.GetRecord[policy.History](ctx, a.documents, historyKey)
	if err != nil && !errors.Is(err, bus.ErrNotFound) {
		return nil, 0, err
	}
	control, err := a.control.Refresh(ctx)
	if errors.Is(err, bus.ErrNoManifest) {
		return stored, document.Revision, nil
	}
	if err != nil {
		return nil, 0, err
	}
	var listed []*config.Version
	for _, v := range control.Manifest.Versions {
		listed = append(listed, v.Version)
	}
	return stored.With(listed), document.Revision, nil
}

// recordHistory adds the manifest's versions to the record.
func (a *Authority) recordHistory(ctx context.Context) error {
	for {
		history, revision, err := a.history(ctx)
		if err != nil || len(history) == 0 {
			return err
		}
		if _, err := bus.PutRecord(ctx, a.documents, historyKey, revision, history); !errors.Is(err, bus.ErrConflict) {
			return err
		}
	}
}
