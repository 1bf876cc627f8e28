package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// A journal's file is named journalPrefix, the consent that it was made under, a dash and a random word.
// The prefix has the number of the pages' format.
const (
	journalPrefix = "observed1-"
	// MaxJournalSlots bounds the metrics of one journal.
	MaxJournalSlots = 500
)

// Journal keeps one process's newest observations in a file that is mapped into memory. Writing
// to it makes no system call, and what was written outlasts the process.
//
// Each metric has a slot of two pages. Generations alternate between them, so that one page takes
// new observations while those of the other are being stored.
type Journal struct {
	Name   string
	folder Folder
	memory mmap.MMap
	unlock func()
}

// NewJournal makes a journal, and locks it for as long as this process lives. If the file cannot be
// made or mapped, the journal keeps nothing, and observations reach the disk only with each step.
func (f Folder) NewJournal(consent string, slots int) *Journal {
	j := &Journal{Name: journalPrefix + consent + "-" + rand.Text(), folder: f}
	if err := j.open(slots * 2 * pageSize); err != nil {
		j.Remove()
	}
	return j
}

func (j *Journal) open(size int) (err error) {
	// Other processes try the lock only of a file that is not empty, so this need not wait.
	j.unlock, err = j.folder.lock(context.Background(), j.Name, func() error { return os.ErrExist })
	if err != nil {
		return err
	}
	file, err := j.folder.create(j.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	// Writing reserves the space now. The first byte is left out, because on Windows the lock covers it.
	if _, err := file.WriteAt(make([]byte, size-1), 1); err != nil {
		return err
	}
	j.memory, err = mmap.Map(file, mmap.RDWR, 0)
	return err
}

// Page returns the page of a slot for a generation.
func (j *Journal) Page(slot int, generation uint64) Page {
	if j.memory == nil {
		return nil
	}
	return Page(j.memory[(2*slot+int(generation%2))*pageSize:][:pageSize])
}

// Close leaves the file for another process to recover. No page may be used afterwards.
func (j *Journal) Close() {
	if j.memory != nil {
		_ = j.memory.Unmap() // This fails only for memory that is not mapped.
	}
	if j.unlock != nil {
		j.unlock()
	}
	j.memory, j.unlock = nil, nil
}

// Remove closes the journal and deletes its file.
func (j *Journal) Remove() {
	j.Close()
	j.folder.RemoveJournal(j.Name)
}

// RemoveJournal deletes a journal's file. One that cannot be deleted is harmless, because the state records what was taken from it.
func (f Folder) RemoveJournal(name string) { _ = os.Remove(f.path(name)) }

// RemoveJournals deletes the journals of all processes.
func (f Folder) RemoveJournals() {
	for _, name := range f.journals() {
		f.RemoveJournal(name)
	}
}

func (f Folder) journals() (names []string) {
	entries, _ := os.ReadDir(string(f)) // A folder that cannot be listed has nothing to recover.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), journalPrefix) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Recover returns what processes observed under a consent but did not store before they ended, and
// marks it as taken in the state. Call it within [Folder.Update], and remove the finished journals afterwards.
func (f Folder) Recover(s *machine.State, consent string) (observations []machine.Observation, finished []string) {
	taken := map[string]uint64{}
	for _, name := range f.journals() {
		taken[name] = s.Journals[name]
		data, err := f.readAbandoned(name)
		if err != nil {
			continue
		}
		finished = append(finished, name)
		if !strings.HasPrefix(name, journalPrefix+consent+"-") {
			continue
		}
		var entries []pageEntry
		for page := range slices.Chunk(data, pageSize) {
			if entry, ok := Page(page).read(); ok && entry.generation > s.Journals[name] {
				entries, taken[name] = append(entries, entry), max(taken[name], entry.generation)
			}
		}
		slices.SortStableFunc(entries, func(a, b pageEntry) int { return cmp.Compare(a.generation, b.generation) })
		for _, entry := range entries {
			observations = append(observations, entry.Observation)
		}
	}
	s.Journals = taken
	return observations, finished
}

var errInUse = errors.New("the journal's process is running")

// readAbandoned reads a journal whose process has ended.
func (f Folder) readAbandoned(name string) ([]byte, error) {
	if info, err := os.Stat(f.path(name)); err != nil || info.Size() == 0 {
		return nil, errInUse
	}
	lock := flock.New(f.path(name), flock.SetFlag(os.O_RDWR))
	if free, err := lock.TryLock(); err != nil || !free {
		return nil, errInUse
	}
	if err := lock.Close(); err != nil {
		return nil, err
	}
	return f.read(name, MaxJournalSlots*2*pageSize)
}
