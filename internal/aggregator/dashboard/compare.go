package dashboard

import (
	"net/http"

	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/streams"
	"github.com/hushgram/hushgram/streams/histogram"
)

// comparison is the API's form of a comparison, with its meaning in sentences.
type comparison struct {
	histogram.Comparison
	VerdictText string   `json:"verdict_text"`
	Notes       []string `json:"notes"`
}

func (d *dashboard) serveComparison(w http.ResponseWriter, r request) error {
	a, err := d.readSide(r, "a")
	if err != nil {
		return err
	}
	b, err := d.readSide(r, "b")
	if err != nil {
		return err
	}
	c, err := d.reader.compare(r.Context(), a.windows, b.windows, histogram.Question{
		Values: r.query["value"], Statistic: r.query.Get("statistic"), A: a.group, B: b.group,
		NoiseOnly: r.query.Get("about") == histogram.AboutDevices, Ongoing: r.query.Get("ongoing") == "true",
	})
	if err != nil {
		return err
	}
	return writeJSON(w, comparison{*c, render.Verdict(c), render.ComparisonNotes(c)})
}

// side is one of the two things compared.
type side struct {
	group   map[string]string
	windows []streams.Window
}

// readSide reads the parameters of side a or b. One without a range of its own has the request's window or range.
func (d *dashboard) readSide(r request, name string) (side, error) {
	group, err := parseGroup(r.query.Get(name))
	if err != nil {
		return side{}, err
	}
	prefix := name + "_"
	if r.query.Get(prefix+"from") == "" && r.query.Get(prefix+"to") == "" {
		prefix = ""
	}
	windows, err := d.chosenWindows(r, prefix, 0)
	return side{group, windows}, err
}
