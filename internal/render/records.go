package render

import (
	"fmt"
	"io"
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
	rowOf := func(record reflect.Value) []string {
		row := make([]string, len(header))
		for _, field := range reflect.VisibleFields(record.Type()) {
			if field.Anonymous || !field.IsExported() {
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !slices.Contains(header, name) {
				header, row = append(header, name), append(row, "")
			}
			row[slices.Index(header, name)] = fmt.Sprint(record.FieldByIndex(field.Index))
		}
		return row
	}
	if kind := reflect.TypeFor[T](); kind.Kind() == reflect.Struct {
		rowOf(reflect.Zero(kind)) // An empty list still has a header.
	}
	var rows [][]string
	for _, record := range records {
		rows = append(rows, rowOf(reflect.Indirect(reflect.ValueOf(record))))
	}
	for i, row := range rows {
		rows[i] = append(row, make([]string, len(header)-len(row))...)
	}
	return slices.Insert(rows, 0, header)
}
