//go:build cgo

package engine

import (
	"database/sql/driver"

	"github.com/duckdb/duckdb-go/v2"
)

// connect starts an in-memory database that can neither fetch nor load an extension.
func connect() (driver.Connector, error) {
	return duckdb.NewConnector("?autoinstall_known_extensions=false&autoload_known_extensions=false&allow_community_extensions=false", nil)
}
