package fleet

import (
	"context"
	"errors"

	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
)

// localModel's devices randomize their values, and the fleet counts the results as a collector would.
type localModel struct{ *Fleet }

func (f localModel) offline(ctx context.Context) (Tally, error) {
	// A sum has no order, so only devices that remember need their values shuffled.
	return f.randomize(ctx, newUrn(f.groups, f.memos != nil), chunkSize, func(context.Context, int64, [][]byte) error { return nil })
}

func (f localModel) seal(ctx context.Context, to recipients, size int, use chunkFunc[[]byte]) (Tally, error) {
	shape, err := report.NewShape(f.metric, to.window, to.key)
	if err != nil {
		return Tally{}, err
	}
	return f.randomize(ctx, newUrn(f.groups, true), size, func(ctx context.Context, first int64, payloads [][]byte) (err error) {
		sealed := make([][]byte, len(payloads))
		for i, payload := range payloads {
			if sealed[i], err = shape.Seal(payload); err != nil {
				return err
			}
		}
		return use(ctx, first, sealed)
	})
}

// randomize makes and counts every device's payload. It reuses the slice that it passes to use.
func (f localModel) randomize(ctx context.Context, values *urn, size int, use chunkFunc[[]byte]) (Tally, error) {
	if f.memos != nil {
		f.steps++
	}
	var partials [][]int64
	err := values.drain(ctx, size, func() chunkFunc[int] {
		w := &worker{Fleet: f.Fleet, rng: privacy.NewRand(), counters: make([]int64, f.metric.Counters())}
		partials = append(partials, w.counters)
		payloads := make([][]byte, size)
		return func(ctx context.Context, first int64, groups []int) (err error) {
			for i, group := range groups {
				if payloads[i], err = w.report(first+int64(i), group); err != nil {
					return err
				}
			}
			return use(ctx, first, payloads[:len(groups)])
		}
	})
	if err != nil {
		return Tally{}, err
	}
	for _, partial := range partials[1:] {
		for cell, count := range partial {
			partials[0][cell] += count
		}
	}
	return Tally{Reports: f.devices, Counters: partials[0]}, nil
}

type worker struct {
	*Fleet
	rng      *privacy.Rand
	counters []int64
	cells    []uint32
	newMemo  privacy.Memo
}

// report randomizes one device's value and counts the result.
func (w *worker) report(device int64, group int) (payload []byte, err error) {
	memo := &w.newMemo
	if w.memos != nil {
		memo = &w.memos[device]
	} else {
		w.newMemo = privacy.Memo{}
	}
	if payload, err = w.metric.Mechanism.Randomize(w.rng, w.items[group], memo); err != nil {
		return nil, err
	}
	payload = w.metric.Payload(w.publicGroups[group], payload)
	if w.cells, err = w.metric.Increments(w.cells[:0], payload); err != nil {
		return nil, errors.Join(errors.New("the mechanism refused its own report"), err)
	}
	for _, cell := range w.cells {
		w.counters[cell]++
	}
	return payload, nil
}
