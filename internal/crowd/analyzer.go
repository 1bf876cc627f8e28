package crowd

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/cloudflare/circl/secretsharing"

	"github.com/hushgram/hushgram/privacy"
)

const (
	// minSample is the smallest limit on the number of shares that are kept for one value.
	minSample = 64
	// triesPerShare is how many random subsets are tried for each spare share, so that a value opens despite forged ones.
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
	groups map[groupKey]*shareGroup
}

type groupKey struct {
	crowd  ID
	locked string
}

// shareGroup is the reports of one crowd that hold one encrypted value.
type shareGroup struct {
	reports int64
	shares  [][shareSize]byte
}

// NewAnalyzer returns an analyzer for the reports that remain after a rule was applied.
func NewAnalyzer(scheme Scheme, rule *Rule) *Analyzer {
	return &Analyzer{
		scheme: scheme, rule: rule, random: privacy.NewRand().Rand, kept: max(minSample, 2*(rule.Floor+rule.MostDropped())),
		sizes: map[ID]int64{}, groups: map[groupKey]*shareGroup{},
	}
}

// Add counts one forwarded report. Pass a nil payload for a report that could not be decrypted.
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
		group = new(shareGroup)
		a.groups[key] = group
	}
	// Keep a uniform sample rather than the first shares, since a sender can choose its shard and so be read first.
	group.reports++
	if group.reports <= a.kept {
		group.shares = append(group.shares, share)
	} else if place := a.random.Int64N(group.reports); place < a.kept {
		group.shares[place] = share
	}
}

// Found returns each value that opens, with the size of its crowd. The crowd's id must be the one
// that idOf gives for the value, so that a rare value cannot be sent under a common value's id.
//
// If forged reports pad a crowd, the random drop may remove only those, and leave the number of
// genuine reports exact. So that number is never returned, and must then pass the rule by itself.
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
	for range 1 + triesPerShare*(min(len(shares), minSample)-needed) {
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
