package producers

import (
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// request is one call of step.
type request struct {
	event   machine.Event
	effects machine.Effects
	err     error
	done    bool
}

// step gives the state machine one event, which may be nil, and stores the new state. The error is
// the event's own answer or a failure to store. After such a failure there are no effects to carry out.
//
// Whichever caller gets the lock runs all the requests that are waiting, so concurrent calls share a write.
func (d *Device) step(event machine.Event) (machine.Effects, error) {
	own := &request{event: event}
	d.waitingMu.Lock()
	d.waiting = append(d.waiting, own)
	d.waitingMu.Unlock()

	d.mu.Lock()
	defer d.mu.Unlock()
	if !own.done {
		d.waitingMu.Lock()
		requests := d.waiting
		d.waiting = nil
		d.waitingMu.Unlock()
		err := d.storageError(d.runRequests(requests))
		for _, r := range requests {
			r.err, r.done = r.effects.Err, true
			if err != nil {
				r.effects, r.err = machine.Effects{}, err
			}
		}
	}
	return own.effects, own.err
}

func (d *Device) runRequests(requests []*request) (err error) {
	defer recoverAsError(&err)
	if d.unusable != nil {
		return d.unusable
	}
	if err := d.reloadConsent(); err != nil {
		return err
	}
	if d.consent.level() == Off && !d.mustErase() {
		// A device without consent must not create the folder or its lock file.
		return d.runSteps(requests, new(d.run), new(machine.State), machine.Input{Reading: d.now()})
	}

	var (
		run      machine.Run
		taken    map[*observer][]machine.Observation
		finished []string
	)
	err = d.folder.Update(&d.cache, func(state *machine.State) error {
		// Another process may have changed the consent while this one waited for the lock.
		if err := d.reloadConsent(); err != nil {
			return err
		}
		run = d.run
		if run.FirstID == 0 && state.Ledger.HasInherited() { // No step of this run has replaced the saved manifest yet.
			if saved, err := d.savedManifest(); err == nil {
				state.Ledger.SettleInherited(saved)
			}
		}
		in, offset := machine.Input{Reading: d.now()}, state.Clock.Offset
		in.Observations, finished = d.folder.Recover(state, d.consent.word())
		if d.journal != nil {
			// This changes the state at every step, so whether a step writes never depends on what was observed.
			state.Journals[d.journal.Name] = d.generation
			taken = d.takeObservations(in.Reading)
			for _, periods := range taken {
				in.Observations = append(in.Observations, periods...)
			}
		}
		err := d.runSteps(requests, &run, state, in)
		if state.Clock.Offset != offset {
			d.refusals.Clear()
		}
		return err
	})
	if err != nil {
		for o, periods := range taken {
			o.putBack(periods)
		}
		return err
	}
	d.run = run
	for o := range taken {
		o.endPeriodAt(run.LastStep.Add(requests[len(requests)-1].effects.Wait))
		d.journal.Page(o.slot, d.generation-1).Clear()
	}
	for _, name := range finished {
		d.folder.RemoveJournal(name)
	}
	return nil
}

// mustErase reports whether a device without consent has stored values or reports. It also removes any journals.
func (d *Device) mustErase() bool {
	if d.offInCI { // The user has not opted out, so what their own runs left must stay.
		return false
	}
	d.folder.RemoveJournals()
	state, err := d.folder.Read()
	return err != nil || len(state.Pending)+len(state.Outbox) > 0
}

// runSteps runs one step for each request. Only the first has the input's observations.
func (d *Device) runSteps(requests []*request, run *machine.Run, state *machine.State, in machine.Input) (err error) {
	in.Consent, in.Rand = string(d.consent.level()), privacy.NewRand()
	for _, r := range requests {
		in.Event = r.event
		if in.Consent == machine.On {
			in.Manifest = d.loadManifest(state.Serials[d.app.Signer])
		}
		r.effects, err = machine.Step(d.app, run, state, in)
		if err != nil {
			return err
		}
		if fetched := r.effects.Save; fetched != nil {
			if err := d.folder.SaveManifest(fetched.Signed); err != nil {
				return err
			}
			d.manifest = fetched.Manifest
		}
		in.Observations = nil
	}
	return nil
}

func (d *Device) now() time.Time { return limitTime(d.clock()) }

// limitTime keeps a reading of the clock within the years that the state can store.
func limitTime(t time.Time) time.Time {
	return time.Unix(min(max(t.Unix(), 0), machine.LastSecond), int64(t.Nanosecond())).UTC()
}

func (d *Device) storageError(err error) error {
	if _, hasReason := errors.AsType[Reason](err); err == nil || hasReason {
		return err
	}
	return fmt.Errorf("%w, so nothing is sent: %s: %w", ErrStorage, d.folder, err)
}

// loadManifest returns the newest manifest at hand. It reads the saved one if the state's serial
// shows that this or another process has seen a newer one. Open does not do this, because a large
// manifest takes milliseconds to read.
func (d *Device) loadManifest(serial uint64) *config.Manifest {
	if d.loadedFor == nil && d.options.Manifest != nil {
		bundled, err := config.OpenManifestOnDevice(d.options.Manifest, d.signer)
		if err != nil {
			d.bundleErr = fmt.Errorf("Options.Manifest: %w", err)
		}
		d.manifest = bundled
	}
	if (d.loadedFor == nil || *d.loadedFor != serial) && (d.manifest == nil || d.manifest.Serial < serial) {
		// The saved copy is only a cache. If it is lost, the state's serial still keeps older manifests out.
		saved, err := d.savedManifest()
		if err == nil && (d.manifest == nil || saved.Serial >= d.manifest.Serial) {
			d.manifest = saved
		}
	}
	d.loadedFor = &serial
	return d.manifest
}

func (d *Device) savedManifest() (*config.Manifest, error) {
	signed, err := d.folder.Manifest()
	if err != nil {
		return nil, err
	}
	return config.OpenManifestOnDevice(signed, d.signer)
}

// recoverAsError turns a panic into an error, so that a bug in the SDK does not end the app.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal fault in the Hushgram SDK; please report it: %v", cause)
	}
}
