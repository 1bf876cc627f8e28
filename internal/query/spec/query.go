package spec

import (
	"cmp"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/internal/query/central"
)

// Limits on a query.
const (
	MaxKeys         = 16
	MaxColumns      = 200
	MaxListedGroups = 1_000_000
)

// A Query asks for a table with one row for each group.
type Query struct {
	Source  `yaml:"-"`
	Version int `yaml:"version"`
	// Name is the file's name without its extension.
	Name      string        `yaml:"-"`
	Title     string        `yaml:"title"`
	From      string        `yaml:"from"`
	Epsilon   float64       `yaml:"epsilon"`
	Delta     *float64      `yaml:"delta"`
	Mechanism central.Noise `yaml:"mechanism"`
	Where     []Filter      `yaml:"where"`
	GroupBy   List          `yaml:"group_by"`
	// Groups lists public values of key columns. When it covers them all,
	// every combination is released and none is taken from the data.
	Groups  map[string]List   `yaml:"groups"`
	Periods map[string]Period `yaml:"periods"`
	// MaxGroups is how many groups one device may count in, or 0 to find that privately.
	MaxGroups int      `yaml:"max_groups"`
	Columns   []Column `yaml:"columns"`
	// BoundsShare is the part of the budget that finds the bounds which columns lack.
	BoundsShare *float64 `yaml:"bounds_share"`
	// MinDevices hides groups whose noisy count of devices is smaller.
	MinDevices int    `yaml:"min_devices"`
	Top        *Top   `yaml:"top"`
	OrderBy    string `yaml:"order_by"`
	Evaluate   Score  `yaml:"evaluate"`
}

// Top keeps the rows with the largest By, within each value of Per.
type Top struct {
	By   string `yaml:"by"`
	Per  List   `yaml:"per"`
	Keep int    `yaml:"keep"`
}

// Score says how the owner's evaluation judges a query.
type Score struct {
	Column string `yaml:"column"`
	Metric Metric `yaml:"metric"`
}

// Metric names a distance between a released column and the true one.
type Metric string

// The metrics.
const (
	RelativeError  Metric = "relative_error"
	TotalVariation Metric = "total_variation"
	Spearman       Metric = "spearman"
)

// LoadQuery reads a query file, and checks all that needs no data set.
func LoadQuery(path string) (*Query, error) {
	q := new(Query)
	if err := load(path, q, &q.Source); err != nil {
		return nil, err
	}
	q.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	q.Mechanism = cmp.Or(q.Mechanism, central.Auto)
	for _, check := range []func() error{q.checkSettings, q.checkPeriods, q.checkGroups, q.checkColumns, q.checkArrangement} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// Key returns the position of a column in GroupBy, or -1.
func (q *Query) Key(name string) int {
	return slices.IndexFunc(q.GroupBy, func(key string) bool { return strings.EqualFold(key, name) })
}

// Column returns the position of an output in Columns, or -1.
func (q *Query) Column(name string) int {
	return slices.IndexFunc(q.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Selects says whether groups are taken from the data.
func (q *Query) Selects() bool { return len(q.Groups) < len(q.GroupBy) }

// ListedGroups counts the combinations of the listed values.
func (q *Query) ListedGroups() int {
	count := 1
	for _, list := range q.Groups {
		count = min(count*len(list), MaxListedGroups+1)
	}
	return count
}

func (q *Query) checkSettings() error {
	switch {
	case q.From == "":
		return q.At("from").Errorf("missing; name the table or view to read")
	case q.Epsilon == 0:
		return q.At("epsilon").Errorf("missing; say how much of the budget to spend, for example epsilon: 1")
	case q.MinDevices < 0:
		return q.At("min_devices").Errorf("must not be negative")
	case q.BoundsShare != nil && !(*q.BoundsShare >= 0.01 && *q.BoundsShare <= 0.5):
		return q.At("bounds_share").Errorf("is %v; it must be from 0.01 to 0.5", *q.BoundsShare)
	case len(q.Where) > MaxColumns:
		return q.At("where").Errorf("has %d filters; the limit is %d", len(q.Where), MaxColumns)
	}
	for _, at := range []Place{q.At("max_groups"), q.At("min_devices"), q.At("top", "keep")} {
		if node := at.node(); node != nil { // The YAML library would drop a fraction.
			if x, err := strconv.ParseFloat(node.Value, 64); err == nil && x != math.Trunc(x) {
				return at.Errorf("is %v; write a whole number", x)
			}
		}
	}
	for i, filter := range q.Where {
		at := q.At("where", strconv.Itoa(i))
		if node := at.node(); node != nil && slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return n.Tag == "!!null" }) {
			return at.Errorf("a test has no value; give it one, or write missing: true to find missing values")
		}
		if filter.Column == "" || len(filter.Tests()) == 0 && filter.Missing == nil {
			return at.Errorf("a filter needs a column and one of is, is_not, above, at_least, below, at_most or missing")
		}
	}
	return nil
}

func (q *Query) checkGroups() error {
	if len(q.GroupBy) == 0 {
		q.MaxGroups = 1
	}
	if len(q.GroupBy) > MaxKeys {
		return q.At("group_by").Errorf("has %d columns; the limit is %d", len(q.GroupBy), MaxKeys)
	}
	searches := q.Selects() && q.At("max_groups").node() == nil
	if q.MaxGroups < 1 && !searches || q.MaxGroups > central.MaxGroups {
		return q.At("max_groups").Errorf(
			"say how many groups one device may count in, from 1 to %d; use max_groups: 1 if each device belongs to one", central.MaxGroups)
	}
	listed := names{}
	for _, key := range slices.Sorted(maps.Keys(q.Groups)) {
		at := q.At("groups", key)
		if err := q.checkKeys(at, List{key}); err != nil {
			return err
		}
		if err := listed.add(at, key); err != nil {
			return err
		}
	}
	if count := q.ListedGroups(); count == 0 || count > MaxListedGroups {
		return q.At("groups").Errorf("the lists must give from 1 to %d groups; remove a list to take its values from the data", MaxListedGroups)
	}
	return nil
}

func (q *Query) checkKeys(at Place, keys List) error {
	for _, key := range keys {
		if q.Key(key) < 0 {
			return at.Errorf("%q is not in group_by; add it there", key)
		}
	}
	return nil
}

func (q *Query) checkArrangement() error {
	if q.Top != nil {
		q.Top.Keep = cmp.Or(q.Top.Keep, 1)
		if q.Top.Keep < 0 {
			return q.At("top", "keep").Errorf("must be at least 1")
		}
		if err := q.checkInput(q.At("top", "by"), q.Top.By, len(q.Columns)); err != nil {
			return err
		}
		if err := q.checkKeys(q.At("top", "per"), q.Top.Per); err != nil {
			return err
		}
	}
	if i := q.Column(q.OrderBy); q.OrderBy != "" && (i < 0 || len(q.Columns[i].Outputs()) > 1) {
		return q.At("order_by").Errorf("%q is not a column with one number; without order_by, rows follow group_by", q.OrderBy)
	}
	q.Evaluate.Column = cmp.Or(q.Evaluate.Column, q.Columns[len(q.Columns)-1].Name)
	if q.Column(q.Evaluate.Column) < 0 {
		return q.At("evaluate", "column").Errorf("%q is not one of the query's columns", q.Evaluate.Column)
	}
	q.Evaluate.Metric = cmp.Or(q.Evaluate.Metric, RelativeError)
	if !slices.Contains([]Metric{RelativeError, TotalVariation, Spearman}, q.Evaluate.Metric) {
		return q.At("evaluate", "metric").Errorf("unknown metric %q; use relative_error, total_variation or spearman", q.Evaluate.Metric)
	}
	return nil
}
