// Package isolation proves, from DuckDB's syntax tree, that a view keeps devices
// apart: each row comes from one device's rows and public tables alone, and
// carries that device's id. Noise can hide a device only if this holds.
//
// [Prove] follows the id from the tables through every clause. Whatever brings
// rows together, such as a join, a group or a window, must match on the id.
// Syntax, fields and functions that are not listed here are refused. The proof
// also rewrites the view, so that the way DuckDB resolves names (scope.go) and
// orders rows (order.go) cannot matter.
//
// [Statement.Guard] then rewrites it so that no row can make it fail, and
// [CheckPlan] confirms that, and that no two equal values can be told apart.
// Only a view that has been through all three may run.
package isolation

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// A Column is a column as DuckDB describes it.
type Column struct {
	Name string
	// Type is equal for two columns only if comparing them cannot merge two values.
	Type string
}

// A Source is a table or a view of the data set.
type Source struct {
	Name    string
	Columns []Column
	// View is nil for a table.
	View *Statement
	// Device names a table's device column. A table without one is taken to be
	// public, unless the view matches one of its columns with a device's id.
	Device string
	// Public is set when the owner says that the table is public.
	Public bool
	// Movable is set when one device's data could change the order of a table's columns.
	Movable bool
	// Optional names the columns that the table might not have without one device's data.
	Optional []string
}

// A Catalog holds a view, and everything that it reads.
type Catalog struct {
	Sources []Source
	// Names lists all of the data set's tables and views.
	Names []string
	// Guarded says that the views come from [Statement.Guard], which writes a few forms that an author may not.
	Guarded bool
}

// A Refusal says why a view cannot be proved to keep devices apart.
type Refusal struct {
	// View is the view at fault, which may be one that the proved view reads.
	View   string
	Reason error
}

func (r *Refusal) Error() string { return r.Reason.Error() }

// identity is what a column is known to say about the device that owns its row.
type identity int

const (
	noID identity = iota
	// idOrNull holds on the optional side of an outer join. Such a column can be
	// joined on, but a group of its NULLs would hold several devices.
	idOrNull
	exactID
)

type column struct {
	Column
	id identity
	// table is the name of the column's table in the view's text. hidden is set
	// if USING merged the column, so that it can be named only with its table.
	table  string
	hidden bool
	// reference is an expression that can mean only this column, if there is one.
	reference node
	// origin is set on an unchanged column of a table that is assumed to be public.
	origin origin
	// movesWith names a [Source.Movable] table, until a SELECT gives the column a place of its own.
	movesWith string
}

type origin struct{ table, column string }

// A relation is the result of a query or of a FROM clause.
type relation struct {
	columns []column
	// private is set if each row belongs to a device. Otherwise the rows are
	// public or, in a subquery, all known to the device of the outer row.
	private bool
}

type prover struct {
	Catalog
	proved map[string]relation
	// learned holds the device columns that comparisons have revealed, by table.
	learned map[string]string
	// rewritten holds the tree of each view, by name.
	rewritten map[string]Statement
	// aliases counts the generated aliases. Their prefix is random, so no view can contain one.
	prefix  string
	aliases int
}

func (p *prover) newAlias() string {
	p.aliases++
	return p.prefix + strconv.Itoa(p.aliases)
}

// Prove returns a [*Refusal] unless the view keeps devices apart, and the column
// of the given name holds the id of each row's device. The proof holds only for
// the statements that it returns, by name: the view and those that it reads.
func Prove(catalog Catalog, view, device string) (map[string]Statement, error) {
	p := &prover{Catalog: catalog, learned: map[string]string{}, rewritten: map[string]Statement{}, prefix: "t" + rand.Text()}
	for {
		known := len(p.learned)
		p.proved = map[string]relation{}
		r, err := p.source(view)
		if len(p.learned) > known {
			continue // A table that was assumed to be public is not.
		}
		if err != nil {
			return nil, err
		}
		if !r.private {
			return nil, &Refusal{view, errors.New("it reads no table that is known to have a device column; set device on the tables that hold devices' rows")}
		}
		if c, _ := lookup(r.columns, "", device); c.id == noID {
			return nil, &Refusal{view, fmt.Errorf("%q is not known to hold the id of each row's device; select a table's device column unchanged, "+
				"with the same type in every part of a UNION, and outside any aggregate", device)}
		}
		if err := p.checkOptional(); err != nil && !p.Guarded {
			return nil, &Refusal{view, err}
		}
		return p.rewritten, nil
	}
}

func (p *prover) source(name string) (relation, error) {
	i := slices.IndexFunc(p.Sources, func(s Source) bool { return SameName(s.Name, name) })
	if i < 0 {
		return relation{}, undeclared(name)
	}
	s := p.Sources[i]
	if s.View == nil {
		return p.table(s), nil
	}
	if r, ok := p.proved[s.Name]; ok {
		return r, nil
	}
	r, err := p.view(s)
	if _, isRefusal := errors.AsType[*Refusal](err); err != nil && !isRefusal {
		err = &Refusal{s.Name, err}
	}
	p.proved[s.Name] = r
	return r, err
}

func undeclared(name string) error {
	return fmt.Errorf("it reads from %q, and a view may read only the data set's tables and other views, by their plain names; declare each file under tables", name)
}

func (p *prover) table(s Source) (r relation) {
	device := s.Device
	if device == "" {
		device = p.learned[s.Name]
	}
	r.private = device != ""
	for _, described := range s.Columns {
		c := column{Column: described}
		if s.Movable && !p.Guarded { // The rewritten view lists every column.
			c.movesWith = s.Name
		}
		if r.private && c.Name == device {
			c.id = exactID
		} else if !r.private && !s.Public {
			c.origin = origin{s.Name, c.Name}
		}
		r.columns = append(r.columns, c)
	}
	return r
}

// view proves a view, and checks the columns found against DuckDB's own list.
func (p *prover) view(s Source) (relation, error) {
	p.rewritten[s.Name], _ = Parse(s.View.encoded) // It has parsed before.
	r, err := p.statement(p.rewritten[s.Name].root, environment{})
	if err != nil {
		return r, err
	}
	differ := errors.New("its columns cannot be told from its text; list them, and name each with AS")
	if len(r.columns) != len(s.Columns) {
		return r, differ
	}
	for i, c := range r.columns {
		r.columns[i].Name = cmp.Or(c.Name, s.Columns[i].Name)
	}
	r, err = r.withNames(nil)
	if err != nil {
		return r, err
	}
	for i, c := range r.columns {
		if !SameName(c.Name, s.Columns[i].Name) {
			return r, differ
		}
		r.columns[i].Column = s.Columns[i]
	}
	return r, nil
}

// withNames returns a copy whose first columns are renamed. Like DuckDB, it then
// numbers the names that repeat.
func (r relation) withNames(aliases []string) (relation, error) {
	if err := checkPlaces("a list of new names", r.columns[:min(len(aliases), len(r.columns))]); err != nil {
		return r, err
	}
	r.columns = slices.Clone(r.columns)
	taken := map[string]bool{}
	for i := range r.columns {
		c := &r.columns[i]
		if i < len(aliases) {
			c.Name = aliases[i]
		}
		if c.Name == "" {
			return r, fmt.Errorf("column %d of a subquery has no name; give it one with AS", i+1)
		}
		for base, n := c.Name, 1; taken[fold(c.Name)]; n++ {
			c.Name = base + "_" + strconv.Itoa(n)
		}
		taken[fold(c.Name)] = true
	}
	return r, nil
}

// either describes a column whose values come from a or from b.
func either(a, b column) column {
	a.id, a.origin, a.reference = min(a.id, b.id), origin{}, nil
	a.movesWith = cmp.Or(a.movesWith, b.movesWith)
	if a.Type != b.Type {
		a.id, a.Type = noID, ""
	}
	return a
}

// sameDevice says whether the rows in which two columns are equal have one owner.
func (p *prover) sameDevice(a, b column) bool {
	if a.id == noID {
		a, b = b, a
	}
	if a.id != noID && b.origin.table != "" {
		p.learned[b.origin.table] = b.origin.column
	}
	return a.id != noID && b.id != noID && a.Type == b.Type
}

func hasExactID(columns []column) bool {
	return slices.ContainsFunc(columns, func(c column) bool { return c.id == exactID })
}
