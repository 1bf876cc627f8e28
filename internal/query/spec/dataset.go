// Package spec reads the two YAML files of a private query release: the data
// set, which its owner writes, and the query, which an analyst writes.
//
// Begin with [LoadDataset] and [LoadQuery]. Neither opens any data.
package spec

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hushgram/hushgram/internal/query/central"
	"github.com/hushgram/hushgram/internal/table"
)

// Type is the type of a column, as a query sees it.
type Type string

// The types. A data set file may declare any but Integer and Unsupported.
const (
	Text        Type = "text"
	Number      Type = "number"
	Integer     Type = "integer"
	Boolean     Type = "boolean"
	Date        Type = "date"
	Timestamp   Type = "timestamp"
	Unsupported Type = "unsupported"
)

// Numeric says whether the type can be summed.
func (t Type) Numeric() bool { return t == Number || t == Integer }

// A Dataset is tables, the views of them that may be queried, and one budget.
type Dataset struct {
	Source  `yaml:"-"`
	Version int `yaml:"version"`
	// Name names the ledger, so renaming the file does not refill the budget.
	Name string `yaml:"name"`
	// Synthetic labels every answer as coming from generated data.
	Synthetic bool             `yaml:"synthetic"`
	Budget    central.Budget   `yaml:"budget"`
	Ledger    string           `yaml:"ledger"`
	Tables    map[string]Table `yaml:"tables"`
	Views     map[string]View  `yaml:"views"`
	// ledgerIsSet is false when Ledger follows from Name.
	ledgerIsSet bool
}

// A Table is a CSV, JSON lines, Excel, Parquet or DuckDB file, or a pattern that matches several.
type Table struct {
	File string `yaml:"file"`
	// Table names the table inside a DuckDB file. It defaults to this one's name.
	// In a workbook with several sheets, it names one.
	Table string `yaml:"table"`
	// Device, when set, lets queries read the table directly.
	Device string `yaml:"device"`
	// Public says that the table holds no device's data, whatever its columns are named.
	Public bool `yaml:"public"`
	// Types converts columns. Those of a CSV file are otherwise text: a guess
	// from the rows would let one device change the type. For that reason it must
	// also name each column that Parquet files store in different types.
	Types map[string]Type `yaml:"types"`
	// Decimal is "," when a point in a number separates thousands, as in 1.234.
	Decimal string `yaml:"decimal"`
	// DateFormat is a strptime format for dates that do not start with the year.
	DateFormat string `yaml:"date_format"`
	// Notation reads cells by Decimal and DateFormat.
	Notation table.Notation `yaml:"-"`
	// Encoding is that of a text file which is not UTF-8.
	Encoding string `yaml:"encoding"`
	// Columns lists the columns to read. Without a header it names all of them, in order.
	Columns List  `yaml:"columns"`
	Header  *bool `yaml:"header"`
	// RowPerDevice says that each row is a device of its own. Device then names a generated column.
	RowPerDevice bool `yaml:"row_per_device"`
}

// NoHeader says whether the first line holds data.
func (t Table) NoHeader() bool { return t.Header != nil && !*t.Header }

// A View is the owner's SQL over the tables. Each of its rows must depend on
// the data of one device only, the one in the column Device.
type View struct {
	Device string `yaml:"device"`
	SQL    string `yaml:"sql"`
}

var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]{0,99}$`)

const plainNameRule = "use up to 100 letters, digits, _ and -"

// LoadDataset reads and checks a data set file. Paths in the result are absolute.
func LoadDataset(path string) (*Dataset, error) {
	d := new(Dataset)
	if err := load(path, d, &d.Source); err != nil {
		return nil, err
	}
	if err := d.check(); err != nil {
		return nil, err
	}
	// A link to the file must lead to the same ledger.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	folder, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	d.ledgerIsSet = d.Ledger != ""
	d.Ledger = within(folder, cmp.Or(d.Ledger, d.Name+ledgerSuffix))
	for name, t := range d.Tables {
		t.File = within(folder, t.File)
		d.Tables[name] = t
	}
	return d, nil
}

func within(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

func (d *Dataset) check() error {
	if !plainName.MatchString(d.Name) {
		return d.At("name").Errorf("the data set needs a name, which names its ledger; %s", plainNameRule)
	}
	if d.Budget == (central.Budget{}) {
		return d.At("budget").Errorf("missing; add for example budget: {epsilon: 10, delta: 1e-6}")
	}
	if err := d.Budget.Check(); err != nil {
		return d.At("budget").Wrap(err)
	}
	if len(d.Tables) == 0 {
		return d.At("tables").Errorf("missing; add for example tables: {events: {file: events.csv, device: device_id}}")
	}
	taken := names{}
	for _, name := range slices.Sorted(maps.Keys(d.Tables)) {
		at := d.At("tables", name)
		if err := taken.addPlain(at, name); err != nil {
			return err
		}
		t := d.Tables[name]
		if err := t.complete(at); err != nil {
			return err
		}
		d.Tables[name] = t
	}
	for _, name := range slices.Sorted(maps.Keys(d.Views)) {
		at := d.At("views", name)
		if err := taken.addPlain(at, name); err != nil {
			return err
		}
		if view := d.Views[name]; view.Device == "" || strings.TrimSpace(view.SQL) == "" {
			return at.Errorf("a view needs sql, and device to name the column that identifies a device")
		}
	}
	if len(d.Queryable()) == 0 {
		return d.At("tables").Errorf("nothing can be queried; set device on a table to name its device column, or row_per_device: true if each row is a device, or add a view")
	}
	return nil
}

// complete checks a table, and fills in what follows from its fields.
func (t *Table) complete(at Place) error {
	if t.File == "" {
		return at.Errorf("a table needs a file")
	}
	if t.RowPerDevice {
		t.Device = cmp.Or(t.Device, "row_id")
	}
	if t.NoHeader() && len(t.Columns) == 0 || t.Columns != nil && len(t.Columns) == 0 {
		return at.At("columns").Errorf("missing; name every column in order, as in columns: [device_id, country, minutes]")
	}
	listed := names{}
	for _, column := range t.Columns {
		if err := listed.add(at.At("columns"), column); err != nil {
			return err
		}
	}
	t.Notation.Decimal = t.Decimal
	if t.DateFormat != "" {
		if err := t.Notation.SetDateFormat(t.DateFormat); err != nil {
			return at.At("date_format").Wrap(err)
		}
	}
	if t.Public && t.Device != "" {
		return at.At("public").Errorf("a table with a device column is not public; remove one of the two")
	}
	if t.Decimal != "" && t.Decimal != "." && t.Decimal != "," {
		return at.At("decimal").Errorf(`is %q; write "." or ","`, t.Decimal)
	}
	for _, column := range slices.Sorted(maps.Keys(t.Types)) {
		t.Types[column] = Type(strings.ToLower(string(t.Types[column])))
		if !slices.Contains([]Type{Text, Number, Boolean, Date, Timestamp}, t.Types[column]) {
			return at.At("types", column).Errorf("unknown type %q; use text, number, boolean, date or timestamp", t.Types[column])
		}
	}
	return nil
}

// Queryable lists the views, and the tables that name a device column.
func (d *Dataset) Queryable() []string {
	found := slices.Collect(maps.Keys(d.Views))
	for name, t := range d.Tables {
		if t.Device != "" {
			found = append(found, name)
		}
	}
	slices.Sort(found)
	return found
}

// Devices lists the names that the tables and views give to their device columns.
func (d *Dataset) Devices() (columns []string) {
	for _, name := range d.Queryable() {
		columns = append(columns, cmp.Or(d.Views[name].Device, d.Tables[name].Device))
	}
	return columns
}

// names is a set that ignores case, as SQL does.
type names map[string]bool

func (n names) add(at Place, name string) error {
	if n[strings.ToLower(name)] {
		return at.Errorf("the name %q is used twice; rename or remove one", name)
	}
	n[strings.ToLower(name)] = true
	return nil
}

func (n names) addPlain(at Place, name string) error {
	if !plainName.MatchString(name) {
		return at.Errorf("%q cannot be a name; %s", name, plainNameRule)
	}
	return n.add(at, name)
}
