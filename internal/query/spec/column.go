package spec

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is what a column computes.
type Kind string

// The kinds. The first five are measured, with noise; the last three are
// derived from columns above them and cost nothing.
const (
	Devices Kind = "devices"
	Rows    Kind = "rows"
	Sum     Kind = "sum"
	Mean    Kind = "mean"
	Shares  Kind = "shares"
	Ratio   Kind = "ratio"
	Share   Kind = "share"
	Rank    Kind = "rank"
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
	// Shares divides the sum of several columns among them.
	Shares List `yaml:"shares"`
	Ratio  List `yaml:"ratio"`
	// Share is a group's part of the sum over released groups.
	Share string `yaml:"share"`
	// Rank is 1 for the largest.
	Rank string `yaml:"rank"`

	Weight string `yaml:"weight"`
	// Min and Max bound what one device adds to one group.
	Min *float64 `yaml:"min"`
	Max *float64 `yaml:"max"`
	// Per restarts Share or Rank at each value of these keys.
	Per List `yaml:"per"`
}

// kinds lists the forms that are set, of which a valid column has one.
func (c Column) kinds() (kinds []Kind) {
	isSet := []bool{c.Count != "", c.Sum != "", c.Mean != "", c.Shares != nil, c.Ratio != nil, c.Share != "", c.Rank != ""}
	for i, kind := range []Kind{c.Count, Sum, Mean, Shares, Ratio, Share, Rank} {
		if isSet[i] {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// Kind is what a column of a loaded query computes.
func (c Column) Kind() Kind { return c.kinds()[0] }

// Outputs names the numbers that the column puts in each row.
func (c Column) Outputs() []string {
	if c.Shares == nil {
		return []string{c.Name}
	}
	outputs := make([]string, len(c.Shares))
	for i, part := range c.Shares {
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
		return at.Errorf("%q needs exactly one of count, sum, mean, shares, ratio, share and rank", c.Name)
	}
	kind := c.Kind()
	takesMin := kind == Sum || kind == Mean
	takesMax := takesMin || kind == Rows || kind == Shares
	switch {
	case c.Weight != "" && kind != Mean:
		return at.At("weight").Errorf("only a mean takes a weight; remove it")
	case c.Per != nil && kind != Share && kind != Rank:
		return at.At("per").Errorf("only share and rank take per; remove it")
	case c.Min != nil && !takesMin && (!takesMax || *c.Min != 0):
		return at.At("min").Errorf("only sum and mean take min; remove it")
	case c.Max != nil && !takesMax:
		return at.At("max").Errorf("%q needs no bound; remove max", c.Name)
	case takesMin && (c.Min == nil || c.Max == nil):
		return at.Errorf("%q needs min and max, the bounds on one device's %s in one group; choose them without looking at the data", c.Name, kind)
	case takesMax && c.Max == nil:
		return at.Errorf("%q needs max, the most that one device may add to one group; choose it without looking at the data", c.Name)
	case kind == Shares && len(c.Shares) < 2:
		return at.At("shares").Errorf("list at least two columns; for one column's part of all groups, use share")
	case kind == Ratio && len(c.Ratio) != 2:
		return at.At("ratio").Errorf("list two columns, as in ratio: [entries, devices]")
	}
	if low, high := c.Bounds(); takesMax {
		const largest, narrowest = 1e30, 1e-30
		if !(high-low >= narrowest && math.Max(-low, high) <= largest) {
			return at.At("max").Errorf("the bounds are %v and %v; max must be above min, and both within ±%v", low, high, largest)
		}
	}
	return nil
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
		if low, _ := input.Bounds(); low < 0 || input.Count == "" && input.Sum == "" {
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
	if kind := q.Columns[i].Kind(); kind == Shares || kind == Rank {
		return at.Errorf("%q is a %s column; use a count, sum, mean, ratio or share", name, kind)
	}
	return nil
}
