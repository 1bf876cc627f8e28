package isolation

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// When a table's files differ in their columns, one device's file can add a column or move the others.
// A view may read such a table only if that changes nothing for other devices' rows. So it may not
// depend on the places of those columns, and the name of one that may be absent must mean nothing else.

const listColumns = "give the table a list of the columns to read, under columns"

// checkPlaces refuses a construct that depends on the places or the number of columns which can move.
func checkPlaces(construct string, columns []column) error {
	i := slices.IndexFunc(columns, func(c column) bool { return c.movesWith != "" })
	if i < 0 {
		return nil
	}
	return fmt.Errorf("%s depends on the order of the columns of %s, which one device's data could change; %s", construct, columns[i].movesWith, listColumns)
}

// movingTable names a table whose columns can move, among those that * or table.* stands for.
func (r relation) movingTable(table string) string {
	for _, c := range r.columns {
		if c.movesWith != "" && (table == "" || SameName(c.table, table)) {
			return c.movesWith
		}
	}
	return ""
}

// checkPositions refuses a key such as the 2 of ORDER BY 2, if a * could put another column there.
func (s *scope) checkPositions(keys ...node) error {
	for _, key := range keys {
		if position, ok := integerLiteral(key); ok && position > 0 {
			if err := checkPlaces("a position in GROUP BY, ORDER BY or DISTINCT ON", s.selected[:min(int(position), len(s.selected))]); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkWholeRow refuses a reference to a table's whole row, if its columns can move.
func (s *scope) checkWholeRow(names []string) error {
	for ; s != nil && len(names) == 1; s = s.outer {
		own := slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool { return !relation{columns: []column{c}}.hasAlias(names[0]) })
		if err := checkPlaces("a whole row", own); err != nil {
			return err
		}
	}
	return nil
}

var (
	// builtInName matches the names that DuckDB gives to the columns of VALUES and of table functions.
	builtInName = regexp.MustCompile(`(?i)^(col\d+|unnest|range|generate_series)(_\d+)*$`)
	// bareFunctions are called when no column has their name.
	bareFunctions = set("user session_user current_user current_role current_catalog current_schema")
	// repeatSuffix matches what DuckDB appends to a name that repeats.
	repeatSuffix = regexp.MustCompile(`^(_\d+)+$`)
)

// renumbers says whether DuckDB could turn one name into the other when it repeats.
func renumbers(a, b string) bool {
	suffix, found := strings.CutPrefix(strings.ToLower(a), strings.ToLower(b))
	if !found {
		suffix, found = strings.CutPrefix(strings.ToLower(b), strings.ToLower(a))
	}
	return found && repeatSuffix.MatchString(suffix)
}

// checkOptional refuses a column that may be absent, if its name would then mean something else.
func (c Catalog) checkOptional() error {
	for _, table := range c.Sources {
		for _, name := range table.Optional {
			hasName := func(s Source) bool { return s.hasOtherMeaning(table.Name, name) }
			if builtInName.MatchString(name) || slices.ContainsFunc(c.Sources, hasName) {
				return fmt.Errorf("one device's data could decide whether %s has the column %s, and the view has another use for that name; "+
					"rename that, or %s", table.Name, name, listColumns)
			}
		}
	}
	return nil
}

// hasOtherMeaning says whether the source has something that the name of a table's column could hide.
func (s Source) hasOtherMeaning(table, name string) bool {
	isTaken := func(other string) bool { return strings.EqualFold(other, name) || renumbers(other, name) }
	if s.View != nil && slices.ContainsFunc(s.View.givenNames(), isTaken) {
		return true
	}
	return slices.ContainsFunc(s.Columns, func(c Column) bool {
		if s.View != nil || s.Name == table && c.Name == name {
			return renumbers(c.Name, name) // A view may pass the column on.
		}
		return isTaken(c.Name) || strings.Contains(c.Type, "STRUCT(") && strings.Contains(strings.ToLower(c.Type), strings.ToLower(name))
	})
}

// givenNames lists the names that the statement has for anything but a table's column. It leaves out
// an alias that is computed from the same name, as in lower(os) AS os, which fails without that column.
func (s *Statement) givenNames() []string {
	names := s.root.collect("table_name", "aliases", "column_name_alias")
	qualifiers := slices.Clone(names)
	var references [][]string
	s.root.walk(func(field string, value any) {
		fields, _ := value.(map[string]any)
		n := node(fields)
		switch alias := n.text("alias"); {
		case field == "rename_list" && n != nil:
			names = append(names, n.text("value"))
		case alias != "" && n.text("class") == "":
			names, qualifiers = append(names, alias), append(qualifiers, alias)
		case alias != "" && !containsName(n.collect("column_names"), alias):
			names = append(names, alias)
		}
		if n.text("class") == "COLUMN_REF" {
			references = append(references, n.texts("column_names"))
		}
	})
	for _, parts := range references {
		if len(parts) > 1 && containsName(qualifiers, parts[0]) {
			parts = parts[1:]
		} else if bareFunctions[fold(parts[0])] {
			names = append(names, parts[0])
		}
		names = append(names, parts[1:]...) // These are fields or keys, and may name a column of the result.
	}
	return names
}
