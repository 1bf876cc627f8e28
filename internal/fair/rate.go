package fair

import (
	"math"
	"sync"
	"time"
)

// Each row of counters is indexed by different bits of a sender.
const usageRows, usageBits = 3, 14

// Usage counts what each sender has used lately, in a count-min sketch. Its size is fixed and it lists no senders. A sender
// is charged for others only if it shares a counter with them in every row. It is not safe for concurrent use.
type Usage struct {
	halfLife time.Duration
	decayed  time.Time
	counters [usageRows << usageBits]float32
}

// NewUsage returns counters that halve in the given time.
func NewUsage(halfLife time.Duration) *Usage { return &Usage{halfLife: halfLife, decayed: time.Now()} }

// AddWithin counts an amount, unless the sender has already used more than allowed.
func (u *Usage) AddWithin(sender Sender, amount int, allowed float64, now time.Time) bool {
	if elapsed := now.Sub(u.decayed); elapsed > u.halfLife/4 {
		factor := float32(math.Exp2(-float64(elapsed) / float64(u.halfLife)))
		for i, used := range u.counters {
			u.counters[i] = used * factor
			// A remainder would keep a sender from ever using a whole limit again.
			if u.counters[i] < 0.5 {
				u.counters[i] = 0
			}
		}
		u.decayed = now
	}
	var places [usageRows]int
	used := float32(math.MaxFloat32)
	for row := range places {
		places[row] = row<<usageBits + int(sender>>(row*usageBits)%(1<<usageBits))
		used = min(used, u.counters[places[row]])
	}
	if float64(used) > allowed {
		return false
	}
	for _, place := range places {
		u.counters[place] = max(u.counters[place], used+float32(amount))
	}
	return true
}

// A sender must leave a quarter as many tokens in the bucket as it has used lately.
const usedPerSpareToken = 4

// Rate is a token bucket that holds one second's tokens. The more a sender has used lately, the more
// tokens it must leave. So one sender alone can have the whole rate, and a lighter one still finds
// tokens. It is safe for concurrent use.
type Rate struct {
	perSecond float64

	mu     sync.Mutex
	tokens float64
	filled time.Time
	usage  *Usage
}

// NewRate returns a full bucket.
func NewRate(perSecond int) *Rate {
	return &Rate{perSecond: float64(perSecond), tokens: float64(perSecond), filled: time.Now(), usage: NewUsage(time.Second)}
}

// PerSecond is the rate, and so the largest cost that can ever be allowed.
func (r *Rate) PerSecond() int { return int(r.perSecond) }

// Allow takes tokens for a sender, or reports false and takes none.
func (r *Rate) Allow(sender Sender, cost int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.tokens, r.filled = min(r.perSecond, r.tokens+now.Sub(r.filled).Seconds()*r.perSecond), now
	spare := r.tokens - float64(cost)
	if !r.usage.AddWithin(sender, cost, usedPerSpareToken*spare, now) {
		return false
	}
	r.tokens = spare
	return true
}
