package engine

import (
	"slices"
	"testing"
)

func FuzzFindHeader(f *testing.F) {
	for _, seed := range []string{"id,os\n1,linux", "Title;;\n\nID; \"o;s\" ;\r\n", "id\tid", "\xff\xfe", "1,2\n", "\"", "id"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, start []byte) {
		h, err := findHeader(start, []string{"id"}, nil, "id")
		if err != nil {
			return
		}
		if _, found := find(h.names, "id"); !found || h.line < 1 || h.line > headerLines || slices.Contains(h.names, "") {
			t.Errorf("the header is %+v", h)
		}
	})
}
