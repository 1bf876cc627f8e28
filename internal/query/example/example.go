// Package example writes data sets with queries to try: [Synthetic] for twelve
// on generated tables, and [Hardware] for five on real ones.
package example

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/engine"
)

// MaxDevices bounds the generated fleet, which takes about 230 MB a million.
const MaxDevices = 100_000_000

//go:embed synthetic hardware
var files embed.FS

//go:embed generate.sql
var generate string

// Files are the paths of a written example.
type Files struct {
	Dataset string
	Queries []string
}

// Synthetic writes a generated fleet's tables and their queries to a new folder.
// memory is DuckDB's limit, or empty for the default.
func Synthetic(ctx context.Context, folder string, devices int, memory string) (Files, error) {
	if devices < 1 || devices > MaxDevices {
		return Files{}, fmt.Errorf("devices is %d; it must be from 1 to %d", devices, MaxDevices)
	}
	return write(folder, "synthetic", func(data string) error {
		db, err := engine.Start(ctx, cmp.Or(memory, engine.DefaultMemory))
		if err != nil {
			return err
		}
		prefix := strings.TrimSuffix(engine.Literal(data+string(filepath.Separator)), "'")
		_, err = db.ExecContext(ctx, strings.NewReplacer("$devices", strconv.Itoa(devices), "'$folder/", prefix).Replace(generate))
		return errors.Join(err, db.Close())
	})
}

// Hardware writes queries on the bsd-hardware.info tables to a new folder, with
// a copy of the probes.csv, components.csv and drives.csv that source holds.
func Hardware(folder, source string) (Files, error) {
	return write(folder, "hardware", func(data string) error {
		for _, name := range []string{"probes.csv", "components.csv", "drives.csv"} {
			content, err := os.ReadFile(filepath.Join(source, name))
			if err != nil {
				return fmt.Errorf("%w; name the folder that holds probes.csv, components.csv and drives.csv", err)
			}
			if err := os.WriteFile(filepath.Join(data, name), content, 0o600); err != nil {
				return err
			}
		}
		return nil
	})
}

// write builds the example in a temporary folder, so that a failure leaves nothing half done.
func write(folder, name string, fill func(data string) error) (Files, error) {
	written := Files{Dataset: filepath.Join(folder, "dataset.yaml")}
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		return Files{}, fmt.Errorf("%s is not empty; name a new folder, or go on with the example there by hushgram-query release --dataset %s %s",
			folder, written.Dataset, filepath.Join(folder, "queries"))
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return Files{}, err
	}
	temporary, err := os.MkdirTemp(folder, "partial-")
	if err != nil {
		return Files{}, err
	}
	defer os.RemoveAll(temporary)
	if err := fill(temporary); err != nil {
		return Files{}, err
	}
	if err := os.Rename(temporary, filepath.Join(folder, "data")); err != nil {
		return Files{}, err
	}
	content, _ := fs.Sub(files, name) // The name is one of our own folders.
	queries, err := fs.Glob(content, "queries/*.yaml")
	for _, path := range queries {
		written.Queries = append(written.Queries, filepath.Join(folder, path))
	}
	return written, errors.Join(err, os.CopyFS(folder, content))
}
