// Package machine is the device's rules as a pure state machine: consent, budget, windows,
// observations, outbox, retries and the acceptance of manifests.
//
// Begin with [Step]. The package has no disk, clock, network or source of randomness. Package
// producers supplies those, stores the new state and then carries out the [Effects].
package machine

import (
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/privacy"
)

const (
	// Heartbeat is the longest time between steps.
	Heartbeat = 30 * time.Second
	// MaxHistory is the number of finished values and reports that the state remembers.
	MaxHistory = 200
	// LastSecond, in the year 9000, is the latest reading of a clock that a step takes, so that the state can store every time.
	LastSecond = 221_845_392_000

	day = 24 * time.Hour
)

// These are the levels of consent, which package producers documents.
const Off, Local, On = "off", "local", "on"

// App is what the app has chosen, from producers.Options. No manifest overrides it.
type App struct {
	Signer                             string
	Caps                               policy.Caps
	Pin                                *policy.Pin
	Observed                           map[string]Rule
	Longitudinal, Crowds, PublicLabels []string
	PublicDimensions                   map[string]string
	SecondShuffler, ObliviousHTTP      bool
	Outbox                             int
	UsageMetrics                       bool
	FirstUse                           time.Time
	MayLinger                          bool
	// Sealer returns the HPKE encryption for one version and window. It is supplied because it uses system randomness.
	Sealer func(*config.Version, config.Window, config.PublicKey) (SealFunc, error)
}

// SealFunc encrypts a payload and returns the report.
type SealFunc func(payload []byte) ([]byte, error)

// Run is the part of the state that belongs to one process and is never stored.
type Run struct {
	// These are readings of the device's clock. Awake is when the process started or last came back from being suspended.
	Awake, LastStep time.Time
	// FirstID is the first id given out since this process started or the clock last jumped.
	FirstID uint64
	// WasBehind means that the clock was known to be behind at the last step. ClockChecked means that the edge has answered in this run.
	WasBehind, ClockChecked bool
	// Fetched means that this run has fetched the manifest.
	Fetched bool
	// Unstored counts the values that were lost because the state could not be written.
	Unstored int64
}

// Input is an event, and all that the rules need to know of the outside world.
type Input struct {
	// Event is nil when only time has passed.
	Event Event
	// Reading is what the device's own clock says.
	Reading time.Time
	Consent string
	// Observations are all that no step has had yet, oldest first.
	Observations []Observation
	// Manifest is the newest manifest at hand whose signature is valid, or nil.
	Manifest *config.Manifest
	Rand     *privacy.Rand
}

// An Event is something that the app or the edge did.
type Event interface{ apply(*step) error }

// Task is a reason to contact the edge. It is Needed if a value or report waits for it, and Due once its time has come.
type Task struct{ Needed, Due bool }

// Effects say what the caller is to do after a step.
type Effects struct {
	Fetch, Send Task
	// FetchFirst means that a send must follow a fetch, whose answer shows whether the clock was right to free its budget.
	FetchFirst bool
	// Wait is the time until the next step.
	Wait time.Duration
	// Err is the event's answer, such as the refusal of a [Report]. The state is stored all the same.
	Err error
	// NotReady says why the manifest or the clock cannot be trusted. OverBudget says why values wait for the daily cap.
	// Blocked is either of them, if it delays a value given to Report.
	NotReady, OverBudget, Blocked error

	// ID identifies the value of a [Report]. After a refusal, ReportedFor is the time until its metric can next be reported.
	ID          uint64
	ReportedFor time.Duration
	// Batch is the reports to send after [SendStarted].
	Batch []Entry
	// Save is a manifest that was accepted. Store it before the state.
	Save *Fetched
	// Linger means that [Close] may wait for the edge.
	Linger bool
}

// step is the working data of one call of Step.
type step struct {
	*State
	Input
	app     *App
	run     *Run
	effects Effects
	// now is the corrected time. clockPutRight means that a clock which was behind has been set since the last step.
	now           time.Time
	clockPutRight bool
	// failed means that the step must not be stored.
	failed error
}

// Step catches up with the time, applies the event, and updates state and run in place.
// After an error the caller must discard both. Otherwise it must store the state before it sends anything.
func Step(app *App, run *Run, state *State, in Input) (Effects, error) {
	s := &step{State: state, Input: in, app: app, run: run}
	s.catchUp()
	if in.Event != nil {
		s.effects.Err = in.Event.apply(s)
	}
	s.plan()
	run.LastStep, run.WasBehind, run.Unstored = in.Reading, s.clockIsBehind(), 0
	return s.effects, s.failed
}

// catchUp takes in the observations and submits the values that have fallen due.
func (s *step) catchUp() {
	s.readClock()
	if s.run.Unstored > 0 {
		s.Drops = put(s.Drops, ErrStorage, s.Drops[ErrStorage]+s.run.Unstored)
	}
	switch s.Consent {
	case Off:
		s.Erase()
	case Local:
		for _, o := range s.Observations {
			if o.Value.Kind != Nothing {
				s.keepLocally(o.Metric, o.Rule, o.Value)
			}
		}
	case On:
		s.checkManifest()
		s.addObservations()
		s.recordUsage()
		s.submitDue()
	}
}

func (s *step) newID() uint64 {
	s.LastID++
	return s.LastID
}

// finish adds a value or report to the history. The cause is nil if it was acknowledged.
func (s *step) finish(entry Entry, outcome string, cause error) {
	entry.Sealed, entry.Charged, entry.Deadline = nil, time.Time{}, time.Time{}
	entry.Outcome = outcome
	if cause != nil {
		entry.Reason, entry.Detail = splitError(cause)
	}
	if outcome == Dropped {
		s.Drops = put(s.Drops, entry.Reason, s.Drops[entry.Reason]+1)
	}
	s.History = append(s.History, entry)
	s.History = s.History[max(0, len(s.History)-MaxHistory):]
}

func (s *step) randomDelay(limit time.Duration) time.Duration {
	return time.Duration(s.Rand.Int64N(int64(limit)))
}

// put sets an entry of a map that may still be nil.
func put[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}

// within reports whether two times are less than limit apart, in either order.
func within(limit time.Duration, a, b time.Time) bool { return a.Sub(b).Abs() < limit }

// FormatTime writes a time as the device's messages show it.
func FormatTime(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
