package dashboard

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/packed"

	"github.com/hushgram/hushgram/streams/histogram"
)

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"group=os=ios;v=2&top=3", "from=2020-01-01&to=2020-01-02T00:00:00+01:00", "by=,a&q=%ff", "%"} {
		f.Add(seed)
	}
	routes := new(dashboard).routes()
	f.Fuzz(func(t *testing.T, query string) {
		for _, route := range routes {
			r, err := newRequest(&http.Request{URL: &url.URL{RawQuery: query}}, route.parameters)
			if err == nil {
				_, err = r.timeRange("")
			}
			if err == nil {
				_, err = parseGroup(r.query.Get("group"))
			}
			if refusal, known := errors.AsType[*statusError](err); err != nil && (!known || refusal.status != http.StatusBadRequest) {
				t.Fatalf("%q gives %v, which is no 400", query, err)
			}
			q := r.query.Get("q")
			if exact, _ := search(packed.Pack(&histogram.Histogram{Values: []histogram.Value{{Value: q + " "}, {Value: q}}}).Values, q); q != "" && exact[0].Name != q {
				t.Fatalf("%q finds %q first", q, exact[0].Name)
			}
		}
	})
}

func TestAppVersionOrder(t *testing.T) {
	want := []string{"1.0", "1.0.1", "1.2", "1.9", "1.10", "2.0-beta.2", "2.0-beta.10", "2.0", "2.0.0", "2.0.1", "2.1.0", "10.0"}
	for i, older := range want {
		if at := slices.IndexFunc(want[i+1:], func(newer string) bool { return appVersionOrder(older, newer) >= 0 }); at >= 0 {
			t.Errorf("%s does not come before %s", older, want[i+1+at])
		}
	}
}
