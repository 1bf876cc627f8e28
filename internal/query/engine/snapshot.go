package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A file is a data file as it was when the data set was opened.
type file struct {
	path string
	// name stands for the file in messages. What a pattern matched is never
	// shown, since a path such as id=alice/part.csv holds a cell.
	name string
	info os.FileInfo
}

// wrap names the file in an error, which may be nil.
func (f file) wrap(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

// match returns the file of that name, or else the files that fit the pattern.
func match(pattern string) (files []file) {
	if info, err := os.Stat(pattern); err == nil {
		return []file{{pattern, pattern, info}}
	}
	paths, _ := filepath.Glob(pattern)            // A malformed pattern matches nothing.
	sorted := slices.Sorted(slices.Values(paths)) // Glob sorts folder by folder, and a ledger depends on that order.
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			i, _ := slices.BinarySearch(sorted, path)
			files = append(files, file{path, fmt.Sprintf("file %d of %s in sorted order", i+1, pattern), info})
		}
	}
	return files
}

// partition matches a folder such as country=DE, which DuckDB reads as a column.
var partition = regexp.MustCompile(`[^/\\]+=[^/\\]*`)

func partitionsOf(path string) []string { return partition.FindAllString(filepath.Dir(path), -1) }

// Snapshot identifies the view's definition and the content of the files behind
// it, wherever they are moved. A collision could only return an earlier private
// answer, so a fast hash is enough.
func (v *View) Snapshot(ctx context.Context) (string, error) {
	hashes := slices.Clone(v.relation.definitions)
	for _, f := range v.relation.files {
		hash, err := hashFile(ctx, f.path)
		if err != nil {
			return "", f.wrap(err)
		}
		hashes = append(append(hashes, partitionsOf(f.path)...), hash)
	}
	return digest(hashes...), v.Unchanged()
}

func hashFile(ctx context.Context, path string) (string, error) {
	content, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer content.Close()
	hash := xxhash.New()
	for err == nil && ctx.Err() == nil { // Hashing in parts lets a cancellation through.
		_, err = io.CopyN(hash, content, 1<<26)
	}
	if !errors.Is(err, io.EOF) {
		return "", cmp.Or(err, ctx.Err())
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Unchanged fails if a file behind the view was written to since [Open].
func (v *View) Unchanged() error {
	for _, f := range v.relation.files {
		if now, err := os.Stat(f.path); err != nil || now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime()) {
			return fmt.Errorf("%s changed while the data set was open; run the query again once the file is complete", f.name)
		}
	}
	return nil
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])
}
