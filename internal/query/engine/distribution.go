package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
)

// A quantile is a measure that is computed from a distribution, and not from totals.
type quantile struct {
	answer.Measure
	// clipped is an aggregate that [parseDistribution] reads, and unclipped is the true position.
	clipped, unclipped string
}

// pointCode packs a point into one integer, as position × pointCode + weight.
const pointCode = 2 * central.Unit

func (s *Statement) addQuantile(m answer.Measure, value string) {
	grid := m.Grid()
	position := s.perDevice("(%s - %s) * %s", value, double(grid.Min), double(grid.StepsPerUnit()))
	code := fmt.Sprintf("CAST(%s AS BIGINT) * %d + %s", clamp(position, 0, float64(grid.Last())), pointCode, s.scaled(strconv.Itoa(central.Unit)))
	s.quantiles = append(s.quantiles, quantile{m,
		fmt.Sprintf("coalesce((histogram(%s) FILTER (%s IS NOT NULL))::VARCHAR, '')", code, position),
		fmt.Sprintf("coalesce(quantile_disc(%s, %v), 'NaN')", position, m.Level()),
	})
}

// parseDistribution reads DuckDB's text for a histogram of point codes, which is in order: {code=count, ...}.
func parseDistribution(text string, last int) (central.Distribution, error) {
	d := central.Distribution{Last: last}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("{}, ", r) }) {
		var code, count int64
		if _, err := fmt.Sscanf(entry, "%d=%d", &code, &count); err != nil {
			return d, err
		}
		if position := int(code / pointCode); len(d.Points) == 0 || d.Points[len(d.Points)-1].Position != position {
			d.Points = append(d.Points, central.Point{Position: position})
		}
		d.Points[len(d.Points)-1].Weight += code % pointCode * count
	}
	return d, nil
}

// addVariance splits a device's Unit among (1-p)², 2p(1-p) and p², for its position p
// between the bounds. These give the count, the mean and the mean square at once.
func (s *Statement) addVariance(position string) {
	clipped := s.perDevice("CASE WHEN %s IS NOT NULL THEN %s END", position, clamp(position, 0, 1))
	for _, term := range []string{"(1 - %[1]s) * (1 - %[1]s) * %d", "2 * %[1]s * (1 - %[1]s) * %d", "%[1]s * %[1]s * %d"} {
		s.contribute("CAST(floor("+fmt.Sprintf(term, clipped, central.Unit)+") AS BIGINT)", fmt.Sprintf(term, position, central.Unit))
	}
}

// addHistogram gives a device's Unit to the bucket of its value.
func (s *Statement) addHistogram(m answer.Measure, value string) {
	value = s.perDevice("%s", value)
	passed, scale := make([]string, len(m.Edges)), fixedScale(m.Magnitude())
	for i, edge := range m.Edges {
		// An edge is rounded as values are, so that a value on it stays on it.
		passed[i] = fmt.Sprintf("(%s >= %s)::INTEGER", value, double(math.RoundToEven(edge*scale)/scale))
	}
	bucket := s.perDevice("%s", strings.Join(passed, " + "))
	for i := range m.Width {
		inside := fmt.Sprintf("CASE WHEN %s = %d THEN %d END", bucket, i, central.Unit)
		s.contribute(inside, inside)
	}
}
