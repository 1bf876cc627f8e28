package main

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progress shows on standard error that long work goes on: a bar in a terminal, and otherwise a
// line every few seconds. Short work shows nothing.
type progress struct {
	what  string
	total int64
	began time.Time
	done  atomic.Int64

	// screen is locked while the bar or a result is written.
	screen sync.Mutex
	bar    *progressbar.ProgressBar
	timer  *time.Timer
	ended  bool
}

// unknownTotal is for work that cannot be counted.
const unknownTotal = -1

func startProgress(what string, total int64) *progress {
	p := &progress{what: what, total: total, began: time.Now()}
	p.screen.Lock()
	defer p.screen.Unlock()
	pause := 5 * time.Second
	if isTerminal(os.Stderr) {
		pause = 250 * time.Millisecond
		p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what),
			progressbar.OptionSetWidth(30), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionUseANSICodes(true))
	}
	p.timer = time.AfterFunc(pause, func() {
		p.screen.Lock()
		defer p.screen.Unlock()
		if !p.ended {
			p.show()
			p.timer.Reset(pause)
		}
	})
	return p
}

func (p *progress) show() {
	switch elapsed := time.Since(p.began).Round(time.Second); {
	case p.bar != nil:
		// The bar stays short of full while work goes on. A failure to draw it does not stop the work.
		_ = p.bar.Set64(min(p.done.Load(), max(p.total-1, 0)))
	case p.done.Load() == 0:
		say("%s: %s so far", p.what, elapsed)
	default:
		say("%s: %d of %d after %s", p.what, p.done.Load(), p.total, elapsed)
	}
}

// withoutBar takes the bar off the screen while write runs.
func (p *progress) withoutBar(write func() error) error {
	p.screen.Lock()
	defer p.screen.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	return write()
}

func (p *progress) end() {
	_ = p.withoutBar(func() error {
		p.ended = true
		return nil
	})
}
