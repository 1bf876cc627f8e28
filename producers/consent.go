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

func (s storedConsent) word() string {
	_, word, _ := strings.Cut(string(s), " ")
	return strings.TrimSpace(word)
}

// stricter returns the level that allows less.
func stricter(a, b Consent) Consent {
	if a == Off || b == On {
		return a
	}
	return b
}

// isSet reports whether an environment variable is switched on.
func isSet(variable string) bool {
	switch strings.ToLower(strings.TrimSpace(os.Getenv(variable))) {
	case "", "0", "false", "no", "off":
		return false
	}
	return true
}

func (d *Device) offByEnvironment() bool { return d.offInCI || isSet("DO_NOT_TRACK") }

// readConsent returns the consent in force. Stored consent counts only as far as the user's choice allows it.
func (d *Device) readConsent() (storedConsent, error) {
	if d.offByEnvironment() || !d.choiceAllows(Local) {
		return "", nil
	}
	text, err := d.folder.Consent()
	if stored := storedConsent(text); d.choiceAllows(stored.level()) {
		return stored, err
	}
	return "", err
}

func (d *Device) choiceAllows(c Consent) bool { return stricter(c, Consent(d.folder.Choice())) == c }

// storeConsentOption stores Options.Consent, as far as the user's choice allows it.
func (d *Device) storeConsentOption() error {
	if d.options.Consent == "" {
		return nil
	}
	wanted := stricter(d.options.Consent, Consent(d.folder.Choice()))
	if stored, _ := d.readConsent(); wanted != Off && (wanted == stored.level() || d.offByEnvironment()) {
		return nil
	}
	return d.writeConsent(wanted)
}

// Consent gives the consent in force. It is Off while DO_NOT_TRACK is set, and in CI unless
// [Options.AllowCI] is set, whatever is stored.
func (d *Device) Consent() Consent {
	if d == nil {
		return Off
	}
	stored, _ := d.readConsent() // Consent that cannot be read counts as off.
	return stored.level()
}

// SetConsent stores the user's choice, for every process that shares the folder. [Options.Consent]
// can never allow more than this choice. Any change erases all values and reports that are waiting.
// The ledger and the memoized answers stay, so that switching off and on again spends no more privacy.
//
// After an error this process is off. The error says whether the choice was stored all the same.
func (d *Device) SetConsent(c Consent) (err error) {
	defer recoverAsError(&err)
	if d == nil {
		return fmt.Errorf("%w, so the choice was not stored; mend the error from Open", ErrClosed)
	}
	if err := c.check(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	err = d.storeChoice(c)
	d.forcedOff = err != nil
	stored, _ := d.readConsent() // Consent that cannot be read counts as off.
	if d.forcedOff || d.unusable != nil {
		stored = ""
	}
	d.applyConsent(stored)
	signal(d.wake)
	return err
}

func (d *Device) storeChoice(c Consent) error {
	// What waited under a stricter choice may not have been erased then, and must not be sent now.
	if stored, _ := d.folder.Consent(); c != Off && !d.choiceAllows(storedConsent(stored).level()) {
		if err := d.writeConsent(Off); err != nil {
			return d.storageError(err)
		}
	}
	if err := d.folder.SetChoice(string(c)); err != nil {
		return fmt.Errorf("%w, so the choice was not stored and holds only until this program ends; set DO_NOT_TRACK=1, or repair %s: %w", ErrStorage, d.folder, err)
	}
	err := d.writeConsent(c)
	if err != nil && c == Off {
		return fmt.Errorf("%w: the opt-out is stored and nothing will be sent, but what was waiting could not be erased from %s: %w", ErrStorage, d.folder, err)
	}
	return d.storageError(err)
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
			return err
		}
		text = string(c) + " " + rand.Text() + "\n"
	}
	return d.folder.SetConsent(text, func(stored string) bool { return storedConsent(stored).level() == c })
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
	d.consent = stored
	d.refusals.Clear()
	d.stopObserving(false)
	if stored.level() != Off {
		d.startObserving()
	}
	d.cancelNetwork()
	d.network, d.cancelNetwork = context.WithCancel(d.alive)
}
