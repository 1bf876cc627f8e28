package fleet

import (
	"context"

	"github.com/hushgram/hushgram/internal/report"
	"github.com/hushgram/hushgram/privacy"
)

// crowdModel's devices send their values without noise.
type crowdModel struct{ *Fleet }

// seal counts only the devices, because the shufflers decide which reports survive.
func (f crowdModel) seal(ctx context.Context, to recipients, size int, use chunkFunc[[]byte]) (Tally, error) {
	layers, err := report.NewLayers(f.metric, to.window, to.key, to.shufflers)
	if err != nil {
		return Tally{}, err
	}
	encoder := f.metric.Crowd.Encoder()
	err = newUrn(f.groups, true).drain(ctx, max(size/encoder.Reports, 1), func() chunkFunc[int] {
		random := privacy.NewRand()
		return func(ctx context.Context, first int64, groups []int) error {
			var reports [][]byte
			for _, group := range groups {
				for _, value := range encoder.Values(random, f.metric.CrowdText(f.groups[group].Value)) {
					sealed, err := layers.Seal(value)
					if err != nil {
						return err
					}
					reports = append(reports, sealed)
				}
			}
			return use(ctx, first, reports)
		}
	})
	return Tally{Reports: f.devices}, err
}

// offline applies the real encoder and drop, without the cryptography.
func (f crowdModel) offline(ctx context.Context) (Tally, error) {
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
