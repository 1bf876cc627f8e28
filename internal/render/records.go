package render

import (
	"fmt"
	"io"
	"iter"
	"reflect"
	"slices"
	"strings"
)

// Records prints structs as lines of JSON, or as rows whose columns have the names of the JSON fields.
func Records[T any](w io.Writer, format Format, records ...T) error {
	if format == JSON {
		for _, record := range records {
			if err := WriteJSON(w, record); err != nil {
				return err
			}
		}
		return nil
	}
	rows := rowsOf(records)
	if format != CSV {
		for i, name := range rows[0] {
			rows[0][i] = strings.ToUpper(name)
		}
	}
	return Rows(w, format, rows)
}

// rowsOf gives a header, then a row for each record. If T is an interface, the records point to
// structs of several kinds, and each leaves the columns of the others empty.
func rowsOf[T any](records []T) [][]string {
	var header []string
	addColumns := func(record reflect.Type) {
		for name := range columnsOf(record) {
			if !slices.Contains(header, name) {
				header = append(header, name)
			}
		}
	}
	if kind := reflect.TypeFor[T](); kind.Kind() == reflect.Struct {
		addColumns(kind)
	}
	values := make([]reflect.Value, len(records))
	for i, record := range records {
		values[i] = reflect.Indirect(reflect.ValueOf(record))
		addColumns(values[i].Type())
	}
	rows := [][]string{header}
	for _, value := range values {
		row := make([]string, len(header))
		for name, index := range columnsOf(value.Type()) {
			row[slices.Index(header, name)] = fmt.Sprint(value.FieldByIndex(index))
		}
		rows = append(rows, row)
	}
	return rows
}

// columnsOf gives the JSON name and the index of each of a struct's fields.
func columnsOf(record reflect.Type) iter.Seq2[string, []int] {
	return func(yield func(string, []int) bool) {
		for _, field := range reflect.VisibleFields(record) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !field.Anonymous && !yield(name, field.Index) {
				return
			}
		}
	}
}
