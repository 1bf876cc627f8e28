package system_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/aggregator"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/system"
	"github.com/hushgram/hushgram/internal/testbed"
)

func (p *pipeline) manifest() *config.Manifest {
	manifest, err := p.Analyst.Manifest(p.ctx, p.SignerKey)
	testbed.Check(p.t, err)
	return manifest
}

// extraWorker runs an aggregator with copies of the keys as they are now, in a folder of its own.
func (p *pipeline) extraWorker() (worker *aggregator.Aggregator, keyDir string) {
	keyDir = p.t.TempDir()
	keys, err := keystore.LoadKeys(p.Home.Path(system.CollectorKeys))
	testbed.Check(p.t, err)
	testbed.Check(p.t, keys[0].Save(keyDir))
	store, err := aggregator.OpenRedis(p.ctx, aggregator.RedisOptions{URL: p.Home.Settings.Redis, Namespace: p.SignerKey.String()[len("ed25519:"):][:12]})
	testbed.Check(p.t, err)
	worker, err = aggregator.New(aggregator.Options{Core: p.core(), Store: store, SignerKey: p.SignerKey, KeyDir: keyDir, Sources: []string{bus.EdgeSource}})
	testbed.Check(p.t, err)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(p.ctx) }()
	p.t.Cleanup(func() {
		testbed.Check(p.t, <-stopped)
		store.Close()
	})
	return worker, keyDir
}

func (p *pipeline) replaceManifest(edit func(*config.Manifest) *config.Manifest) {
	signer, err := p.Home.Signer()
	testbed.Check(p.t, err)
	signed, err := signer.Sign(edit(p.manifest()))
	testbed.Check(p.t, err)
	_, err = p.core().Documents(bus.ControlStream).Swap(p.ctx, bus.ManifestKey, bus.AnyRevision, signed, nil)
	testbed.Check(p.t, err)
}

func TestRotationLosesNothingThoughAWorkerLacksTheNewKey(t *testing.T) {
	t.Parallel()
	options, _ := withRedis(t)
	options.Aggregators = 1
	p := startPipeline(t, activity, options)
	lacking, keyDir := p.extraWorker()
	status := p.core().Documents(bus.StatusStream)
	testbed.Eventually(t, "both workers are known", func() bool {
		workers, _, _ := status.Keys(p.ctx, bus.WorkerKey("*"))
		return len(workers) == 2
	})
	underOld, sentOld := p.seal(150)

	fresh, err := p.Authority.StageKey(p.ctx, config.XWing)
	testbed.Check(t, err)
	// A worker considers the offer after each heartbeat. Of three heartbeats from two workers, one
	// follows a whole such step.
	workers, state, err := status.Keys(p.ctx, bus.WorkerKey("*"))
	testbed.Check(t, err)
	for range len(workers) + 1 {
		testbed.Eventually(t, "another heartbeat is written", func() bool {
			beat, err := status.PeekNext(p.ctx, bus.WorkerKey("*"), state.Last)
			state.Last = max(state.Last, beat.Revision)
			return err == nil
		})
	}
	if offered, _ := p.manifest().SealingKey(time.Now()); offered.ID != p.Key.ID {
		t.Fatal("a key was offered that one worker lacks")
	}

	// As if that worker had joined only after the offer.
	p.replaceManifest(func(manifest *config.Manifest) *config.Manifest {
		offered, err := manifest.OfferKey(time.Now(), fresh.ID)
		testbed.Check(t, err)
		return offered
	})
	underNew, sentNew := p.sealAs(p.version, p.window, fresh, 150)
	p.send(underNew)
	p.send(underOld)
	testbed.Eventually(t, "the worker turns unready", func() bool { return lacking.Ready() != nil })
	p.finishExactly(sentOld, sentNew)

	keys, err := keystore.LoadKeys(p.Home.Path(system.CollectorKeys))
	testbed.Check(t, err)
	testbed.Check(t, keys[1].Save(keyDir))
	testbed.Eventually(t, "the worker is ready again", func() bool { return lacking.Ready() == nil })
}

func TestANewKeyIsOfferedAndASpentOneDestroyed(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	fresh, err := p.Authority.StageKey(p.ctx, config.X25519)
	testbed.Check(t, err)
	testbed.Eventually(t, "the new key is offered", func() bool {
		offered, _ := p.manifest().SealingKey(time.Now())
		return offered.ID == fresh.ID
	})

	p.replaceManifest(func(manifest *config.Manifest) *config.Manifest {
		aged := manifest.Renew(time.Now())
		aged.Keys[0].Until = time.Now().AddDate(0, 0, -10)
		return aged
	})
	testbed.Eventually(t, "the old key is gone", func() bool {
		files, _ := os.ReadDir(p.Home.Path(system.CollectorKeys))
		return len(files) == 1 && len(p.manifest().Keys) == 1
	})
	reports, sent := p.sealAs(p.version, p.window, fresh, 100)
	p.send(reports)
	p.finishExactly(sent)
}

func TestAnAgeingManifestIsRenewed(t *testing.T) {
	t.Parallel()
	p := startPipeline(t, activity, deploy.SandboxOptions{})
	p.replaceManifest(func(*config.Manifest) *config.Manifest {
		return config.NewManifest(time.Now().AddDate(0, 0, -20), []*config.Version{p.version}, p.Key)
	})
	testbed.Eventually(t, "the manifest is fresh", func() bool { return !p.manifest().NeedsRenewal(time.Now()) })
}

func TestAnEditOnARunningSystemCombinesByName(t *testing.T) {
	t.Parallel()
	before := config.Metric{Name: "letters", Values: []string{"b", "a", "c"}, Epsilon: 12}
	after := before
	after.Values = []string{"x", "b", "a", "c"}
	p := startPipeline(t, before, deploy.SandboxOptions{})
	edited := compile(t, after)
	_, err := p.Authority.Publish(p.ctx, []*config.Version{edited})
	testbed.Check(t, err)
	_, err = p.Authority.Retire(p.ctx, p.version.Fingerprint)
	testbed.Check(t, err)

	bs, _ := p.seal(200)
	xs, _ := p.sealAs(edited, p.window, p.Key, 100)
	p.send(bs)
	p.send(xs)
	final := p.finish()
	var found []string
	for _, value := range final.Values {
		// At this ε a report is altered with probability 3e-5, so ten of 300 never are.
		if want := map[string]float64{"b": 200, "x": 100}[value.Value]; value.Estimate < want-10 || value.Estimate > want+10 {
			t.Errorf("%s is estimated at %v", value.Value, value.Estimate)
		}
		found = append(found, value.Value)
	}
	slices.Sort(found)
	if final.Reports != 300 || !slices.Equal(found, []string{"a", "b", "c", "x"}) {
		t.Errorf("%d reports of %v", final.Reports, found)
	}
}
