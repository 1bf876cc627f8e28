package config

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

func TestADictionaryReadsTheSameHoweverItsJSONIsLaidOut(t *testing.T) {
	for _, values := range [][]string{{"a"}, {"é", `"]`, `back\`, `,"values":[`, "a,b"}, {"<b>", "a&b", "line\u2028break"}} {
		v := enum("m", values...)
		stored := testbed.Must(v.MarshalJSON())
		if cut, _ := cutDictionary(stored, string(stored)); !slices.Equal(cut, values) {
			t.Errorf("the quick way read %q from %s", cut, stored)
		}
		var indented bytes.Buffer
		testbed.Check(t, json.Indent(&indented, stored, "", " "))
		unescaped := bytes.ReplaceAll(bytes.ReplaceAll(stored, []byte(`\u003c`), []byte("<")), []byte(`\u2028`), []byte("\u2028"))
		for _, data := range [][]byte{stored, indented.Bytes(), unescaped, append(slices.Clone(stored), '\n')} {
			if read := testbed.Must(readDefinition(data)); read.Fingerprint != v.Fingerprint || !slices.Equal(read.Values, values) {
				t.Errorf("%s has the values %q and the fingerprint %v; want %v", data, read.Values, read.Fingerprint, v.Fingerprint)
			}
		}
	}
}

func TestReadersOfAManifestShareItsVersionsAndNothingElse(t *testing.T) {
	v := enum("shared", "a", "b")
	signed := testbed.Must(NewManifest(newYear, []*Version{v}, key).Sign(signer))
	first := testbed.Must(OpenManifest(signed, signerKey))
	first.Serial, first.Versions[0].Offered = 0, false
	second := testbed.Must(OpenManifest(signed, signerKey))
	if second.Serial == 0 || !second.Versions[0].Offered || second.Versions[0].Mechanism != v.Mechanism {
		t.Errorf("the second reader got %+v", second)
	}
	other := signerKey
	other[0] ^= 1
	if _, err := OpenManifest(signed, other); err == nil {
		t.Error("a manifest in use passed for another signer's")
	}
}

func FuzzCutDictionaryAgreesWithPlainDecoding(f *testing.F) {
	f.Add(`{"format":1,"values":["a","\u00e9\"",""],"closed":true}`)
	f.Add(`{"format":1,"dimensions":[{"name":"os","values":["a"]}]}`)
	f.Add(`{"format":1,"values":["a",]}`)
	f.Add(`{"Values":["a"],"values":["b"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var got, want struct{ Values []string }
		wantErr := json.Unmarshal([]byte(text), &want)
		values, rest := cutDictionary([]byte(text), text)
		got.Values = values
		if err := json.Unmarshal(rest, &got); (err == nil) != (wantErr == nil) || err == nil && !slices.Equal(got.Values, want.Values) {
			t.Errorf("got %q, %v; want %q, %v", got.Values, err, want.Values, wantErr)
		}
	})
}
