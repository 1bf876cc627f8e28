package producers

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// Consent is what the user allows.
type Consent string

// These are the levels of consent. Only On uses the network.
const (
	Off   Consent = machine.Off   // Off records nothing.
	Local Consent = machine.Local // Local keeps each metric's latest value for [Device.Status] to show.
	On    Consent = machine.On    // On randomizes and sends.
)

// storedConsent is the text of the consent file: the level and a random word. The word lets a
// process notice that consent was withdrawn and given again between two of its steps.
type storedConsent string

func (s storedConsent) level() Consent {
	word, _, _ := strings.Cut(string(s), " ")
	if c := Consent(word); c == On || c == Local {
		return c
	}
	return Off
}

func doNotTrack() bool {
	switch strings.ToLower(strings.TrimSpace(os.Getenv("DO_NOT_TRACK"))) {
	case "", "0", "false", "no", "off":
		return false
	}
	return true
}

func (d *Device) readConsent() (storedConsent, error) {
	if doNotTrack() {
		return "", nil
	}
	text, err := d.folder.Consent()
	return storedConsent(text), err
}

// Consent gives the consent in force. It is Off while DO_NOT_TRACK is set, whatever is stored.
func (d *Device) Consent() Consent {
	if d == nil {
		return Off
	}
	stored, _ := d.readConsent() // Consent that cannot be read counts as off.
	return stored.level()
}

// SetConsent stores the user's choice, for every process that shares the folder. Any change erases
// all values and reports that are waiting. The ledger and the memoized answers stay, so that
// switching off and on again spends no more privacy.
func (d *Device) SetConsent(c Consent) (err error) {
	defer recoverAsError(&err)
	if d == nil {
		return ErrClosed
	}
	if err := c.check(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.writeConsent(c)
	d.forcedOff = err != nil
	stored, _ := d.readConsent() // Consent that cannot be read counts as off.
	if d.forcedOff {
		stored = ""
	}
	d.applyConsent(stored)
	signal(d.wake)
	return err
}

func (c Consent) check() error {
	if c != Off && c != Local && c != On {
		return fmt.Errorf("the consent is %.20q; use off, local or on", string(c))
	}
	return nil
}

func (d *Device) writeConsent(c Consent) error {
	text := ""
	if c != Off {
		if err := d.folder.Prepare(); err != nil {
			return d.storageError(err)
		}
		text = string(c) + " " + rand.Text() + "\n"
	}
	return d.storageError(d.folder.SetConsent(text, func(stored string) bool { return storedConsent(stored).level() == c }))
}

// reloadConsent applies any change of consent that this or another process has made.
func (d *Device) reloadConsent() error {
	if d.forcedOff {
		return nil
	}
	stored, err := d.readConsent()
	if err == nil {
		d.applyConsent(stored)
	}
	return err
}

// applyConsent discards the observations and cancels the connections of an earlier consent.
func (d *Device) applyConsent(stored storedConsent) {
	if stored == d.consent {
		return
	}
	d.consent, d.run.LastStep = stored, d.now()
	for _, o := range d.observers {
		o.mu.Lock()
		o.enabled, o.value = stored.level() != Off, machine.Value{}
		o.mu.Unlock()
	}
	d.cancelNetwork()
	d.network, d.cancelNetwork = context.WithCancel(d.alive)
}
