package config

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
)

// The vectors in this file follow from the rules in docs/wire.md.

// wireItem completes a definition, and gives the item of a value under it.
func wireItem(fields, params, value string) (*Version, privacy.Item) {
	version := new(Version)
	definition := fmt.Sprintf(`{"format":1,"name":"m","min_batch":1,"shards":1,"release":"live","window_seconds":1,"late_seconds":1,
		%s,"privacy":{"epsilon":20,%s}}`, fields, params)
	if err := json.Unmarshal([]byte(definition), version); err != nil {
		panic(err)
	}
	return version, testbed.Must(version.Item(testbed.Must(version.Parse(value))))
}

func TestWireVectorsOfItemsHold(t *testing.T) {
	unescape := func(text string) string { return testbed.Must(strconv.Unquote(`"` + text + `"`)) }
	// A row has the definition's fields, privacy.values, a value and its item.
	for _, row := range [][]string{
		{`"type":"boolean"`, "2", "true", "1"},
		{`"type":"enum","values":["tea","café"]`, "3", `cafe\u0301`, "1"},
		{`"type":"enum","values":["tea","café"]`, "3", "Tea", "2"},
		{`"type":"enum","values":["tea","café"],"closed":true,"default":"café"`, "2", "milk", "1"},
		{`"type":"number","edges":[10,50]`, "4", "9.9", "0"},
		{`"type":"number","edges":[10,50]`, "4", "50", "2"},
		{`"type":"number","edges":[10,50]`, "4", "NaN", "3"},
		{`"type":"number","edges":[10,50],"closed":true,"default":"20"`, "3", "NaN", "1"},
		{`"type":"boolean","dimensions":[{"name":"os","values":["a","b"]},{"name":"v","values":["1"]}]`, "12", "true;os=b;v=2", "7"},
		{`"type":"string","max_bytes":4`, "0", "café", "caf"},
		{`"type":"string","max_bytes":4`, "0", `abq\u0301`, "ab"},
		{`"type":"string","max_bytes":8`, "0", `a\xff\xfeb`, `a\ufffdb`},
	} {
		fields, values, value, want := row[0], row[1], unescape(row[2]), unescape(row[3])
		params := `"mechanism":"grr","values":` + values
		if values == "0" {
			params = `"mechanism":"hcms","rows":8,"width":1024`
		}
		version, item := wireItem(fields, params, value)
		got := item.Text
		if version.Type != TypeString {
			got = strconv.Itoa(item.Index)
		}
		if got != want {
			t.Errorf("%v: the item is %q", row, got)
		}
	}
}

func TestWireVectorsOfMeansHold(t *testing.T) {
	const fields = `"type":"mean","min":-10,"max":30,"default":"0","dimensions":[{"name":"os","values":["a","b"]}]`
	// A row has a value, its group and its fraction.
	for _, row := range [][]string{
		{"20;os=a", "0", "0.75"},
		{"-99;os=b", "1", "0"},
		{"Inf", "2", "1"},
		{"NaN;os=b", "1", "0.25"},
	} {
		_, item := wireItem(fields, `"mechanism":"piecewise","values":3,"levels":3`, row[0])
		if fmt.Sprint(item.Index, item.Fraction) != row[1]+" "+row[2] {
			t.Errorf("%v: the item is %+v", row, item)
		}
	}
}

func TestWireVectorsOfPublicDimensionsHold(t *testing.T) {
	const fields = `"type":"boolean","dimensions":[{"name":"arm","values":["a","b"],"public":true},{"name":"os","values":["x"]},{"name":"v","values":["1"],"public":true}]`
	// A row has a value and the payload of a randomizer that tells the truth.
	for _, row := range [][]string{
		{"false;arm=a;os=x;v=1", "000000"},
		{"true;arm=b;os=x;v=2", "000301"},
		{"true", "000503"},
	} {
		v, item := wireItem(fields, `"mechanism":"grr","values":4`, row[0])
		payload := v.Payload(v.PublicGroup(testbed.Must(v.Parse(row[0]))), testbed.Must(v.Mechanism.Randomize(privacy.NewRand(), item, nil)))
		if hex.EncodeToString(payload) != row[1] || len(payload) != v.PayloadSize() {
			t.Errorf("%v: the payload is %x", row, payload)
		}
	}
}

func TestWireVectorsOfSetsHold(t *testing.T) {
	const draws = 3000
	rng := privacy.NewRand()
	// A row has max_flags, the fields of privacy, the flags that are on, and payloads that are equally likely.
	for _, row := range [][]string{
		{"0", `"mechanism":"flags","run":2`, "b,e", "0002 0101 0200 0302 0401"},
		{"2", `"mechanism":"flags","run":1`, "b,e", "0000 0101 0200 0300 0401"},
		{"3", `"mechanism":"grr","padding":3`, "e,b,unlisted,b", "01 04 05"},
		{"1", `"mechanism":"grr","padding":1`, "b,e", "01 04"},
		{"0", `"mechanism":"grr","padding":5`, "b,e", "01 04 05 05 05"},
	} {
		version, item := wireItem(`"type":"set","values":["a","b","c","d","e"],"max_flags":`+row[0], `"values":5,`+row[1], row[2])
		excess, payloads := map[string]float64{}, strings.Fields(row[3])
		for _, payload := range payloads {
			excess[payload] -= draws / float64(len(payloads))
		}
		for range draws {
			excess[hex.EncodeToString(testbed.Must(version.Mechanism.Randomize(rng, item, nil)))]++
		}
		for payload, by := range excess {
			// By Hoeffding's inequality, chance passes this bound with probability 2e^-20.
			if math.Abs(by) > math.Sqrt(10*draws) {
				t.Errorf("%v: the count of %s is off by %.0f in %d draws", row, payload, by, draws)
			}
		}
	}
}
