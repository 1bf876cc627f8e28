package aggregator

import (
	"sync"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/aggregator/store"
)

// partial sums the reports of one batch. Its cost depends on the counters that they touch, not on
// the size of the sketch.
type partial struct {
	version *config.Version
	// counts is zero except at the indexes in touched.
	counts  []uint32
	touched []uint32
	cells   []uint32
}

var idlePartials = sync.Pool{New: func() any { return new(partial) }}

func newPartial(version *config.Version) *partial {
	p := idlePartials.Get().(*partial)
	p.version = version
	if len(p.counts) < version.Counters() {
		p.counts = make([]uint32, version.Counters())
	}
	return p
}

// add counts a randomized payload, or refuses it whole.
func (p *partial) add(payload []byte) error {
	cells, err := p.version.Increments(p.cells[:0], payload)
	if err != nil {
		return err
	}
	p.cells = cells
	for _, cell := range cells {
		p.counts[cell]++
		if p.counts[cell] == 1 {
			p.touched = append(p.touched, cell)
		}
	}
	return nil
}

// take returns the sum and starts again from zero.
func (p *partial) take() []store.Increment {
	increments := make([]store.Increment, len(p.touched))
	for i, cell := range p.touched {
		increments[i] = store.Increment{Counter: cell, By: p.counts[cell]}
		p.counts[cell] = 0
	}
	p.touched = p.touched[:0]
	return increments
}

func (p *partial) release() {
	p.take()
	idlePartials.Put(p)
}
