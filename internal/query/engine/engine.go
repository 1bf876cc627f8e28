package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/query/isolation"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// An Engine is a data set in a database that can open no other file.
type Engine struct {
	db      *Database
	dataset *spec.Dataset
	// files holds what each table's pattern matched.
	files map[string][]file
	// defined holds the tables and views created so far, by name.
	defined map[string]*relation
	// attached holds the alias of each DuckDB file.
	attached map[string]string
	// namedInViews and aliases are filled by [Engine.viewColumns].
	namedInViews, aliases []string
}

// A relation is a table or a view, with everything that it is made from.
type relation struct {
	definitions []string
	files       []file
	columns     Columns
	// statement is nil for a table.
	statement *isolation.Statement
	// selection is the SELECT that a table's view stands for.
	selection string
	// strict is the text of a proved view, in which an expression can still fail.
	strict string
	// omitted names the columns of a table that are left out for their type.
	omitted []string
	// mixed names the columns that are left out because a table's files store them in different types. No view
	// may read such a table: one device's file could take a column away from its DISTINCT * or its order of ties.
	mixed []string
	// untyped holds the columns for which, or for a part of which, no file of a table has a type.
	untyped Columns
	// doubtful is set when the names of columns may be the cells of a row.
	doubtful bool
	// sparse is set on JSON lines whose first objects differ in their keys or may all be
	// one device's, so that one device could add or remove a column.
	sparse bool
	// movable is set when one device's data could change the order of a table's columns,
	// and optional names the columns that only one device's data may have.
	movable  bool
	optional []string
	// inputs names the tables and views that a view reads, directly or through other views.
	inputs []string
	// untrimmed is set when text may come from a Parquet or DuckDB file.
	untrimmed bool
	// named lists the names that a view, and those that it reads, use for columns.
	named []string
	// scans holds how each table behind the relation is read.
	scans []scan
}

// viewSettings prepares a database for views, by turning off optimizers and adding macros.
//
// DuckDB picks a function's code by the statistics of a whole column, and the results can
// differ: substring and ILIKE change for every row once any device's text is not ASCII.
// It also filters one side of a join by the range of all devices' keys on the other, and does
// so before a LIMIT or DISTINCT ON, which then picks other rows. The last three optimizers
// replace windows and sums with operations that the proof has not seen.
const viewSettings = "SET disabled_optimizers = 'statistics_propagation,join_filter_pushdown,top_n_window_elimination,window_self_join,sum_rewriter';" +
	isolation.Macros

// Open prepares a data set. Tables and views are created when first used.
func Open(ctx context.Context, dataset *spec.Dataset, memory string) (*Engine, error) {
	e := &Engine{dataset: dataset, files: map[string][]file{}, defined: map[string]*relation{}, attached: map[string]string{}}
	var allowed []string
	for name, table := range dataset.Tables {
		e.files[name] = match(table.File)
		for _, f := range e.files[name] {
			log := f.path + walSuffix
			allowed = append(allowed, f.path, escapePattern(f.path), log, log+".checkpoint", log+".recovery")
		}
	}
	var err error
	e.db, err = Start(ctx, memory)
	if err != nil {
		return nil, err
	}
	// A view that read an undeclared file would escape the snapshot.
	lock := "SET allowed_paths = [" + literals(allowed) + "]; SET enable_external_access = false; SET lock_configuration = true"
	if _, err := e.db.ExecContext(ctx, viewSettings+"; "+lock); err != nil {
		err = fmt.Errorf("DuckDB stopped with %q; check that the name of each data file is UTF-8", errorClass.FindString(err.Error()))
		return nil, errors.Join(cmp.Or(ctx.Err(), err), e.Close())
	}
	return e, nil
}

// Close releases the database.
func (e *Engine) Close() error { return e.db.Close() }

// names lists the tables, and then the views.
func (e *Engine) names() []string {
	return slices.Concat(slices.Sorted(maps.Keys(e.dataset.Tables)), slices.Sorted(maps.Keys(e.dataset.Views)))
}

// define creates a table or view of the data set, after those that it reads.
// It returns nil for any other name, such as that of a common table expression.
func (e *Engine) define(ctx context.Context, name string) (*relation, error) {
	name, declared := find(e.names(), name)
	if r, seen := e.defined[name]; seen || !declared {
		return r, nil
	}
	e.defined[name] = nil // This stops a cycle of views, which DuckDB then reports.
	build := e.defineView
	if _, isTable := e.dataset.Tables[name]; isTable {
		build = e.defineTable
	}
	r, err := build(ctx, name)
	e.defined[name] = r
	if err != nil {
		delete(e.defined, name)
	}
	return r, err
}

// find returns the spelling in names of a name, ignoring case as SQL does.
func find(names []string, name string) (string, bool) {
	if slices.Contains(names, name) {
		return name, true
	}
	i := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
	if i < 0 {
		return "", false
	}
	return names[i], true
}

// A View is rows that a query may read, each of which belongs to one device.
type View struct {
	Name    string
	Device  Column
	Columns Columns

	db       *Database
	relation *relation
	// untyped names the columns whose type the first device to have a value would choose.
	untyped []string
}

// View returns a view that is proved to keep devices apart, or a table that names
// its device column.
func (e *Engine) View(ctx context.Context, name string) (*View, error) {
	queryable := e.dataset.Queryable()
	spelled, ok := find(queryable, name)
	if !ok {
		return nil, fmt.Errorf("%w %q; choose one of %s", ErrNoView, name, strings.Join(queryable, ", "))
	}
	r, err := e.define(ctx, spelled)
	if err != nil {
		return nil, err
	}
	v := &View{Name: spelled, Columns: r.columns, db: e.db, relation: r, untyped: r.untyped.names()}
	device, at := e.dataset.Tables[spelled].Device, e.dataset.At("tables", spelled, "device")
	if view, ok := e.dataset.Views[spelled]; ok {
		device, at = view.Device, e.dataset.At("views", spelled, "device")
	}
	v.Device, err = v.Columns.find(device)
	if err != nil {
		return nil, at.Wrap(err)
	}
	if r.statement != nil {
		err = e.prove(ctx, v)
	}
	return v, err
}

// ErrNoView is wrapped by the error for a name that cannot be queried.
var ErrNoView = errors.New("the data set has no view, or table with a device column, named")
