package producers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Outcome says what has become of a value so far.
type Outcome string

// These are the outcomes. Held and KeptLocally describe a true value that is still on the device.
const (
	Held         Outcome = "held"               // The value waits for its window to end, a manifest, a right clock or budget.
	KeptLocally  Outcome = "kept locally"       // The value is never sent, because consent is Local.
	Queued       Outcome = "queued"             // The report is sealed and charged, and waits for the edge.
	Acknowledged Outcome = machine.Acknowledged // The edge has stored the report.
	Refused      Outcome = machine.Refused      // The device's rules did not allow the value, and it cost nothing.
	Dropped      Outcome = machine.Dropped      // The device gave up on the value or report.
)

// Reason says why a value has not left the device. It is a string and an error: find it with
// [errors.Is] or [errors.As]. No reason depends on the value, and no error quotes a value.
type Reason = machine.Reason

// These are the reasons for refusing, holding or dropping a value.
const (
	ErrNoConsent       = machine.ErrNoConsent       // Refused: consent is off.
	ErrUnknownMetric   = machine.ErrUnknownMetric   // Refused: the manifest does not offer the metric.
	ErrAlreadyReported = machine.ErrAlreadyReported // Refused: this window already has a report.
	ErrOverBudget      = machine.ErrOverBudget      // Held: the last 24 hours have spent the daily cap.
	ErrOverCap         = machine.ErrOverCap         // Refused: the metric costs more than [Caps] allow.
	ErrNotAllowed      = machine.ErrNotAllowed      // Refused: [Options] do not allow the metric.
	ErrNoManifest      = machine.ErrNoManifest      // Held: there is no valid manifest.
	ErrClock           = machine.ErrClock           // Held or dropped: the clock is wrong.
	ErrTooLate         = machine.ErrTooLate         // Dropped: the window has closed.
	ErrOutboxFull      = machine.ErrOutboxFull      // Dropped: too much was waiting.
	ErrRejected        = machine.ErrRejected        // Dropped: the edge rejected the report.
	ErrStorage         = machine.ErrStorage         // Dropped: the state folder is unusable.
	ErrClosed          = Reason("the device is not open")
)

// Record is one value or report, and what became of it.
type Record struct {
	Metric   string
	Recorded time.Time
	Outcome  Outcome
	// Cause says why the outcome is not Acknowledged, if there is more to say.
	Cause error
	// WindowStart and WindowEnd are zero until the value has a window, and Epsilon until it is charged.
	WindowStart, WindowEnd time.Time
	Epsilon                float64
	// Value is set only while the device still holds it.
	Value string

	id uint64
}

// Spending is what one metric has cost since the folder was created.
type Spending struct {
	Metric  string
	Reports int64
	// Epsilon bounds what those reports reveal about a value that never changes. It sums the ε of
	// each report with fresh noise, and the ε∞ of each set of memoized answers.
	Epsilon float64
}

// Status is what a device has sent and spent, for the app to show its user.
type Status struct {
	Consent Consent
	Caps    Caps
	// SpentToday sums the ε of the last 24 hours' reports, as the daily cap does.
	SpentToday float64
	Spending   []Spending
	// Records has everything that is waiting and the last 200 that are finished, oldest first.
	Records []Record
	// Drops counts everything that was ever Dropped.
	Drops map[Reason]int64
	// Replaced counts the values that did not fit their metric: see [Device.Check].
	Replaced int64
	// Problem joins whatever keeps the device from working as the app meant it to.
	Problem error
}

// Receipt identifies a value that Report accepted.
type Receipt struct {
	device *Device
	id     uint64
}

// Record returns the value's current record, even if another process has sent it.
func (r Receipt) Record() (Record, error) {
	status, err := r.device.Status()
	if err != nil {
		return Record{}, err
	}
	if i := slices.IndexFunc(status.Records, func(record Record) bool { return record.id == r.id }); i >= 0 {
		return status.Records[i], nil
	}
	return Record{}, errors.New("the device has no record of the value: consent has changed, or newer records have taken its place")
}

// Status reads the state folder. It works without consent, and after Close.
func (d *Device) Status() (status Status, err error) {
	defer recoverAsError(&err)
	if d == nil {
		return Status{Consent: Off}, ErrClosed
	}
	effects, stepErr := d.step(nil)
	if errors.Is(stepErr, ErrClosed) {
		stepErr = nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	status = Status{Consent: d.consent.level(), Caps: d.options.Caps, Drops: map[Reason]int64{}}
	s, err := d.folder.Read()
	if err != nil {
		return status, d.storageError(err)
	}
	status.SpentToday, status.Replaced = s.Ledger.SpentInDay(s.Clock.Corrected(d.now())), s.Replaced
	for _, metric := range slices.Sorted(maps.Keys(s.Ledger.Accounts)) {
		account := s.Ledger.Accounts[metric]
		status.Spending = append(status.Spending, Spending{metric, account.Reports, account.Total()})
	}
	maps.Copy(status.Drops, s.Drops)
	if d.run.Unstored > 0 {
		status.Drops[ErrStorage] += d.run.Unstored
	}
	status.Records = records(s, status.Consent, cmp.Or(effects.NotReady, lastError(s.Fetch)), effects.OverBudget)
	status.Problem = errors.Join(stepErr, effects.NotReady, effects.OverBudget, lastError(s.Fetch), lastError(s.Send), d.appMistakes(status.Records))
	return status, nil
}

func lastError(r machine.Retry) error {
	if r.Cause == "" {
		return nil
	}
	return errors.New(r.Cause)
}

func records(s *machine.State, consent Consent, notReady, overBudget error) (all []Record) {
	add := func(e machine.Entry, outcome Outcome, cause error, value machine.Value) {
		all = append(all, Record{e.Metric, e.At, outcome, cause, e.Start, e.End, e.Epsilon, Value{value}.String(), e.ID})
	}
	for _, e := range s.History {
		add(e, Outcome(e.Outcome), e.Cause(), machine.Value{})
	}
	for _, e := range s.Outbox {
		add(e, Queued, lastError(s.Send), machine.Value{})
	}
	for _, p := range s.Pending {
		switch {
		case consent == Local:
			add(p.Entry(), KeptLocally, nil, p.Value)
		case p.Due.IsZero():
			add(p.Entry(), Held, notReady, p.Value)
		case !p.Observed:
			add(p.Entry(), Held, cmp.Or(overBudget, notReady), p.Value)
		default:
			add(p.Entry(), Held, nil, p.Value)
		}
	}
	slices.SortFunc(all, func(a, b Record) int { return cmp.Compare(a.id, b.id) })
	return all
}

// appMistakes returns the errors that Open and Observe cannot return themselves: a bad bundled
// manifest, undeclared metrics, and observed metrics whose latest value was refused.
func (d *Device) appMistakes(all []Record) error {
	errs := []error{d.bundleErr}
	if d.offInCI {
		errs = append(errs, machine.Errorf(ErrNoConsent, "the device is off because CI is set; set Options.AllowCI to report from there"))
	}
	d.undeclaredMu.Lock()
	defer d.undeclaredMu.Unlock()
	for _, metric := range slices.Sorted(maps.Keys(d.undeclared)) {
		errs = append(errs, machine.Errorf(ErrNotAllowed, "%q was observed but not declared; add it to Options.Observed", metric))
	}
	seen := map[string]bool{}
	for _, record := range slices.Backward(all) {
		if record.Outcome == Held || seen[record.Metric] || d.observers[record.Metric] == nil {
			continue
		}
		seen[record.Metric] = true
		if record.Outcome == Refused && !errors.Is(record.Cause, ErrAlreadyReported) {
			errs = append(errs, record.Cause)
		}
	}
	return errors.Join(errs...)
}

// String lays the status out as plain text, fit for a "telemetry status" command.
func (s Status) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Telemetry is %s. Privacy spent in the last 24 hours: ε = %.6g of %g.\n", s.Consent, s.SpentToday, s.Caps.Daily)
	if len(s.Spending) > 0 {
		fmt.Fprint(w, "\nMETRIC\tREPORTS\tTOTAL ε\n")
	}
	for _, m := range s.Spending {
		fmt.Fprintf(w, "%s\t%d\t%.6g\n", m.Metric, m.Reports, m.Epsilon)
	}
	if len(s.Spending) > 0 {
		fmt.Fprint(w, "Totals are for a value that never changes. Changes can reveal more.\n")
	}
	if len(s.Records) > 0 {
		fmt.Fprint(w, "\nRECORDED\tMETRIC\tε\tOUTCOME\n")
	}
	for _, r := range s.Records {
		fmt.Fprintf(w, "%s\t%s\t%g\t%s", machine.FormatTime(r.Recorded), r.Metric, r.Epsilon, r.Outcome)
		if r.Value != "" {
			fmt.Fprintf(w, " %.80q", r.Value)
		}
		if reason, ok := errors.AsType[Reason](r.Cause); ok {
			fmt.Fprintf(w, " (%s)", reason)
		}
		fmt.Fprintln(w)
	}
	for _, reason := range slices.Sorted(maps.Keys(s.Drops)) {
		fmt.Fprintf(w, "\nDropped %d: %s.", s.Drops[reason], reason)
	}
	if s.Problem != nil {
		fmt.Fprintf(w, "\nProblem: %v", s.Problem)
	}
	w.Flush()
	return strings.TrimRight(text.String(), "\n") + "\n"
}
