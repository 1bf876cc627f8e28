package privacy

import (
	"encoding/hex"
	"fmt"
	"testing"
)

// Changing a resolved parameter gives every deployed metric a new version.
func TestResolvedParamsAreStable(t *testing.T) {
	for spec, want := range map[Spec]string{
		{Epsilon: 4, Values: 2}:                                "{grr 4 0 2 0 0 0 0 0 0 0 0}",
		{Epsilon: 1, Values: 96}:                               "{ss 1 0 96 0 0 26 0 0 0 0 0}",
		{Epsilon: 4, Values: 10_000}:                           "{pgr 4 0 10000 0 0 0 53 0 0 0 0}",
		{Epsilon: 4}:                                           "{olh 4 0 0 0 0 0 0 53 732 2809 134567306}",
		{Mechanism: hcms, Epsilon: 4}:                          "{hcms 4 0 0 0 0 0 0 0 1024 1024 4140228517}",
		{Epsilon: 0.5, EpsilonInf: 1, Values: 96}:              "{loloha 0.5 1 96 0 0 0 0 2 0 0 0}",
		{Epsilon: 1, EpsilonInf: 2, Values: 96}:                "{loloha 1 2 96 0 0 0 0 3 0 0 0}",
		{Epsilon: 2, EpsilonInf: 4, Values: 96}:                "{loloha 2 4 96 0 0 0 0 7 0 0 0}",
		{Epsilon: 2, EpsilonInf: 4, Values: 96, Devices: 2000}: "{loloha 2 4 96 0 0 0 0 5 0 0 0}",
		{Epsilon: 2, Values: 30, Set: true}:                    "{flags 2 0 30 2 0 0 0 0 0 0 0}",
		{Epsilon: 4, Values: 30, MaxFlags: 2}:                  "{grr 4 0 30 0 2 0 0 0 0 0 0}",
	} {
		if got := fmt.Sprint(mustNew(t, spec).params); got != want {
			t.Errorf("%+v: got %s", spec, got)
		}
	}
}

// A build that drew other answers from a stored memo would spend privacy again
// without a word. The second round is all but switched off to show them.
func TestStoredMemoGivesTheSameAnswers(t *testing.T) {
	for name, want := range map[string]string{
		loloha:   "25a515f3496c2691 1010101010101110",
		lgrr:     "af02c44deb6ac444 09010b090e0b000f",
		rappor:   "b2ad1f811b419ffa b1e0535b150821909b7bc930463c13a2",
		losue:    "733d3f807649832b b080411a150801801b3b8130441c9382",
		dbitflip: "b2052330b545dec4 0b0b0b0b0b0b0b0b",
	} {
		m := mustNew(t, Spec{Mechanism: name, Epsilon: 1 - 1e-12, EpsilonInf: 1, Values: 16})
		memo, rng, got := &Memo{owner: m.memoOwner, secret: [32]byte{1, 2, 3}, choice: 5, inputs: []uint32{0}}, NewRand(), ""
		for index := range 8 {
			report, err := m.Randomize(rng, Item{Index: index}, memo)
			if err != nil {
				t.Fatal(err)
			}
			got += hex.EncodeToString(report)
		}
		got = hex.EncodeToString(m.memoOwner[:]) + " " + got
		if got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

// The payloads are the check values of docs/mechanisms.md, worked out from its
// text by a separate program.
func TestDocumentedPayloadsSupportTheirValue(t *testing.T) {
	for _, c := range []struct {
		params   Params
		item     Item
		payloads []string
	}{
		{Params{Mechanism: pgr, Values: 10_000, Field: 53}, Item{Index: 1234}, []string{"000014", "012848", "0250a2"}},
		{Params{Mechanism: olh, Values: 20, HashRange: 7}, Item{Index: 11}, []string{"0002", "0042", "018a"}},
		{Params{Mechanism: loloha, EpsilonInf: 2, Values: 96, HashRange: 3}, Item{Index: 40}, []string{"0003", "0097", "016a"}},
		{Params{Mechanism: olh, HashRange: 53, Rows: 8, Width: 2809, Seed: 7}, Item{Text: "café"}, []string{"00000002", "000303b3", "00070b10"}},
		{Params{Mechanism: hcms, Rows: 8, Width: 1024, Seed: 7}, Item{Text: "café"}, []string{"00000002", "000304b1", "000707ff"}},
		{Params{Mechanism: ss, Values: 300, Subset: 2}, Item{Index: 257}, []string{"00050101", "0101012b"}},
		{Params{Mechanism: oue, Values: 12}, Item{Index: 9}, []string{"0002", "810a"}},
	} {
		c.params.Epsilon = 1
		m, err := New(c.params)
		if err != nil {
			t.Fatal(err)
		}
		for _, payload := range c.payloads {
			report, _ := hex.DecodeString(payload)
			cells, err := m.Cells(nil, report)
			counters := make([]int64, m.Counters())
			for _, cell := range cells {
				counters[cell]++
			}
			if support := m.supports(counters, []string{c.item.Text})[c.item.Index]; err != nil || support != 1 {
				t.Errorf("%s: %s has support %v, %v", c.params.Mechanism, payload, support, err)
			}
		}
	}
}
