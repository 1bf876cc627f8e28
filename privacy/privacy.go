// Package privacy is the mathematics of local differential privacy. It holds
// the randomizers, their estimators, and the planning of accuracy. It does no I/O.
//
// Begin with [Resolve], which fills in the [Params] that a [Spec] leaves open,
// and [New], which builds a [Mechanism] from them. A device calls
// [Mechanism.Randomize]. A collector adds one to each counter that
// [Mechanism.Cells] names, and reads the counters with [Mechanism.Estimate] and
// [Refine]. [PlanEpsilon] and [PlanMargin] predict how accurate a result will be.
package privacy

import (
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
)

const (
	// MinEpsilon is the smallest ε. Below it, rounding errors would outweigh the signal.
	MinEpsilon = 1e-6
	// MaxEpsilon is the greatest ε.
	MaxEpsilon = 20.0
	// MaxValues is the size of the largest dictionary: a million values and a catch-all.
	MaxValues = 1_000_001
	// MaxCandidates is the most strings that one call to Estimate takes.
	MaxCandidates = MaxValues
	// MaxCounters is the size of the largest sketch.
	MaxCounters = 1 << 21
	// MaxReportSize is the length in bytes of the longest randomized payload.
	MaxReportSize = 4096
)

// CheckEpsilon refuses an ε outside the limits. The error calls it name.
func CheckEpsilon(name string, e float64) error {
	if e >= MinEpsilon && e <= MaxEpsilon {
		return nil
	}
	return fmt.Errorf("%s is %v: it must be a number from %f to %v; 1 to 4 is usual", name, e, MinEpsilon, MaxEpsilon)
}

// Rand is a cryptographically strong source of noise. It is not safe for
// concurrent use.
type Rand struct{ *rand.Rand }

// NewRand seeds ChaCha8 from the operating system.
func NewRand() *Rand {
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // documented never to fail
	return &Rand{rand.New(rand.NewChaCha8(seed))}
}
