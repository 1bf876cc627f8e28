package engine

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

// A candidate is a group that a search for groups has kept.
type candidate struct {
	central.Candidate
	// id is the group's value of [Statement.groupID].
	id string
}

// Search finds privately the bounds that the query leaves out, and returns the
// statement that measures within them. It reads the view once to find bounds on
// values, and twice to find groups. Without either it returns s.
func (s *Statement) Search(ctx context.Context, sampler *central.Sampler) (*Statement, answer.Bounds, error) {
	var found answer.Bounds
	search := s.plan.Shape.Search
	if search == (central.Search{}) {
		return s, found, nil
	}
	if search.Bounds > 0 {
		histograms, err := s.magnitudes(ctx)
		if err != nil {
			return nil, found, err
		}
		found.Ranges = s.plan.FindRanges(sampler, histograms)
	}
	var candidates []candidate
	if search.Groups {
		err := s.groupWeights(ctx, func(id string, total int64) {
			if c := s.plan.Mechanism.Weigh(sampler, total); c.Weight > 0 {
				candidates = append(candidates, candidate{c, id})
			}
		})
		if err != nil {
			return nil, found, err
		}
		loads, err := s.deviceLoads(ctx, candidates)
		if err != nil {
			return nil, found, err
		}
		found.MaxGroups = s.plan.Mechanism.GroupLimit(sampler, loads)
	}
	plan, err := s.plan.WithBounds(found)
	if err != nil {
		return nil, found, err
	}
	bounded, err := s.view.Compile(plan)
	if err != nil {
		return nil, found, err
	}
	bounded.salt, bounded.candidates = s.salt, candidates
	return bounded, found, nil
}

// binSQL is the bin of a value in a histogram for bounds.
func binSQL(x string) string {
	return fmt.Sprintf("%d + sign(%[2]s) * (least(ceil(log2(greatest(abs(%[2]s), pow(2, %[3]d)))), %[4]d)::INTEGER - (%[3]d) + 1)",
		central.ZeroBin, x, central.MinExponent, central.MaxExponent)
}

// magnitudesSQL shares one Unit of each histogram among a device's groups.
func (s *Statement) magnitudesSQL() string {
	return fmt.Sprintf("SELECT measure, bin, sum(share)::BIGINT FROM (SELECT unnest(range(%d)) AS measure, unnest([%s]) AS bin, share "+
		"FROM (SELECT *, %d // count(*) OVER (PARTITION BY device) AS share FROM (%s))) WHERE bin IS NOT NULL GROUP BY ALL",
		len(s.unbounded), commas(mapped(s.unbounded, binSQL)), central.Unit, s.devicesSQL())
}

// magnitudes reads, for each measure that lacks bounds, the histogram that finds them.
func (s *Statement) magnitudes(ctx context.Context) ([][]int64, error) {
	histograms := mapped(s.unbounded, func(string) []int64 { return make([]int64, central.Bins) })
	err := s.view.db.each(ctx, s.magnitudesSQL(), func(rows *sql.Rows) error {
		var measure, bin int
		var total int64
		err := rows.Scan(&measure, &bin, &total)
		histograms[measure][bin] = total
		return err
	})
	return histograms, redact(ctx, err)
}

// groupID is SQL for a text that is equal for equal keys only.
func (s *Statement) groupID() string {
	parts := numbered("k", len(s.keys))
	for i, key := range s.keys {
		if key.Type == spec.Number {
			parts[i] = "(" + parts[i] + " + 0)" // This turns -0 into 0.
		}
		parts[i] = "coalesce(hex(" + s.keyText(key, parts[i]) + "), '-')"
	}
	return "concat_ws('.', " + commas(parts) + ")"
}

// groupWeights reads each group's total of 1/√n over its devices, where n is a
// device's number of groups. One device therefore moves the totals by one Unit in L2.
func (s *Statement) groupWeights(ctx context.Context, use func(id string, total int64)) error {
	query := fmt.Sprintf("SELECT id, sum(weight)::BIGINT FROM (SELECT %s AS id, floor(%d / sqrt(count(*) OVER (PARTITION BY device)))::BIGINT AS weight FROM (%s)) GROUP BY id",
		s.groupID(), central.Unit, s.limitedSQL(s.salt))
	return redact(ctx, s.view.db.each(ctx, query, func(rows *sql.Rows) error {
		var id string
		var total int64
		err := rows.Scan(&id, &total)
		use(id, total)
		return err
	}))
}

// candidatesSQL keeps the rows of devices that are in candidate groups. A device's load
// is the sum of its groups' squared weights, or their number if all have full weight.
func (s *Statement) candidatesSQL(devices string, candidates []candidate) string {
	list := func(text func(candidate) string) string {
		return "unnest(string_split(" + Literal(strings.Join(mapped(candidates, text), ",")) + ", ','))"
	}
	table := fmt.Sprintf("SELECT unnest(range(%d)) AS candidate, %s AS id, TRY_CAST(%s AS INTEGER) AS weight", len(candidates),
		list(func(c candidate) string { return c.id }), list(func(c candidate) string { return strconv.Itoa(c.Weight) }))
	return fmt.Sprintf("SELECT *, sum(weight * weight) OVER (PARTITION BY device) / %d AS load FROM (%s) JOIN (%s) ON id = %s AND weight > 0",
		central.FullWeight*central.FullWeight, devices, table, s.groupID())
}

// deviceLoads reads how devices lie on the grid of [central.Mechanism.GroupLimit].
func (s *Statement) deviceLoads(ctx context.Context, candidates []candidate) (central.Distribution, error) {
	loads := central.Distribution{Last: central.LastLimit}
	query := fmt.Sprintf("SELECT least(round(%d * log2(greatest(load, 1))), %d)::INTEGER, count(DISTINCT device) * %d FROM (%s) GROUP BY 1 ORDER BY 1",
		central.LimitSteps, central.LastLimit, central.Unit, s.candidatesSQL(s.limitedSQL(s.salt), candidates))
	err := s.view.db.each(ctx, query, func(rows *sql.Rows) error {
		var p central.Point
		err := rows.Scan(&p.Position, &p.Weight)
		loads.Points = append(loads.Points, p)
		return err
	})
	return loads, redact(ctx, err)
}

// weightedSQL adds the scale of each row, in Units. A device whose load passes the
// limit is scaled down, so that the squares of its scales add up to at most the limit.
func (s *Statement) weightedSQL(devices string) string {
	return fmt.Sprintf("SELECT *, floor(weight * %d * least(1, sqrt(%d / load)))::BIGINT AS scale FROM (%s)",
		central.Unit/central.FullWeight, s.plan.Shape.Groups, s.candidatesSQL(devices, s.candidates))
}
