//go:build !cgo

package engine

import (
	"database/sql/driver"
	"errors"
)

func connect() (driver.Connector, error) {
	return nil, errors.New("this hushgram-query was built without cgo, which DuckDB needs; install a C++ compiler and build with CGO_ENABLED=1")
}
