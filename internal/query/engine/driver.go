//go:build cgo

package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

// connect starts an in-memory database that can neither fetch nor load an extension.
func connect() (driver.Connector, error) {
	return duckdb.NewConnector("?autoinstall_known_extensions=false&autoload_known_extensions=false&allow_community_extensions=false", nil)
}

func typeInfo(t spec.Type) duckdb.TypeInfo {
	info, _ := duckdb.NewTypeInfo(map[spec.Type]duckdb.Type{ // It fails only for nested types.
		spec.Text: duckdb.TYPE_VARCHAR, spec.Number: duckdb.TYPE_DOUBLE, spec.Boolean: duckdb.TYPE_BOOLEAN,
		spec.Date: duckdb.TYPE_DATE, spec.Timestamp: duckdb.TYPE_TIMESTAMP,
	}[t])
	return info
}

// register adds a function to the database under a new name, which it returns.
func (db *Database) register(ctx context.Context, add func(conn *sql.Conn, name string) error) (string, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return "", err
	}
	db.functions++
	name := "hushgram_read_" + strconv.Itoa(db.functions)
	return name, errors.Join(add(conn, name), conn.Close())
}

// registerParser adds a function that converts the text of a Parquet or DuckDB column.
func (db *Database) registerParser(ctx context.Context, notation table.Notation, to spec.Type) (string, error) {
	return db.register(ctx, func(conn *sql.Conn, name string) error {
		return duckdb.RegisterScalarUDF(conn, name, &parser{notation, to})
	})
}

type parser struct {
	notation table.Notation
	to       spec.Type
}

func (p *parser) Config() duckdb.ScalarFuncConfig {
	return duckdb.ScalarFuncConfig{InputTypeInfos: []duckdb.TypeInfo{typeInfo(spec.Text)}, ResultTypeInfo: typeInfo(p.to)}
}

func (p *parser) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{RowExecutor: func(values []driver.Value) (any, error) {
		text, _ := values[0].(string)
		value, err := parseCell(p.notation, text, p.to)
		return value, markShowable(err)
	}}
}

// registerTextFiles adds a table function that reads the files, with columns named c0, c1 and so on.
func (db *Database) registerTextFiles(ctx context.Context, t *textFiles) (string, error) {
	bind := func(map[string]any, ...any) (duckdb.ParallelChunkTableSource, error) {
		return &textSource{db: db, textFiles: t}, nil
	}
	return db.register(ctx, func(conn *sql.Conn, name string) error {
		return duckdb.RegisterTableUDF(conn, name, duckdb.ParallelChunkTableFunction{BindArguments: bind})
	})
}

// A textSource is one use of a table's function in a statement.
type textSource struct {
	*textFiles
	db   *Database
	scan *textScan
}

// outputs lists the table function's columns.
func (t *textFiles) outputs() (outputs []conversion) {
	for i := range t.names {
		outputs = append(outputs, conversion{i, spec.Text})
	}
	return append(outputs, t.conversions...)
}

func (s *textSource) ColumnInfos() (columns []duckdb.ColumnInfo) {
	for i, output := range s.outputs() {
		columns = append(columns, duckdb.ColumnInfo{Name: "c" + strconv.Itoa(i), T: typeInfo(output.to)})
	}
	return columns
}

// Cardinality guesses the number of rows, so that a join keeps the smaller table in memory.
func (s *textSource) Cardinality() *duckdb.CardinalityInfo {
	const bytesPerCell = 8
	var size int64
	for _, f := range s.files {
		size += f.info.Size()
	}
	return &duckdb.CardinalityInfo{Cardinality: uint(size) / uint(bytesPerCell*len(s.names))}
}

// heapFloor is never touched, so it takes no memory. Go would otherwise collect garbage
// after every 4 MiB of a file, which adds about a tenth to the time of a release.
var heapFloor = make([]byte, 48<<20)

func (s *textSource) Init() duckdb.ParallelTableSourceInfo {
	runtime.KeepAlive(heapFloor)
	s.scan = &textScan{textFiles: s.textFiles}
	s.db.scans.Store(s.scan, nil) // DuckDB does not say when it abandons a scan.
	return duckdb.ParallelTableSourceInfo{MaxThreads: runtime.GOMAXPROCS(0)}
}

func (s *textSource) NewLocalState() any { return new(batch) }

func (s *textSource) FillChunk(state any, chunk duckdb.DataChunk) error {
	b := state.(*batch)
	if err := s.scan.fill(b, duckdb.GetDataChunkCapacity()); err != nil {
		return markShowable(err)
	}
	for i, output := range s.outputs() {
		column, used := newVector(&chunk, i)
		if !used {
			continue
		}
		for row, line := range b.lines {
			if err := column.set(row, b.cells[row*len(s.names)+output.column], output.to, &b.notation); err != nil {
				return markShowable(fileError(b.file, fmt.Errorf("line %d: %w", line, err)))
			}
		}
	}
	return chunk.SetSize(len(b.lines))
}
