package engine

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// plainText returns a path that DuckDB can read, and the start of its text.
// DuckDB refuses UTF-16, mixed line endings and lines of spaces, so a file with
// any of them is copied. [cleaned] makes a cell the same in the copy and the file.
func (e *Engine) plainText(ctx context.Context, path string) (readable string, start []byte, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	text := func() io.Reader {
		return transform.NewReader(io.NewSectionReader(file, 0, 1<<62), unicode.BOMOverride(transform.Nop))
	}
	start, err = io.ReadAll(io.LimitReader(text(), headerBytes))
	if err != nil {
		return "", nil, err
	}
	if irregular, err := copyLines(ctx, io.Discard, file); err != nil || !irregular {
		return path, start, err
	}
	copied, err := os.CreateTemp(e.db.scratch, "*.csv")
	if err != nil {
		return "", nil, err
	}
	_, err = copyLines(ctx, copied, text())
	return copied.Name(), start, errors.Join(err, copied.Close())
}

// copyLines ends each line with LF and empties those that hold only spaces. It
// says whether the text was of a kind that DuckDB refuses.
func copyLines(ctx context.Context, to io.Writer, from io.Reader) (irregular bool, err error) {
	const longestLine = 2 << 20 // DuckDB takes no longer one.
	in, out := bufio.NewReaderSize(from, longestLine), bufio.NewWriterSize(to, 1<<16)
	mark, _ := in.Peek(2) // An error comes again below.
	irregular = string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
	var sawLF, sawCRLF bool
	for ctx.Err() == nil {
		line, readErr := in.ReadSlice('\n')
		line, ended := bytes.CutSuffix(line, []byte("\n"))
		if ended {
			var crlf bool
			line, crlf = bytes.CutSuffix(line, []byte("\r"))
			sawLF, sawCRLF = sawLF || !crlf, sawCRLF || crlf
		}
		if len(line) > 0 && line[0] <= ' ' && len(bytes.TrimLeft(line, " \t")) == 0 {
			line, irregular = nil, true
		}
		_, _ = out.Write(line) // Flush reports a failure.
		switch {
		case ended:
			_ = out.WriteByte('\n')
		case errors.Is(readErr, io.EOF):
			return irregular || sawLF && sawCRLF, out.Flush()
		case !errors.Is(readErr, bufio.ErrBufferFull):
			return false, readErr
		}
	}
	return false, ctx.Err()
}
