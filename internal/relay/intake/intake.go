// Package intake decides which reports the edge accepts, and stores them. Every way in passes
// through it. Any number of intakes may run, and any can be killed: a sender is answered only
// after the stream has acknowledged its reports.
//
// Begin with [New] and [Intake.Run]. A way in calls [Intake.Submit]. A submission is checked
// against the manifest (admit.go), waits for a group, and is stored with it (commit.go).
package intake

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/bus"
	"github.com/hushgram/hushgram/internal/fair"
	"github.com/hushgram/hushgram/internal/pass/spent"
)

// Options configure an intake.
type Options struct {
	// Edge stores the reports.
	Edge *bus.Conn
	// Core has the newest manifest. If it is nil, the intake follows the copy that others leave at the edge.
	Core   *bus.Conn
	Signer config.SignerKey
	// Accepting, if set, refuses reports for as long as it returns an error.
	Accepting func() error
	// Gateway is for the Oblivious HTTP gateway. It refuses a crowd's reports, since no shuffler reads
	// its stream, and each report needs a pass of its own.
	Gateway  bool
	Sizing   bus.Sizing
	Log      zerolog.Logger
	Registry prometheus.Registerer
}

// Submission is what one sender offers in one message or request.
type Submission struct {
	// Reports must not be changed until the submission is answered.
	Reports [][]byte
	// Subject, if not empty, is the NATS subject that the reports came on. It must be theirs.
	Subject string
	// Sender decides only who is refused first near a limit. It is not stored.
	Sender fair.Sender
}

// Outcome says what became of a submission. The zero value means that every report is stored and will count.
type Outcome struct {
	// Refusal is why the submission was not accepted in full.
	Refusal *Refusal
	// ByReport is nil if the refusal is of the submission as a whole. Otherwise it has an entry for
	// each report, which is nil if that one is not at fault. RestStored says whether those are stored.
	ByReport   []*Refusal
	RestStored bool
}

// Intake admits and stores reports. It is safe for concurrent use.
type Intake struct {
	options Options
	reports bus.Stream
	claims  bus.DocumentStore
	control *bus.Control

	// admitted waits to be stored, and unlisted waits for a look at the newest manifest.
	admitted, unlisted *queue
	disk               diskShares

	catalog atomic.Pointer[catalog]
	edge    atomic.Pointer[edgeState]
	// started is closed once the intake has looked for a manifest, whether or not it found one.
	started chan struct{}
	// needsSetUp says that the streams may be missing or outdated.
	needsSetUp atomic.Bool
	// olderRelayAt is when a relay of the first release last answered.
	olderRelayAt atomic.Pointer[time.Time]

	verified verifiedPasses
	spent    *spent.Record

	stored  prometheus.Counter
	refused *prometheus.CounterVec
}

// New prepares an intake, without using the network. Submissions wait until it runs.
func New(options Options) *Intake {
	factory := promauto.With(options.Registry)
	in := &Intake{
		options:  options,
		reports:  options.Edge.Stream(bus.ReportsStream),
		claims:   options.Edge.Documents(bus.ClaimsStream),
		admitted: newQueue(maxAdmittedBytes),
		unlisted: newQueue(maxUnlistedBytes),
		spent:    spent.New(options.Edge, options.Sizing),
		started:  make(chan struct{}),
		stored: factory.NewCounter(prometheus.CounterOpts{
			Name: "hushgram_intake_stored_reports_total", Help: "Reports that were stored and acknowledged, apart from those of crowds."}),
		refused: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "hushgram_intake_refused_reports_total", Help: "Reports that were refused, by reason."}, []string{"reason"}),
	}
	if options.Core != nil {
		in.control = bus.NewControl(options.Core, options.Signer)
	}
	in.registerPassGauge(factory)
	in.needsSetUp.Store(true)
	return in
}

// Submit admits or refuses a submission, without blocking. It calls answer exactly once, perhaps
// before it returns and perhaps on another goroutine. answer must not block.
func (in *Intake) Submit(submission Submission, answer func(Outcome)) {
	in.admit(pending{Submission: submission, answer: answer}, firstLook)
}

// Run works until the context ends, and then answers the submissions that still wait. It survives
// any outage of the edge or the core.
func (in *Intake) Run(ctx context.Context) error {
	stopWatching, err := in.watchForOlderRelays()
	if err != nil {
		return err
	}
	defer stopWatching()
	var following sync.WaitGroup
	following.Go(func() { in.follow(ctx) })
	following.Go(func() { in.followSpent(ctx) })
	following.Go(func() { in.followDisk(ctx) })
	in.commitGroups(ctx)
	following.Wait()
	return in.spent.Close()
}

// Ready returns nil once there is a manifest to check reports against.
func (in *Intake) Ready() error {
	if !in.hasStarted() || in.catalog.Load() == nil {
		return errors.New("the intake has no manifest yet")
	}
	return in.passesReady()
}

// Manifest returns the signed manifest for devices, or nil if there is none yet. Serving it here
// means that no device contacts the collector, and that none has a manifest the edge has not seen.
func (in *Intake) Manifest(ctx context.Context) []byte {
	select {
	case <-in.started:
	case <-ctx.Done():
		return nil
	}
	if current := in.catalog.Load(); current != nil {
		return current.signed
	}
	return nil
}

// Time is the edge's clock for devices. It is rounded down to a minute, so that it cannot tag one.
func (in *Intake) Time() time.Time { return in.edge.Load().now().Truncate(time.Minute) }

func (in *Intake) hasStarted() bool {
	select {
	case <-in.started:
		return true
	default:
		return false
	}
}

// finish counts a submission's refused reports, and answers it.
func (in *Intake) finish(p pending, outcome Outcome) {
	if outcome.Refusal != nil && outcome.ByReport == nil {
		in.refused.WithLabelValues(string(outcome.Refusal.Reason)).Add(float64(len(p.Reports)))
	}
	for _, refusal := range outcome.ByReport {
		if refusal != nil {
			in.refused.WithLabelValues(string(refusal.Reason)).Inc()
		}
	}
	p.answer(outcome)
}
