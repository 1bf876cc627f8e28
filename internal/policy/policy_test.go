package policy

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/config"
)

// What devices do with caps and pins is tested by the scenarios in producers/testdata.

func memoized(t testing.TB, values ...string) *config.Version {
	v, err := config.Compile(config.Metric{Name: "activity", Values: values, Mechanism: "l-grr", Epsilon: 1, EpsilonInf: 2, Devices: 1000})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestAPinIsReadAsItWasSavedOrRefusedWithItsCause(t *testing.T) {
	pin := NewPin([]*config.Version{memoized(t, "a", "b")})
	const text = `{"format":1,"metrics":{"activity":{"type":"enum","epsilon":1,"epsilon_inf":2}}}`
	if got, err := json.Marshal(pin); err != nil || string(got) != text {
		t.Errorf("wrote %s: %v", got, err)
	}
	if got, err := ParsePin([]byte("\ufeff" + text + "\r\n")); err != nil || !reflect.DeepEqual(got, pin) {
		t.Errorf("read %+v: %v", got, err)
	}
	for data, want := range map[string]string{
		"":                                  "cannot be read",
		"{}":                                "format 1",
		text + text:                         "one JSON object",
		`{"format":2,"more":1}`:             "upgrade",
		`{"format":1,"more":1}`:             "unknown field",
		`{"format":1,"metrics":{"a":null}}`: "no type",
	} {
		if _, err := ParsePin([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", data, err, want)
		}
	}
}

func FuzzParsePin(f *testing.F) {
	v := memoized(f, "a", "b")
	f.Add([]byte(`{"format":1,"metrics":{"activity":{"type":"enum","epsilon":1,"epsilon_inf":2}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if pin, err := ParsePin(data); err == nil && pin.Check(v) == nil && pin.Metrics[v.Name].Epsilon < 0.999 {
			t.Errorf("%s allows ε = 1", data)
		}
	})
}
