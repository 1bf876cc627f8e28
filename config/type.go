package config

import (
	"slices"
	"strings"

	"github.com/hushgram/hushgram/privacy"
)

// metricType is all that differs between the types of metric until a report is counted. Each has a
// file of its own and an entry in metricTypes. Its estimator is in internal/analysis, so that apps
// do not link it.
//
// To add a type:
//
//  1. Implement this interface in type_NAME.go. type_boolean.go is the shortest model.
//  2. In metric.go, add its name and its entry in metricTypes. A new field goes in Metric, Domain,
//     domain and typeFields. Tag it omitempty, or existing fingerprints will change.
//  3. Add it to estimators in internal/analysis. If each device is in one cell, estimateCells serves.
//  4. If it needs a new randomizer, add that to privacy.
type metricType interface {
	name() string
	// fields names the entries of Definition.typeFields that the type accepts.
	fields() []string
	setDefaults(d *Definition)
	check(d *Definition) error
	// labels names the values that results list, and says whether a catch-all follows them.
	labels(d *Definition) (labels []string, other bool)

	// parse reads the text of a value, without its dimensions.
	parse(text string) (Value, error)
	// labelsIn gives the labels that a value refers to by name. A default may use only listed ones.
	labelsIn(x Value) []string
	// item encodes a value for the randomizer.
	item(v *Version, x Value) (privacy.Item, error)
	// spec describes those items, from which package privacy chooses a mechanism and plans its error.
	spec(v *Version) privacy.Spec
}

// baseType has the methods that most types share.
type baseType struct{}

func (baseType) setDefaults(*Definition)          {}
func (baseType) check(*Definition) error          { return nil }
func (baseType) parse(text string) (Value, error) { return Value{Text: text}, nil }
func (baseType) labelsIn(Value) []string          { return nil }
func (baseType) spec(v *Version) privacy.Spec     { return privacy.Spec{Values: v.Cells()} }

// metricType is nil for an unknown type, which no compiled version has.
func (d *Definition) metricType() metricType {
	for _, t := range metricTypes {
		if t.name() == d.Type {
			return t
		}
	}
	return nil
}

type optionalField struct {
	name string
	set  bool
}

func (d *Definition) checkType() error {
	t := d.metricType()
	if t == nil {
		var names []string
		for _, known := range metricTypes {
			names = append(names, known.name())
		}
		last := len(names) - 1
		return fieldError("type", "is %.70q; use %s or %s", d.Type, strings.Join(names[:last], ", "), names[last])
	}
	for _, field := range d.typeFields() {
		if field.set && !slices.Contains(t.fields(), field.name) {
			return fieldError(field.name, "does not apply to type %s; remove it or change the type", d.Type)
		}
	}
	return t.check(d)
}

// Spec describes the items that the version randomizes. The caller adds the privacy parameters.
func (v *Version) Spec() privacy.Spec { return v.metricType().spec(v) }
