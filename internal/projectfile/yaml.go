package projectfile

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/yamlfile"
)

// source knows the line of each field of a project file, by paths such as "metrics[0].values[2]".
type source struct {
	path  string
	lines map[string]int
	// entryLines holds the lines of each list's entries, since a path for each entry would take more memory than the list.
	entryLines map[string][]int
}

// line is 0 for a field that the file does not have.
func (s source) line(field string) int {
	if open := strings.LastIndexByte(field, '['); open >= 0 && strings.HasSuffix(field, "]") {
		lines := s.entryLines[field[:open]]
		if i, err := strconv.Atoi(field[open+1 : len(field)-1]); err == nil && i >= 0 && i < len(lines) {
			return lines[i]
		}
	}
	return s.lines[field]
}

// errorf reports a fault at a field's line or, if the field is absent, at its nearest parent's.
func (s source) errorf(field, format string, args ...any) error {
	line := 0
	for at := field; line == 0 && at != ""; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		line = s.line(at)
	}
	err := fmt.Errorf(format, args...)
	if field != "" {
		err = &config.FieldError{Field: field, Err: err}
	}
	return fmt.Errorf("%s:%d: %w", s.path, max(line, 1), err)
}

// nodeDecoder fills a struct from parsed YAML. The library's own decoder would drop `null` from a
// dictionary, read 010 as eight, refuse `7d`, and forget the lines that later checks need.
// The tree must come from yamlfile.Parse, which bounds the recursion through aliases.
type nodeDecoder struct{ source }

func resolveAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *nodeDecoder) decode(n *yaml.Node, out reflect.Value, field string) error {
	n = resolveAlias(n)
	switch kind := out.Kind(); {
	case yamlfile.IsNull(n) && kind != reflect.String:
		return nil
	case kind == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return d.decode(n, out.Elem(), field)
	case kind == reflect.Struct:
		return d.mapping(n, yamlFields(out), field)
	case kind == reflect.Slice:
		return d.sequence(n, out, field)
	case n.Kind != yaml.ScalarNode:
		return d.errorf(field, "expected a single value; quote text that holds a colon or brackets")
	}
	if err := setScalar(out, n.Value); err != nil {
		return d.errorf(field, "%w", err)
	}
	return nil
}

func (d *nodeDecoder) sequence(n *yaml.Node, out reflect.Value, field string) error {
	if n.Kind != yaml.SequenceNode {
		return d.errorf(field, "expected a list; write [a, b], or one entry a line after a dash")
	}
	if most := maxEntries(out.Type()); len(n.Content) > most {
		return d.errorf(field, "has %d entries; keep to %d", len(n.Content), most)
	}
	out.Set(reflect.MakeSlice(out.Type(), len(n.Content), len(n.Content)))
	lines := make([]int, len(n.Content))
	d.entryLines[field] = lines
	for i, item := range n.Content {
		at := field + "[" + strconv.Itoa(i) + "]"
		lines[i] = item.Line
		if yamlfile.IsNull(item) && (item.Value == "" || out.Index(i).Kind() != reflect.String) {
			return d.errorf(at, "the entry is empty; remove it, or quote text that starts with #")
		}
		if err := d.decode(item, out.Index(i), at); err != nil {
			return err
		}
	}
	return nil
}

// maxEntries bounds a list before it is decoded. Compiling a metric applies any tighter limit.
func maxEntries(list reflect.Type) int {
	switch list.Elem() {
	case reflect.TypeFor[metricEntry]():
		return config.MaxVersions
	case reflect.TypeFor[config.Dimension]():
		return config.MaxDimensions
	}
	return config.MaxValues
}

func (d *nodeDecoder) mapping(n *yaml.Node, fields map[string]reflect.Value, field string) error {
	if n.Kind != yaml.MappingNode {
		return d.errorf(field, "expected fields, each as `name: value`")
	}
	if err := d.merge(n, fields, field); err != nil {
		return err
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			continue
		}
		name := strings.ToLower(key.Value)
		at := strings.TrimPrefix(field+"."+name, ".")
		d.lines[at] = key.Line
		into, known := fields[name]
		switch {
		case !known && field == "" && strings.HasPrefix(name, "x-"):
			continue // a place for anchors, as in Compose files
		case !known:
			return d.errorf(at, "unknown field; use one of %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case seen[name]:
			return d.errorf(at, "is set twice; remove one")
		}
		seen[name] = true
		// `default: null` names a value of the dictionary. Elsewhere it leaves the field unset.
		if yamlfile.IsNull(resolveAlias(value)) && name != "default" {
			into.SetZero()
			delete(d.lines, at)
		} else if err := d.decode(value, into, at); err != nil {
			return err
		}
	}
	return nil
}

// merge applies a mapping's `<<` entries, the last first so that earlier ones win.
func (d *nodeDecoder) merge(n *yaml.Node, fields map[string]reflect.Value, field string) error {
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Tag != "!!merge" {
			continue
		}
		bases := pair[1:]
		if list := resolveAlias(pair[1]); list.Kind == yaml.SequenceNode {
			bases = list.Content
		}
		for _, base := range slices.Backward(bases) {
			if err := d.mapping(resolveAlias(base), fields, field); err != nil {
				return err
			}
		}
	}
	return nil
}

func yamlFields(v reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range v.NumField() {
		switch name, option, _ := strings.Cut(v.Type().Field(i).Tag.Get("yaml"), ","); {
		case option == "inline":
			maps.Copy(fields, yamlFields(v.Field(i)))
		case name != "" && name != "-":
			fields[name] = v.Field(i)
		}
	}
	return fields
}

func setScalar(out reflect.Value, text string) error {
	number, numberErr := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case out.Type() == reflect.TypeFor[time.Duration]():
		d, err := ParseDuration(text)
		out.SetInt(int64(d))
		return err
	case out.Kind() == reflect.String:
		out.SetString(text)
	case out.Kind() == reflect.Bool:
		on, ok := config.ParseBool(text)
		if !ok {
			return fmt.Errorf("is %.70q; write true or false", text)
		}
		out.SetBool(on)
	case out.CanInt():
		if numberErr != nil || number != math.Trunc(number) || math.Abs(number) > 1<<53 || out.OverflowInt(int64(number)) {
			return fmt.Errorf("is %.70q; write a whole number, such as 1000", text)
		}
		out.SetInt(int64(number))
	case out.CanFloat():
		if numberErr != nil {
			return fmt.Errorf("is %.70q; write a number, such as 1.5", text)
		}
		out.SetFloat(number)
	default:
		return fmt.Errorf("a %v cannot be set from a file", out.Type())
	}
	return nil
}

// ParseDuration is [time.ParseDuration] with days in front, as in "7d" or "1d12h". It refuses a
// negative duration.
func ParseDuration(text string) (time.Duration, error) {
	invalid := fmt.Errorf("%.70q is not a duration; write one such as 30s, 15m, 24h or 7d", text)
	rest := strings.ReplaceAll(text, " ", "")
	var total time.Duration
	if count, after, found := strings.Cut(rest, "d"); found {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return 0, invalid
		}
		total, rest = 24*hours, after
		if rest == "" {
			return total, nil
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || total+d < 0 {
		return 0, invalid
	}
	return total + d, nil
}
