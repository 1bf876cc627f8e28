// Package numfmt writes numbers for people to read.
package numfmt

import (
	"fmt"
	"math"
	"strconv"
)

// Grouped rounds to a whole number, with commas between thousands.
func Grouped(x float64) string {
	digits := strconv.FormatFloat(math.Abs(math.Round(x)), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if math.Round(x) < 0 {
		return "-" + digits
	}
	return digits
}

// RoundUp rounds up to three digits, so that a bound is never printed as better than it is.
func RoundUp(x float64) string {
	if x <= 0 {
		return "0"
	}
	if x >= 100 {
		return Grouped(math.Ceil(x))
	}
	unit := math.Pow(10, math.Floor(math.Log10(x))-2)
	return fmt.Sprintf("%.3g", math.Ceil(x/unit-1e-9)*unit)
}
