package producers

import (
	"errors"
	"fmt"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// step gives the state machine one event, which may be nil, and stores the new state. The error is
// the event's own answer or a failure to store. After such a failure there are no effects to carry out.
func (d *Device) step(event machine.Event) (machine.Effects, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	effects, err := d.stepLocked(event)
	if err != nil {
		return machine.Effects{Wait: machine.Heartbeat}, err
	}
	return effects, effects.Err
}

func (d *Device) stepLocked(event machine.Event) (effects machine.Effects, err error) {
	defer recoverAsError(&err)
	if d.closed {
		return effects, ErrClosed
	}
	// Without consent, and with nothing to erase, the device must not create the folder or its lock file.
	if stored, _ := d.readConsent(); d.forcedOff || stored.level() == Off {
		if err := d.reloadConsent(); err != nil {
			return effects, d.storageError(err)
		}
		state, err := d.folder.Read()
		if err != nil {
			return effects, d.storageError(err)
		}
		if d.consent.level() == Off && len(state.Pending)+len(state.Outbox)+len(state.Overdue) == 0 {
			return machine.Step(d.app, new(d.run), state, d.input(event))
		}
	}

	var run machine.Run
	var in machine.Input
	err = d.folder.Update(func(state *machine.State) (err error) {
		if err := d.reloadConsent(); err != nil {
			return err
		}
		run, in = d.run, d.input(event)
		for name, o := range d.observers {
			in.Observations[name] = o.take()
		}
		if in.Consent == machine.On {
			in.Manifest = d.loadManifest(state.Serials[d.app.Signer])
		}
		effects, err = machine.Step(d.app, &run, state, in)
		if err == nil && effects.SaveManifest {
			err = d.saveManifest(event.(machine.Fetched))
		}
		return err
	})
	if err != nil {
		for name, value := range in.Observations {
			d.observers[name].putBack(value)
		}
		return effects, d.storageError(err)
	}
	d.run = run
	return effects, nil
}

func (d *Device) input(event machine.Event) machine.Input {
	return machine.Input{
		Event: event, Now: d.now(), Consent: string(d.consent.level()), Observations: map[string]machine.Value{}, Rand: privacy.NewRand(),
	}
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

// manifestCache has the newest manifest that this process has verified. It is filled on first use
// and not in Open, because a large manifest takes milliseconds to read.
type manifestCache struct {
	manifest  *config.Manifest
	bundleErr error
	// loaded is set after the first search, and loadedFor is the state's serial at the latest one.
	loaded    bool
	loadedFor uint64
}

// loadManifest returns the newest manifest at hand. It reads the saved one if the state's serial
// shows that this or another process has seen a newer one.
func (d *Device) loadManifest(serial uint64) *config.Manifest {
	if !d.loaded && d.options.Manifest != nil {
		bundled, err := config.OpenManifest(d.options.Manifest, d.signer)
		if err != nil {
			d.bundleErr = fmt.Errorf("Options.Manifest: %w", err)
		}
		d.manifest = bundled
	}
	if (!d.loaded || d.loadedFor != serial) && (d.manifest == nil || d.manifest.Serial < serial) {
		// The saved copy is only a cache. If it is lost, the state's serial still keeps older manifests out.
		signed, _ := d.folder.Manifest()
		saved, err := config.OpenManifest(signed, d.signer)
		if err == nil && (d.manifest == nil || saved.Serial >= d.manifest.Serial) {
			d.manifest = saved
		}
	}
	d.loaded, d.loadedFor = true, serial
	return d.manifest
}

func (d *Device) saveManifest(fetched machine.Fetched) error {
	err := d.folder.SaveManifest(fetched.Signed)
	if err == nil {
		d.manifest = fetched.Manifest
	}
	return err
}
