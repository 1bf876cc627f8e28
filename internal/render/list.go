package render

import (
	"io"
	"strings"
	"unicode"

	"github.com/hushgram/hushgram/internal/table"
	"github.com/hushgram/hushgram/streams/histogram"
)

// WriteList prints the values that a histogram detected, as a metric's values_file or
// candidates_file takes them. It leaves out, and counts, those that a line cannot hold as they are.
func WriteList(w io.Writer, h *histogram.Histogram) (leftOut int, err error) {
	var listed []string
	for _, value := range h.Values {
		switch text := value.Value; {
		case !value.Detected:
		case text == "" || text != strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) || strings.ContainsFunc(text, unicode.IsControl):
			leftOut++
		default:
			listed = append(listed, text)
		}
	}
	_, err = io.WriteString(w, table.FormatList(listed))
	return leftOut, err
}
