package config

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/hushgram/hushgram/privacy"
)

// numberType is a number, counted in its bucket. NaN goes to the catch-all.
type numberType struct{ baseType }

func (numberType) name() string                          { return TypeNumber }
func (numberType) fields() []string                      { return []string{"buckets", "dimensions", "closed"} }
func (numberType) labels(d *Definition) ([]string, bool) { return BucketNames(d.Edges), !d.Closed }

func (numberType) parse(text string) (Value, error) {
	number, err := parseNumber(text)
	return Value{Number: number}, err
}

func (numberType) item(v *Version, x Value) (privacy.Item, error) {
	return v.cellItem(x, func(x Value) (int, bool) {
		bucket := sort.Search(len(v.Edges), func(i int) bool { return v.Edges[i] > x.Number })
		return bucket, !x.None && !math.IsNaN(x.Number)
	})
}

// maxMagnitude bounds an edge or the end of a range, so that squares and sums stay finite.
const maxMagnitude = 1e100

// MaxBuckets is the most buckets that a number can have between its first and last edge.
const MaxBuckets = 1000

// Buckets divides the range of a number: Count buckets from Min to Max, or one between each two
// Edges. A bucket holds its lower edge and not its upper one. Two more buckets take what lies
// below and above the range.
type Buckets struct {
	// Scale is "linear" (the default) or "exponential".
	Scale string    `yaml:"scale"`
	Min   float64   `yaml:"min"`
	Max   float64   `yaml:"max"`
	Count int       `yaml:"count"`
	Edges []float64 `yaml:"edges"`
}

func (b *Buckets) edges() ([]float64, error) {
	if len(b.Edges) > 0 {
		if b.Scale != "" || b.Min != 0 || b.Max != 0 || b.Count != 0 {
			return nil, fieldError("buckets", "give either edges, or min, max and count")
		}
		return slices.Clone(b.Edges), nil
	}
	if err := checkRange("buckets.count", b.Count, 1, MaxBuckets); err != nil {
		return nil, err
	}
	if !(b.Min < b.Max) {
		return nil, fieldError("buckets.max", "is %v; it must be above min (%v)", b.Max, b.Min)
	}
	var at func(fraction float64) float64
	switch cmp.Or(b.Scale, "linear") {
	case "linear":
		at = func(f float64) float64 {
			// The conversions forbid fused arithmetic, which would differ between processors.
			edge := float64(b.Min*(1-f)) + float64(b.Max*f)
			if math.Abs(edge) < (b.Max-b.Min)*1e-12 {
				return 0
			}
			return significant(edge, 12)
		}
	case "exponential":
		if b.Min <= 0 {
			return nil, fieldError("buckets.min", "is %v; exponential buckets start above 0", b.Min)
		}
		at = func(f float64) float64 {
			edge := b.Min * math.Pow(b.Max/b.Min, f)
			if whole := math.Round(edge); edge < 1e12 && math.Abs(edge-whole) < edge*1e-13 {
				return whole // such as a power of two
			}
			return significant(edge, 4)
		}
	default:
		return nil, fieldError("buckets.scale", "is %q; use linear or exponential", b.Scale)
	}
	edges := []float64{b.Min}
	for i := 1; i < b.Count; i++ {
		edges = append(edges, at(float64(i)/float64(b.Count)))
	}
	return append(edges, b.Max), nil
}

// significant rounds to decimal digits, so that an edge is 0.3 and not 0.30000000000000004.
func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
	return rounded
}

func (numberType) check(d *Definition) error {
	edges := d.Edges
	if len(edges) < 2 || len(edges) > MaxBuckets+1 {
		return fieldError("buckets", "a number needs 1 to %d buckets, such as {min: 0, max: 100, count: 10}", MaxBuckets)
	}
	for i, edge := range edges {
		if !(math.Abs(edge) <= maxMagnitude) {
			return fieldError("buckets", "edge %v is not a number between -1e100 and 1e100", edge)
		}
		if i > 0 && edge <= edges[i-1] {
			return fieldError("buckets", "edge %v follows %v; edges must rise, so sort them or use fewer", edge, edges[i-1])
		}
	}
	return nil
}

// BucketNames names the buckets that edges make: "<0", "[0, 10)", ..., ">=100".
func BucketNames(edges []float64) []string {
	text := func(x float64) string {
		if size := math.Abs(x); size >= 1e-6 && size < 1e15 {
			return strconv.FormatFloat(x, 'f', -1, 64)
		}
		return strconv.FormatFloat(x, 'g', -1, 64)
	}
	names := []string{"<" + text(edges[0])}
	for i, edge := range edges[1:] {
		names = append(names, "["+text(edges[i])+", "+text(edge)+")")
	}
	return append(names, ">="+text(edges[len(edges)-1]))
}
