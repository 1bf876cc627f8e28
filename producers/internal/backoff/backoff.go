// Package backoff spaces out attempts to reach the edge. Begin with [Policy.Delay].
package backoff

import (
	"errors"
	"time"

	"github.com/hushgram/hushgram/privacy"
)

// Policy doubles the wait from First up to Longest.
type Policy struct{ First, Longest time.Duration }

// Delay returns the wait after a number of failures in a row, of which err was the last. The wait
// is random, so that devices do not all return at once, and includes any time that the edge asked for.
func (p Policy) Delay(failures int, err error) time.Duration {
	return p.DelayFrom(privacy.NewRand(), failures, err)
}

// DelayFrom is Delay with the caller's source of randomness.
func (p Policy) DelayFrom(rng *privacy.Rand, failures int, err error) time.Duration {
	wait := p.First
	for ; failures > 1 && wait < p.Longest; failures-- {
		wait *= 2
	}
	wait = min(wait, p.Longest)
	wait = wait/2 + time.Duration(rng.Int64N(int64(wait/2+1)))
	var busy interface{ MinDelay() time.Duration }
	if errors.As(err, &busy) {
		wait += busy.MinDelay()
	}
	return wait
}
