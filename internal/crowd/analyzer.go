package crowd

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/cloudflare/circl/secretsharing"

	"github.com/hushgram/hushgram/privacy"
)

const (
	// fewestKept is the least room for the shares of one value.
	fewestKept = 64
	// triesPerShare lets a value open despite false shares, at a cost in step with their number.
	triesPerShare = 16
)

// Analyzer opens the values of one release. Its memory grows with the crowds, not with their size.
// It is not safe for concurrent use.
type Analyzer struct {
	scheme Scheme
	rule   *Rule
	random *rand.Rand
	// kept is how many shares of one value are sampled: twice as many as always survive the rule.
	kept   int64
	sizes  map[ID]int64
	groups map[groupKey]*claimants
}

type groupKey struct {
	crowd  ID
	locked string
}

// claimants are the reports of one crowd that hold one encrypted value.
type claimants struct {
	reports int64
	shares  [][shareSize]byte
}

// NewAnalyzer begins a release that a rule has thinned.
func NewAnalyzer(scheme Scheme, rule *Rule) *Analyzer {
	return &Analyzer{
		scheme: scheme, rule: rule, random: privacy.NewRand().Rand, kept: max(fewestKept, 2*(rule.Floor+rule.MostDropped())),
		sizes: map[ID]int64{}, groups: map[groupKey]*claimants{},
	}
}

// Add takes every report that was forwarded in a crowd. The payload of one that did not open is nil.
func (a *Analyzer) Add(crowd ID, payload []byte) {
	a.sizes[crowd]++
	if len(payload) != a.scheme.PayloadSize() {
		return
	}
	locked, share := payload[:a.scheme.lockedSize()], [shareSize]byte(payload[a.scheme.lockedSize():])
	if _, ok := parseShare(share[:]); !ok {
		return
	}
	key := groupKey{crowd, string(locked)}
	group := a.groups[key]
	if group == nil {
		group = new(claimants)
		a.groups[key] = group
	}
	// A uniform sample, since a sender can choose its shard, and so be read first.
	if group.reports++; group.reports <= a.kept {
		group.shares = append(group.shares, share)
	} else if place := a.random.Int64N(group.reports); place < a.kept {
		group.shares[place] = share
	}
}

// Found gives each value that opens and came in its own crowd, which idOf gives, with the size of
// that crowd. So a rare value cannot ride in a common value's crowd.
//
// False reports can absorb a crowd's whole drop, which leaves the number of true ones exact. So
// that number is never given out, and where there are false ones, it must survive a drop of its own.
func (a *Analyzer) Found(idOf func(value string) ID) map[string]int64 {
	found := map[string]int64{}
	for key, group := range a.groups {
		if group.reports < a.rule.Floor {
			continue
		}
		shares := distinctShares(group.shares)
		value, ok := a.open([]byte(key.locked), shares)
		if !ok || idOf(value) != key.crowd {
			continue
		}
		size, genuine := a.sizes[key.crowd], a.scheme.countGenuine(value, shares)
		if genuine == size || a.rule.Forward(a.random, genuine) > 0 {
			found[value] = size
		}
	}
	return found
}

// distinctShares parses one share for each point.
func distinctShares(encoded [][shareSize]byte) []secretsharing.Share {
	byPoint := func(a, b [shareSize]byte) int { return bytes.Compare(a[:elementSize], b[:elementSize]) }
	encoded = slices.SortedFunc(slices.Values(encoded), byPoint)
	encoded = slices.CompactFunc(encoded, func(a, b [shareSize]byte) bool { return byPoint(a, b) == 0 })
	shares := make([]secretsharing.Share, len(encoded))
	for i := range encoded {
		shares[i], _ = parseShare(encoded[i][:]) // Add has checked it
	}
	return shares
}

func (a *Analyzer) open(locked []byte, shares []secretsharing.Share) (string, bool) {
	needed := a.scheme.Shares
	if len(shares) < needed {
		return "", false
	}
	for range 1 + triesPerShare*(min(len(shares), fewestKept)-needed) {
		for i := range needed {
			j := i + a.random.IntN(len(shares)-i)
			shares[i], shares[j] = shares[j], shares[i]
		}
		if value, ok := a.scheme.unlock(locked, shares[:needed]); ok {
			return value, true
		}
	}
	return "", false
}
