// Package textfile reads users' text files, up to a limit on their size.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxKeyBytes bounds a file that holds a token, a key or certificates.
const maxKeyBytes = 1 << 20

// A TooLargeError says that a file is larger than the limit given to [ReadFile].
type TooLargeError struct {
	path  string
	limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s is larger than %d MiB", e.path, e.limit>>20)
}

// ReadFile is [os.ReadFile], but stops and refuses once a file passes limit, a whole number of MiB.
func ReadFile(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err == nil && len(data) > limit {
		return nil, &TooLargeError{path, limit}
	}
	return data, err
}

// ReadKeyText returns a token, key or PEM file of up to 1 MiB without the white space around it.
// The file is UTF-8, or UTF-16 with a byte-order mark.
func ReadKeyText(path string) (string, error) {
	data, err := ReadFile(path, maxKeyBytes)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return strings.TrimSpace(text), nil
}
