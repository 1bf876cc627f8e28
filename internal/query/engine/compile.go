package engine

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// A Statement computes the totals of a plan. Nothing in a query file can inject
// SQL: names come from the view's own columns, and values are quoted.
type Statement struct {
	view *View
	plan *answer.Plan
	keys []Column
	// used holds the quoted names of the view's columns that are read.
	used       map[string]bool
	conditions []string
	// rowValues are computed for each row, deviceValues for each device and
	// group, and the contributions of a device to a group from those.
	rowValues, deviceValues []string
	clipped, unclipped      []string
	quantiles               []quantile
	// unbounded names the device's value of each measure that lacks bounds.
	unbounded []string
	// salt decides which groups a device keeps, when it has too many.
	salt string
	// candidates is set by a search for groups.
	candidates []candidate
	// castsKeys is set only for [Statement.Fingerprint], whose text was fixed when every key was printed by a cast.
	castsKeys bool
}

// Compile checks a query against the view, and completes its plan with the
// types of the keys and the listed groups.
func (v *View) Compile(plan *answer.Plan) (*Statement, error) {
	s := &Statement{view: v, plan: plan, salt: rand.Text(), used: map[string]bool{identifier(v.Device.Name): true}}
	q := plan.Query
	for i, filter := range q.Where {
		if err := s.addFilter(q.At("where", strconv.Itoa(i)), filter); err != nil {
			return nil, err
		}
	}
	if err := s.addKeys(); err != nil {
		return nil, err
	}
	for _, m := range plan.Measures {
		if err := s.addMeasure(q.At("columns", strconv.Itoa(q.Column(m.Name))), m); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Statement) column(at spec.Place, name string) (Column, error) {
	c, err := s.view.Columns.find(name)
	switch {
	case indexOf(s.view.relation.mixed, name) >= 0:
		return c, at.Wrap(mixedTypes(s.view.Name, name))
	case indexOf(s.view.relation.omitted, name) >= 0:
		return c, at.Wrap(unusableType(s.view.Name, name))
	case err != nil:
		return c, at.Errorf("in %s, %w", s.view.Name, err)
	case c.Name == s.view.Device.Name:
		return c, at.Errorf("%s identifies devices, so a query cannot use it; to count them, write count: devices", c.Name)
	case c.Type == spec.Unsupported:
		return c, at.Errorf("%s is not text, a number, a boolean, a date or a timestamp; convert it in a view", c.Name)
	}
	s.used[identifier(c.Name)] = true
	return c, nil
}

func (s *Statement) addFilter(at spec.Place, filter spec.Filter) error {
	c, err := s.column(at.At("column"), filter.Column)
	if err != nil {
		return err
	}
	if filter.Missing != nil {
		s.conditions = append(s.conditions, fmt.Sprintf("(%s IS NULL) = %t", c.value(), *filter.Missing))
	}
	for _, test := range filter.Tests() {
		if ordered := !strings.HasSuffix(test.Operator, "IN"); ordered && c.Type == spec.Text {
			return at.At(test.Field).Errorf("%s is text, which has no %s; %s", c.Name, test.Field, declareType)
		}
		if _, err := s.addTest(at.At(test.Field), c, test); err != nil {
			return err
		}
	}
	return nil
}

const declareType = "if it holds numbers or dates, say so under its table's types in the data set file"

// addTest adds a condition, and returns its distinct values in canonical form.
func (s *Statement) addTest(at spec.Place, c Column, test spec.Test) ([]string, error) {
	if len(test.Values) == 0 {
		return nil, at.Errorf("the list is empty; add a value or remove it")
	}
	values := make([]string, len(test.Values))
	for i, text := range test.Values {
		if !s.view.relation.untrimmed {
			text = strings.TrimSpace(text)
		}
		var err error
		values[i], err = c.canonical(text)
		if err != nil {
			return nil, at.Wrap(err)
		}
	}
	slices.Sort(values)
	values = slices.Compact(values)
	condition := fmt.Sprintf("%s %s (%s)", c.value(), test.Operator, strings.Join(mapped(values, c.literal), ", "))
	if test.Operator == "NOT IN" {
		condition = "coalesce(" + condition + ", true)"
	}
	s.conditions = append(s.conditions, condition)
	return values, nil
}

func (s *Statement) addKeys() error {
	q := s.plan.Query
	for _, name := range q.GroupBy {
		c, err := s.column(q.At("group_by"), name)
		if err != nil {
			return err
		}
		if slices.Contains(s.view.untyped, c.Name) {
			return q.At("group_by").Errorf("no file has a type for %s, so one device's file could change how the groups are sorted and printed; "+
				"set its type under the table's types, or cast it in a view", c.Name)
		}
		s.keys = append(s.keys, c)
	}
	for _, name := range slices.Sorted(maps.Keys(q.Periods)) {
		key := &s.keys[q.Key(name)]
		if key.Type != spec.Date && key.Type != spec.Timestamp {
			return q.At("periods", name).Errorf("%s is of type %s, not a date or a timestamp; %s", key.Name, key.Type, declareType)
		}
		start := fmt.Sprintf("TRY(date_trunc(%s, %s)::DATE)", Literal(q.Periods[name].By), key.value())
		*key = Column{Name: key.Name, Type: spec.Date, computed: start}
	}
	s.plan.KeyTypes = mapped(s.keys, func(c Column) spec.Type { return c.Type })
	// Rows outside the lists are filtered out early, so they use up none of a device's groups.
	lists := make([][]string, len(s.keys))
	for _, name := range slices.Sorted(maps.Keys(q.Groups)) {
		var err error
		i := q.Key(name)
		lists[i], err = s.addTest(q.At("groups", name), s.keys[i], spec.Test{Operator: "IN", Values: q.Groups[name]})
		if err != nil {
			return err
		}
	}
	if !q.Selects() {
		s.plan.Listed = combinations(lists)
	}
	return nil
}

func combinations(lists [][]string) []answer.Key {
	keys := []answer.Key{{}}
	for _, list := range lists {
		var longer []answer.Key
		for _, key := range keys {
			for i := range list {
				longer = append(longer, append(slices.Clip(key), &list[i]))
			}
		}
		keys = longer
	}
	return keys
}
