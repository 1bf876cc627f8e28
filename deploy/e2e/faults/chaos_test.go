package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/testbed"
)

var (
	chaosReports = flag.Int("reports", 10_000, "reports that each run of TestChaos sends")
	chaosSeeds   = flag.Uint64("seeds", 1, "runs of TestChaos")
	chaosFirst   = flag.Uint64("seed", 1, "seed of the first run")
	chaosRounds  = flag.Int("rounds", 5, "rounds of faults before the last; every six hold each kind of fault")
)

// sendingTime is the least that a round's reports are spread over.
const sendingTime = 3 * time.Second

// TestChaos sends reports in rounds. In each, one fault of every lane strikes at once, and in a
// last round they inject while the window becomes final. A seed fixes the faults and their
// delays, though not what the processes are doing just then. Even seeds also damage stream files,
// and only their results may be marked incomplete.
func TestChaos(t *testing.T) {
	t.Parallel()
	project := newProject(t, activity())
	sealed := seal(t, project, time.Now(), *chaosReports)
	for seed := *chaosFirst; seed < *chaosFirst+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			tr := startTrial(t, sealed, rig.Options{
				Project: project, Relays: 2, Aggregators: 2, Clustered: true, Proxied: true,
				// Killing a process loses nothing that the kernel has, so fsync would only slow the run.
				NoFsync: true,
				Redis:   rig.Sentinel, RedisOptions: []string{"--maxmemory", fmt.Sprint(redisMemory(sealed))},
			})
			runChaos(tr, seed)
		})
	}
}

// redisMemory leaves room for the reports, and little more.
func redisMemory(sealed load) int { return 16<<20 + 64*len(sealed.reports) }

func runChaos(tr *trial, seed uint64) {
	t := tr.t
	began, mayDamage := time.Now(), seed%2 == 0
	stopWatching := watchLive(tr)
	random := rand.New(rand.NewPCG(seed, 0))
	decks := make([][]fault, len(lanes))
	for round := range *chaosRounds + 1 {
		var running errgroup.Group
		for lane := range lanes {
			if len(decks[lane]) == 0 {
				for _, i := range random.Perm(len(lanes[lane])) {
					decks[lane] = append(decks[lane], lanes[lane][i])
				}
			}
			chosen := decks[lane][0]
			decks[lane] = decks[lane][1:]
			injector := injector{trial: tr, random: rand.New(rand.NewPCG(seed, random.Uint64())), mayDamage: mayDamage}
			running.Go(func() error {
				injector.wait(2 * time.Second)
				t.Logf("%5.1fs round %d: %s", time.Since(began).Seconds(), round, chosen.name)
				if err := chosen.inject(injector); err != nil {
					return fmt.Errorf("%s: %w", chosen.name, err)
				}
				return nil
			})
		}
		running.Go(func() error {
			if round < *chaosRounds {
				return tr.send(tr.share(round, *chaosRounds), sendingTime)
			}
			_, err := tr.Finish(tr.ctx, tr.version, tr.window)
			return err
		})
		testbed.Check(t, running.Wait())
	}
	tally, err := tr.Finish(tr.ctx, tr.version, tr.window)
	testbed.Check(t, err)
	if mayDamage {
		tr.requireExactOrMarked(tally)
	} else {
		tr.requireExact(tally)
	}
	testbed.Check(t, stopWatching())
	for _, process := range tr.Processes() {
		if !process.Running() {
			t.Errorf("%s ended by itself", process.Name)
		}
	}
	var cuts int64
	for _, proxy := range tr.Proxies() {
		cuts += proxy.Cuts()
	}
	t.Logf("%5.1fs %d of %d reports counted, incomplete=%v; %d replies were cut",
		time.Since(began).Seconds(), tally.Parts[0].Reports, tr.sum.Reports, tally.Incomplete, cuts)
}

// watchLive follows the histogram as an analyst does. Its result says whether an update ever
// went back, or held more than was sent.
func watchLive(tr *trial) (stop func() error) {
	subscription, err := tr.Analyst.Subscribe(tr.ctx, tr.version.Name)
	testbed.Check(tr.t, err)
	ctx, cancel := context.WithCancel(tr.ctx)
	var watching errgroup.Group
	watching.Go(func() error {
		var last int64
		for ctx.Err() == nil {
			update, err := subscription.Next(ctx)
			if err != nil {
				bus.Sleep(ctx, 100*time.Millisecond)
				continue
			}
			if update.Reports < last && !update.Incomplete || update.Reports > tr.sum.Reports {
				return fmt.Errorf("an update with %d reports followed one with %d, of %d sent", update.Reports, last, tr.sum.Reports)
			}
			last = update.Reports
		}
		return nil
	})
	tr.t.Cleanup(cancel)
	return func() error {
		cancel()
		return watching.Wait()
	}
}
