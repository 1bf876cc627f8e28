package relay

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay/stash"
	"github.com/hushgram/hushgram/internal/report"
)

var errDamagedHandover = errors.New("the first stage's handover is incomplete or damaged, and will be sent again")

// ShufflerOptions configure the second stage of blinded crowds.
type ShufflerOptions struct {
	// Own is the stage's own NATS, where relays leave their handovers.
	Own, Core *bus.Conn
	Key       *keystore.ShufflerSecret
	// Signer is the only key whose manifests the stage follows.
	Signer config.SignerKey
	Log    zerolog.Logger
}

// Shuffler is one worker of the second stage. It sees which reports share a value, but neither
// the value nor the senders. It keeps no state outside NATS, and exposes no counts.
type Shuffler struct {
	options   ShufflerOptions
	control   *bus.Control
	handovers bus.DocumentStore
	releases  bus.DocumentStore
	lastError atomic.Pointer[error]
}

// NewShuffler prepares a worker, without using the network.
func NewShuffler(options ShufflerOptions) *Shuffler {
	s := &Shuffler{
		options:   options,
		control:   bus.NewControl(options.Core, options.Signer),
		handovers: options.Own.Documents(bus.HandoversStream),
		releases:  options.Own.Documents(bus.ReleasesStream),
	}
	s.lastError.Store(new(errors.New("the shuffler is starting")))
	return s
}

// Ready returns nil while the worker can reach its own NATS, with the right key.
func (s *Shuffler) Ready() error { return *s.lastError.Load() }

// Run works until the context ends. An unfinished window is then left for the next worker to repeat.
func (s *Shuffler) Run(ctx context.Context) error {
	bus.Repeat(ctx, s.options.Log, "threshold crowds", pollInterval, func(ctx context.Context) error {
		keys, state, err := s.listHandovers(ctx)
		s.lastError.Store(&err)
		failures := []error{err}
		for _, key := range keys {
			failures = append(failures, s.process(ctx, strings.TrimPrefix(key, bus.HandoverKey("")), state.Time))
		}
		return errors.Join(failures...)
	})
	return nil
}

func (s *Shuffler) listHandovers(ctx context.Context) ([]string, bus.StreamState, error) {
	if s.Ready() != nil {
		if err := s.options.Own.SetUpShuffler(ctx); err != nil {
			return nil, bus.StreamState{}, err
		}
		if err := checkKey(ctx, s.releases, s.options.Key); err != nil {
			return nil, bus.StreamState{}, err
		}
	}
	return s.handovers.Keys(ctx, bus.HandoverKey(report.Subjects))
}

// process releases the pool on a subject, unless another worker has it, and removes its handover.
func (s *Shuffler) process(ctx context.Context, pool string, now time.Time) error {
	route, ok := report.ParseSubject(pool)
	if !ok {
		return nil
	}
	control, err := s.control.Refresh(ctx)
	if err != nil {
		return err
	}
	shape, err := report.Admit(control.Manifest, route)
	if err != nil || shape.Metric.Crowd == nil || !shape.Metric.Crowd.Blinded() {
		return s.remove(ctx, pool)
	}
	claim, err := takeClaim(ctx, s.releases, pool, now)
	if err != nil {
		return ignore(err, bus.ErrConflict)
	}
	err = claim.during(ctx, func(ctx context.Context) error { return s.release(ctx, shape) })
	if err == nil || errors.Is(err, errDamagedHandover) {
		return errors.Join(err, s.remove(ctx, pool), claim.release(ctx))
	}
	return err
}

func (s *Shuffler) release(ctx context.Context, shape *report.Shape) error {
	handover, _, err := bus.GetRecord[bus.Handover](ctx, s.handovers, bus.HandoverKey(shape.Subject()))
	if err != nil {
		return ignore(err, bus.ErrNotFound)
	}
	layers, key, unmasker := shape.Layers(), s.options.Key.Layer(), s.options.Key.Unmasker()
	blinded := stash.NewTape(layers.BlindedSize())
	defer blinded.Close()
	if err := s.read(ctx, shape.Subject(), handover, blinded); err != nil {
		return err
	}
	stage := &lastStage{secret: s.options.Key, ledger: s.releases, log: s.options.Log}
	stage.sink = func(ctx context.Context, batches []*nats.Msg) error {
		sequence, err := s.options.Core.StoreBatches(ctx, bus.Receipt{}, batches)
		stage.sequence = max(stage.sequence, sequence)
		return err
	}
	return stage.release(ctx, shape, handover.Digest, handover.Note, blinded, func(record []byte) []byte { return layers.Unmask(key, unmasker, record) })
}

// read copies a handover's records, and checks that they are the ones that it names.
func (s *Shuffler) read(ctx context.Context, pool string, handover bus.Handover, into *stash.Tape) error {
	digest := sha256.New()
	for index := range handover.Parts {
		part, err := s.handovers.Peek(ctx, bus.PartKey(pool, handover.Attempt, strconv.Itoa(index)))
		if ignore(err, bus.ErrNotFound) != nil {
			return err
		}
		batch, err := bus.DecodeBatch(part.Body)
		if errors.Is(err, bus.ErrNewerBatch) {
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errDamagedHandover, err)
		}
		for _, record := range batch.Reports {
			if len(record) != into.Size() {
				return errDamagedHandover
			}
			digest.Write(record)
			if err := into.Append(record); err != nil {
				return err
			}
		}
	}
	if !bytes.Equal(digest.Sum(nil), handover.Digest) {
		return errDamagedHandover
	}
	return nil
}

// remove deletes the parts first, so that after a crash the handover still leads a worker to them.
func (s *Shuffler) remove(ctx context.Context, pool string) error {
	if err := s.handovers.Remove(ctx, bus.PartKey(pool, "*", "*"), bus.AnyRevision); err != nil {
		return err
	}
	return s.handovers.Remove(ctx, bus.HandoverKey(pool), bus.AnyRevision)
}
