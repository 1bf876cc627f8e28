package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// consentFile has the consent in force. A choice of the user that is stricter than "on" is also an
// empty file of its own, which can be made on a full disk, without the lock and whatever the state's condition.
const (
	consentFile  = "consent"
	choicePrefix = "chose-"
)

// Consent returns what [Folder.SetConsent] stored, or nothing.
func (f Folder) Consent() (string, error) {
	text, err := f.read(consentFile, 100)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

// choiceFile is a place for the mark of a choice.
type choiceFile struct {
	folder Folder
	name   string
}

// choiceFiles returns the usual place for a choice, and one beside the folder for when the folder cannot be written.
func (f Folder) choiceFiles(level string) [2]choiceFile {
	name := choicePrefix + level
	return [2]choiceFile{{f, name}, {Folder(filepath.Dir(string(f))), filepath.Base(string(f)) + "." + name}}
}

func (c choiceFile) exists() bool {
	_, err := os.Lstat(c.folder.path(c.name))
	return err == nil
}

// Choice returns the most that the user has allowed. It is On if they have not chosen.
func (f Folder) Choice() string {
	for _, level := range []string{machine.Off, machine.Local} {
		if files := f.choiceFiles(level); files[0].exists() || files[1].exists() {
			return level
		}
	}
	return machine.On
}

// SetChoice stores the user's choice. It marks the new one first, so a crash leaves the stricter of the two.
func (f Folder) SetChoice(level string) error {
	if level != machine.On {
		if err := f.markChoice(level); err != nil {
			return err
		}
	}
	if level == machine.Off { // This mark outranks any other.
		return nil
	}
	for _, other := range []string{machine.Local, machine.Off} {
		for _, file := range f.choiceFiles(other) {
			if other == level || !file.exists() {
				continue
			}
			if err := os.Remove(file.folder.path(file.name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (f Folder) markChoice(level string) (err error) {
	for _, file := range f.choiceFiles(level) {
		placeErr := makeFolder(string(file.folder))
		if placeErr == nil && !file.exists() {
			placeErr = file.folder.touch(file.name)
		}
		if placeErr == nil {
			return file.folder.Sync()
		}
		err = errors.Join(err, placeErr)
	}
	return err
}

// SetConsent removes the stored consent, erases all that waits to be sent, and then stores text
// unless it is empty. Removing a file works even on a full disk or with a damaged state.
// It does nothing if same returns true for the stored consent.
func (f Folder) SetConsent(text string, same func(stored string) bool) error {
	unlock, err := f.lockState()
	if errors.Is(err, fs.ErrNotExist) && text == "" {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	if stored, err := f.Consent(); err == nil && text != "" && same(stored) {
		return nil
	}
	err = os.Remove(f.path(consentFile))
	if err == nil {
		err = f.Sync()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.RemoveJournals()
	err = f.update(new(Cache), func(s *machine.State) error { s.Erase(); return nil })
	if err != nil || text == "" {
		return err
	}
	// This write is not synced, to keep the app's start fast. If a crash loses it, consent is off, which is safe.
	if err := os.WriteFile(f.path(scratchFile), []byte(text), 0o600); err != nil {
		return err
	}
	f.keepOwner(scratchFile)
	return os.Rename(f.path(scratchFile), f.path(consentFile))
}
