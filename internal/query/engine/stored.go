package engine

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/isolation"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// DuckDB would read the Parquet files of a table in a type that fits them all, so one device's file
// could change how all other values compare and print. Here each file is read in its own types.
// A column then has the type that the data set file declares, or else the one that all files agree on.

// A part is a DuckDB table, or those Parquet files of a table that have the same columns.
type part struct {
	from    string
	columns Columns
	// collated is set when text may be compared otherwise than byte by byte.
	collated bool
	// keepsCollation names the columns with a collation inside a list, a struct or a map.
	keepsCollation []string
	// parquet is set for Parquet files. Their times are read in microseconds, since writers differ in their units.
	parquet bool
	// widened is set for the files of a pattern. Their integers are read in 64 bits, so that
	// files may differ in width, and the widest does not decide where the others overflow.
	widened bool
}

// readParquet is SQL that reads files with the same columns and the same keys in their folders.
func readParquet(paths ...string) string {
	// Writers leave NaN out of a file's statistics, so a filter would keep it only beside another match.
	// A folder such as build=7 gives text, or one device's folder could change the column's type for all.
	const options = "union_by_name = true, can_have_nan = true, hive_partitioning = true, hive_types_autocast = false"
	return "read_parquet([" + literals(mapped(paths, escapePattern)) + "], " + options + ")"
}

// unreadable replaces DuckDB's message, which may quote a part of the file.
func unreadable(err error) error {
	return fmt.Errorf("DuckDB stopped with %q; check that each file is whole, and of the format that its name says", errorClass.FindString(err.Error()))
}

func (e *Engine) parquetParts(ctx context.Context, name string, r *relation) (parts []part, err error) {
	isPattern := r.files[0].path != e.dataset.Tables[name].File
	files, err := e.db.withoutEmpty(ctx, r.files)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	describe := e.db.describe
	if isPattern {
		describe = e.db.describeUntyped
	}
	var paths [][]string
	places := map[string]int{}
	for _, f := range files {
		path := f.path
		columns, err := describe(ctx, readParquet(path))
		if err != nil {
			return nil, cmp.Or(ctx.Err(), f.wrap(unreadable(err)))
		}
		p := part{columns: columns, parquet: true, widened: isPattern}
		layout := fmt.Sprintf("%#v", p)
		for _, folder := range partitionsOf(path) {
			key, _, _ := strings.Cut(folder, "=")
			layout += "/" + key
		}
		if _, seen := places[layout]; !seen {
			places[layout], paths = len(parts), append(paths, nil)
			parts = append(parts, p)
		}
		paths[places[layout]] = append(paths[places[layout]], path)
	}
	for i := range parts {
		parts[i].from = readParquet(paths[i]...)
	}
	return parts, nil
}

// withoutEmpty leaves out the Parquet files with no rows, whose types a writer may have made up. If all are empty, it keeps them.
func (db *Database) withoutEmpty(ctx context.Context, files []file) ([]file, error) {
	hasRows := map[string]bool{}
	paths := mapped(files, func(f file) string { return escapePattern(f.path) })
	err := db.each(ctx, "SELECT file_name FROM parquet_file_metadata(["+literals(paths)+"]) WHERE num_rows > 0", func(rows *sql.Rows) error {
		var path string
		err := rows.Scan(&path)
		hasRows[path] = true
		return err
	})
	if err != nil {
		for _, f := range files { // Only a file that is read alone can be named.
			if _, err := db.describe(ctx, readParquet(f.path)); err != nil {
				return nil, f.wrap(unreadable(err))
			}
		}
		return nil, unreadable(err)
	}
	kept := slices.DeleteFunc(slices.Clone(files), func(f file) bool { return len(hasRows) > 0 && !hasRows[f.path] })
	slices.SortFunc(kept, func(a, b file) int { return cmp.Compare(a.path, b.path) })
	return kept, nil
}

func (e *Engine) databaseParts(ctx context.Context, name string, r *relation) ([]part, error) {
	from, err := e.attach(ctx, name, r)
	if err != nil {
		return nil, err
	}
	columns, err := e.db.describe(ctx, from)
	if err != nil {
		return nil, unreadable(err)
	}
	keepsCollation, err := e.db.nestedCollations(ctx, from, columns)
	return []part{{from: from, columns: columns, collated: true, keepsCollation: keepsCollation}}, redact(ctx, err)
}

// storedColumns lists the columns to read: those that the table lists, or else those of any part.
func (e *Engine) storedColumns(name string, parts []part, r *relation) (all Columns, err error) {
	for _, p := range parts {
		for _, c := range p.columns {
			switch earlier, found := all.named(c.Name); {
			case !found || len(parts) == 1:
				all = append(all, c)
			case !isolation.SameName(earlier.Name, c.Name): // A query would take them for one column, and a view for two.
				return nil, e.dataset.At("tables", name, "file").Errorf("the files have both %s and %s; spell the name one way", earlier.Name, c.Name)
			}
		}
	}
	listed := e.dataset.Tables[name].Columns
	if listed == nil {
		r.noteDrift(all.names(), mapped(parts, func(p part) []string { return p.columns.names() }))
		return all, nil
	}
	columns := make(Columns, len(listed))
	for i, written := range listed {
		columns[i], err = all.find(written)
		if err != nil {
			return nil, e.dataset.At("tables", name, "columns").Wrap(err)
		}
		columns[i].Name = written
	}
	return columns, nil
}

// scanStored reads Parquet files or a DuckDB table.
func (e *Engine) scanStored(ctx context.Context, name string, r *relation, open func(context.Context, string, *relation) ([]part, error)) (scan, error) {
	settings, at := e.dataset.Tables[name], e.dataset.At("tables", name, "file")
	if settings.Encoding != "" || settings.NoHeader() {
		return scan{}, at.Errorf("encoding and header do not apply to Parquet or DuckDB files; remove them")
	}
	r.untrimmed = true
	parts, err := open(ctx, name, r)
	if err != nil {
		return scan{}, at.Wrap(err)
	}
	columns, err := e.storedColumns(name, parts, r)
	if err != nil {
		return scan{}, err
	}
	types, err := e.declaredTypes(name, columns)
	if err != nil {
		return scan{}, err
	}
	scans := mapped(parts, func(p part) scan { return scan{from: p.from} })
	for i, c := range columns {
		stored := storedTypes(parts, c.Name, types[i])
		common, agree := commonType(stored)
		switch {
		case types[i] == spec.Text && len(stored) > 1 && slices.ContainsFunc(stored, func(t string) bool { return typeOf(t) == spec.Number }):
			return scan{}, e.dataset.At("tables", name, "types").Errorf("the files store %s in types that print one number differently, as 1 and 1.0; set it to number", c.Name)
		case types[i] != "":
		case !agree || len(stored) > 1 && !isUsable(common):
			r.mixed = append(r.mixed, c.Name)
			continue
		case !isUsable(common) || slices.Contains(parts[0].keepsCollation, c.Name):
			r.omitted = append(r.omitted, c.Name)
			continue
		case holdsType(common, noType):
			r.untyped = append(r.untyped, Column{Name: c.Name, stored: common})
		}
		hasNoValue := !slices.ContainsFunc(parts, func(p part) bool { return p.hasType(c.Name) })
		for j, p := range parts {
			var read cell
			switch {
			case types[i] == "":
				read = p.cellAs(c.Name, fillUntyped(common, "VARCHAR"))
			case hasNoValue: // Nothing is converted, so the lack of a value is no sign of a wrong type.
				read = p.cellAs(c.Name, sqlTypes[types[i]])
			default:
				read, err = e.convertedCell(ctx, name, p, c.Name, types[i])
			}
			if err != nil {
				return scan{}, err
			}
			scans[j].cells = append(scans[j].cells, read)
		}
	}
	if i := indexOf(r.mixed, settings.Device); i >= 0 || len(r.mixed) > 0 && len(scans[0].cells) == 0 {
		return scan{}, e.dataset.At("tables", name, "types").Wrap(mixedTypes(name, r.mixed[max(i, 0)]))
	}
	return union(scans), nil
}

// storedTypes lists the different types in which a column is read. If it has a declared type, only the numeric ones count.
func storedTypes(parts []part, name string, declared spec.Type) (types []string) {
	for _, p := range parts {
		c, found := p.columns.named(name)
		if found && (declared == "" || c.Type.Numeric()) && !slices.Contains(types, p.readType(c)) {
			types = append(types, p.readType(c))
		}
	}
	return types
}

// mixedTypes names no file, since a folder such as device_id=7 is a cell.
func mixedTypes(table, column string) error {
	return fmt.Errorf("the files of %s store %s in different types; set its type under types, such as number, timestamp or text, "+
		"or list the other columns under columns", table, column)
}

// hasType says whether the part has a column, and a type for it.
func (p part) hasType(name string) bool {
	c, found := p.columns.named(name)
	return found && c.stored != noType
}

// cellAs reads a column in a type that differs from the part's own only where that has none. It is NULL where the part lacks the column.
func (p part) cellAs(name, stored string) cell {
	column, _ := p.columns.named(name)
	c := cell{Column: column, raw: "NULL::" + stored}
	c.Name = name
	if p.hasType(name) {
		c.raw = p.storedValue(column, stored)
	}
	return c
}

// convertedCell reads a column in its declared type. It is NULL where the part lacks the column.
func (e *Engine) convertedCell(ctx context.Context, table string, p part, name string, declared spec.Type) (cell, error) {
	column, _ := p.columns.named(name)
	c := cell{Column: column, raw: "NULL"}
	c.Name = name
	if p.hasType(name) {
		c.raw = p.storedValue(column, fillUntyped(p.readType(column), "VARCHAR"))
	}
	switch {
	case declared == spec.Text && hasUnstableText(c.stored):
		return c, e.dataset.At("tables", table, "types").Errorf("the text of %s could depend on other devices' rows; "+
			"remove it from types and read its parts in a view, or store it as text in the file", name)
	case declared == spec.Text && c.Type == spec.Number: // Text would show the sign of a NaN, which may be another row's.
		c.converted = cast("hushgram_unsigned("+c.raw+")", spec.Text)
	case declared != spec.Text && c.Type == spec.Text:
		parse, err := e.db.registerParser(ctx, e.dataset.Tables[table].Notation, declared)
		c.converted = parse + "(" + cast(c.raw, spec.Text) + ")"
		return c, err
	default:
		c.converted = cast(c.raw, declared)
	}
	return c, nil
}

// union reads several scans of the same columns as one. Only converted columns may differ in their
// stored types, so what those store is passed on as text.
func union(scans []scan) (all scan) {
	if len(scans) == 1 {
		return scans[0]
	}
	selected := make([][]string, len(scans))
	for i, c := range scans[0].cells {
		c.raw = "raw" + strconv.Itoa(i)
		if c.converted != "" {
			c.converted = "converted" + strconv.Itoa(i)
		}
		for j, s := range scans {
			if own := s.cells[i]; c.converted == "" {
				selected[j] = append(selected[j], own.raw)
			} else {
				selected[j] = append(selected[j], cast(own.raw, spec.Text), own.converted)
			}
			if s.cells[i].Type == spec.Text {
				c.Type = spec.Text
			}
		}
		all.cells = append(all.cells, c)
	}
	var selects, names []string
	for j, s := range scans {
		selects = append(selects, "SELECT "+commas(selected[j])+" FROM "+s.from)
	}
	for _, c := range all.cells {
		names = append(names, slices.Compact([]string{c.raw, cmp.Or(c.converted, c.raw)})...)
	}
	all.from = "(" + strings.Join(selects, " UNION ALL ") + ") parts(" + commas(names) + ")"
	return all
}
