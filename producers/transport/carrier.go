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
	// Publish delivers one report to its MQTT topic, reports/FINGERPRINT/WINDOW/KEY. After an error the
	// device tries the same bytes again. After nil it never does, even if the edge did not store them.
	Publish func(ctx context.Context, topic string, report []byte) error
	// Manifest gives the newest signed manifest that the app has, from any source.
	Manifest func(ctx context.Context) ([]byte, error)
}

type carrierTransport struct {
	lifetime
	carrier  Carrier
	progress func()
}

// call runs one of the app's functions, with the same timeout as for a silent edge.
func (t *carrierTransport) call(ctx context.Context, do func(context.Context) error) error {
	if t.open.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer context.AfterFunc(t.open, cancel)()
	err := do(ctx)
	if err == nil {
		t.progress()
	}
	return err
}

func (t *carrierTransport) Manifest(ctx context.Context) (signed []byte, _ error) {
	err := t.call(ctx, func(ctx context.Context) (err error) {
		signed, err = t.carrier.Manifest(ctx)
		if len(signed) > config.MaxManifestBytes {
			return errManifestTooLarge
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("get the manifest: %w", err)
	}
	return signed, nil
}

func (t *carrierTransport) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	return sendEach(reports, func(sealed []byte) error {
		route, err := report.ParseRoute(sealed)
		if err != nil {
			return withRejected(nil, map[int]string{0: malformed})
		}
		topic := strings.ReplaceAll(route.Subject(), ".", "/")
		if err := t.call(ctx, func(ctx context.Context) error { return t.carrier.Publish(ctx, topic, sealed) }); err != nil {
			return fmt.Errorf("publish a report: %w", err)
		}
		return nil
	})
}

// sendEach sends reports one at a time, and stops at the first error that is not a rejection.
func sendEach(reports [][]byte, send func([]byte) error) ([]bool, error) {
	acked := make([]bool, len(reports))
	rejected := map[int]string{}
	for i, sealed := range reports {
		err := send(sealed)
		if refusal, ok := errors.AsType[*RejectedError](err); ok {
			rejected[i] = refusal.Reasons[0]
		} else if err != nil {
			return acked, withRejected(err, rejected)
		}
		acked[i] = err == nil
	}
	return acked, withRejected(nil, rejected)
}
