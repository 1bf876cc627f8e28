package privacy

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
)

// Changing a resolved parameter gives every deployed metric a new version.
func TestResolvedParamsAreStable(t *testing.T) {
	for spec, want := range map[Spec]string{
		{Epsilon: 4, Values: 2}:                                "mechanism:grr,epsilon:4,values:2",
		{Epsilon: 1, Values: 96}:                               "mechanism:ss,epsilon:1,values:96,subset:26",
		{Epsilon: 4, Values: 10_000}:                           "mechanism:pgr,epsilon:4,values:10000,field:53",
		{Epsilon: 4}:                                           "mechanism:olh,epsilon:4,hash_range:53,rows:732,width:2809,seed:134567306",
		{Mechanism: hcms, Epsilon: 4}:                          "mechanism:hcms,epsilon:4,rows:1024,width:1024,seed:4140228517",
		{Epsilon: 0.5, EpsilonInf: 1, Values: 96}:              "mechanism:loloha,epsilon:0.5,epsilon_inf:1,values:96,hash_range:2",
		{Epsilon: 1, EpsilonInf: 2, Values: 96}:                "mechanism:loloha,epsilon:1,epsilon_inf:2,values:96,hash_range:3",
		{Epsilon: 2, EpsilonInf: 4, Values: 96}:                "mechanism:loloha,epsilon:2,epsilon_inf:4,values:96,hash_range:7",
		{Epsilon: 2, EpsilonInf: 4, Values: 96, Devices: 2000}: "mechanism:loloha,epsilon:2,epsilon_inf:4,values:96,hash_range:5",
		{Epsilon: 2, Values: 30, Set: true}:                    "mechanism:flags,epsilon:2,values:30,run:2",
		{Epsilon: 4, Values: 30, MaxFlags: 2}:                  "mechanism:privset,epsilon:4,values:30,padding:2,subset:1",
		{Epsilon: 0.14, Values: 2, Memoize: true}:              "mechanism:l-grr,epsilon:0.14,epsilon_inf:1.14,values:2",
		{Epsilon: 1, Values: 96, Memoize: true}:                "mechanism:pgr,epsilon:1,epsilon_inf:2,values:96,field:3",
		{Epsilon: 20, Values: 2, Memoize: true}:                "mechanism:grr,epsilon:20,values:2",
		{Epsilon: 1, Values: 1, Mean: true}:                    "mechanism:piecewise,epsilon:1,values:1,levels:3",
		{Epsilon: 2, Values: 1, Mean: true}:                    "mechanism:piecewise,epsilon:2,values:1,levels:5",
		{Epsilon: 4, Values: 1, Mean: true}:                    "mechanism:piecewise,epsilon:4,values:1,levels:9",
	} {
		encoded, _ := json.Marshal(mustNew(t, spec).params)
		if got := strings.NewReplacer(`"`, "", "{", "", "}", "").Replace(string(encoded)); got != want {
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

// These payloads were worked out from docs/mechanisms.md. At ε = 20, one report in 50 million is another.
func TestDocumentedPayloadsOfAMean(t *testing.T) {
	m, rng, seen := build(Params{Mechanism: piecewise, Epsilon: 20, Values: 3, Levels: 5}), seeded(1), map[string]bool{}
	for range 50 {
		report, err := m.Randomize(rng, Item{Index: 1, Fraction: 0.75}, nil)
		if err != nil {
			t.Fatal(err)
		}
		seen[hex.EncodeToString(report)] = true
	}
	if len(seen) != 2 || !seen["09"] || !seen["0a"] {
		t.Errorf("got %v", seen)
	}
}

// The payloads were worked out from the descriptions in docs/mechanisms.md and package oracle.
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
		{Params{Mechanism: privset, Values: 12, Padding: 2, Subset: 3}, Item{Index: 9}, []string{"0302", "0032"}},
		{Params{Mechanism: privset, Values: 300, Padding: 4, Subset: 2}, Item{Index: 257}, []string{"00050101", "0101012f"}},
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
