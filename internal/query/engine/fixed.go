package engine

import (
	"fmt"
	"math"

	"github.com/hushgram/hushgram/internal/query/spec"
)

// Rows are added up as integers. A floating-point sum depends on the order of
// its terms, so adding one device could change what every other contributes.
const (
	// A row's value keeps this many bits below its measure's bound, and a
	// weight this many below 1.
	fractionBits = 40
	// Weighted rows saturate here, so that 2^37 of them fit a 128-bit sum.
	wideLimit = 1 << 89
	// A weight saturates where its product with a value at the bound would.
	maxWeight = wideLimit >> fractionBits
)

// fixedScale is a power of two, so that scaling by it is exact.
func fixedScale(bound float64) float64 {
	_, exponent := math.Frexp(bound)
	return math.Ldexp(1, fractionBits-exponent)
}

// smallInteger says whether the column can be summed as it is, without overflow.
func (c Column) smallInteger() bool {
	return c.Type == spec.Integer && c.stored != "HUGEINT" && c.stored != "UBIGINT"
}

func (c Column) double() string { return "TRY_CAST(" + identifier(c.Name) + " AS DOUBLE)" }

// fixed is SQL for the column times scale, as a 64-bit integer. It saturates on
// overflow, and is NULL for NULL and NaN.
func (c Column) fixed(bound float64) (sql string, scale float64) {
	if c.smallInteger() {
		return identifier(c.Name), 1
	}
	scale = fixedScale(bound)
	return fmt.Sprintf("coalesce(TRY_CAST(%[1]s * %[2]s AS BIGINT), CASE WHEN NOT isnan(%[1]s) THEN sign(%[1]s) * %[3]d END)",
		c.double(), double(scale), int64(math.MaxInt64)), scale
}

// wideSum is SQL for the sum of x times scale in 128 bits, for an x that is never
// NaN. Rows that fit 64 bits are added apart, which is much faster.
func wideSum(x string, scale float64) string {
	narrow := "TRY_CAST(" + x + " * " + double(scale) + " AS BIGINT)"
	wide := fmt.Sprintf("CASE WHEN abs(%[1]s) < %[2]s THEN CAST(%[1]s * %[3]s AS HUGEINT) ELSE CAST(sign(%[1]s) * %[4]s AS HUGEINT) END",
		x, double(wideLimit/scale), double(scale), double(wideLimit))
	return fmt.Sprintf("(coalesce(sum(%[1]s), 0) + coalesce(sum(CASE WHEN %[1]s IS NULL THEN %[2]s END), 0))", narrow, wide)
}
