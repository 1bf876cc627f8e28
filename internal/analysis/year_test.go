package analysis

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

func TestStoredTalliesShareTheirDefinitions(t *testing.T) {
	older, newer := exactByArm(), exactByArm(publicArm)
	compiled := map[*privacy.Mechanism]bool{}
	for _, versions := range [][]*config.Version{{older}, {older, newer}, {newer}, {newer, older}} {
		var parts []Part
		for _, v := range versions {
			parts = append(parts, fleet{"true": 10}.on(v).report())
		}
		stored := must(window(0, parts...).MarshalBinary())
		read := readTally(stored)
		if !bytes.Equal(must(read.MarshalBinary()), stored) {
			t.Errorf("a tally of %d versions reads as %+v", len(versions), read)
		}
		for _, p := range read.Parts {
			compiled[p.Version.Mechanism] = true
		}
	}
	if len(compiled) != 2 || !compiled[older.Mechanism] || !compiled[newer.Mechanism] {
		t.Errorf("two versions were compiled %d times", len(compiled))
	}
}

func readTally(stored []byte) (t Tally) {
	err := t.UnmarshalBinary(stored)
	return must(t, err)
}

// BenchmarkYear reads and adds up a year of stored daily windows of a memoized metric with 10,000 values.
func BenchmarkYear(b *testing.B) {
	values, sent := make([]string, 10_000), fleet{}
	for i := range values {
		values[i] = fmt.Sprintf("com.example.app%d", i)
		sent[values[i]] = 20000 / (i + 1)
	}
	p := sent.on(compile(config.Metric{Values: values, Epsilon: 4})).report()
	stored := make([][]byte, 365)
	for day := range stored {
		stored[day] = must(window(day, p).MarshalBinary())
	}
	for b.Loop() {
		tallies := make([]Tally, len(stored))
		for i, data := range stored {
			tallies[i] = readTally(data)
		}
		must(Estimate(tallies, histogram.Options{}))
	}
}
