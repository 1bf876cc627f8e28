package store

import (
	"encoding/binary"
	"math"
	"runtime/debug"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/producers/internal/machine"
)

// A page has a header and two cells for a value. The header's status byte says which cell is
// current, and changes only after that cell is written, so a process can die at any moment.
//
//	header: unused (1 byte), status (1), rule (1), generation (8), Unix seconds (8), metric (text)
//	cell:   kind (1), dimensions (1), number (8), text, and two texts for each dimension
//	text:   length (2), bytes
const (
	pageSize   = 4096
	headerSize = 128
	cellSize   = (pageSize - headerSize) / 2
	statusAt   = 1
)

const (
	unused byte = iota
	noValue
	firstCell
	secondCell
)

// Page is one metric's part of a journal, for one generation. A nil Page keeps nothing.
type Page []byte

var order = binary.LittleEndian

// Start empties the page, and records that the app ran at a time.
func (p Page) Start(generation uint64, metric string, rule machine.Rule, at time.Time) {
	if p == nil {
		return
	}
	defer ignoreFault(debug.SetPanicOnFault(true))
	p[statusAt] = unused
	header := order.AppendUint64(append(p[:statusAt+1], byte(rule)), generation)
	appendText(order.AppendUint64(header, uint64(at.Unix())), metric)
	p[statusAt] = noValue
}

// Clear erases the page.
func (p Page) Clear() {
	defer ignoreFault(debug.SetPanicOnFault(true))
	clear(p[min(len(p), statusAt):])
}

// Write replaces the page's value. One that is too long for a cell is left out.
func (p Page) Write(v *machine.Value) {
	size := 12 + len(v.Text)
	for i := range v.Used {
		size += 4 + len(v.Dimensions[i].Name) + len(v.Dimensions[i].Value)
	}
	if p == nil || size > cellSize {
		return
	}
	defer ignoreFault(debug.SetPanicOnFault(true))
	status := firstCell
	if p[statusAt] == firstCell {
		status = secondCell
	}
	cell := append(p.cell(status)[:0], byte(v.Kind), v.Used)
	cell = appendText(order.AppendUint64(cell, math.Float64bits(v.Number)), v.Text)
	for i := range v.Used {
		cell = appendText(appendText(cell, v.Dimensions[i].Name), v.Dimensions[i].Value)
	}
	p[statusAt] = status
}

// ignoreFault keeps the app alive if mapped memory fails, as it does when the file is truncated or its disk is removed.
func ignoreFault(previous bool) {
	debug.SetPanicOnFault(previous)
	_ = recover()
}

func (p Page) cell(status byte) []byte {
	return p[headerSize+int(status-firstCell)*cellSize:][:cellSize]
}

func appendText(to []byte, text string) []byte {
	return append(order.AppendUint16(to, uint16(len(text))), text...)
}

// cutText takes a text off the front of data. It returns a nil rest if there is no whole text.
func cutText(data []byte) (text string, rest []byte) {
	if len(data) < 2 || len(data)-2 < int(order.Uint16(data)) {
		return "", nil
	}
	end := 2 + int(order.Uint16(data))
	return string(data[2:end]), data[end:]
}

type pageEntry struct {
	machine.Observation
	generation uint64
}

// read returns false for a page that is unused or malformed.
func (p Page) read() (e pageEntry, ok bool) {
	if len(p) != pageSize || p[statusAt] == unused || p[statusAt] > secondCell {
		return e, false
	}
	header := p[statusAt+1 : headerSize]
	e.Rule, e.generation, e.Ran = machine.Rule(header[0]), order.Uint64(header[1:]), true
	e.At = time.Unix(int64(min(order.Uint64(header[9:]), machine.LastSecond)), 0).UTC()
	e.Metric, _ = cutText(header[17:])
	if e.Rule > machine.Max || config.CheckName(e.Metric) != nil {
		return e, false
	}
	if p[statusAt] == noValue {
		return e, true
	}
	cell := p.cell(p[statusAt])
	v := &e.Value
	v.Kind, v.Used, v.Number = machine.Kind(cell[0]), cell[1], math.Float64frombits(order.Uint64(cell[2:]))
	if v.Kind > machine.Written || int(v.Used) > len(v.Dimensions) {
		return e, false
	}
	v.Text, cell = cutText(cell[10:])
	for i := range v.Used {
		v.Dimensions[i].Name, cell = cutText(cell)
		v.Dimensions[i].Value, cell = cutText(cell)
	}
	return e, cell != nil
}
