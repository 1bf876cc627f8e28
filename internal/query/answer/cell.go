package answer

import (
	"encoding/json"
	"math"
)

// A Cell is an estimate and its 95% interval, which covers the noise and not
// the effect of clipping. Value is NaN where the noise leaves a ratio undefined,
// and an end is infinite where the interval has none.
type Cell struct {
	Value, Low, High float64
}

// MarshalJSON writes null for NaN and the infinities.
func (c Cell) MarshalJSON() ([]byte, error) {
	finite := func(x float64) *float64 {
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return nil
		}
		return &x
	}
	return json.Marshal(struct {
		Estimate *float64 `json:"estimate"`
		Low      *float64 `json:"low"`
		High     *float64 `json:"high"`
	}{finite(c.Value), finite(c.Low), finite(c.High)})
}

func unbounded(value float64) Cell { return Cell{value, math.Inf(-1), math.Inf(1)} }

// mapped applies a function that never decreases.
func (c Cell) mapped(f func(float64) float64) Cell { return Cell{f(c.Value), f(c.Low), f(c.High)} }

func (c Cell) clamped(low, high float64) Cell {
	return c.mapped(func(x float64) float64 { return max(low, min(high, x)) })
}

// widenedToValue widens the interval to hold the estimate.
func (c Cell) widenedToValue() Cell {
	if math.IsNaN(c.Value) {
		return c
	}
	return Cell{c.Value, min(c.Low, c.Value), max(c.High, c.Value)}
}

// A denominator is the sum of several totals with independent noise.
type denominator struct {
	sum, positive, parts float64
}

func (w denominator) plus(part float64) denominator {
	return denominator{w.sum + part, w.positive + max(0, part), w.parts + 1}
}

func sumOf(parts []float64) (all denominator) {
	for _, part := range parts {
		all = all.plus(part)
	}
	return all
}

// fraction estimates part/whole, where margin bounds the noise of one total.
// The estimate drops negative totals, so that the fractions of a whole add up
// to 1. The interval is Fieller's: every f for which part - f·whole is within
// the margin of its own noise, whose variance is 1 - 2f + parts·f² of a total's.
func (w denominator) fraction(part, margin float64) Cell {
	value := max(0, part) / w.positive
	if w.positive == 0 && margin > 0 {
		value = 1 / w.parts
	}
	if margin == 0 {
		return Cell{value, value, value}
	}
	m2 := margin * margin
	a, b := w.sum*w.sum-m2*w.parts, part*w.sum-m2
	if a <= 0 || w.sum <= 0 {
		return Cell{value, 0, 1}
	}
	// b² - a·(part² - m2), expanded so that the large terms cancel exactly.
	rest := w.sum - part
	root := margin * math.Sqrt(max(0, rest*rest+(w.parts-1)*(part*part-m2)))
	return Cell{value, (b - root) / a, (b + root) / a}.clamped(0, 1).widenedToValue()
}

// variance estimates the variance of positions p in [0, 1], from the totals of (1-p)²,
// 2p(1-p) and p². The mean square about the true mean is off by a weighted sum of their
// noises over the count, with weights of L2 norm at most 1. Using the estimated mean
// then lowers it by the square of a like sum, whose norm is at most √1.25.
func variance(totals []float64, margin float64) Cell {
	const largest = 0.25
	count := sumOf(totals).sum
	mean := (totals[1]/2 + totals[2]) / count
	value := totals[2]/count - mean*mean
	if margin == 0 {
		return Cell{value, value, value}
	}
	if count <= 0 {
		return Cell{math.NaN(), 0, largest}
	}
	reach := margin / count
	return Cell{value, value - reach, value + reach + 1.25*reach*reach}.clamped(0, largest)
}

// quotient divides intervals.
func quotient(top, bottom Cell) Cell {
	if bottom.Value == 0 {
		return unbounded(math.NaN())
	}
	value := top.Value / bottom.Value
	a, b, c, d := top.Low/bottom.Low, top.Low/bottom.High, top.High/bottom.Low, top.High/bottom.High
	low, high := min(a, b, c, d), max(a, b, c, d)
	if bottom.Low <= 0 && bottom.High >= 0 || math.IsNaN(low) {
		return unbounded(value)
	}
	return Cell{value, low, high}
}
