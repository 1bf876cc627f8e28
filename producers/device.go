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
	"sync/atomic"
	"time"

	"github.com/hushgram/hushgram/config"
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

	undeclaredMu sync.Mutex
	undeclared   map[string]bool

	alive   context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once
	// wake asks for a step in the background. progress signals that the edge has just answered.
	wake, progress chan struct{}
	lingering      atomic.Bool

	// mu guards the fields below. It is locked for each step, and never while the network is used.
	mu       sync.Mutex
	closed   bool
	run      machine.Run
	refusals map[string]refusal
	consent  storedConsent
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
// not wait for the network, and without consent it creates nothing. If it fails, the nil Device
// that it returns can still be used, and does nothing.
func Open(options Options) (*Device, error) {
	d, err := open(options, time.Now)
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
	dir, err := filepath.Abs(options.Dir) // The app may change its working directory later.
	if err != nil {
		return nil, fmt.Errorf("Options.Dir: %w", err)
	}
	d := &Device{
		options: options, app: options.app(signer), folder: store.Folder(dir), signer: signer, clock: clock,
		observers: map[string]*observer{}, undeclared: map[string]bool{}, refusals: map[string]refusal{},
		wake: make(chan struct{}, 1), progress: make(chan struct{}, 1),
	}
	for name, rule := range options.Observed {
		d.observers[name] = &observer{rule: rule}
	}
	consent, err := d.openFolder()
	if err != nil {
		return nil, err
	}
	d.run.Opened = d.now()
	d.run.Awake = d.run.Opened
	d.alive, d.stop = context.WithCancel(context.Background())
	d.network, d.cancelNetwork = context.WithCancel(d.alive)
	d.applyConsent(consent)
	return d, nil
}

// openFolder stores Options.Consent, checks the folder, and returns the consent in force.
func (d *Device) openFolder() (storedConsent, error) {
	stored, err := d.readConsent()
	if wanted := d.options.Consent; wanted == Off || wanted != "" && wanted != stored.level() && !doNotTrack() {
		if err := d.writeConsent(wanted); err != nil {
			return "", err
		}
		stored, err = d.readConsent()
	}
	if err == nil && stored.level() != Off {
		err = d.folder.Prepare()
	}
	if err == nil {
		err = d.folder.Verify()
	}
	return stored, d.storageError(err)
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

// Close stores what was observed and stops the background work. Unsent reports are sent on a later
// run. Apart from [Options.Linger], it does not wait for the network.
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
		d.closed = true
	})
	return err
}
