package aggregator

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass/issuer"
)

const passKeysInterval = 2 * time.Second

// PassKeyLister keeps the issuer's keys in the manifest, which is what turns passes on.
type PassKeyLister struct {
	Authority *Authority
	// Source gives the keys. If it is nil, the manifest's keys stay as they are, unless Off removes them.
	Source issuer.KeySource
	Off    bool
	Log    zerolog.Logger
}

// Run calls [PassKeyLister.Update] until the context ends.
func (l *PassKeyLister) Run(ctx context.Context) error {
	bus.Repeat(ctx, l.Log, "list the keys of passes", passKeysInterval, l.Update)
	return nil
}

// Ready returns an error while passes should be on and are not.
func (l *PassKeyLister) Ready() error {
	if control := l.Authority.control.Known(); l.Source != nil && (control == nil || len(control.Manifest.PassKeys) == 0) {
		return errors.New("the manifest does not ask for passes yet; check that the issuer runs at issuer_url")
	}
	return nil
}

// Update signs a new manifest if its keys should change.
func (l *PassKeyLister) Update(ctx context.Context) error {
	control, err := l.Authority.control.Refresh(ctx)
	if errors.Is(err, bus.ErrNoManifest) {
		return nil
	}
	if err != nil {
		return err
	}
	var keys map[uint32][]byte
	var keysErr error
	switch {
	case l.Source != nil:
		keys, keysErr = issuer.Keys(ctx, l.Source, control.Manifest, control.Time)
	case !l.Off && len(control.Manifest.PassKeys) > 0:
		return errors.New("the manifest asks for passes, and this worker knows no issuer; set issuer_url to its address, or to off")
	}
	if maps.EqualFunc(keys, control.Manifest.PassKeys, bytes.Equal) {
		return keysErr
	}
	_, err = l.Authority.amend(ctx, func(manifest *config.Manifest, now time.Time) (*config.Manifest, error) {
		// If another worker has listed keys meanwhile, the next update starts from those.
		if !maps.EqualFunc(manifest.PassKeys, control.Manifest.PassKeys, bytes.Equal) {
			return manifest, nil
		}
		return manifest.WithPassKeys(now, keys), nil
	})
	if err == nil {
		_, err = l.Authority.control.Refresh(ctx) // Ready reads this.
	}
	return errors.Join(keysErr, err)
}
