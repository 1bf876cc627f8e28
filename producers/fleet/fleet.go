// Package fleet plays many devices at once, for simulations, demos, benchmarks and tests.
// Its devices randomize and seal as real ones do, but keep no state folder and no budget.
//
// Begin with [New], or [NewLongitudinal] for devices that live through many windows. Each call of
// [Fleet.Play], [Fleet.Seal] or [Fleet.Offline] makes one report for every device.
package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/transport"
)

const (
	// MaxDevices bounds a fleet. Its memory does not grow with its size.
	MaxDevices = 10_000_000_000
	// maxDevicesInMemory bounds a fleet whose memos or sealed reports all stay in memory.
	maxDevicesInMemory = 20_000_000

	// chunkSize is how many devices a worker takes at a time.
	chunkSize = 1000
)

// Group is a number of devices that hold one value.
type Group struct {
	Value config.Value
	Count int64
}

// Tally is what a collector must arrive at when it has counted every report once.
type Tally struct {
	Reports  int64
	Counters []int64
	// Found holds what [Fleet.Offline] forwards of a crowd metric's values, in place of Counters.
	Found map[string]int64
}

// Fleet is a set of simulated devices. One from [New] is safe for concurrent use.
type Fleet struct {
	metric       *config.Version
	groups       []Group
	items        []privacy.Item
	publicGroups []int
	devices      int64
	model        privacyModel

	// memos has an entry for each device of a longitudinal fleet, and is otherwise nil.
	memos []privacy.Memo
	steps int
}

// privacyModel is how the devices of a local or a crowd metric make their reports.
type privacyModel interface {
	// seal makes every device's reports in shuffled order, and passes about size of them at a time to use.
	seal(ctx context.Context, to recipients, size int, use chunkFunc[[]byte]) (Tally, error)
	offline(ctx context.Context) (Tally, error)
}

type recipients struct {
	window    config.Window
	key       config.PublicKey
	shufflers config.Shufflers
}

// A chunkFunc handles the items of consecutive devices, from the one numbered first.
type chunkFunc[T any] func(ctx context.Context, first int64, items []T) error

// New returns a fleet whose devices remember nothing between calls.
func New(metric *config.Version, groups []Group) (*Fleet, error) {
	f := &Fleet{metric: metric, groups: slices.Clone(groups), items: make([]privacy.Item, len(groups))}
	f.model = localModel{f}
	if metric.IsCrowd() {
		f.model = crowdModel{f}
	}
	for i, group := range groups {
		if group.Count < 0 || group.Count > MaxDevices-f.devices {
			return nil, fmt.Errorf("group %d has %d devices; no count may be negative, and a fleet has at most %d", i+1, group.Count, int64(MaxDevices))
		}
		f.devices += group.Count
		f.publicGroups = append(f.publicGroups, metric.PublicGroup(group.Value))
		var err error
		if f.items[i], err = metric.Item(group.Value); err != nil {
			return nil, fmt.Errorf("group %d: %w", i+1, err)
		}
	}
	return f, nil
}

// NewLongitudinal returns a fleet whose devices keep their memoized answers. Each call that makes
// reports is a step, before which the values are permuted among the devices.
func NewLongitudinal(metric *config.Version, groups []Group) (*Fleet, error) {
	f, err := New(metric, groups)
	if err != nil {
		return nil, err
	}
	if f.devices > maxDevicesInMemory {
		return nil, fmt.Errorf("the fleet has %d devices, and a longitudinal one keeps each in memory; use at most %d", f.devices, maxDevicesInMemory)
	}
	f.memos = make([]privacy.Memo, f.devices)
	return f, nil
}

// MeanLoss is the mean lifetime ε that the devices of a longitudinal fleet have spent so far.
// Without memoization, that is the ε of a report for each step.
func (f *Fleet) MeanLoss() float64 {
	if !f.metric.Longitudinal() || len(f.memos) == 0 {
		return float64(f.steps) * f.metric.Epsilon()
	}
	var sum float64
	for i := range f.memos {
		sum += f.metric.Mechanism.Loss(&f.memos[i])
	}
	return sum / float64(len(f.memos))
}

// Offline randomizes and counts, without sealing or sending.
func (f *Fleet) Offline(ctx context.Context) (Tally, error) { return f.model.offline(ctx) }

// Play seals every device's report, in shuffled order, and sends it until it is acknowledged.
// It keeps only the reports in flight in memory.
func (f *Fleet) Play(ctx context.Context, edge transport.Transport, window config.Window, key config.PublicKey, options Options) (Tally, error) {
	out, ctx, err := newSender(ctx, edge, options)
	if err != nil {
		return Tally{}, err
	}
	tally, err := f.model.seal(ctx, recipients{window, key, options.Shufflers}, out.chunkSize, func(ctx context.Context, _ int64, reports [][]byte) error {
		return out.start(ctx, reports)
	})
	if err := out.finish(err); err != nil {
		return Tally{}, err
	}
	return tally, nil
}

// Seal returns every device's report, in shuffled order, for a later [Send].
func (f *Fleet) Seal(ctx context.Context, window config.Window, key config.PublicKey) ([][]byte, Tally, error) {
	if f.metric.IsCrowd() {
		return nil, Tally{}, fmt.Errorf("metric %s is a crowd, whose reports need the shufflers' keys; use Play", f.metric.Name)
	}
	if f.devices > maxDevicesInMemory {
		return nil, Tally{}, fmt.Errorf("the fleet has %d devices, and at most %d reports are kept in memory; use Play", f.devices, maxDevicesInMemory)
	}
	sealed := make([][]byte, f.devices)
	tally, err := f.model.seal(ctx, recipients{window: window, key: key}, chunkSize, func(_ context.Context, first int64, reports [][]byte) error {
		copy(sealed[first:], reports)
		return nil
	})
	if err != nil {
		return nil, Tally{}, err
	}
	return sealed, tally, nil
}
