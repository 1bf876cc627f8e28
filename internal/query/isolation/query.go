package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// statement proves a whole SELECT statement or a subquery.
func (p *prover) statement(n node, env environment) (relation, error) {
	if err := n.allowOnly("node"); err != nil {
		return relation{}, err
	}
	return p.query(n.child("node"), env)
}

func (p *prover) query(n node, env environment) (relation, error) {
	env, err := p.with(n.child("cte_map"), env)
	if err != nil {
		return relation{}, err
	}
	var s *scope
	switch kind := n.text("type"); kind {
	case "SELECT_NODE":
		s, err = p.selection(n, env)
	case "SET_OPERATION_NODE":
		s, err = p.setOperation(n, env)
	default:
		err = unsupported(kind)
	}
	if err != nil {
		return relation{}, err
	}
	for _, modifier := range n.children("modifiers") {
		if err := p.modifier(modifier, s); err != nil {
			return relation{}, err
		}
	}
	orderResult(n, s.selected)
	r := relation{slices.Clone(s.selected), s.private}
	if !r.private {
		for i := range r.columns {
			r.columns[i].id = noID
		}
	}
	return r, nil
}

// with adds the results of a WITH clause. None may hide another name, so that a
// name has one meaning wherever DuckDB binds it.
func (p *prover) with(clause node, env environment) (environment, error) {
	for _, entry := range clause.children("map") {
		name, definition := entry.text("key"), entry.child("value")
		// DuckDB can forget that such a WITH depends on the outer row, and then reads its rows for all devices at once.
		if env.outer != nil {
			return env, fmt.Errorf("WITH %s is inside an expression or a join, where it could mix devices' rows; move it to the start of the view, or write it as a subquery in FROM", name)
		}
		if _, taken := env.ctes[fold(name)]; taken || containsName(p.Names, name) {
			return env, fmt.Errorf("WITH %s hides a table, a view or another WITH of that name; rename it", name)
		}
		r, err := p.statement(definition.child("query"), env)
		if err := cmp.Or(err, definition.allowOnly("aliases query materialized")); err != nil {
			return env, err
		}
		r, err = r.withNames(definition.texts("aliases"))
		if err != nil {
			return env, err
		}
		entry["key"] = p.newAlias()
		ctes := map[string]cte{fold(name): {r, entry.text("key")}}
		maps.Copy(ctes, env.ctes)
		env.ctes = ctes
	}
	return env, clause.allowOnly("map")
}

func (p *prover) selection(n node, env environment) (*scope, error) {
	if err := n.allowOnly("modifiers cte_map select_list from_table where_clause group_expressions group_sets aggregate_handling having qualify"); err != nil {
		return nil, err
	}
	where, seesOuter := n.child("where_clause"), env.outermost && isPlain(n)
	env.outermost = false
	rows, err := p.from(n.child("from_table"), env, where)
	if err != nil {
		return nil, err
	}
	s := &scope{environment: env, relation: rows, query: n}
	if err := s.selectList(); err != nil {
		return nil, err
	}
	s.seesOuter = seesOuter
	for _, condition := range conjuncts(where) {
		if err := p.filter(condition, s); err != nil {
			return nil, err
		}
	}
	s.seesOuter = false
	for _, pair := range equalities(where) {
		if p.sameDevice(s.column(pair[0]), s.outerColumn(pair[1])) {
			s.private = false // Only the rows of the outer row's device remain.
		}
	}
	having := *s
	for _, c := range s.selected {
		if c.reference == nil {
			having.shadowed = append(having.shadowed, c.Name)
		}
	}
	others := slices.Concat(n.children("group_expressions"), n.children("select_list"), []node{n.child("qualify")})
	return s, cmp.Or(p.expressions(others, s), p.expression(n.child("having"), &having), s.checkGroups(n))
}

// checkGroups requires every group to lie within a device. An aggregate with no
// GROUP BY needs no check, since DuckDB lets no device column stand beside it.
func (s *scope) checkGroups(n node) error {
	keys, sets := n.children("group_expressions"), n.list("group_sets")
	for _, key := range keys {
		if err := s.checkAliases(key); err != nil && key.text("class") != "COLUMN_REF" {
			return err
		}
	}
	if err := s.checkPositions(keys...); err != nil {
		return err
	}
	var byDevice bool
	switch handling := n.text("aggregate_handling"); {
	case len(sets) > 1: // Even within one device, two of their rows can have the same keys, and a window could not order those.
		return errors.New("ROLLUP, CUBE and GROUPING SETS cannot be proved to keep devices apart; use a plain GROUP BY with the device column")
	case !s.private:
		return nil
	case handling == "FORCE_AGGREGATES":
		byDevice = hasExactID(s.selected)
	case handling != "STANDARD_HANDLING":
		return unsupported(handling)
	default:
		byDevice = len(keys)+len(sets) == 0 || slices.ContainsFunc(keys, s.keyIsDevice)
	}
	if !byDevice {
		return errors.New("GROUP BY combines the rows of different devices; add " + plainDevice + ", and leave totals over devices to the query")
	}
	return nil
}

const plainDevice = "the device column (unchanged, not hidden by an alias, and not from the optional side of an outer join)"

// keyIsDevice tests a key of GROUP BY or DISTINCT ON, which may be a position.
func (s *scope) keyIsDevice(key node) bool {
	if position, ok := integerLiteral(key); ok {
		return position >= 1 && int(position) <= len(s.selected) && s.selected[position-1].id == exactID
	}
	return s.column(key).id == exactID
}

// resolveToPosition rewrites a key of ORDER BY or DISTINCT ON that names a column
// of the result, which there comes before the columns of the tables.
func (s *scope) resolveToPosition(key node) {
	names := key.texts("column_names")
	if i := slices.IndexFunc(s.selected, func(c column) bool { return len(names) == 1 && SameName(c.Name, names[0]) }); i >= 0 {
		key.replace(positionConstant(i + 1))
	}
}

func (p *prover) modifier(n node, s *scope) error {
	switch kind := n.text("type"); kind {
	case "ORDER_MODIFIER":
		expandOrderByAll(n, len(s.selected))
		for _, order := range n.children("orders") {
			if err := s.checkPositions(order.child("expression")); err != nil {
				return err
			}
			s.resolveToPosition(order.child("expression"))
		}
		return cmp.Or(n.allowOnly("orders"), p.orders(n.children("orders"), s))
	case "DISTINCT_MODIFIER":
		keys := n.children("distinct_on_targets")
		if err := s.checkPositions(keys...); err != nil {
			return err
		}
		for _, key := range keys {
			s.resolveToPosition(key)
		}
		if err := cmp.Or(n.allowOnly("distinct_on_targets"), p.expressions(keys, s)); err != nil {
			return err
		}
		if s.private && !slices.ContainsFunc(keys, s.keyIsDevice) && (len(keys) > 0 || !hasExactID(s.selected)) {
			return errors.New("DISTINCT lets one device displace another's rows; add " + plainDevice + " to its columns")
		}
		return nil
	case "LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER":
		if s.private {
			return errors.New("LIMIT and OFFSET let one device displace another's rows, which noise cannot hide; to read fewer, filter on a hash of the device")
		}
		if kind != "LIMIT_MODIFIER" {
			return errors.New("LIMIT with a percentage is not supported; write a whole number")
		}
		// A limit is computed once, so it has no row for a subquery to be matched with.
		return cmp.Or(n.allowOnly("limit offset"), p.expressions([]node{n.child("limit"), n.child("offset")}, &scope{environment: environment{ctes: s.ctes}}))
	default:
		return unsupported(kind)
	}
}

func (p *prover) setOperation(n node, env environment) (*scope, error) {
	env.outermost = false
	left, leftErr := p.query(n.child("left"), env)
	if err := cmp.Or(n.allowOnly("modifiers cte_map setop_type setop_all left right"), leftErr); err != nil {
		return nil, err
	}
	right, err := p.query(n.child("right"), env)
	if err != nil {
		return nil, err
	}
	kind := n.text("setop_type")
	switch kind {
	case "UNION":
	case "EXCEPT", "INTERSECT":
		if n.flag("setop_all") { // DuckDB numbers the rows with a window of its own.
			return nil, fmt.Errorf("%s ALL is not supported; leave out ALL, or count the rows with GROUP BY", kind)
		}
	case "UNION_BY_NAME":
		left.columns, right.columns, err = alignByName(left.columns, right.columns)
		if err != nil {
			return nil, err
		}
	default:
		return nil, unsupported(kind)
	}
	if err := checkPlaces(kind, slices.Concat(left.columns, right.columns)); err != nil && kind != "UNION_BY_NAME" {
		return nil, err
	}
	if len(left.columns) != len(right.columns) {
		return nil, fmt.Errorf("the two sides of %s have different numbers of columns; list the same ones in both", kind)
	}
	s := &scope{environment: env, relation: relation{private: left.private || right.private}}
	for i, c := range left.columns {
		p.sameDevice(c, right.columns[i])
		s.selected = append(s.selected, either(c, right.columns[i]))
	}
	if comparesRows := !n.flag("setop_all"); s.private && comparesRows && !hasExactID(s.selected) {
		return nil, fmt.Errorf("%s compares the rows of different devices; select %s in the same place and with the same type on both sides", kind, plainDevice)
	}
	return s, nil
}

// alignByName gives both sides of UNION BY NAME the same columns in the same order.
func alignByName(left, right []column) (alignedLeft, alignedRight []column, err error) {
	for _, c := range slices.Concat(left, right) {
		_, onLeft := lookup(left, "", c.Name)
		_, onRight := lookup(right, "", c.Name)
		if c.Name == "" || max(onLeft, onRight) > 1 {
			return nil, nil, errors.New("a column of UNION BY NAME has no name of its own; give it one with AS")
		}
		if _, count := lookup(alignedLeft, "", c.Name); count == 0 {
			l, _ := lookup(left, "", c.Name)
			r, _ := lookup(right, "", c.Name)
			l.Name = c.Name
			alignedLeft, alignedRight = append(alignedLeft, l), append(alignedRight, r)
		}
	}
	return alignedLeft, alignedRight, nil
}
