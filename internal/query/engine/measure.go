package engine

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/hushgram/hushgram/internal/query/answer"
	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/query/spec"
)

func double(x float64) string { return "'" + strconv.FormatFloat(x, 'g', -1, 64) + "'::DOUBLE" }

func clamp(x string, low, high float64) string {
	return fmt.Sprintf("least(greatest(%s, %s), %s)", x, double(low), double(high))
}

// perRow names a value of each row.
func (s *Statement) perRow(sql string) string {
	s.rowValues = append(s.rowValues, sql)
	return "r" + strconv.Itoa(len(s.rowValues)-1)
}

// perDevice names an aggregate over the rows of one device and group.
func (s *Statement) perDevice(format string, args ...any) string {
	s.deviceValues = append(s.deviceValues, fmt.Sprintf(format, args...))
	return "x" + strconv.Itoa(len(s.deviceValues)-1)
}

// contribute adds a total, given what a device adds to it with and without clipping.
func (s *Statement) contribute(clipped, unclipped string) {
	s.clipped, s.unclipped = append(s.clipped, s.scaled(clipped)), append(s.unclipped, unclipped)
}

// scaled applies the scale of [Statement.weightedSQL] to a contribution, rounding toward zero.
func (s *Statement) scaled(contribution string) string {
	if !s.plan.Shape.Search.Groups {
		return contribution
	}
	return fmt.Sprintf("(%s) * scale // %d", contribution, central.Unit)
}

// units is SQL for a fraction, clipped, as a whole number of parts of a Unit.
// It is NULL, and so adds nothing, for a device with no value.
func units(fraction string, low, high float64) string {
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN CAST(%s * %d AS BIGINT) END", fraction, clamp(fraction, low, high), central.Unit)
}

func (s *Statement) number(at spec.Place, name string) (Column, error) {
	c, err := s.column(at, name)
	if err == nil && !c.Type.Numeric() && c.Type != spec.Boolean {
		err = at.Errorf("%s is of type %s, not a number; %s", c.Name, c.Type, declareType)
	}
	return c, err
}

// summed is SQL for an aggregate, such as sum or avg, of a column's exact values.
func (s *Statement) summed(at spec.Place, aggregate, name string, m answer.Measure) (string, error) {
	c, err := s.number(at, name)
	if m.LacksBounds() { // With no bound to scale by, the sum needs 128 bits.
		x, scale := s.perRow("nullif("+c.double()+", 'NaN')"), math.Ldexp(1, -central.MinExponent)
		sum := wideSum(x, scale) + "::DOUBLE / " + double(scale)
		if aggregate == "avg" {
			sum += " / count(" + x + ")"
		}
		return "CASE WHEN count(" + x + ") > 0 THEN " + sum + " END", err
	}
	value, scale := c.fixed(m.Magnitude())
	return fmt.Sprintf("%s(%s)::DOUBLE / %s", aggregate, s.perRow(value), double(scale)), err
}

// addMeasure adds the totals of a measure. Whatever the rows hold, the clipped
// contributions of one device to one group add up to at most one Unit in
// absolute value, and no expression can fail.
func (s *Statement) addMeasure(at spec.Place, m answer.Measure) error {
	unit := strconv.Itoa(central.Unit)
	low, high := m.Bounds()
	if m.LacksBounds() {
		if err := s.addUnbounded(at, m); err != nil {
			return err
		}
	}
	switch m.Kind() {
	case spec.Devices:
		s.contribute(unit, unit)
	case spec.Rows:
		fraction := s.perDevice("count(*) / %s", double(high))
		s.contribute(units(fraction, 0, 1), fraction+" * "+unit)
	case spec.Sum:
		sum, err := s.summed(at.At("sum"), "sum", m.Sum, m)
		if err != nil {
			return err
		}
		fraction := s.perDevice("%s / %s", sum, double(m.Magnitude()))
		s.contribute(units(fraction, low/m.Magnitude(), high/m.Magnitude()), fraction+" * "+unit)
	case spec.Shares:
		return s.addShares(at.At("shares"), m)
	default:
		return s.addAveraged(at, m)
	}
	return nil
}

// addAveraged adds a measure of each device's own mean.
func (s *Statement) addAveraged(at spec.Place, m answer.Measure) error {
	mean, err := s.deviceMean(at, m)
	if err != nil {
		return err
	}
	low, high := m.Bounds()
	position := func() string { return s.perDevice("(%s - %s) / %s", mean, double(low), double(high-low)) }
	switch m.Kind() {
	case spec.Mean:
		p, unit := position(), strconv.Itoa(central.Unit)
		s.contribute(units(p, 0, 1), p+" * "+unit)
		s.contribute(unit+" - "+units(p, 0, 1), "(1 - "+p+") * "+unit)
	case spec.Variance:
		s.addVariance(position())
	case spec.Histogram:
		s.addHistogram(m, mean)
	default:
		s.addQuantile(m, mean)
	}
	return nil
}

// addUnbounded adds the device's value to which the measure's bounds will apply.
func (s *Statement) addUnbounded(at spec.Place, m answer.Measure) (err error) {
	var value string
	switch m.Kind() {
	case spec.Rows:
		value = "count(*)"
	case spec.Sum:
		value, err = s.summed(at.At("sum"), "sum", m.Sum, m)
	case spec.Shares:
		parts := make([]string, len(m.Shares))
		for i, name := range m.Shares {
			sum, err := s.summed(at.At("shares"), "sum", name, m)
			if err != nil {
				return err
			}
			parts[i] = "greatest(" + sum + ", 0)"
		}
		value = strings.Join(parts, " + ")
	default:
		value, err = s.deviceMean(at, m)
	}
	s.unbounded = append(s.unbounded, s.perDevice("%s", value))
	return err
}

func (s *Statement) deviceMean(at spec.Place, m answer.Measure) (string, error) {
	if m.Weight == "" {
		return s.summed(at.At(string(m.Kind())), "avg", m.Averaged(), m)
	}
	value, err := s.number(at.At(string(m.Kind())), m.Averaged())
	if err != nil {
		return "", err
	}
	weight, err := s.number(at.At("weight"), m.Weight)
	if err != nil {
		return "", err
	}
	x, scale := s.perRow(value.double()), fixedScale(m.Magnitude())
	if weight.smallInteger() {
		w := s.perRow(fmt.Sprintf("CASE WHEN %[1]s > 0 AND NOT isnan(%[2]s) THEN least(%[1]s, %[3]d) END",
			identifier(weight.Name), value.double(), int64(maxWeight)))
		return fmt.Sprintf("%s::DOUBLE / sum(%s)::DOUBLE / %s", wideSum("("+x+" * "+w+")", scale), w, double(scale)), nil
	}
	w := s.perRow(fmt.Sprintf("CASE WHEN %[1]s > 0 AND NOT isnan(%[1]s) AND NOT isnan(%[2]s) THEN least(%[1]s, %[3]s) END",
		weight.double(), value.double(), double(maxWeight)))
	return fmt.Sprintf("%s::DOUBLE / nullif(%s, 0)::DOUBLE * %s",
		wideSum("("+x+" * "+w+")", scale), wideSum(w, 1<<fractionBits), double((1<<fractionBits)/scale)), nil
}

// addShares shrinks a device's parts in proportion when they exceed the bound
// together. Rounding down keeps their sum within the Unit.
func (s *Statement) addShares(at spec.Place, m answer.Measure) error {
	parts := make([]string, len(m.Shares))
	for i, name := range m.Shares {
		sum, err := s.summed(at, "sum", name, m)
		if err != nil {
			return err
		}
		parts[i] = s.perDevice("greatest(%s, 0) / %s", sum, double(m.Magnitude()))
	}
	shrink := s.perDevice("%d / greatest(%s, 1)", central.Unit, strings.Join(parts, " + "))
	for _, part := range parts {
		s.contribute("CAST(floor("+part+" * "+shrink+") AS BIGINT)", part+" * "+strconv.Itoa(central.Unit))
	}
	return nil
}
