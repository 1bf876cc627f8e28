package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/pass"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/producers/transport"
)

var chaosAccounts = flag.Int("accounts", 1000, "accounts that each send one report in TestChaosWithPasses")

// TestChaosWithPasses is TestChaos with a pass for each report, and with senders that use theirs twice.
// It has fewer reports, because each needs a signature. It takes the odd seeds, which damage no file.
func TestChaosWithPasses(t *testing.T) {
	t.Parallel()
	project := newProject(t, activity())
	sealed := seal(t, project, time.Now(), *chaosAccounts)
	second := seal(t, project, sealed.version.Start(sealed.window), 1000)
	testbed.Check(t, rig.Build())
	issuer, err := rig.StartIssuer(t.Context())
	testbed.Check(t, err)
	defer func() { testbed.Check(t, issuer.Close()) }()
	testbed.Check(t, issuer.Attach(t.Context(), sealed.version.Start(sealed.window), slices.Collect(slices.Chunk(sealed.reports, 1))))

	for seed := *chaosFirst | 1; seed < *chaosFirst+*chaosSeeds; seed += 2 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			tr := startTrial(t, sealed, rig.Options{
				Project: project, Relays: 2, Aggregators: 2, Clustered: true, Proxied: true, NoFsync: true, Issuer: issuer,
				Redis: rig.Sentinel, RedisOptions: []string{"--maxmemory", fmt.Sprint(redisMemory(sealed))},
			})
			cheating := &passReuser{Transport: tr.edge, t: t, spare: second.reports}
			tr.edge = cheating
			runChaos(tr, seed)
			t.Logf("%d of %d second reports were refused for good, and the rest for now", cheating.refused.Load(), cheating.sent.Load())
			if cheating.refused.Load() == 0 {
				t.Error("no second report was refused for good")
			}
		})
	}
}

// passReuser follows each send with another report under a pass that was just acknowledged.
type passReuser struct {
	transport.Transport
	t             *testing.T
	spare         [][]byte
	sent, refused atomic.Int64
}

func (r *passReuser) Send(ctx context.Context, reports [][]byte) ([]bool, error) {
	acked, err := r.Transport.Send(ctx, reports)
	if i := slices.Index(acked, true); i >= 0 {
		second := slices.Concat(r.spare[int(r.sent.Add(1))%len(r.spare)], reports[i][len(reports[i])-pass.Size:])
		_, secondErr := r.Transport.Send(ctx, [][]byte{second})
		if _, refused := errors.AsType[*transport.RejectedError](secondErr); refused {
			r.refused.Add(1)
		} else if secondErr == nil {
			r.t.Error("a second report with one pass was acknowledged")
		}
	}
	return acked, err
}
