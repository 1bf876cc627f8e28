package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/keystore"
	"github.com/hushgram/hushgram/internal/relay/stash"
	"github.com/hushgram/hushgram/internal/report"
)

var errChangedInput = errors.New("the window's reports differ from those that its release began with, and a second release would reveal the difference")

// lastStage thresholds crowds: the second stage of blinded ones, or the only stage of public labels.
type lastStage struct {
	secret *keystore.ShufflerSecret
	ledger bus.DocumentStore
	sink   batchSink
	log    zerolog.Logger
	// sequence is the newest batch that the second stage has stored. The only stage of labels is a relay, and leaves it zero.
	sequence uint64
}

// release sends the core the reports that pass the threshold, unless that has been done. label turns each
// record into a crowd id and an inner report.
//
// The input is pinned before anything leaves, and every draw derives from it and the stage's key.
// So a retry after a crash sends the same batches in the same order, and no other input ever can.
func (s *lastStage) release(ctx context.Context, shape *report.Shape, input, note []byte, records *stash.Tape, label func([]byte) []byte) error {
	pinned, err := s.ledger.PinRelease(ctx, shape.Subject(), bus.MetricWindowOf(shape.Metric, shape.Window), input)
	switch {
	case errors.Is(err, bus.ErrPinLost):
		return s.withhold(ctx, shape, nil, err)
	case err != nil || pinned.Done:
		return err
	case !bytes.Equal(pinned.Input, input):
		return s.withhold(ctx, shape, pinned.Input, errChangedInput)
	}
	random := rand.New(rand.NewChaCha8(s.secret.Derive(fmt.Sprintf("release %s %x", shape.Subject(), input))))
	survivors, err := s.threshold(ctx, shape, records, label, random)
	if err != nil {
		return err
	}
	defer survivors.Close()

	// If nothing survives, the note is not sent either, since it would reveal that somebody reported.
	if note != nil && survivors.Len() > 0 {
		if err := s.sendRecord(ctx, shape, report.NoteRecord(note)); err != nil {
			return err
		}
	}
	if err := sendShuffled(ctx, s.sink, shape, survivors, random, 0, shape.Layers().Check); err != nil {
		return err
	}
	return s.markDone(ctx, shape, input)
}

// withhold gives up a pool that cannot be released safely. The collector then finishes its window
// as incomplete, and the edge removes its reports.
func (s *lastStage) withhold(ctx context.Context, shape *report.Shape, pinnedInput []byte, cause error) error {
	s.log.Error().Err(cause).Str("window", bus.MetricWindowOf(shape.Metric, shape.Window).Key()).
		Msg("a crowd's reports are withheld, so its result is marked incomplete; check the disks of the edge and the shuffler")
	if err := s.sendRecord(ctx, shape, shape.Layers().WithheldRecord()); err != nil {
		return err
	}
	return s.markDone(ctx, shape, pinnedInput)
}

// sendRecord sends the collector a record that is not a report.
func (s *lastStage) sendRecord(ctx context.Context, shape *report.Shape, record []byte) error {
	message := bus.Batch{Reports: [][]byte{record}}.Encode()[0]
	return s.sink(ctx, []*nats.Msg{{Subject: shardSubject(shape, 0), Data: message}})
}

func (s *lastStage) markDone(ctx context.Context, shape *report.Shape, input []byte) error {
	_, err := bus.PutRecord(ctx, s.ledger, bus.ReleaseKey(shape.Subject()), bus.AnyRevision, bus.Release{Input: input, Done: true, Sequence: s.sequence})
	return err
}

func (s *lastStage) threshold(ctx context.Context, shape *report.Shape, records *stash.Tape, label func([]byte) []byte, random *rand.Rand) (*stash.Tape, error) {
	rule, err := shape.Metric.Crowd.Rule()
	if err != nil {
		return nil, err
	}
	layers, read := shape.Layers(), records.Len()
	labelled, err := stash.Convert(ctx, records, layers.LabelledSize(), label)
	if err != nil {
		return nil, err
	}
	warnIfUnopened(s.log, shape.Metric, read, labelled)
	labelled, err = stash.Distinct(ctx, labelled, random, layers.InnerEnc)
	if err != nil {
		return nil, err
	}
	return stash.Thin(ctx, labelled, random, report.CrowdOf, func(size int64) int64 { return rule.Forward(random, size) })
}

// warnIfUnopened gives no number: a crowd's counts carry no noise before the drop.
func warnIfUnopened(log zerolog.Logger, metric *config.Version, read int, opened *stash.Tape) {
	if 2*opened.Len() < read {
		log.Warn().Str("metric", metric.Name).Msg("most of a window's reports did not open; check that the app pins this shuffler's key")
	}
}
