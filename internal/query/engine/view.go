package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/hushgram/hushgram/internal/query/isolation"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// defineView creates a view, which binds its names and reads no row. Nothing may
// read it until [Engine.prove] has accepted it.
func (e *Engine) defineView(ctx context.Context, name string) (*relation, error) {
	text, at := e.dataset.Views[name].SQL, e.dataset.At("views", name, "sql")
	statement, err := e.parse(ctx, text)
	if err != nil {
		return nil, at.Wrap(err)
	}
	// Binding a file by its name would make DuckDB read, and perhaps quote, its rows.
	if err := statement.CheckSources(); err != nil {
		return nil, at.Wrap(err)
	}
	r := &relation{definitions: []string{text}, statement: &statement, named: statement.Columns()}
	var direct []string
	for _, table := range statement.Tables() {
		input, declared := find(e.names(), table)
		if !declared || slices.Contains(direct, input) {
			continue
		}
		direct = append(direct, input)
		below, err := e.define(ctx, input)
		if err != nil {
			return nil, err
		}
		if below != nil && below.sparse {
			return nil, at.Errorf("the first objects of %s differ in their keys or may all be one device's, "+
				"so one device could change its columns; list them under the table's columns", input)
		}
		if below != nil && len(below.mixed) > 0 {
			return nil, at.Wrap(mixedTypes(input, below.mixed[0]))
		}
		if below != nil {
			r.inputs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.inputs, below.inputs, []string{input}))))
			r.untrimmed, r.doubtful = r.untrimmed || below.untrimmed, r.doubtful || below.doubtful
			r.definitions, r.files = append(r.definitions, below.definitions...), append(r.files, below.files...)
			r.scans, r.named = append(r.scans, below.scans...), append(r.named, below.named...)
		}
	}
	if _, err := e.db.ExecContext(ctx, "CREATE VIEW "+identifier(name)+" AS "+text); err != nil {
		for _, input := range r.inputs {
			if i := slices.IndexFunc(r.named, func(c string) bool { return indexOf(e.defined[input].omitted, c) >= 0 }); i >= 0 {
				return nil, at.Wrap(unusableType(input, r.named[i]))
			}
		}
		if slices.ContainsFunc(e.untypedNames(r), r.names) {
			return nil, at.Errorf("the cause may be that %w. DuckDB says: %w", e.withoutType(r), r.explain(err))
		}
		if call := callWithBigint.FindStringSubmatch(err.Error()); call != nil {
			return nil, at.Errorf("DuckDB has no %s; correct the arguments, or cast a BIGINT where it needs an INTEGER, as in day + n::INTEGER", call[1])
		}
		return nil, at.Wrap(r.explain(err))
	}
	r.columns, err = e.describe(ctx, identifier(name), r)
	return r, at.Wrap(r.explain(err))
}

// callWithBigint matches a call that DuckDB cannot bind, perhaps because a pattern's integers are read as BIGINT.
var callWithBigint = regexp.MustCompile(`argument types '([^'(]+\([A-Z_, ]*\bBIGINT[A-Z_, ]*\))'`)

func unusableType(table, column string) error {
	return fmt.Errorf("%s of %s has a type that a view cannot use; store it as text, or set it to text under the table's types", column, table)
}

func (e *Engine) parse(ctx context.Context, text string) (isolation.Statement, error) {
	var encoded string
	if err := e.db.QueryRowContext(ctx, "SELECT json_serialize_sql("+Literal(text)+")::VARCHAR").Scan(&encoded); err != nil {
		return isolation.Statement{}, errors.New(brief(err))
	}
	return isolation.Parse(encoded)
}

// prove fails unless each row of a view depends on the device that it names alone.
func (e *Engine) prove(ctx context.Context, v *View) error {
	name, device := v.Name, v.Device
	catalog := isolation.Catalog{Names: e.names()}
	for _, input := range slices.Concat([]string{name}, e.defined[name].inputs) {
		source, err := e.source(input)
		if err != nil {
			return err
		}
		catalog.Sources = append(catalog.Sources, source)
	}
	rewritten, err := isolation.Prove(catalog, name, device.Name)
	if err != nil {
		return e.locate(err)
	}
	v.untyped, err = e.checkUntyped(ctx, name)
	if err != nil {
		return e.dataset.At("views", name, "sql").Wrap(err)
	}
	for i, source := range catalog.Sources {
		if source.View == nil {
			continue
		}
		catalog.Sources[i].View, err = e.replaceView(ctx, source.Name, rewritten[source.Name])
		if err != nil {
			return e.dataset.At("views", source.Name, "sql").Wrap(err)
		}
	}
	// What runs is DuckDB's printing of the rewritten trees, so that is proved too.
	catalog.Guarded = true
	_, err = isolation.Prove(catalog, name, device.Name)
	return e.locate(err)
}

// locate adds the file and line of the view at fault to a refusal.
func (e *Engine) locate(err error) error {
	if refusal, ok := errors.AsType[*isolation.Refusal](err); ok {
		return e.dataset.At("views", refusal.View, "sql").Wrap(refusal.Reason)
	}
	return err
}

// replaceView redefines a view as the proof rewrote it, guarded so that no row can make it
// fail. It returns the statement as DuckDB now reads it.
func (e *Engine) replaceView(ctx context.Context, name string, rewritten isolation.Statement) (*isolation.Statement, error) {
	r := e.defined[name]
	guarded, err := rewritten.Guard()
	if err != nil {
		return nil, err
	}
	text, textErr := e.print(ctx, guarded.Safe)
	probe, probeErr := e.print(ctx, guarded.Probe)
	r.strict, err = e.print(ctx, guarded.Strict)
	if err := cmp.Or(textErr, probeErr, err); err != nil {
		return nil, r.explain(err)
	}
	if _, err := e.db.ExecContext(ctx, probe); err != nil {
		return nil, fmt.Errorf("a pattern or a width is not valid; correct it: %s", brief(err))
	}
	statement, err := e.parse(ctx, text)
	if err == nil {
		err = e.redefine(ctx, name, text)
	}
	if err != nil {
		return nil, fmt.Errorf("it does not run as it is rewritten to keep devices apart; "+
			"give each column its table's name, unnest only lists, and move each window to a SELECT of its own: %w", r.explain(err))
	}
	return &statement, e.checkPlan(ctx, r, text)
}

func (e *Engine) print(ctx context.Context, statement isolation.Statement) (text string, err error) {
	tree, err := statement.Encode()
	if err == nil {
		err = e.db.QueryRowContext(ctx, "SELECT json_deserialize_sql("+Literal(string(tree))+")").Scan(&text)
	}
	return text, err
}

// redefine gives a view another text, which must have the same columns.
func (e *Engine) redefine(ctx context.Context, name, text string) error {
	r := e.defined[name]
	names := commas(mapped(r.columns, func(c Column) string { return identifier(c.Name) }))
	if _, err := e.db.ExecContext(ctx, "CREATE OR REPLACE VIEW "+identifier(name)+"("+names+") AS "+text); err != nil {
		return err
	}
	if columns, err := e.describe(ctx, identifier(name), r); err != nil || !slices.Equal(columns, r.columns) {
		return errors.New("the types of its columns changed")
	}
	return nil
}

// checkPlan checks the plan of a view's text, with a row of NULLs in the place of each input.
func (e *Engine) checkPlan(ctx context.Context, r *relation, text string) error {
	if len(r.inputs) > 0 {
		inputs := mapped(r.inputs, func(input string) string {
			return identifier(input) + " AS (" + nullRow(e.defined[input].columns) + ")"
		})
		text = "WITH " + commas(inputs) + " FROM (" + text + ")"
	}
	plan, err := e.plan(ctx, text)
	if err != nil {
		return r.explain(err)
	}
	return isolation.CheckPlan(plan)
}

func nullRow(columns Columns) string {
	return "SELECT " + commas(mapped(columns, func(c Column) string { return "NULL::" + c.stored + " AS " + identifier(c.Name) }))
}

func (e *Engine) plan(ctx context.Context, text string) (plan string, err error) {
	err = e.db.QueryRowContext(ctx, "SELECT json_serialize_plan("+Literal(text)+")::VARCHAR").Scan(&plan)
	return plan, err
}

// source describes a table or view that has been defined, for the proof.
func (e *Engine) source(name string) (isolation.Source, error) {
	r := e.defined[name]
	source := isolation.Source{Name: name, View: r.statement, Public: e.dataset.Tables[name].Public}
	for _, c := range r.columns {
		if c.Type == spec.Integer { // Integers of any two widths are compared exactly.
			c.stored = "INTEGER"
		}
		source.Columns = append(source.Columns, isolation.Column{Name: c.Name, Type: c.stored})
	}
	if r.statement != nil {
		return source, nil
	}
	var err error
	source.Device, err = e.tableDevice(name)
	if !source.Public {
		// The table is refused if it lacks one of these, so they are never absent.
		required := slices.AppendSeq([]string{source.Device}, maps.Keys(e.dataset.Tables[name].Types))
		source.Movable = r.movable
		source.Optional = slices.DeleteFunc(slices.Clone(r.optional), func(c string) bool { return indexOf(required, c) >= 0 })
	}
	return source, err
}

// tableDevice names a table's device column: the one that it declares, or else
// the one named like a device anywhere in the data set. It is empty if none is.
func (e *Engine) tableDevice(name string) (string, error) {
	table, columns, at := e.dataset.Tables[name], e.defined[name].columns, e.dataset.At("tables", name, "device")
	if table.Device != "" {
		c, err := columns.find(table.Device)
		return c.Name, at.Wrap(err)
	}
	var found string
	for _, device := range e.dataset.Devices() {
		c, err := columns.find(device)
		if err != nil || table.Public {
			continue
		}
		if found != "" && found != c.Name {
			return "", at.Errorf("both %q and %q name a device in this data set; set device to the one that this table protects, or set public: true", found, c.Name)
		}
		found = c.Name
	}
	return found, nil
}
