package main

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams/histogram"
)

// prose groups the digits of numbers in sentences.
var prose = message.NewPrinter(language.English)

// say writes a message to standard error, which keeps it apart from results.
func say(format string, args ...any) { fmt.Fprintln(os.Stderr, prose.Sprintf(format, args...)) }

func isTerminal(file *os.File) bool {
	return term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func newLog(level zerolog.Level) zerolog.Logger {
	log := zerolog.New(os.Stderr)
	if isTerminal(os.Stderr) {
		log = log.Output(zerolog.ConsoleWriter{Out: os.Stderr, TimeFormat: time.TimeOnly})
	}
	return log.Level(level).With().Timestamp().Logger()
}

func drawsBars(format render.Format) bool { return format == "" && isTerminal(os.Stdout) }

// liveOutput returns a way to show histograms as they arrive: bars that move in a terminal, unless a
// format is asked for, and otherwise one histogram after another.
func liveOutput(format render.Format) func(*histogram.Histogram) error {
	if !drawsBars(format) {
		out := render.NewWriter(os.Stdout, format)
		return func(h *histogram.Histogram) error { return out.Write(h) }
	}
	var drawn int
	return func(h *histogram.Histogram) error {
		width, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil || width == 0 {
			width, height = 80, 24
		}
		var frame bytes.Buffer
		if drawn > 0 {
			fmt.Fprintf(&frame, "\x1b[%dF\x1b[J", drawn)
		}
		const otherLines = 5
		if err := render.Bars(&frame, h, min(width-1, 100), max(height-otherLines, 1)); err != nil {
			return err
		}
		drawn = bytes.Count(frame.Bytes(), []byte("\n"))
		_, err = frame.WriteTo(os.Stdout)
		return err
	}
}
