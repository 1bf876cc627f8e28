package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
)

// Carrier is the app's own way to the edge, such as its MQTT client. It sees only sealed reports
// and the signed manifest. Both functions must return when their context ends.
type Carrier struct {
	// Publish delivers one report to its MQTT topic, reports/FINGERPRINT/WINDOW/KEY. After an error
	// the same bytes come again. After nil they never do, even if the edge did not store them.
	Publish func(ctx context.Context, topic string, report []byte) error
	// Manifest gives the newest signed manifest that the app has, from any source.
	Manifest func(ctx context.Context) ([]byte, error)
}

func (o Options) checkCarrier() error {
	switch {
	case o.URL != "":
		return errors.New("the edge has both a URL and a Carrier; give one")
	case o.Carrier.Publish == nil || o.Carrier.Manifest == nil:
		return errors.New("the edge's Carrier needs both Publish and Manifest")
	}
	return nil
}

type carried struct {
	carrier  Carrier
	progress func()
	open     context.Context
	close    context.CancelFunc
}

func carry(carrier Carrier, progress func()) Transport {
	t := &carried{carrier: carrier, progress: progress}
	t.open, t.close = context.WithCancel(context.Background())
	return t
}

func (t *carried) Close() { t.close() }

// call runs one of the app's functions for as long as an edge may stay silent.
func (t *carried) call(ctx context.Context, do func(context.Context) error) error {
	if t.open.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	err := do(ctx)
	if err == nil && t.progress != nil {
		t.progress()
	}
	return err
}

func (t *carried) Manifest(ctx context.Context) (signed []byte, _ error) {
	err := t.call(ctx, func(ctx context.Context) (err error) {
		if signed, err = t.carrier.Manifest(ctx); len(signed) > config.MaxManifestBytes {
			return errManifestTooLarge
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("get the manifest: %w", err)
	}
	return signed, nil
}

func (t *carried) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	acked := make([]bool, len(reports))
	var rejected []int
	for i, sealed := range reports {
		route, err := report.ParseRoute(sealed)
		if err != nil {
			rejected = append(rejected, i)
			continue
		}
		topic := strings.ReplaceAll(route.Subject(), ".", "/")
		if err := t.call(ctx, func(ctx context.Context) error { return t.carrier.Publish(ctx, topic, sealed) }); err != nil {
			return acked, withRejected(fmt.Errorf("publish a report: %w", err), rejected)
		}
		acked[i] = true
	}
	return acked, withRejected(nil, rejected)
}
