package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// selectList finds the columns of the result, and returns the expressions that
// compute them.
func (s *scope) selectList(items []node) (computed []node, err error) {
	for _, item := range items {
		if item.text("class") == "STAR" {
			columns, replacements, err := s.star(item)
			if err != nil {
				return nil, err
			}
			s.selected, computed = append(s.selected, columns...), append(computed, replacements...)
			continue
		}
		c, err := s.item(item)
		if err != nil {
			return nil, err
		}
		s.selected, computed = append(s.selected, c), append(computed, item)
	}
	for i := range s.selected {
		s.selected[i].table, s.selected[i].hidden = "", false
	}
	return computed, nil
}

// item describes one expression of a select list.
func (s *scope) item(e node) (column, error) {
	c := s.local(e)
	arguments := e.children("children")
	switch names := e.texts("column_names"); {
	case len(names) > 0:
		c.Name = names[len(names)-1]
	case e.text("type") == "OPERATOR_COALESCE" && len(arguments) > 0:
		c = s.local(arguments[0])
		for _, argument := range arguments[1:] {
			c = either(c, s.local(argument))
		}
		c.Name = ""
	case fold(e.text("function_name")) == "unnest" && (len(arguments) != 1 || !s.isList(arguments[0])):
		return c, errors.New("unnest in a select list may give several columns; move it to FROM, as in FROM events, unnest(tags) AS t(tag)")
	}
	c.Name = cmp.Or(e.text("alias"), c.Name)
	return c, nil
}

func (s *scope) isList(e node) bool {
	c, _ := s.column(e)
	return strings.HasSuffix(c.Type, "]") || listMakers[fold(e.text("function_name"))]
}

// star expands *, and returns the expressions of its REPLACE too.
func (s *scope) star(e node) (columns []column, replacements []node, err error) {
	if e.flag("columns") || e.text("alias") != "" {
		return nil, nil, unknown("columns")
	}
	if err := e.only("relation_name exclude_list qualified_exclude_list replace_list rename_list"); err != nil {
		return nil, nil, err
	}
	table := e.text("relation_name")
	if table != "" && !s.hasTable(table) {
		return nil, nil, fmt.Errorf("%s.* does not name a table of this FROM clause; name the fields one by one", table)
	}
	for _, c := range s.columns {
		excluded := slices.ContainsFunc(e.texts("exclude_list"), func(name string) bool { return SameName(name, c.Name) })
		if !excluded && (table == "" && !c.hidden || table != "" && SameName(c.table, table)) {
			columns = append(columns, c)
		}
	}
	for _, excluded := range e.children("qualified_exclude_list") {
		i, err := position(columns, excluded)
		if err != nil {
			return nil, nil, err
		}
		columns = slices.Delete(columns, i, i+1)
	}
	original := slices.Clone(columns)
	for _, entry := range e.children("replace_list") {
		i, err := position(original, node{"column": entry.text("key")})
		if err != nil {
			return nil, nil, err
		}
		if columns[i], err = s.item(entry.child("value")); err != nil {
			return nil, nil, err
		}
		columns[i].Name, replacements = entry.text("key"), append(replacements, entry.child("value"))
	}
	for _, entry := range e.children("rename_list") {
		i, err := position(original, entry.child("key"))
		if err != nil {
			return nil, nil, err
		}
		columns[i].Name = entry.text("value")
	}
	return columns, replacements, nil
}

// position finds the one column that an EXCLUDE, REPLACE or RENAME names.
func position(columns []column, name node) (int, error) {
	matches := func(c column) bool {
		return SameName(c.Name, name.text("column")) && (name.text("table") == "" || SameName(c.table, name.text("table")))
	}
	i := slices.IndexFunc(columns, matches)
	if i < 0 || slices.ContainsFunc(columns[i+1:], matches) {
		return 0, fmt.Errorf("%q after * does not name exactly one column; list the columns instead", name.text("column"))
	}
	return i, name.only("table column")
}
