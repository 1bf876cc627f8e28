package histogram

import (
	"encoding/json"
	"reflect"
	"testing"
)

func awkwardJSON(t testing.TB) []byte {
	h := Histogram{Format: 1, Metric: `,"values":[`, Revision: 7}
	for i, name := range []string{"", "plain", "é", `}}]`, `"}},{"value":"`, `back\`, "<\n>", "plain too"} {
		h.Values = append(h.Values, Value{Value: name, Estimate: float64(i % 2), Share: Share{High: 1, Of: OfReports}})
	}
	h.Groups = []Group{{Values: h.Values[:2]}}
	data, err := json.Marshal(h)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestOurOwnJSONIsReadTheQuickWay(t *testing.T) {
	if values, _ := cutValues(awkwardJSON(t)); len(values) != 8 {
		t.Errorf("read %d values of 8", len(values))
	}
}

func FuzzCutValuesAgreesWithPlainDecoding(f *testing.F) {
	f.Add(awkwardJSON(f))
	f.Add([]byte(`{"format":1,"groups":[{"total":{},"values":[{"value":"a","share":{}}]}],"values":[]}`))
	f.Add([]byte(`{"format":1,"values":[{"value":"a","estimate":1},{"value":"b"}],"guarantee":{"analyst":{}}}`))
	f.Add([]byte(`{"format":1,"values":[{"value":"a","true":1,"share":{}},{"value":"b","true":1,"share":{}}]}`))
	f.Add([]byte(`{"format":1,"values":[{"value":"a","share":{}},]}`))
	f.Add([]byte(`{,"values":[{"value":"a","share":{}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want Histogram
		wantErr := json.Unmarshal(data, &want)
		values, rest := cutValues(data)
		got := Histogram{Values: values}
		err := json.Unmarshal(rest, &got)
		if (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}
