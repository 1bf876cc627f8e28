package table

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errNotUTF8 = errors.New("the text is not UTF-8; save the file as CSV in UTF-8")
	errLongRow = fmt.Errorf("a row is longer than %d MiB; look for a quote that is never closed", MaxRowBytes>>20)
)

// text reads a file as UTF-8 with every line ending as LF, and bounds the length of a row.
type text struct {
	source   io.Reader
	afterCR  bool
	rowBytes int
}

func newText(r io.Reader) *text {
	return &text{source: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
}

func (t *text) startRow() { t.rowBytes = 0 }

func (t *text) Read(p []byte) (int, error) {
	if t.rowBytes > MaxRowBytes {
		return 0, errLongRow
	}
	n, err := t.source.Read(p)
	t.rowBytes += n
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !t.afterCR {
			kept = append(kept, b)
		}
		t.afterCR = b == '\r'
	}
	return len(kept), err
}
