package config

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/testbed"
)

func reviewed(r Review) []*Version {
	return []*Version{testbed.Must(Compile(Metric{Name: "m", Values: []string{"a"}, Epsilon: 2, Review: r}))}
}

func TestEditingAReviewIsPublishedWithoutANewVersion(t *testing.T) {
	review := Review{Purpose: "Choose a default", Owner: "search team", Expires: "2999-01-01"}
	m, changed := NewManifest(newYear, reviewed(Review{}), newKey(1)).WithVersions(newYear, reviewed(review))
	read := new(Manifest)
	if err := json.Unmarshal(testbed.Must(json.Marshal(m.Renew(newYear))), read); err != nil {
		t.Fatal(err)
	}
	if !changed || len(read.Versions) != 1 || read.Reviews["m"] != review {
		t.Errorf("changed is %v, with %d versions and reviews %v", changed, len(read.Versions), read.Reviews)
	}
	if _, changed := read.WithVersions(newYear, reviewed(review)); changed {
		t.Error("the same review was published again")
	}
}

func TestAnExpiredMetricIsOfferedOnlyOnceItsDateIsMoved(t *testing.T) {
	later := newYear.Add(5 * day)
	versions := reviewed(Review{Expires: later.Format(time.DateOnly)})
	m := NewManifest(newYear, versions, newKey(1))
	if len(m.Offered("m")) != 1 || m.NeedsRenewal(later.Add(-day)) || !m.NeedsRenewal(later) {
		t.Fatalf("before the date, the manifest is %+v", m)
	}
	m = m.Renew(later)
	if _, changed := m.WithVersions(later, versions); changed || len(m.Offered("m")) != 0 || m.NeedsRenewal(later) {
		t.Errorf("after the date, the manifest is %+v", m)
	}
	if m, _ = m.WithVersions(later, reviewed(Review{})); len(m.Offered("m")) != 1 {
		t.Error("the metric is not offered without its date")
	}
	_, err := Compile(Metric{Name: "m", Type: TypeBoolean, Epsilon: 1, Review: Review{Expires: "next year"}})
	testbed.WantError(t, err, "expires", "2030-06-30")
}

func TestAutoMemoizesUnlessTheMetricSaysOtherwise(t *testing.T) {
	ab := []string{"a", "b"}
	for _, c := range []struct {
		metric     Metric
		mechanism  string
		epsilonInf float64
	}{
		{Metric{Type: TypeBoolean}, "l-grr", 3},
		{Metric{Type: TypeString}, "olh", 3},
		{Metric{Type: TypeSet, Values: ab}, "flags", 3},
		{Metric{Values: ab, EpsilonInf: 5}, "l-grr", 5},
		{Metric{Values: ab, EpsilonInf: 5, Devices: 1000}, "loloha", 5},
		{Metric{Values: ab, Memoize: new(false)}, "grr", 0},
		{Metric{Values: ab, Mechanism: "ss"}, "ss", 0},
	} {
		c.metric.Name, c.metric.Epsilon = "m", 2
		if p := testbed.Must(Compile(c.metric)).Privacy; p.Mechanism != c.mechanism || p.EpsilonInf != c.epsilonInf {
			t.Errorf("%+v resolves to %+v", c.metric, p)
		}
	}
	for _, m := range []Metric{
		{Memoize: new(false), EpsilonInf: 3}, {Memoize: new(true), Mechanism: "olh"}, {Memoize: new(true), Mechanism: MechanismCrowd, Delta: 1e-6},
	} {
		m.Name, m.Type, m.Epsilon = "m", TypeString, 2
		_, err := Compile(m)
		testbed.WantError(t, err, "memoize")
	}
}
