package isolation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// selectList finds the columns of the result, and writes out each * in the tree.
func (s *scope) selectList() error {
	var items []node
	var movesWith []string
	for _, item := range s.query.children("select_list") {
		if item.text("class") != "STAR" {
			items, movesWith = append(items, item), append(movesWith, "")
			continue
		}
		expanded, err := s.star(item)
		if err != nil {
			return err
		}
		items = append(items, expanded...)
		movesWith = append(movesWith, slices.Repeat([]string{s.movingTable(item.text("relation_name"))}, len(expanded))...)
	}
	s.query["select_list"] = jsonList(items)
	for i, item := range items {
		name := item.text("alias")
		if names := item.texts("column_names"); len(names) > 0 {
			name = cmp.Or(name, names[len(names)-1])
		}
		if s.resolve(item) {
			item["alias"] = name
		}
		c := s.column(item)
		c.Name, c.table, c.hidden, c.movesWith = name, "", false, movesWith[i]
		s.selected = append(s.selected, c)
	}
	return nil
}

// star returns the named expressions that * stands for.
func (s *scope) star(e node) (items []node, err error) {
	if e.flag("columns") || e.text("alias") != "" {
		return nil, unsupported("columns")
	}
	if err := e.allowOnly("relation_name exclude_list qualified_exclude_list replace_list rename_list"); err != nil {
		return nil, err
	}
	table := e.text("relation_name")
	if table != "" && s.tableAlias(table) == "" {
		return nil, fmt.Errorf("%s.* does not name a table of this FROM clause; name the fields one by one", table)
	}
	columns := slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool {
		return !c.isNamed(table, c.Name) || containsName(e.texts("exclude_list"), c.Name)
	})
	for _, excluded := range e.children("qualified_exclude_list") {
		i, err := position(columns, excluded)
		if err != nil {
			return nil, err
		}
		columns = slices.Delete(columns, i, i+1)
	}
	for _, c := range columns {
		item := maps.Clone(c.reference)
		item["alias"] = c.Name
		items = append(items, item)
	}
	for _, entry := range e.children("replace_list") {
		i, err := position(columns, node{"column": entry.text("key")})
		if err != nil {
			return nil, err
		}
		items[i] = entry.child("value")
		items[i]["alias"] = entry.text("key")
	}
	for _, entry := range e.children("rename_list") {
		i, err := position(columns, entry.child("key"))
		if err != nil {
			return nil, err
		}
		items[i]["alias"] = entry.text("value")
	}
	return items, nil
}

// position finds the one column that an EXCLUDE, REPLACE or RENAME names.
func position(columns []column, name node) (int, error) {
	i := onlyIndex(columns, func(c column) bool { return c.isNamed(cmp.Or(name.text("table"), c.table), name.text("column")) })
	if i < 0 {
		return 0, fmt.Errorf("%q after * does not name exactly one column; list the columns instead", name.text("column"))
	}
	return i, name.allowOnly("table column")
}

// onlyIndex returns the index of the one column that matches, or -1 if none or several do.
func onlyIndex(columns []column, matches func(column) bool) int {
	i := slices.IndexFunc(columns, matches)
	if slices.ContainsFunc(columns[i+1:], matches) {
		return -1
	}
	return i
}
