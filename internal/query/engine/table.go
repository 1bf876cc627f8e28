package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/spec"
	"github.com/hushgram/hushgram/internal/table"
)

const walSuffix = ".wal"

var wildcard = regexp.MustCompile(`[*?\[]`)

// escapePattern keeps DuckDB from reading a file's name as a pattern.
func escapePattern(path string) string { return wildcard.ReplaceAllString(path, "[$0]") }

// A scan is SQL that reads a table's files.
type scan struct {
	from  string
	cells []cell
}

// A cell is one column of a scan.
type cell struct {
	Column
	// raw is SQL for the column as it is stored, and converted for it in its declared type, if it has one.
	raw, converted string
}

func (e *Engine) defineTable(ctx context.Context, name string) (*relation, error) {
	settings, at := e.dataset.Tables[name], e.dataset.At("tables", name)
	r := &relation{files: e.files[name]}
	source, err := e.scan(ctx, name, r)
	if err != nil {
		return nil, err
	}
	selected := mapped(source.cells, func(c cell) string { return cmp.Or(c.converted, c.raw) + " AS " + identifier(c.Name) })
	definition := []string{settings.Decimal, settings.DateFormat, settings.Table}
	for _, declared := range slices.Sorted(maps.Keys(settings.Types)) {
		i := slices.IndexFunc(source.cells, func(c cell) bool { return strings.EqualFold(c.Name, declared) })
		definition = append(definition, source.cells[i].Name, string(settings.Types[declared]))
	}
	// A ledger identifies a table by its definition, so later settings count only when they are set.
	if settings.Encoding != "" || settings.Columns != nil || settings.RowPerDevice {
		definition = append(definition, fmt.Sprintf("%q %q %t %t", settings.Encoding, settings.Columns, settings.NoHeader(), settings.RowPerDevice))
	}
	if settings.RowPerDevice {
		// A row needs the same id in every scan, or a view that reads the table twice would count
		// it as two devices. The random key hides its number, which depends on the other rows.
		id := "md5(" + Literal(rand.Text()) + " || row_number() OVER ())::UUID"
		selected = slices.Insert(selected, 0, id+" AS "+identifier(settings.Device))
	}
	r.definitions, r.scans = []string{identifier(name) + literals(definition)}, []scan{source}
	r.selection = "SELECT " + commas(selected) + " FROM " + source.from
	if _, err := e.db.ExecContext(ctx, "CREATE VIEW "+identifier(name)+" AS "+r.selection); err != nil {
		return nil, at.Wrap(r.explain(err))
	}
	r.columns, err = e.describe(ctx, identifier(name), r)
	return r, at.Wrap(r.explain(err))
}

// scan opens a table's files by the extension of the first.
func (e *Engine) scan(ctx context.Context, name string, r *relation) (scan, error) {
	at := e.dataset.At("tables", name, "file")
	if len(r.files) == 0 {
		return scan{}, at.Errorf("there is no file %s; paths start at the folder of the data set file", e.dataset.Tables[name].File)
	}
	switch table.Extension(r.files[0].path) {
	case ".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".xlsx":
		return e.scanText(ctx, name, r)
	case ".parquet", ".parq", ".pq":
		paths := mapped(r.files, func(f file) string { return escapePattern(f.path) })
		// Writers leave NaN out of a file's statistics, so a filter would keep it only beside another match.
		// A folder such as build=7 gives text, or one device's folder could change the column's type for all.
		const options = "union_by_name = true, can_have_nan = true, hive_types_autocast = false"
		return e.scanStored(ctx, name, r, "read_parquet(["+literals(paths)+"], "+options+")", false)
	case ".duckdb", ".ddb", ".db":
		from, err := e.attach(ctx, name, r)
		if err != nil {
			return scan{}, at.Wrap(err)
		}
		return e.scanStored(ctx, name, r, from, true)
	}
	return scan{}, at.Errorf("cannot tell the format of %s; name a .csv, .tsv, .jsonl, .xlsx, .parquet or .duckdb file, or a pattern such as logs/*.csv.gz", r.files[0].path)
}

// declaredTypes returns the type that the data set file gives each column, or "".
func (e *Engine) declaredTypes(name string, columns Columns) ([]spec.Type, error) {
	settings, types := e.dataset.Tables[name], make([]spec.Type, len(columns))
	for _, declared := range slices.Sorted(maps.Keys(settings.Types)) {
		c, err := columns.find(declared)
		if err != nil {
			return nil, e.dataset.At("tables", name, "types", declared).Wrap(err)
		}
		types[slices.Index(columns, c)] = settings.Types[declared]
	}
	if _, err := columns.find(settings.Device); err == nil && settings.RowPerDevice {
		return nil, e.dataset.At("tables", name, "row_per_device").Errorf("the table has a column %s; remove row_per_device, or set device to a new name", settings.Device)
	}
	return types, nil
}

func (e *Engine) scanText(ctx context.Context, name string, r *relation) (source scan, err error) {
	files, confirmed, err := e.openTextFiles(ctx, e.dataset.Tables[name], r.files)
	if err != nil {
		return source, e.dataset.At("tables", name, "file").Wrap(err)
	}
	r.doubtful, r.sparse = !confirmed, !confirmed && table.IsJSON(r.files[0].path)
	columns := e.withhold(ctx, mapped(files.names, func(name string) Column { return Column{Name: name} }), r)
	types, err := e.declaredTypes(name, columns)
	if err != nil {
		return source, err
	}
	for i, c := range columns {
		source.cells = append(source.cells, cell{Column: c, raw: "c" + strconv.Itoa(i)})
		if types[i] != "" && types[i] != spec.Text {
			source.cells[i].converted = "c" + strconv.Itoa(len(columns)+len(files.conversions))
			files.conversions = append(files.conversions, conversion{i, types[i]})
		}
	}
	function, err := e.db.registerTextFiles(ctx, files)
	source.from = function + "()"
	return source, err
}

// scanStored reads Parquet or a DuckDB table. collated is set when its text may be compared otherwise than byte by byte.
func (e *Engine) scanStored(ctx context.Context, name string, r *relation, from string, collated bool) (scan, error) {
	settings, at, source := e.dataset.Tables[name], e.dataset.At("tables", name, "file"), scan{from: from}
	if settings.Encoding != "" || settings.Columns != nil {
		return source, at.Errorf("encoding, header and columns do not apply to Parquet or DuckDB files; remove them")
	}
	r.untrimmed = true
	columns, err := e.describe(ctx, from, r)
	if err != nil { // DuckDB's message may quote a part of the file.
		return source, at.Errorf("DuckDB stopped with %q; check that each file is whole, and of the format that its name says", errorClass.FindString(err.Error()))
	}
	var keepsCollation []string
	if collated {
		keepsCollation, err = e.db.nestedCollations(ctx, from, columns)
		if err != nil {
			return source, at.Wrap(redact(ctx, err))
		}
	}
	types, err := e.declaredTypes(name, columns)
	for i := 0; i < len(types) && err == nil; i++ {
		c := cell{Column: columns[i], raw: storedValue(columns[i], collated)}
		if types[i] == "" && (!isUsable(c.stored) || slices.Contains(keepsCollation, c.Name)) {
			r.omitted = append(r.omitted, c.Name)
			continue
		}
		switch {
		case types[i] == spec.Text && unstableText.MatchString(withoutQuotes(c.stored)):
			err = e.dataset.At("tables", name, "types").Errorf("the text of %s could depend on other devices' rows; "+
				"remove it from types and read its parts in a view, or store it as text in the file", c.Name)
		case types[i] == spec.Text && c.Type == spec.Number: // Text would show the sign of a NaN, which may be another row's.
			c.converted = cast("hushgram_unsigned("+c.raw+")", spec.Text)
		case types[i] != "" && types[i] != spec.Text && c.Type == spec.Text:
			var parse string
			parse, err = e.db.registerParser(ctx, settings.Notation, types[i])
			c.converted = parse + "(" + cast(c.raw, spec.Text) + ")"
		case types[i] != "":
			c.converted = cast(c.raw, types[i])
		}
		source.cells = append(source.cells, c)
	}
	return source, err
}

// attach opens a DuckDB file, and returns the full name of the table in it.
func (e *Engine) attach(ctx context.Context, name string, r *relation) (string, error) {
	if len(r.files) > 1 {
		return "", errors.New("the pattern matches several DuckDB files; give each a table of its own")
	}
	path := r.files[0].path
	r.files = slices.Concat(r.files, match(path+walSuffix))
	if e.attached[path] == "" {
		alias := identifier("file " + strconv.Itoa(len(e.attached)))
		if _, err := e.db.ExecContext(ctx, "ATTACH "+Literal(path)+" AS "+alias+" (READ_ONLY, TYPE duckdb)"); err != nil {
			return "", errors.New(brief(err))
		}
		e.attached[path] = alias
	}
	parts := strings.SplitN(cmp.Or(e.dataset.Tables[name].Table, name), ".", 2)
	// A view in the file would be SQL that nothing has proved to keep devices apart.
	const count = "SELECT count(*) FROM %s WHERE '\"' || database_name || '\"' = $1 AND lower(%s) = lower($2)"
	var tables, views int
	query := "SELECT (" + fmt.Sprintf(count, "duckdb_tables()", "table_name") + "), (" + fmt.Sprintf(count, "duckdb_views()", "view_name") + ")"
	if err := e.db.QueryRowContext(ctx, query, e.attached[path], parts[len(parts)-1]).Scan(&tables, &views); err != nil {
		return "", redact(ctx, err)
	}
	if tables == 0 || views > 0 {
		return "", fmt.Errorf("%s has no table %q, or has a view of that name; set table to one of its tables, and write any view under views", path, parts[len(parts)-1])
	}
	return e.attached[path] + "." + strings.Join(mapped(parts, identifier), "."), nil
}
