package config

import (
	"errors"
	"testing"
)

func TestAFaultyCrowdNamesItsField(t *testing.T) {
	for _, c := range []struct {
		field string
		edit  func(*Metric)
	}{
		{"delta", func(m *Metric) { m.Delta = 1e-13 }},
		{"epsilon", func(m *Metric) { m.Epsilon = 1e-6; m.Delta = 1e-9 }},
		{"match", func(m *Metric) { m.Match = "a)|(b" }},
		{"sample", func(m *Metric) { m.Sample = 1.5 }},
		{"fragments", func(m *Metric) { m.Separator = "," }},
		{"fragments", func(m *Metric) { m.Separator, m.Fragments = ",", MaxFragments+1 }},
		{"separator", func(m *Metric) { m.Fragments = 2 }},
		{"candidates", func(m *Metric) { m.Candidates = []string{"a"} }},
		{"public_label", func(m *Metric) { m.Mechanism, m.Delta, m.Type, m.PublicLabel = "", 0, TypeString, true }},
	} {
		m := Metric{Name: "words", Mechanism: MechanismCrowd, Epsilon: 2, Delta: 1e-6}
		c.edit(&m)
		_, err := Compile(m)
		if fault, ok := errors.AsType[*FieldError](err); !ok || fault.Field != c.field {
			t.Errorf("%s: got %v", c.field, err)
		}
	}
}
