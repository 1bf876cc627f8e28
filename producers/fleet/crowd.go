package fleet

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/transport"
)

// playCrowd is [Fleet.Play] for a crowd. What survives is the shufflers' choice, so the tally
// holds only the number of devices.
func (f *Fleet) playCrowd(ctx context.Context, edge transport.Transport, window config.Window, key config.PublicKey, options Options) (Tally, error) {
	layers, err := report.NewLayers(f.metric, window, key, options.Shufflers)
	if err != nil {
		return Tally{}, err
	}
	out, ctx, err := newSender(ctx, edge, options)
	if err != nil {
		return Tally{}, err
	}
	values, encoder := newUrn(f.groups, true), f.metric.Crowd.Encoder()
	workers, ctx := errgroup.WithContext(ctx)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() error {
			random, hand := privacy.NewRand(), make([]int, max(out.handSize/encoder.Reports, 1))
			for ctx.Err() == nil {
				_, dealt := values.deal(hand)
				if dealt == 0 {
					return nil
				}
				var reports [][]byte
				for _, group := range hand[:dealt] {
					for _, value := range encoder.Values(random, f.metric.CrowdText(f.groups[group].Value)) {
						sealed, err := layers.Seal(value)
						if err != nil {
							return err
						}
						reports = append(reports, sealed)
					}
				}
				if err := out.start(ctx, reports); err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	if err := out.finish(workers.Wait()); err != nil {
		return Tally{}, err
	}
	return Tally{Reports: f.devices}, nil
}

// offlineCrowd is [Fleet.Offline] for a crowd: the same encoder and drop, without the cryptography.
func (f *Fleet) offlineCrowd(ctx context.Context) (Tally, error) {
	rule, err := f.metric.Crowd.Rule()
	if err != nil {
		return Tally{}, err
	}
	random, encoder, crowds := privacy.NewRand(), f.metric.Crowd.Encoder(), map[string]int64{}
	for _, group := range f.groups {
		text := f.metric.CrowdText(group.Value)
		if fragments := encoder.Fragments(text); encoder.Rate == 1 && len(fragments) <= encoder.Reports {
			for _, value := range fragments {
				crowds[value] += group.Count
			}
			continue
		}
		for device := int64(0); device < group.Count && ctx.Err() == nil; device++ {
			for _, value := range encoder.Values(random, text) {
				crowds[value]++
			}
		}
	}
	found := map[string]int64{}
	for value, size := range crowds {
		if forwarded := rule.Forward(random.Rand, size); forwarded > 0 && encoder.Sends(value) {
			found[value] = forwarded
		}
	}
	return Tally{Reports: f.devices, Found: found}, context.Cause(ctx)
}
