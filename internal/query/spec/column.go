package spec

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is what a column computes.
type Kind string

// The kinds. The last three are derived from columns above them and cost
// nothing. The others are measured, with noise.
const (
	Devices   Kind = "devices"
	Rows      Kind = "rows"
	Sum       Kind = "sum"
	Mean      Kind = "mean"
	Variance  Kind = "variance"
	Median    Kind = "median"
	Quantile  Kind = "quantile"
	Histogram Kind = "histogram"
	Shares    Kind = "shares"
	Ratio     Kind = "ratio"
	Share     Kind = "share"
	Rank      Kind = "rank"
)

// A Column is one output. Exactly one of the fields from Count to Rank is set.
type Column struct {
	Name string `yaml:"name"`
	// Count is "devices" or "rows".
	Count Kind   `yaml:"count"`
	Sum   string `yaml:"sum"`
	// Mean is the mean over devices of each device's own mean, in which Weight
	// may weigh the rows.
	Mean string `yaml:"mean"`
	// Variance, Median, Quantile and Histogram describe how those means vary over devices.
	Variance  string `yaml:"variance"`
	Median    string `yaml:"median"`
	Quantile  string `yaml:"quantile"`
	Histogram string `yaml:"histogram"`
	// Shares divides the sum of several columns among them.
	Shares List `yaml:"shares"`
	Ratio  List `yaml:"ratio"`
	// Share is a group's part of the sum over released groups.
	Share string `yaml:"share"`
	// Rank is 1 for the largest.
	Rank string `yaml:"rank"`

	Weight string `yaml:"weight"`
	// At is the part of the devices that lie at or below Quantile.
	At *float64 `yaml:"at"`
	// Edges divide the buckets of Histogram. A value on an edge counts above it.
	Edges []float64 `yaml:"edges"`
	// Min and Max bound what one device adds to one group.
	Min *float64 `yaml:"min"`
	Max *float64 `yaml:"max"`
	// Per restarts Share or Rank at each value of these keys.
	Per List `yaml:"per"`
}

// kinds lists the forms that are set, of which a valid column has one.
func (c Column) kinds() (kinds []Kind) {
	isSet := []bool{c.Count != "", c.Sum != "", c.Mean != "", c.Shares != nil, c.Ratio != nil, c.Share != "", c.Rank != "",
		c.Variance != "", c.Median != "", c.Quantile != "", c.Histogram != ""}
	for i, kind := range []Kind{c.Count, Sum, Mean, Shares, Ratio, Share, Rank, Variance, Median, Quantile, Histogram} {
		if isSet[i] {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// Kind is what a column of a loaded query computes.
func (c Column) Kind() Kind { return c.kinds()[0] }

// Averaged names the column whose mean in each device is measured, if there is one.
func (c Column) Averaged() string {
	return cmp.Or(c.Mean, c.Variance, c.Median, c.Quantile, c.Histogram)
}

// Level is the part of the devices at or below a median or a quantile, and otherwise 0.
func (c Column) Level() float64 {
	switch {
	case c.Median != "":
		return 0.5
	case c.At != nil:
		return *c.At
	}
	return 0
}

func (c Column) takesMin() bool { return c.Sum != "" || c.Averaged() != "" && c.Histogram == "" }

func (c Column) takesMax() bool { return c.takesMin() || c.Count == Rows || c.Shares != nil }

// LacksBounds says whether a bound is left to be found privately.
func (c Column) LacksBounds() bool {
	return c.takesMin() && c.Min == nil || c.takesMax() && c.Max == nil
}

// Outputs names the numbers that the column puts in each row.
func (c Column) Outputs() []string {
	parts := c.Shares
	if len(c.Edges) > 0 {
		edge := func(i int) string { return strconv.FormatFloat(c.Edges[i], 'f', -1, 64) }
		parts = List{"below_" + edge(0)}
		for i := 1; i < len(c.Edges); i++ {
			parts = append(parts, edge(i-1)+"_to_"+edge(i))
		}
		parts = append(parts, edge(len(c.Edges)-1)+"_and_up")
	}
	if parts == nil {
		return []string{c.Name}
	}
	outputs := make([]string, len(parts))
	for i, part := range parts {
		outputs[i] = c.Name + "." + part
	}
	return outputs
}

func (q *Query) checkColumns() error {
	if len(q.Columns) == 0 || len(q.Columns) > MaxColumns {
		return q.At("columns").Errorf("a query needs from 1 to %d columns, such as {name: devices, count: devices}", MaxColumns)
	}
	taken, outputs := names{}, 0
	for _, key := range q.GroupBy {
		if err := taken.add(q.At("group_by"), key); err != nil {
			return err
		}
	}
	for i, c := range q.Columns {
		at := q.At("columns", strconv.Itoa(i))
		if strings.TrimSpace(c.Name) == "" {
			return at.Errorf("a column needs a name")
		}
		outputs += len(c.Outputs())
		if outputs > MaxColumns {
			return at.Errorf("the query has more than %d outputs; split it", MaxColumns)
		}
		for _, name := range slices.Compact(append(c.Outputs(), c.Name)) {
			if err := taken.add(at, name); err != nil {
				return err
			}
		}
		if err := c.checkFields(at); err != nil {
			return err
		}
		if err := q.checkInputs(at, i); err != nil {
			return err
		}
	}
	return nil
}

func (c Column) checkFields(at Place) error {
	if c.Count != "" && c.Count != Devices && c.Count != Rows {
		return at.At("count").Errorf("is %q; use count: devices or count: rows", c.Count)
	}
	if len(c.kinds()) != 1 {
		return at.Errorf("%q needs exactly one of count, sum, mean, variance, median, quantile, histogram, shares, ratio, share and rank", c.Name)
	}
	kind := c.Kind()
	switch {
	case c.Weight != "" && c.Averaged() == "":
		return at.At("weight").Errorf("only a mean takes a weight, as do a variance, a median, a quantile and a histogram; remove it")
	case c.Per != nil && kind != Share && kind != Rank:
		return at.At("per").Errorf("only share and rank take per; remove it")
	case c.At != nil && kind != Quantile:
		return at.At("at").Errorf("only a quantile takes at; remove it")
	case c.Edges != nil && kind != Histogram:
		return at.At("edges").Errorf("only a histogram takes edges; remove them")
	case c.Min != nil && !c.takesMin() && (!c.takesMax() || *c.Min != 0):
		return at.At("min").Errorf("%q needs no lower bound; remove min", c.Name)
	case c.Max != nil && !c.takesMax():
		return at.At("max").Errorf("%q needs no bound; remove max", c.Name)
	case kind == Quantile && !(c.Level() >= 1e-6 && c.Level() <= 1-1e-6):
		return at.At("at").Errorf("a quantile needs a part between 0 and 1, such as at: 0.9 for the 90th percentile")
	case kind == Histogram && !validEdges(c.Edges):
		return at.At("edges").Errorf("a histogram needs rising edges within ±%v, such as edges: [0, 10, 100]", largestBound)
	case kind == Shares && len(c.Shares) < 2:
		return at.At("shares").Errorf("list at least two columns; for one column's part of all groups, use share")
	case kind == Ratio && len(c.Ratio) != 2:
		return at.At("ratio").Errorf("list two columns, as in ratio: [entries, devices]")
	}
	low, high := c.Bounds()
	apart := high-low >= narrowestBounds || c.LacksBounds()
	if !apart || !(math.Max(math.Abs(low), math.Abs(high)) <= largestBound) {
		return at.At("max").Errorf("the bounds are %v and %v; max must be above min, and both within ±%v", low, high, largestBound)
	}
	return nil
}

const largestBound, narrowestBounds = 1e30, 1e-30

func validEdges(edges []float64) bool {
	for i, edge := range edges {
		if !(math.Abs(edge) <= largestBound) || i > 0 && edge <= edges[i-1] {
			return false
		}
	}
	return len(edges) > 0
}

// Bounds returns Min and Max, which default to 0 and 1.
func (c Column) Bounds() (low, high float64) {
	low, high = 0, 1
	if c.Min != nil {
		low = *c.Min
	}
	if c.Max != nil {
		high = *c.Max
	}
	return low, high
}

// checkInputs checks what a derived column refers to.
func (q *Query) checkInputs(at Place, i int) error {
	c := q.Columns[i]
	inputs := map[Kind]List{Ratio: c.Ratio, Share: {c.Share}, Rank: {c.Rank}}[c.Kind()]
	for _, input := range inputs {
		if err := q.checkInput(at.At(string(c.Kind())), input, i); err != nil {
			return err
		}
	}
	if c.Kind() == Share {
		input := q.Columns[q.Column(c.Share)]
		if input.Count == "" && (input.Sum == "" || input.Min == nil || *input.Min < 0) {
			return at.At("share").Errorf("%q is not a count, or a sum with a min of 0 or more; only those divide into shares", c.Share)
		}
	}
	return q.checkKeys(at.At("per"), c.Per)
}

// checkInput requires name to be a single number among the first columns.
func (q *Query) checkInput(at Place, name string, first int) error {
	i := q.Column(name)
	if i < 0 || i >= first {
		return at.Errorf("%q is not the name of an earlier entry in columns; define it first", name)
	}
	if kind := q.Columns[i].Kind(); kind == Shares || kind == Histogram || kind == Rank {
		return at.Errorf("%q is a %s column; use one with a single number, such as a count or a mean", name, kind)
	}
	return nil
}
