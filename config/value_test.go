package config

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
)

func everyType() map[string]*Version {
	versions := map[string]*Version{}
	for _, m := range []Metric{
		{Name: "boolean", Type: TypeBoolean},
		{Name: "enum", Values: []string{"cafe\u0301", "走る", "other", ""}},
		{Name: "closed", Values: []string{"a", "b"}, Closed: true, Default: "b"},
		{Name: "string", Type: TypeString, MaxBytes: 8},
		{Name: "number", Buckets: &Buckets{Max: 20, Count: 2}},
		{Name: "set", Type: TypeSet, Values: []string{"a", "b", "c"}},
		{Name: "padded", Type: TypeSet, Values: []string{"a", "b", "c", "d"}, MaxFlags: 2},
		{Name: "breakdown", Values: []string{"a", "b;os=x"}, Default: "a", Dimensions: []Dimension{{Name: "os", Values: []string{"linux", "plan9"}}, {Name: "v", Values: []string{"1.10"}}}},
	} {
		m.Epsilon = 2
		versions[m.Name] = testbed.Must(Compile(m))
	}
	return versions
}

func TestTextBecomesTheRightCell(t *testing.T) {
	versions := everyType()
	for metric, cells := range map[string]map[string]int{
		"boolean": {"false": 0, "TRUE": 1, " yes": 1, "0": 0},
		"enum":    {"café": 0, "cafe\u0301": 0, "走る": 1, "other": 2, "": 3, "Café": 4, "\xff": 4},
		"closed":  {"a": 0, "b": 1, "z": 1},
		"number":  {"-Inf": 0, "-1e-9": 0, "-0": 1, "0": 1, "9.99": 1, "10": 2, "20": 3, "1e999": 3, "NaN": 4},
		"breakdown": {"a;os=linux;v=1.10": 0, "z;v=1.10; os = linux": 2, "a;os=linux;v=1.1": 3, "b;os=x;os=plan9;v=1.10": 7,
			"a;os=beos;v=1.10": 12, "a": 15, "b;os=x": 16, "a;arch=arm": 15},
	} {
		for text, want := range cells {
			v := versions[metric]
			if got := testbed.Must(v.Item(testbed.Must(v.Parse(text)))); got.Index != want {
				t.Errorf("%s: %q is cell %d, want %d", metric, text, got.Index, want)
			}
		}
	}
}

func TestNothingObservedStillHasAnItem(t *testing.T) {
	versions := everyType()
	for metric, want := range map[string]int{"boolean": 0, "enum": 4, "closed": 1, "number": 4, "breakdown": 15} {
		v := versions[metric]
		if got := testbed.Must(v.Item(Value{None: true})); got.Index != want {
			t.Errorf("%s: the default is cell %d, want %d", metric, got.Index, want)
		}
	}
	idle := Value{None: true, Dimensions: map[string]string{"os": "plan9", "v": "1.10"}}
	if got := testbed.Must(versions["breakdown"].Item(idle)); got.Index != 6 {
		t.Errorf("an idle device is cell %d, want the default of its own group", got.Index)
	}
}

func TestBadValuesAreRefusedWithoutBeingQuoted(t *testing.T) {
	versions := everyType()
	closed := testbed.Must(Compile(Metric{Name: "m", Values: []string{"a"}, Closed: true, Epsilon: 1}))
	for _, v := range []*Version{versions["boolean"], versions["number"], closed} {
		if _, err := v.Parse("secret"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", v.Name, err)
		}
	}
	_, err := closed.Item(Value{Text: "b"})
	testbed.WantError(t, err, "closed")
}

func TestStringsAreNeverCutInsideACharacter(t *testing.T) {
	v := everyType()["string"]
	for text, want := range map[string]string{
		"cafe\u0301": "café", "abcd😀": "abcd😀", "abcde😀": "abcde", "走る走る": "走る", "abcdefgq\u0323": "abcdefg", "a\xff": "a\ufffd",
	} {
		if got := testbed.Must(v.Item(Value{Text: text})); got.Text != want {
			t.Errorf("%q becomes %q, want %q", text, got.Text, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.String().Draw(t, "text"), rapid.IntRange(4, 20).Draw(t, "limit")
		cut := Cut(text, limit)
		if len(cut) > limit || !utf8.ValidString(cut) || !strings.HasPrefix(normalize(text), cut) || Cut(cut, limit) != cut {
			t.Fatalf("cut to %q", cut)
		}
	})
}

func TestASetHoldsItsListedFlags(t *testing.T) {
	versions := everyType()
	for _, v := range []*Version{versions["set"], versions["padded"]} {
		for text, want := range map[string][]int{"c, a,c,unknown": {0, 2}, "b,b": {1}, "a,b,c": {0, 1, 2}, "": nil} {
			if got := testbed.Must(v.Item(testbed.Must(v.Parse(text)))); got != privacy.SetItem(want...) {
				t.Errorf("%s: %q is %v, want flags %v", v.Name, text, got, want)
			}
		}
		if got := testbed.Must(v.Item(Value{None: true})); got != privacy.SetItem() {
			t.Errorf("%s: the default is %v, want no flags", v.Name, got)
		}
	}
}

func TestASetNeedsAMechanismForSets(t *testing.T) {
	ab := []string{"a", "b"}
	_, err := Compile(Metric{Name: "m", Values: ab, Epsilon: 1, Mechanism: "flags"})
	testbed.WantError(t, err, "not set up for type enum")
	_, err = Compile(Metric{Name: "m", Type: TypeSet, Values: ab, Epsilon: 1, EpsilonInf: 2, Mechanism: "l-grr"})
	testbed.WantError(t, err, "for single values only")
	padded := testbed.Must(Compile(Metric{Name: "m", Type: TypeSet, Values: ab, Epsilon: 1, Mechanism: "grr"}))
	_, err = readVersion([]byte(strings.Replace(padded.stored, `,"padding":2`, "", 1)))
	testbed.WantError(t, err, "not set up for type set")
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"true", "NaN", "-Inf", "a,b", "a;os=linux;v=1.10", "cafe\u0301", "\xff;="} {
		f.Add(seed)
	}
	versions, rng := everyType(), privacy.NewRand()
	f.Fuzz(func(t *testing.T, text string) {
		for _, v := range versions {
			value, err := v.Parse(text)
			if err != nil {
				continue
			}
			var stored Value
			if err := json.Unmarshal(testbed.Must(json.Marshal(value)), &stored); err != nil {
				t.Fatal(err)
			}
			item := testbed.Must(v.Item(value))
			if _, err := v.Mechanism.Randomize(rng, item, new(privacy.Memo)); err != nil {
				t.Errorf("%s: %v", v.Name, err)
			}
			if again := testbed.Must(v.Item(stored)); again != item && utf8.ValidString(text) {
				t.Errorf("%s: %v became %v in storage", v.Name, item, again)
			}
		}
	})
}
