package fleet

import (
	"context"
	"fmt"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/producers/transport"
)

// Play seals every device's report, in shuffled order, and sends it until it is acknowledged.
// It holds only the reports in flight.
func (f *Fleet) Play(ctx context.Context, edge transport.Transport, window config.Window, key config.PublicKey, options Options) (Tally, error) {
	if f.metric.Crowd != nil {
		return f.playCrowd(ctx, edge, window, key, options)
	}
	shape, err := report.NewShape(f.metric, window, key)
	if err != nil {
		return Tally{}, err
	}
	out, ctx, err := newSender(ctx, edge, options)
	if err != nil {
		return Tally{}, err
	}
	tally, err := f.randomize(ctx, newUrn(f.groups, true), out.handSize, func(ctx context.Context, _ int64, payloads [][]byte) error {
		sealed := make([][]byte, len(payloads))
		if err := sealAll(shape, sealed, payloads); err != nil {
			return err
		}
		return out.start(ctx, sealed)
	})
	if err := out.finish(err); err != nil {
		return Tally{}, err
	}
	return tally, nil
}

// Seal returns every device's report, in shuffled order, for a later [Send].
func (f *Fleet) Seal(ctx context.Context, window config.Window, key config.PublicKey) ([][]byte, Tally, error) {
	if f.metric.Crowd != nil {
		return nil, Tally{}, fmt.Errorf("metric %s is a crowd, whose reports need the shufflers' keys; use Play", f.metric.Name)
	}
	if f.devices > MaxHeldDevices {
		return nil, Tally{}, fmt.Errorf("the fleet has %d devices, and at most %d reports are held in memory; use Play", f.devices, MaxHeldDevices)
	}
	shape, err := report.NewShape(f.metric, window, key)
	if err != nil {
		return nil, Tally{}, err
	}
	sealed := make([][]byte, f.devices)
	tally, err := f.randomize(ctx, newUrn(f.groups, true), handSize, func(_ context.Context, first int64, payloads [][]byte) error {
		return sealAll(shape, sealed[first:], payloads)
	})
	if err != nil {
		return nil, Tally{}, err
	}
	return sealed, tally, nil
}

func sealAll(shape *report.Shape, sealed, payloads [][]byte) (err error) {
	for i := 0; i < len(payloads) && err == nil; i++ {
		sealed[i], err = shape.Seal(payloads[i])
	}
	return err
}
