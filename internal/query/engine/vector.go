//go:build cgo

package engine

import (
	"reflect"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/duckdb/duckdb-go/v2/mapping"

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

// A vector is one column of a chunk that is being filled. The driver's setters
// allocate for every cell, which doubles the cost of reading a CSV file. So text and
// numbers are written to the vector's array, as DuckDB's C API intends.
type vector struct {
	chunk  *duckdb.DataChunk
	column int
	handle mapping.Vector
	data   unsafe.Pointer
}

// shortText is duckdb_string_t in the form that holds its bytes itself.
type shortText struct {
	length uint32
	bytes  [12]byte
}

// newVector returns false if the statement does not use the column.
func newVector(chunk *duckdb.DataChunk, column int) (vector, bool) {
	v, err := chunk.GetVector(column)
	if err != nil {
		return vector{}, false
	}
	// The driver does not export the handle. Every test of a CSV file fails if its field is renamed.
	handle := mapping.Vector{Ptr: reflect.ValueOf(v).FieldByName("v").Elem().FieldByName("vec").FieldByName("Ptr").UnsafePointer()}
	return vector{chunk, column, handle, mapping.VectorGetData(handle)}, true
}

// set converts a cell and stores it. The row must be below the chunk's capacity, and the type be the column's.
func (v *vector) set(row int, cell string, to spec.Type, notation *table.Notation) error {
	switch to {
	case spec.Text:
		text, err := table.Clean(cell)
		switch {
		case err != nil:
			return err
		case text == "":
			return v.chunk.SetValue(v.column, row, nil)
		case len(text) > len(shortText{}.bytes):
			mapping.VectorAssignStringElement(v.handle, mapping.IdxT(row), text)
		default:
			short := &unsafe.Slice((*shortText)(v.data), row+1)[row]
			*short = shortText{length: uint32(len(text))}
			copy(short.bytes[:], text)
		}
		return nil
	case spec.Number:
		if x, ok, _ := notation.Number(cell); ok {
			unsafe.Slice((*float64)(v.data), row+1)[row] = x
			return nil
		}
	}
	value, err := parseCell(*notation, cell, to)
	if err != nil {
		return err
	}
	return v.chunk.SetValue(v.column, row, value)
}
