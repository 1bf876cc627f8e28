package producers

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// step gives the state machine one event, which may be nil, and stores the new state. The error is
// the event's own answer or a failure to store. After such a failure there are no effects to carry out.
func (d *Device) step(event machine.Event) (effects machine.Effects, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer recoverAsError(&err)
	if d.closed {
		return effects, ErrClosed
	}
	if err := d.reloadConsent(); err != nil {
		return effects, d.storageError(err)
	}
	in := machine.Input{Event: event, Observations: map[string]machine.Value{}, Rand: privacy.NewRand()}
	if d.consent.level() == Off {
		state, err := d.folder.Read()
		if err != nil {
			return effects, d.storageError(err)
		}
		// With nothing to erase, a device without consent must not create the folder or its lock file.
		if len(state.Pending)+len(state.Outbox)+len(state.Overdue) == 0 {
			in.Now, in.Consent = d.now(), machine.Off
			effects, err = machine.Step(d.app, new(d.run), state, in)
			return effects, cmp.Or(err, effects.Err)
		}
	}

	var run machine.Run
	err = d.folder.Update(func(state *machine.State) error {
		// Another process may have changed the consent while this one waited for the lock.
		if err := d.reloadConsent(); err != nil {
			return err
		}
		run, in.Now, in.Consent = d.run, d.now(), string(d.consent.level())
		for name, o := range d.observers {
			in.Observations[name] = o.take()
		}
		if in.Consent == machine.On {
			in.Manifest = d.loadManifest(state.Serials[d.app.Signer])
		}
		effects, err = machine.Step(d.app, &run, state, in)
		if err != nil || effects.Save == nil {
			return err
		}
		if err := d.folder.SaveManifest(effects.Save.Signed); err != nil {
			return err
		}
		d.manifest = effects.Save.Manifest
		return nil
	})
	if err != nil {
		for name, value := range in.Observations {
			d.observers[name].putBack(value)
		}
		return machine.Effects{}, d.storageError(err)
	}
	d.run = run
	return effects, effects.Err
}

// now reads the clock, limited to the years that the state file can store.
func (d *Device) now() time.Time {
	const year9000 = 221_845_392_000
	now := d.clock()
	return time.Unix(min(max(now.Unix(), 0), year9000), int64(now.Nanosecond())).UTC()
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
		bundled, err := config.OpenManifest(d.options.Manifest, d.signer)
		if err != nil {
			d.bundleErr = fmt.Errorf("Options.Manifest: %w", err)
		}
		d.manifest = bundled
	}
	if (d.loadedFor == nil || *d.loadedFor != serial) && (d.manifest == nil || d.manifest.Serial < serial) {
		// The saved copy is only a cache. If it is lost, the state's serial still keeps older manifests out.
		signed, _ := d.folder.Manifest()
		saved, err := config.OpenManifest(signed, d.signer)
		if err == nil && (d.manifest == nil || saved.Serial >= d.manifest.Serial) {
			d.manifest = saved
		}
	}
	d.loadedFor = &serial
	return d.manifest
}

// recoverAsError turns a panic into an error, so that a bug in the SDK does not end the app.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("internal fault in the Hushgram SDK; please report it: %v", cause)
	}
}
