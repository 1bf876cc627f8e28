// Package producers is Hushgram's device SDK. It randomizes a value on the device, charges the
// device's privacy budget, seals the result to the collector and delivers it to the edge.
//
// Begin with [Open]. Nothing is recorded until the app gives its user's [Consent]. Then
// [Device.Report] sends a value now, and [Device.Observe] combines values over a window and sends one
// report after it, whether or not anything happened. [Device.Status] shows the user what was sent
// and spent. Call [Device.Close] before the program ends.
//
// Only [Device.Flush] and [Device.Refresh] wait for the network. Nothing panics or logs, and every
// method is safe on a nil *Device, so an app may carry on when Open fails. docs/sdk.md is the guide.
package producers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/policy"
	"github.com/hushgram/hushgram/producers/internal/machine"
	"github.com/hushgram/hushgram/producers/internal/store"
)

// Device reports for one app on one machine. It is safe for concurrent use, and any number of
// processes may open one folder at once.
type Device struct {
	// These fields do not change after Open.
	options   Options
	app       *machine.App
	folder    store.Folder
	signer    config.SignerKey
	clock     func() time.Time
	observers map[string]*observer

	// offInCI is set if the app runs in continuous integration and has not asked to report there.
	offInCI bool

	// refusals has a refusal for each metric that was reported twice in its window.
	refusals sync.Map

	waitingMu sync.Mutex
	waiting   []*request

	undeclaredMu sync.Mutex
	undeclared   map[string]bool

	alive   context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
	// wake asks for a step in the background. progress signals that the edge has just answered.
	wake, progress chan struct{}

	// mu guards the fields below. It is locked for each step, and never while the network is used.
	mu sync.Mutex
	// unusable is why no step can run: Open failed, or the device is closed.
	unusable error
	cache    store.Cache
	run      machine.Run
	// journal is set while the observers are enabled. generation numbers the periods between steps.
	journal    *store.Journal
	generation uint64
	consent    storedConsent
	// forcedOff is set if a change of consent could not be stored. This process then acts as if it were Off.
	forcedOff bool
	// network is canceled when consent changes, which ends any contact with the edge.
	network       context.Context
	cancelNetwork context.CancelFunc
	// manifest is the newest that this process has verified: see loadManifest.
	manifest  *config.Manifest
	bundleErr error
	// loadedFor is the state's serial at the last call of loadManifest, or nil before the first.
	loadedFor *uint64
}

// Open checks the options and the state folder, and starts delivering in the background. It does
// not wait for the network, and without consent it creates nothing. If it fails, the Device that
// it returns can still be used, and records nothing. It is nil unless the error is [ErrStorage],
// in which case [Device.SetConsent] can still store an opt-out.
func Open(options Options) (*Device, error) {
	d, err := open(options, wallClock)
	if err == nil {
		d.start()
	}
	return d, err
}

// open is Open without the background work, and with a clock that tests can set.
func open(options Options, clock func() time.Time) (_ *Device, err error) {
	defer recoverAsError(&err)
	if err := options.fillAndCheck(); err != nil {
		return nil, err
	}
	signer, err := config.ParseSignerKey(options.Signer)
	if err != nil {
		return nil, fmt.Errorf("Options.Signer: %w", err)
	}
	var pin *policy.Pin
	if options.Pin != nil {
		pin, err = policy.ParsePin(options.Pin)
		if err != nil {
			return nil, fmt.Errorf("Options.Pin: %w", err)
		}
	}
	dir, err := filepath.Abs(options.Dir) // The app may change its working directory later.
	if err != nil {
		return nil, fmt.Errorf("Options.Dir: %w", err)
	}
	d := &Device{
		options: options, app: options.app(signer, pin), folder: store.Folder(dir), signer: signer, clock: clock,
		observers: map[string]*observer{}, undeclared: map[string]bool{},
		wake: make(chan struct{}, 1), progress: make(chan struct{}, 1),
	}
	for name, rule := range options.Observed {
		d.observers[name] = &observer{metric: name, rule: rule, slot: len(d.observers)}
	}
	d.offInCI = !options.AllowCI && isSet("CI") && !isSet(policy.SandboxVariable(signer))
	d.run.Awake = d.now()
	d.run.LastStep = d.run.Awake
	d.alive, d.stop = context.WithCancel(context.Background())
	d.network, d.cancelNetwork = context.WithCancel(d.alive)
	d.unusable = d.storageError(d.openFolder())
	if d.unusable != nil {
		d.closing.Do(d.stop) // Close then has nothing to do.
	}
	return d, d.unusable
}

// openFolder stores Options.Consent, checks the folder, and applies the consent in force.
func (d *Device) openFolder() error {
	if err := d.storeConsentOption(); err != nil {
		return err
	}
	stored, err := d.readConsent()
	if err != nil || stored.level() == Off {
		return err
	}
	if err := d.folder.Prepare(); err != nil {
		return err
	}
	if err := d.folder.Verify(); err != nil {
		return err
	}
	d.applyConsent(stored)
	return nil
}

// start runs steps and deliveries in separate goroutines, so that a silent edge does not delay the steps.
func (d *Device) start() {
	due := make(chan struct{}, 1)
	d.workers.Go(func() {
		for d.alive.Err() == nil {
			effects, _ := d.step(nil) // Status gets the same error and shows it.
			if effects.Fetch.Due || effects.Send.Due {
				signal(due)
			}
			d.sleep(time.After(cmp.Or(effects.Wait, machine.Heartbeat)), d.wake)
		}
	})
	d.workers.Go(func() {
		for d.sleep(nil, due) {
			// If a failure cannot be stored, no backoff is set, so this pause prevents a busy loop.
			if err := d.contactEdge(d.alive, dueTasks); errors.Is(err, ErrStorage) {
				d.sleep(time.After(machine.Heartbeat), nil)
			} else if err != nil {
				d.sleep(time.After(time.Second), nil)
			}
			signal(d.wake)
		}
	})
}

// sleep waits for either channel, which may be nil. It returns false once the device is closing.
func (d *Device) sleep(timer <-chan time.Time, wake <-chan struct{}) bool {
	select {
	case <-timer:
	case <-wake:
	case <-d.alive.Done():
	}
	return d.alive.Err() == nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Close stores what was observed, waits briefly for the edge if a report is ready (see
// [Options.Linger]), and stops the background work. Unsent reports are sent on a later run.
func (d *Device) Close() (err error) {
	if d == nil {
		return nil
	}
	d.closing.Do(func() {
		var effects machine.Effects
		effects, err = d.step(machine.Close{})
		timedOut := effects.Linger && d.linger()
		// The workers stop before the device is marked closed, so that they can still store an acknowledgement.
		d.stop()
		d.workers.Wait()
		if timedOut {
			_, err = d.step(machine.LingerTimedOut{})
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stopObserving(err != nil)
		d.refusals.Clear()
		d.unusable = ErrClosed
	})
	return err
}
