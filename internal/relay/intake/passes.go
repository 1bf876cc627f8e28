package intake

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/pass/spent"
)

// A pass follows its report's bytes. It is verified on admission and spent just before the report is
// stored, and only the report is stored. docs/passes.md gives the design.

var (
	// A device with an older manifest has no pass, or one under a key that has been withdrawn.
	passNeeded  = forNow("pass_needed", 10*time.Second, "the report needs a pass for the day on which its window starts; fetch the manifest again, and give the app the issuer's URL and a sign-in token")
	passInvalid = forGood("pass_invalid", "the report's pass is forged, or was made for another way in or another report; compare the client with the protocol of passes")
	passSpent   = forGood(pass.ReasonSpent, "the pass has already admitted another report of this metric and window; resend only the same bytes")
)

// splitPass cuts the pass, if there is one, off a report of this pool.
func (p *pool) splitPass(message []byte) (sealed []byte, _ *pass.Pass) {
	if len(message) != p.Size+pass.Size {
		return message, nil
	}
	return message[:p.Size], (*pass.Pass)(message[p.Size:])
}

// passKey returns the key for windows that start at a time, or nil if none is listed.
func (c *catalog) passKey(start time.Time) *pass.Key {
	key, _ := pass.ParseKey(c.manifest.PassKeys[uint32(pass.DayOf(start))])
	return key
}

func (c *catalog) requiresPasses() bool { return c != nil && len(c.manifest.PassKeys) > 0 }

// checkPass verifies a report's pass. A pass that the manifest does not ask for is ignored.
func (in *Intake) checkPass(current *catalog, pool *pool, message []byte) *Refusal {
	if !current.requiresPasses() {
		return nil
	}
	sealed, offered := pool.splitPass(message)
	if offered == nil || pool.passKey == nil || !offered.Names(pool.passKey) {
		return passNeeded
	}
	var valid bool
	if in.options.Gateway {
		valid = offered.Challenge() == pass.ForGateway(sealed) && pool.passKey.Verify(offered)
	} else {
		valid = offered.Challenge() == pass.ForEdge() && in.verified.verify(pool.passKey, offered)
	}
	if !valid {
		return passInvalid
	}
	return nil
}

// maxVerified is enough for the devices that send at one moment.
const maxVerified = 4096

// verifiedPasses lets one signature check serve all the reports that a device sends together.
type verifiedPasses struct {
	mu     sync.Mutex
	passes map[pass.Pass]bool
}

// verify takes a pass that names the key.
func (v *verifiedPasses) verify(key *pass.Key, p *pass.Pass) bool {
	v.mu.Lock()
	known := v.passes[*p]
	v.mu.Unlock()
	if known || !key.Verify(p) {
		return known
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.passes == nil || len(v.passes) == maxVerified {
		v.passes = map[pass.Pass]bool{}
	}
	v.passes[*p] = true
	return true
}

// spendPasses refuses the reports of a group whose pass has admitted another report. The gateway's
// passes need no record, because each is signed for one report.
func (in *Intake) spendPasses(ctx context.Context, group []pending) {
	if in.options.Gateway {
		return
	}
	type place struct {
		submission *pending
		report     int
	}
	var (
		spends []spent.Spend
		places []place
	)
	for k := range group {
		for i, pool := range group[k].pools {
			if pool != nil && pool.passKey != nil {
				sealed, offered := pool.splitPass(group[k].Reports[i])
				spend := spent.NewSpend(offered, pool.window, sealed)
				if pool.crowd {
					spend = spend.WithRoomFor(pool.Metric.Crowd.Encoder().Reports)
				}
				spends, places = append(spends, spend), append(places, place{&group[k], i})
			}
		}
	}
	if len(spends) == 0 {
		return
	}
	won, err := in.spent.Spend(ctx, spends)
	refusal := passSpent
	if errors.Is(err, spent.ErrLoading) {
		refusal = NotReady
	} else if err != nil {
		refusal = unavailable
	}
	for n, at := range places {
		if err != nil || !won[n] {
			at.submission.outcome.refuse(at.report, len(at.submission.Reports), refusal)
			at.submission.pools[at.report] = nil
		}
	}
}

// followSpent keeps up with the passes that other intakes spend, while the manifest asks for passes.
func (in *Intake) followSpent(ctx context.Context) {
	bus.Repeat(ctx, in.options.Log, "read the record of spent passes", refreshInterval, func(ctx context.Context) error {
		current := in.catalog.Load()
		if in.options.Gateway || !current.requiresPasses() {
			return nil
		}
		oldest := slices.Min(slices.Collect(maps.Keys(current.manifest.PassKeys)))
		return in.spent.Follow(ctx, pass.Day(oldest))
	})
}

// passesReady returns an error while reports with passes would be told to wait.
func (in *Intake) passesReady() error {
	if in.options.Gateway || !in.catalog.Load().requiresPasses() {
		return nil
	}
	return in.spent.Ready()
}

func (in *Intake) registerPassGauge(factory promauto.Factory) {
	options := prometheus.GaugeOpts{Name: "hushgram_intake_requires_passes", Help: "1 while the intake's manifest asks for passes, and otherwise 0."}
	factory.NewGaugeFunc(options, func() float64 {
		if in.catalog.Load().requiresPasses() {
			return 1
		}
		return 0
	})
}
