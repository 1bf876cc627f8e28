package relay

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/crowd"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay/stash"
)

// FirstStage is what a relay needs for crowd metrics. Without it, their reports wait at the edge.
type FirstStage struct {
	Key *keystore.ShufflerSecret
	// Second is the second stage's NATS, which only blinded crowds need.
	Second *bus.Conn
}

// crowdForwarder is the first stage of a crowd.
type crowdForwarder struct{ *Relay }

// exposesCounts is false, because the number of a crowd's reports is a result without noise.
func (crowdForwarder) exposesCounts() bool { return false }

func (r crowdForwarder) forward(ctx context.Context, pool pool, edge bus.StreamState) (time.Duration, error) {
	return 0, r.advance(ctx, pool, edge)
}

// advance takes the next step with a closed pool. Its reports stay at the edge until the core
// has those that pass the threshold, so the edge's watermark covers both stages.
func (r crowdForwarder) advance(ctx context.Context, pool pool, edge bus.StreamState) error {
	if r.firstStage.Key == nil {
		return fmt.Errorf("metric %s is a crowd, and this relay has no shuffler key; copy edge/shuffler.key here", pool.Metric.Name)
	}
	if err := checkKey(ctx, r.claims, r.firstStage.Key); err != nil {
		return err
	}
	if !pool.Metric.Crowd.Blinded() {
		return r.withWholePool(ctx, pool, edge, r.releaseLabels)
	}

	second := r.firstStage.Second
	if second == nil {
		return fmt.Errorf("metric %s needs a second shuffler; run `hushgram shuffler`, and give this relay its --shuffler-url", pool.Metric.Name)
	}
	// The handover is read first, because the second stage removes it after marking the release as done.
	handovers := second.Documents(bus.HandoversStream)
	_, err := handovers.Peek(ctx, bus.HandoverKey(pool.subject))
	if !errors.Is(err, bus.ErrNotFound) {
		return err
	}
	release, _, err := bus.GetRecord[bus.Release](ctx, second.Documents(bus.ReleasesStream), bus.ReleaseKey(pool.subject))
	if ignore(err, bus.ErrNotFound) != nil {
		return err
	}
	if !release.Done {
		return r.withWholePool(ctx, pool, edge, func(ctx context.Context, whole wholePool) (bool, error) {
			return false, r.handOver(ctx, whole, handovers)
		})
	}
	if err := r.claims.RaiseReceipt(ctx, release.Sequence); err != nil {
		return err
	}
	if err := r.claims.Remove(ctx, pool.subject, bus.AnyRevision); err != nil {
		return err
	}
	return r.reports.Purge(ctx, pool.filter, edge.Last)
}

// handOver is the first stage: it opens the outer layer, blinds the crowd ids, removes copies and
// shuffles. Every attempt on one extent writes the same bytes to the same keys.
func (r crowdForwarder) handOver(ctx context.Context, whole wholePool, handovers bus.DocumentStore) error {
	derive := func(purpose string) [32]byte {
		return r.firstStage.Key.Derive(fmt.Sprintf("%s %s %x", purpose, whole.subject, whole.input()))
	}
	layers, key, blinder := whole.Layers(), r.firstStage.Key.Layer(), crowd.NewBlinder(derive("blind"))
	random := rand.New(rand.NewChaCha8(derive("order")))

	read := whole.reports.Len()
	blinded, err := stash.Convert(ctx, whole.reports, layers.BlindedSize(), func(sealed []byte) []byte { return layers.Blind(key, blinder, sealed) })
	if err != nil {
		return err
	}
	warnIfUnopened(r.log, whole.Metric, read, blinded)
	blinded, err = stash.Distinct(ctx, blinded, random, layers.MiddleEnc)
	if err != nil {
		return err
	}
	defer blinded.Close()

	attempt, digest := derive("attempt"), sha256.New()
	handover := bus.Handover{Attempt: hex.EncodeToString(attempt[:8])}
	parts := batcher{send: func(message []byte) error {
		_, err := handovers.Swap(ctx, bus.PartKey(whole.subject, handover.Attempt, strconv.Itoa(handover.Parts)), bus.AnyRevision, message, nil)
		handover.Parts++
		return err
	}}
	err = stash.Shuffle(ctx, blinded, random, func(record []byte) error {
		digest.Write(record)
		return parts.add(record)
	})
	if err == nil {
		err = parts.flush()
	}
	if err == nil {
		handover.Digest = digest.Sum(nil)
		handover.Note, err = layers.SealNote(derive("blind"), derive("note"))
	}
	if err == nil {
		_, err = bus.PutRecord(ctx, handovers, bus.HandoverKey(whole.subject), 0, handover)
	}
	return ignore(err, bus.ErrConflict)
}

// releaseLabels is the only stage of a crowd whose values are public labels.
func (r crowdForwarder) releaseLabels(ctx context.Context, whole wholePool) (bool, error) {
	stage := lastStage{secret: r.firstStage.Key, ledger: r.claims, sink: r.storeBatches, log: r.log}
	layers, key := whole.Layers(), r.firstStage.Key.Layer()
	err := stage.release(ctx, whole.Shape, whole.input(), nil, whole.reports, func(sealed []byte) []byte { return layers.OpenLabel(key, sealed) })
	return err == nil, err
}

// input identifies the pinned reports by their bytes, since a restore of the stream may change their sequences.
func (w wholePool) input() []byte { return w.digest.Sum(nil) }

// shufflerKeyRecord holds the public key that a stage first worked with.
const shufflerKeyRecord = "shuffler"

// checkKey stops a worker with the wrong key file from throwing a window away as undecryptable.
func checkKey(ctx context.Context, store bus.DocumentStore, secret *keystore.ShufflerSecret) error {
	own := secret.Public().String()
	first, _, err := bus.GetRecord[string](ctx, store, shufflerKeyRecord)
	if errors.Is(err, bus.ErrNotFound) {
		first = own
		_, err = bus.PutRecord(ctx, store, shufflerKeyRecord, 0, own)
	}
	if err == nil && first != own {
		return fmt.Errorf("this worker's shuffler key is not %s, which its stage has used so far; restore that key's file", first)
	}
	return err
}
