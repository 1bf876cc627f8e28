package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/internal/testbed"
)

func numbered(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	return values
}

func TestZeroFieldsTakeDefaults(t *testing.T) {
	v := enum("activity", "walking", "running")
	if v.Type != TypeEnum || v.Window != 24*time.Hour || v.Late != 7*24*time.Hour || v.MinBatch != 100 || v.Shards != 16 ||
		v.Release != ReleaseLive || v.MechanismName() != "l-grr" || v.Cells() != 3 {
		t.Errorf("got %+v", v.Definition)
	}
	c := testbed.Must(Compile(Metric{Name: "crash", Mechanism: "crowd", Epsilon: 2, Delta: 1e-6}))
	if c.Mechanism != nil || c.Release != ReleaseFinal || c.Type != TypeString || c.Crowd.MinCrowd != 5 || c.Crowd.MaxBytes != DefaultMaxBytes || c.Epsilon() != 2 {
		t.Errorf("got %+v with %+v", c.Definition, c.Crowd)
	}
}

func TestEveryEditChangesTheFingerprint(t *testing.T) {
	base := Metric{Name: "m", Values: []string{"a", "b"}, Epsilon: 1, EpsilonInf: 2, Devices: 1e6}
	original := testbed.Must(Compile(base))
	if again := testbed.Must(Compile(base)); again.Fingerprint != original.Fingerprint {
		t.Error("one definition has two fingerprints")
	}
	for name, c := range map[string]struct {
		edit      func(*Metric)
		keepsMemo bool
	}{
		"name":        {func(m *Metric) { m.Name = "n" }, false},
		"epsilon":     {func(m *Metric) { m.Epsilon = 1.5 }, false},
		"epsilon_inf": {func(m *Metric) { m.EpsilonInf = 3 }, false},
		"mechanism":   {func(m *Metric) { m.Mechanism = "rappor" }, false},
		"order":       {func(m *Metric) { m.Values = []string{"b", "a"} }, false},
		"closed":      {func(m *Metric) { m.Closed = true }, false},
		"dimensions":  {func(m *Metric) { m.Dimensions = []Dimension{{Name: "os", Values: []string{"linux"}}} }, false},
		"description": {func(m *Metric) { m.Description = "x" }, true},
		"default":     {func(m *Metric) { m.Default = "a" }, false},
		"window":      {func(m *Metric) { m.Window = time.Hour }, true},
		"late":        {func(m *Metric) { m.Late = time.Hour }, true},
		"shards":      {func(m *Metric) { m.Shards = 4 }, true},
		"min_batch":   {func(m *Metric) { m.MinBatch = 5 }, true},
		"release":     {func(m *Metric) { m.Release = ReleaseFinal }, true},
	} {
		m := base
		c.edit(&m)
		v := testbed.Must(Compile(m))
		if v.Fingerprint == original.Fingerprint {
			t.Errorf("editing %s keeps the fingerprint", name)
		}
		if kept := v.MemoKey() == original.MemoKey(); kept != c.keepsMemo {
			t.Errorf("editing %s: memo key kept = %v", name, kept)
		}
	}
}

// golden returns a file of testdata. Stored formats never change, so nothing rewrites these.
func golden(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readVersion(data []byte) (*Version, error) {
	v := new(Version)
	return v, json.Unmarshal(data, v)
}

func TestStoredDefinitionIsStable(t *testing.T) {
	stored := bytes.TrimSpace(golden(t, "definition.json"))
	compiled := testbed.Must(Compile(Metric{Name: "activity", Values: []string{"walking", "<走る>"}, Epsilon: 2, Mechanism: "grr", Late: 48 * time.Hour}))
	if got := testbed.Must(json.Marshal(compiled)); !bytes.Equal(got, stored) {
		t.Errorf("compiled to %s", got)
	}
	sum := sha256.Sum256(append([]byte("hushgram definition v1\x00"), stored...))
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.ReplaceAll(stored, []byte(`\u003c`), []byte("<")), "", "  "); err != nil {
		t.Fatal(err)
	}
	for _, data := range [][]byte{stored, indented.Bytes()} {
		if v := testbed.Must(readVersion(data)); v.Fingerprint != Fingerprint(sum[:12]) || v.Window != 24*time.Hour {
			t.Errorf("%s has fingerprint %v and window %v", data, v.Fingerprint, v.Window)
		}
	}
	// A change here would make every device draw its memoized noise afresh.
	if got := compiled.MemoKey().String(); got != "8cf3d5eb29d0b60d23d97eba" {
		t.Errorf("memo key is %s", got)
	}
	if got := testbed.Must(ParseFingerprint(compiled.Fingerprint.String())); got != compiled.Fingerprint {
		t.Errorf("fingerprint came back as %v", got)
	}
}

func TestSketchWidthIsPartOfTheFingerprint(t *testing.T) {
	wide := testbed.Must(Compile(Metric{Name: "m", Values: numbered(7), Epsilon: 2, Mechanism: "hcms"}))
	width := func(w int) string { return `"width":` + strconv.Itoa(w) }
	other := testbed.Must(readVersion([]byte(strings.Replace(wide.stored, width(wide.Privacy.Width), width(wide.Privacy.Width/2), 1))))
	if other.Privacy.Width == wide.Privacy.Width || other.Fingerprint == wide.Fingerprint {
		t.Errorf("widths %d and %d, fingerprints %v and %v", wide.Privacy.Width, other.Privacy.Width, wide.Fingerprint, other.Fingerprint)
	}
}

func TestStoredDefinitionIsCheckedInFull(t *testing.T) {
	stored := string(golden(t, "definition.json"))
	for _, c := range [][3]string{
		{`"format":1`, `"format":3,"novel":1`, "upgrade"},
		{`"format":1,`, ``, "no format"},
		{`"format":1`, `"format":1,"fingerprint":"00"`, "unknown field"},
		{`"values":3`, `"values":4`, "4 values"},
		{`"epsilon":2`, `"epsilon":500`, "mechanism"},
		{`"walking"`, `"cafe\u0301"`, "NFC"},
		{`"window_seconds":86400`, `"window_seconds":0`, "window"},
		{`"shards":16`, `"shards":0`, "shards"},
		{`"activity"`, `"a.>"`, "name"},
	} {
		_, err := readVersion([]byte(strings.Replace(stored, c[0], c[1], 1)))
		testbed.WantError(t, err, c[2])
	}
}

func TestFaultsNameTheirField(t *testing.T) {
	ab := []string{"a", "b"}
	for _, c := range []struct {
		field string
		m     Metric
	}{
		{"epsilon", Metric{Values: ab, Epsilon: -1}},
		{"epsilon", Metric{Values: ab, Epsilon: math.NaN()}},
		{"epsilon", Metric{Values: ab, Epsilon: 21}},
		{"epsilon", Metric{Mechanism: "crowd", Delta: 1e-6, Epsilon: math.Inf(1)}},
		{"name", Metric{Name: "a.b", Values: ab}},
		{"name", Metric{Name: "a b", Values: ab}},
		{"type", Metric{Type: "gauge"}},
		{"type", Metric{Type: TypeEnum, Values: ab, Mechanism: "crowd"}},
		{"values", Metric{}},
		{"values", Metric{Type: TypeBoolean, Values: ab}},
		{"values[1]", Metric{Values: []string{"café", "cafe\u0301"}}},
		{"values[0]", Metric{Values: []string{"\xff"}}},
		{"values[0]", Metric{Values: []string{strings.Repeat("x", MaxValueBytes+1)}}},
		{"values[1]", Metric{Type: TypeSet, Values: []string{"a", "b,c"}}},
		{"max_flags", Metric{Type: TypeSet, Values: ab, MaxFlags: 3}},
		{"candidates[0]", Metric{Type: TypeString, MaxBytes: 4, Candidates: []string{"longer"}}},
		{"default", Metric{Values: ab, Default: "c"}},
		{"default", Metric{Type: TypeBoolean, Default: "maybe"}},
		{"window", Metric{Values: ab, Window: 1500 * time.Millisecond}},
		{"late", Metric{Values: ab, Late: -time.Hour}},
		{"release", Metric{Values: ab, Release: "soon"}},
		{"release", Metric{Mechanism: "crowd", Delta: 1e-6, Release: ReleaseLive}},
		{"mechanism", Metric{Values: ab, Mechanism: "magic"}},
		{"devices", Metric{Values: ab, EpsilonInf: 4, Mechanism: "loloha"}},
		{"delta", Metric{Values: ab, Delta: 1e-6}},
		{"delta", Metric{Mechanism: "crowd"}},
		{"buckets", Metric{Type: TypeNumber}},
		{"buckets", Metric{Buckets: &Buckets{Edges: []float64{1, 1}}}},
		{"buckets", Metric{Buckets: &Buckets{Max: math.Inf(1), Count: 2}}},
		{"buckets.min", Metric{Buckets: &Buckets{Scale: "exponential", Max: 8, Count: 3}}},
		{"dimensions[1].name", Metric{Values: ab, Dimensions: []Dimension{{Name: "os", Values: ab}, {Name: "os", Values: ab}}}},
		{"dimensions[0].values[0]", Metric{Values: ab, Dimensions: []Dimension{{Name: "os", Values: []string{""}}}}},
		{"dimensions", Metric{Values: ab, Dimensions: []Dimension{{Name: "x", Values: numbered(999)}, {Name: "y", Values: numbered(999)}}}},
	} {
		if c.m.Name == "" {
			c.m.Name = "m"
		}
		if c.m.Epsilon == 0 {
			c.m.Epsilon = 2
		}
		_, err := Compile(c.m)
		if fault, ok := errors.AsType[*FieldError](err); !ok || fault.Field != c.field {
			t.Errorf("got %v, want a fault in %s", err, c.field)
		}
	}
}

func TestBucketEdgesAreRoundNumbers(t *testing.T) {
	for _, c := range []struct {
		b    Buckets
		want []float64
	}{
		{Buckets{Min: -0.1, Max: 0.4, Count: 5}, []float64{-0.1, 0, 0.1, 0.2, 0.3, 0.4}},
		{Buckets{Scale: "exponential", Min: 1, Max: 1000, Count: 3}, []float64{1, 10, 100, 1000}},
		{Buckets{Scale: "exponential", Min: 4096, Max: 1 << 24, Count: 3}, []float64{4096, 65536, 1 << 20, 1 << 24}},
		{Buckets{Scale: "exponential", Min: 1, Max: 10, Count: 2}, []float64{1, 3.162, 10}},
	} {
		if got := testbed.Must(c.b.edges()); !slices.Equal(got, c.want) {
			t.Errorf("%+v gives %v, want %v", c.b, got, c.want)
		}
	}
}

func TestWindowsAreAlignedAndNeverWrap(t *testing.T) {
	v := enum("m", "a")
	midnight := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	w := v.WindowAt(midnight.Add(-1).In(time.FixedZone("", 9*3600)))
	if !v.End(w).Equal(midnight) || v.WindowAt(midnight) != w+1 || !v.Deadline(w).Equal(midnight.Add(DefaultLate)) {
		t.Errorf("window %d runs from %v to %v", w, v.Start(w), v.End(w))
	}
	if v.WindowAt(time.Time{}) != 0 || v.WindowAt(time.Unix(1<<55, 0)) != math.MaxUint32 || !v.End(math.MaxUint32).After(midnight) {
		t.Error("a time out of range wrapped around")
	}
}

func FuzzVersionJSON(f *testing.F) {
	f.Add(golden(f, "definition.json"))
	for _, v := range everyType() {
		f.Add([]byte(v.stored))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := readVersion(data)
		if err != nil {
			return
		}
		if again := testbed.Must(readVersion(testbed.Must(json.Marshal(v)))); again.Fingerprint != v.Fingerprint {
			t.Errorf("fingerprint %v became %v", v.Fingerprint, again.Fingerprint)
		}
	})
}
