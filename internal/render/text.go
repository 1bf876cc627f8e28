package render

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

const otherLabel = "(other)"

// controlsTerminal reports whether a character could move the cursor, reorder a line or hide in it.
// Joiners and tags pass, because Persian, Indic scripts and emoji need them.
func controlsTerminal(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	needed := r == 0x200c || r == 0x200d || r >= 0xe0020 && r <= 0xe007f
	return !needed && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// EscapeTerminal writes control characters, direction overrides and invalid bytes as Go escapes,
// so that a terminal shows them rather than acting on them.
func EscapeTerminal(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, controlsTerminal) {
		return text
	}
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if controlsTerminal(r) || r == utf8.RuneError && size == 1 {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// EscapeSpreadsheet is [EscapeTerminal], with an apostrophe before what a spreadsheet would run as
// a formula. That includes text after a semicolon, where many locales start a new cell.
func EscapeSpreadsheet(text string) string {
	text = EscapeTerminal(text)
	if !strings.ContainsFunc(text, startsFormula) {
		return text
	}
	pieces := strings.Split(text, ";")
	for i, piece := range pieces {
		first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(piece, func(r rune) bool { return r == '"' || unicode.IsSpace(r) }))
		negativeNumber := first == '-' && strings.Trim(piece[1:], "0123456789.") == ""
		if startsFormula(first) && !negativeNumber {
			pieces[i] = "'" + piece
		}
	}
	return strings.Join(pieces, ";")
}

func startsFormula(r rune) bool {
	switch r {
	case '=', '+', '-', '@', '＝', '＋', '－', '＠':
		return true
	}
	return false
}

// valueLabel quotes a value that would otherwise be invisible or pass for the catch-all.
func valueLabel(value string) string {
	if value == "" || value == otherLabel || value != strings.TrimSpace(value) {
		value = `"` + value + `"`
	}
	return EscapeTerminal(value)
}

// widthOf counts the terminal cells that text takes. Most of a table is ASCII, which needs no tables of Unicode.
func widthOf(text string) int {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return uniseg.StringWidth(text)
		}
	}
	return len(text)
}

func padRight(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-widthOf(text)))
}

func padLeft(text string, width int) string {
	return strings.Repeat(" ", max(0, width-widthOf(text))) + text
}

// clip shortens text to a width in terminal cells, between whole characters.
func clip(text string, width int) string {
	if widthOf(text) <= width {
		return text
	}
	end, used := 0, 1
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		used += characters.Width()
		if used > width {
			break
		}
		_, end = characters.Positions()
	}
	return text[:end] + "…"
}

func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 1, 64) + "%" }

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Wrap breaks text into lines of at most width cells. The first starts with the label, and the
// others are indented as far.
func Wrap(label, text string, width int) string {
	done, line := "", label
	for word := range strings.FieldsSeq(text) {
		if line != label && widthOf(line+word) > width {
			done += strings.TrimRight(line, " ") + "\n"
			line = padRight("", len(label))
		}
		line += word + " "
	}
	return done + strings.TrimRight(line, " ") + "\n"
}
