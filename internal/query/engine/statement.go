package engine

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// Fingerprint is equal for queries with the same totals and the same noise.
// Names, titles, ordering and derived columns have no part in it, and the
// view's definition belongs to [View.Snapshot].
func (s *Statement) Fingerprint() string {
	// Ledgers hold these digests, so the text for a query must never change.
	shape, digested := s.plan.Shape, *s
	digested.castsKeys = true
	parts := []string{digested.clippedSQL(""), fmt.Sprintf("%s%v {%d %d %t}", s.plan.Mechanism.Noise(), s.plan.Mechanism.Cost(), shape.Groups, shape.Measures, shape.Selects)}
	for _, q := range s.quantiles {
		parts = append(parts, fmt.Sprint(q.Level(), q.Grid().Max))
	}
	for _, m := range s.plan.Unbounded() {
		low, high := m.Given.Bounds()
		parts = append(parts, fmt.Sprint(shape.Search.BoundsShare, m.Given.Min != nil, low, m.Given.Max != nil, high))
	}
	return digest(parts...)
}

// Clipped reads the view and passes its bounded totals, which are not private
// yet, to use. If it fails, whatever use made of them must be discarded.
func (s *Statement) Clipped(ctx context.Context, use func(iter.Seq[answer.Group[int64]])) (err error) {
	use(func(yield func(answer.Group[int64]) bool) {
		wanted := true
		err = read(ctx, s, s.clippedSQL(s.salt), func(group answer.Group[int64]) { wanted = wanted && yield(group) })
	})
	return err
}

// Unclipped reads the view's true totals, for evaluation.
func (s *Statement) Unclipped(ctx context.Context) (groups []answer.Group[float64], err error) {
	quantiles := mapped(s.quantiles, func(q quantile) string { return q.unclipped })
	err = read(ctx, s, s.totalsSQL(s.devicesSQL(), s.unclipped, "DOUBLE", quantiles), func(group answer.Group[float64]) { groups = append(groups, group) })
	return groups, err
}

func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func aliased(prefix string, expressions []string) []string {
	names := numbered(prefix, len(expressions))
	for i, expression := range expressions {
		names[i] = expression + " AS " + names[i]
	}
	return names
}

func commas(lists ...[]string) string { return strings.Join(slices.Concat(lists...), ", ") }

// rowsSQL selects the rows that pass the filters.
func (s *Statement) rowsSQL() string {
	from, condition := identifier(s.view.Name), strings.Join(s.conditions, " AND ")
	if condition == "" {
		return from
	}
	// A view, a conversion or a damaged file may fail on a row. If the filter ran
	// first, whether the query failed would tell its author whether that row
	// passes. DuckDB moves no filter past a call of random().
	keep, used := "keep", slices.Sorted(maps.Keys(s.used))
	for indexOf(used, identifier(keep)) >= 0 { // DuckDB ignores the case of names.
		keep += "_"
	}
	return fmt.Sprintf("(SELECT * FROM (SELECT CASE WHEN random() < 2 THEN %s END AS %s, %s FROM %s) WHERE %[2]s)",
		condition, keep, commas(used), from)
}

// devicesSQL has one row for each device and group.
func (s *Statement) devicesSQL() string {
	device, identity := identifier(s.view.Device.Name), append([]string{"device"}, numbered("k", len(s.keys))...)
	rows := commas([]string{device + " AS device"}, aliased("k", mapped(s.keys, Column.value)), aliased("r", s.rowValues))
	return fmt.Sprintf("SELECT %s FROM (SELECT %s FROM %s) GROUP BY %s HAVING device IS NOT NULL",
		commas(identity, aliased("x", s.deviceValues)), rows, s.rowsSQL(), commas(identity))
}

// limitedSQL keeps, of each device's groups, those that come first in an order
// shuffled by salt. Groups that tie count each other, so whatever the salt, the
// choice depends neither on another device nor on the order of the rows.
func (s *Statement) limitedSQL(salt string) string {
	devices, keys := s.devicesSQL(), commas(numbered("k", len(s.keys)))
	if s.plan.Shape.Selects || len(s.plan.Listed) > s.plan.Shape.Groups {
		devices = fmt.Sprintf("SELECT * FROM (%s) QUALIFY count(*) OVER (PARTITION BY device ORDER BY hash(hash(hash(hash(device), %s), %s))) <= %d",
			devices, Literal(salt), keys, s.plan.Shape.MostGroups())
	}
	return devices
}

func (s *Statement) clippedSQL(salt string) string {
	devices, others := s.limitedSQL(salt), mapped(s.quantiles, func(q quantile) string { return q.clipped })
	if s.plan.Shape.Search.Groups {
		devices, others = s.weightedSQL(devices), append(others, "max(candidate)")
	}
	totals := s.totalsSQL(devices, s.clipped, "BIGINT", others)
	if s.plan.Shape.Selects {
		totals += " HAVING count(*) >= " + strconv.Itoa(central.MinDevices)
	}
	return totals
}

func (s *Statement) totalsSQL(devices string, contributions []string, totalType string, others []string) string {
	keys := numbered("k", len(s.keys))
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = s.keyText(s.keys[i], key)
	}
	totals := mapped(contributions, func(sql string) string { return "coalesce(sum(" + sql + "), 0)::" + totalType })
	return fmt.Sprintf("SELECT %s FROM (%s) GROUP BY (%s)", commas(texts, totals, others), devices, commas(keys))
}

// keyText is SQL for a key's value as text. A cast would print 2^81 as it prints 2^82, and one group would replace the other.
func (s *Statement) keyText(key Column, value string) string {
	if key.compared() == "DOUBLE" && !s.castsKeys {
		value = "to_json(" + value + ")"
	}
	return value + "::VARCHAR"
}

// read runs a query of totals, and passes each of its groups to use.
func read[Total int64 | float64](ctx context.Context, s *Statement, query string, use func(answer.Group[Total])) error {
	err := s.view.db.each(ctx, query, func(rows *sql.Rows) error {
		group := answer.Group[Total]{Key: make(answer.Key, len(s.keys)), Totals: make([]Total, s.plan.Width())}
		targets := make([]any, 0, len(group.Key)+len(group.Totals))
		for i := range group.Key {
			targets = append(targets, &group.Key[i])
		}
		for i := range group.Totals {
			targets = append(targets, &group.Totals[i])
		}
		columns, err := rows.Columns()
		if err != nil {
			return err
		}
		others := make([]any, len(columns)-len(targets))
		for i := range others {
			targets = append(targets, &others[i])
		}
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := complete(s, &group, others); err != nil {
			return err
		}
		for i, value := range group.Key {
			if value != nil && s.keys[i].Type == spec.Number {
				if spelled, err := s.keys[i].canonical(*value); err == nil {
					*value = spelled
				}
			}
		}
		use(group)
		return nil
	})
	return redact(ctx, err)
}

// complete adds to a group what follows its totals: a distribution or a true position
// for each quantile, and then the group's place among the candidates.
func complete[Total int64 | float64](s *Statement, group *answer.Group[Total], values []any) error {
	for i, value := range values {
		switch value := value.(type) {
		case string:
			d, err := parseDistribution(value, s.quantiles[i].Grid().Last())
			if err != nil {
				return err
			}
			exact := d.Quantile(s.quantiles[i].Level())
			group.Distributions, group.Quantiles = append(group.Distributions, d), append(group.Quantiles, [3]float64{exact, exact, exact})
		case float64:
			group.Quantiles = append(group.Quantiles, [3]float64{value, value, value})
		case int64:
			group.Candidate = s.candidates[value].Candidate
			group.Weight = float64(group.Candidate.Weight) / central.FullWeight
		}
	}
	return nil
}

// Plan is the plan that the statement computes.
func (s *Statement) Plan() *answer.Plan { return s.plan }
