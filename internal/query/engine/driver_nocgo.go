//go:build !cgo

package engine

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

var errNoCgo = errors.New("this hushgram-query was built without cgo, which DuckDB needs; install a C++ compiler and build with CGO_ENABLED=1")

func connect() (driver.Connector, error) { return nil, errNoCgo }

func (*Database) registerParser(context.Context, table.Notation, spec.Type) (string, error) {
	return "", errNoCgo
}

func (*Database) registerTextFiles(context.Context, *textFiles) (string, error) { return "", errNoCgo }
