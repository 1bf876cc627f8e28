package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hushgram/hushgram/internal/calendar"
)

// FieldError is a fault in one field of a metric, named as in hushgram.yaml.
type FieldError struct {
	Field string // such as "epsilon" or "dimensions[0].values[2]"
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

func (e *FieldError) Unwrap() error { return e.Err }

func fieldError(field, format string, args ...any) error {
	return &FieldError{field, fmt.Errorf(format, args...)}
}

// Compile checks a metric, fills in its defaults and resolves its mechanism. A fault in one field
// is a [FieldError].
func Compile(m Metric) (*Version, error) {
	v, err := m.compile()
	if err != nil {
		return nil, fmt.Errorf("metric %.70q: %w", m.Name, err)
	}
	return v, nil
}

func (m Metric) compile() (*Version, error) {
	d, err := m.definition()
	if err != nil {
		return nil, err
	}
	v, err := newVersion(d)
	if err != nil {
		return nil, err
	}
	if v.Privacy, err = v.model().resolve(m, v); err != nil {
		return nil, err
	}
	if err := checkReview(m.Review); err != nil {
		return nil, err
	}
	stored, err := v.encode()
	if err != nil {
		return nil, err
	}
	if err := v.finish(string(stored), formatOf(stored)); err != nil {
		return nil, err
	}
	// The dictionary's text need be in memory only once.
	values, _ := cutDictionary(stored, v.stored)
	copy(v.Values, values)
	shared, err := sharedVersions.Get(func() (*Version, error) { return v, nil }, stored)
	if err != nil {
		return nil, err
	}
	declared := shared.borrow()
	declared.Review, declared.lateIsDefault = m.Review, m.Late == 0
	return &declared, nil
}

func (m Metric) definition() (Definition, error) {
	domain, err := m.domain()
	if err != nil {
		return Definition{}, err
	}
	d := Definition{
		Name:        m.Name,
		Description: normalize(m.Description),
		Type:        cmp.Or(m.Type, m.impliedType()),
		Domain:      domain,
		Window:      cmp.Or(m.Window, calendar.Shortest(m.Calendar), DefaultWindow),
		Calendar:    m.Calendar,
		Late:        cmp.Or(m.Late, DefaultLate),
		MinBatch:    cmp.Or(m.MinBatch, DefaultMinBatch),
		Shards:      cmp.Or(m.Shards, DefaultShards),
		Default:     normalize(m.Default),
		Candidates:  normalizeAll(m.Candidates),
	}
	if d.Calendar == calendar.Day && d.Window == DefaultWindow {
		d.Calendar = "" // A day is the same as 24 hours, which every device can read.
	}
	if t := d.metricType(); t != nil {
		t.setDefaults(&d)
	}
	err = modelFor(m.Mechanism == MechanismCrowd).declare(m, &d)
	return d, err
}

func normalizeAll(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = normalize(text)
	}
	return texts
}
