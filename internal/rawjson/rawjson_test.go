package rawjson

import (
	"bytes"
	"encoding/json"
	"testing"
)

var awkward = []string{"", "plain", "é", `"entry":{"format":1}`, `back\`, "}", "<\n>", "\xff", "\u2028", "\x7f"}

func FuzzLiftIsUndoneByRestore(f *testing.F) {
	for _, text := range awkward {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		type definition struct {
			Format int               `json:"format"`
			Inner  map[string]string `json:"inner"`
		}
		type listing[T any] struct {
			Note  string `json:"note"`
			Entry T      `json:"entry"`
		}
		entries := []listing[definition]{{text, definition{1, map[string]string{text: text}}}, {text, definition{Format: 2}}}
		document, _ := json.Marshal(entries)
		short, lifted := Lift(document, "entry")
		var read []listing[json.RawMessage]
		if err := json.Unmarshal(short, &read); err != nil || len(lifted) != len(entries) {
			t.Fatalf("%s became %s: %v", document, short, err)
		}
		for i, l := range read {
			if want, _ := json.Marshal(entries[i].Entry); !bytes.Equal(lifted.Resolve(l.Entry), want) {
				t.Errorf("entry %d is %s, want %s", i, lifted.Resolve(l.Entry), want)
			}
		}
		if restored := lifted.Restore(short, "entry"); !bytes.Equal(restored, document) {
			t.Errorf("%s came back as %s", document, restored)
		}
		Lift([]byte(`"entry":{"format":`+text), "entry") // A damaged document must not panic.
	})
}

func FuzzStringsAgreeWithTheStandardLibrary(f *testing.F) {
	for _, text := range awkward {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if want, _ := json.Marshal(text); !bytes.Equal(AppendString(nil, text), want) {
			t.Errorf("%q is written as %s", text, AppendString(nil, text))
		}
		var want string
		quoted := `"` + text + `"`
		valid := json.Unmarshal([]byte(quoted), &want) == nil
		if got, after, ok := CutString(quoted); valid != (ok && after == "") || valid && got != want {
			t.Errorf("%q is read as %q, leaving %q", quoted, got, after)
		}
	})
}
