package config

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
)

// wireTable returns the rows of the table in docs/wire.md whose header starts with firstColumn.
func wireTable(t *testing.T, firstColumn string) (rows [][]string) {
	page := strings.ReplaceAll(string(testbed.Must(os.ReadFile("../docs/wire.md"))), "\r", "")
	_, table, found := strings.Cut(page, "\n\n| "+firstColumn+" |")
	if !found {
		t.Fatalf("wire.md has no table that starts with %s", firstColumn)
	}
	table, _, _ = strings.Cut(table, "\n\n")
	for _, line := range strings.Split(table, "\n")[2:] {
		rows = append(rows, strings.Split(strings.Trim(strings.ReplaceAll(line, "`", ""), "| "), " | "))
	}
	return rows
}

// wireItem completes a definition from the page, and gives the item of a value under it.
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
	for _, row := range wireTable(t, "Fields of the definition") {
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
	for _, row := range wireTable(t, "Number, as `send` takes it") {
		_, item := wireItem(fields, `"mechanism":"piecewise","values":3,"levels":3`, row[0])
		if fmt.Sprint(item.Index, item.Fraction) != row[1]+" "+row[2] {
			t.Errorf("%v: the item is %+v", row, item)
		}
	}
}

func TestWireVectorsOfPublicDimensionsHold(t *testing.T) {
	const fields = `"type":"boolean","dimensions":[{"name":"arm","values":["a","b"],"public":true},{"name":"os","values":["x"]},{"name":"v","values":["1"],"public":true}]`
	for _, row := range wireTable(t, "Value with its dimensions") {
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
	for _, row := range wireTable(t, "`max_flags`") {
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
