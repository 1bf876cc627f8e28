package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/hushgram/hushgram/producers/internal/machine"
)

// The outbox and the history are kept as a log of changes, one JSON line each, so that a write costs the same
// however long they are. No entry holds a true value. A line counts only once the state file includes it in its position.
const (
	logPrefix = "reports-"
	// The log is written afresh when it has this many more entries than twice those still in use.
	logSlack = 64
)

// logPosition says which log is in use, and how much of it. A new log takes the other of two
// file names, so the old one stays whole until the state file has moved on.
type logPosition struct {
	File    int    `json:"file"`
	Size    int64  `json:"size"`
	CRC     uint32 `json:"crc"`
	Entries int    `json:"entries"`
}

func (p logPosition) name() string { return logPrefix + strconv.Itoa(p.File) }

func (p logPosition) other() logPosition { return logPosition{File: 1 - p.File} }

type logLine struct {
	Outbox  listChange `json:"outbox,omitzero"`
	History listChange `json:"history,omitzero"`
}

// listChange removes entries from a list, and then appends others.
type listChange struct {
	Removed []uint64        `json:"removed,omitempty"`
	Added   []machine.Entry `json:"added,omitempty"`
}

func (c listChange) isEmpty() bool { return len(c.Removed)+len(c.Added) == 0 }

// changeTo returns the change that turns a list with the given ids into list.
func changeTo(list []machine.Entry, ids []uint64) (c listChange) {
	for _, id := range ids {
		if len(list) > 0 && list[0].ID == id {
			list = list[1:]
		} else {
			c.Removed = append(c.Removed, id)
		}
	}
	if len(list) > 0 {
		c.Added = list
	}
	return c
}

func (c listChange) apply(list []machine.Entry) []machine.Entry {
	for _, id := range c.Removed {
		// The oldest entry is the usual one to go, and needs no search or copy.
		if len(list) > 0 && list[0].ID == id {
			list = list[1:]
		} else {
			list = slices.DeleteFunc(list, func(e machine.Entry) bool { return e.ID == id })
		}
	}
	return append(list, c.Added...)
}

func idsOf(list []machine.Entry) []uint64 {
	ids := make([]uint64, len(list))
	for i := range list {
		ids[i] = list[i].ID
	}
	return ids
}

// readLog fills in a state's outbox and history.
func (f Folder) readLog(s *stored) error {
	if s.Log.Size == 0 {
		return nil
	}
	data, err := f.read(s.Log.name(), min(s.Log.Size, maxSize))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if int64(len(data)) != s.Log.Size || crc32.ChecksumIEEE(data) != s.Log.CRC {
		return ErrDamaged
	}
	for text := range bytes.Lines(data) {
		var line logLine
		if json.Unmarshal(text, &line) != nil {
			return ErrDamaged
		}
		s.Outbox, s.History = line.Outbox.apply(s.Outbox), line.History.apply(s.History)
	}
	return nil
}

// writeLog brings the log up to date with a state's lists, which had the given ids, and moves the state's position.
func (f Folder) writeLog(s *stored, outbox, history []uint64) error {
	line := logLine{changeTo(s.Outbox, outbox), changeTo(s.History, history)}
	inUse, at := len(s.Outbox)+len(s.History), s.Log
	switch emptied := len(outbox) > 0 && len(s.Outbox) == 0; {
	case line.Outbox.isEmpty() && line.History.isEmpty() && (at.Size > 0 || inUse == 0):
		return nil
	// Starting afresh when the outbox empties takes erased reports off the disk.
	case emptied, at.Size == 0, at.Entries > 2*inUse+logSlack, at.Size > maxSize/2:
		line, at = logLine{changeTo(s.Outbox, nil), changeTo(s.History, nil)}, at.other()
	}
	text, err := json.Marshal(line)
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if inUse == 0 {
		s.Log = at
		return nil
	}
	if err := f.writeAt(at.name(), text, at.Size); err != nil {
		return err
	}
	if at.Size == 0 { // The new file must be in the folder before a state names it.
		if err := f.Sync(); err != nil {
			return err
		}
	}
	at.Size, at.CRC = at.Size+int64(len(text)), crc32.Update(at.CRC, crc32.IEEETable, text)
	at.Entries += len(line.Outbox.Added) + len(line.History.Added)
	s.Log = at
	return nil
}

// removeOldLog deletes the log that a stored state no longer names.
func (f Folder) removeOldLog(current logPosition) {
	_ = os.Remove(f.path(current.other().name())) // There usually is none.
}
