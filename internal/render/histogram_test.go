package render

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func sampleHistogram() *histogram.Histogram {
	truth := int64(27_000)
	other := &histogram.Value{Estimate: 0, Unbiased: -12.5, Low: -300, High: 275}
	h := &histogram.Histogram{
		Format: histogram.FormatVersion, Metric: "activity", Type: "enum", WindowStart: newYear, WindowEnd: newYear.AddDate(0, 0, 1),
		MinBatch: 100, Reports: 45_222, Mechanism: "ss", Epsilon: 2,
		Values: []histogram.Value{
			{Value: "walking", Estimate: 27101.4, Unbiased: 27113.9, Low: 26790.2, High: 27437.6, Detected: true, True: &truth},
			{Value: "走る", Estimate: 13000, Unbiased: 13000, Low: 11000, High: 15000, Detected: true},
			{Value: "(other)", Estimate: 5000, Unbiased: 5000, Low: 4700, High: 5300, Detected: true, OutOf: 20_000},
			{Value: "=1+1\x1b[2J\u202e\u009b", Estimate: 120.6, Unbiased: 120.6, Low: -170, High: 410},
		},
		Other: other,
		Summary: &histogram.Summary{Mean: histogram.Statistic{Estimate: 1.5, Low: 1, High: 2}, Quantiles: []histogram.Quantile{
			{Rank: 0.5, Statistic: histogram.Statistic{Estimate: 1200, Low: 1000, High: 2000, Coarse: true}},
			{Rank: 0.99, Statistic: histogram.Statistic{Estimate: 4096, Low: 4096, High: 4096, AtLeast: true, Coarse: true}},
		}},
		Dimensions: []string{"os", "version"},
		Groups: []histogram.Group{{
			Dimensions: map[string]string{"os": "linux"},
			Total:      histogram.Value{Estimate: 900, Unbiased: 900, Low: 500, High: 1300, Detected: true},
			Values:     []histogram.Value{{Value: "walking", Estimate: 900, Unbiased: 912.5, Low: 600, High: 1225, Detected: true}},
			Other:      new(*other),
			Summary:    &histogram.Summary{Mean: histogram.Statistic{Estimate: 3, Low: 2, High: 4}, Quantiles: []histogram.Quantile{}},
		}},
		Guarantee: &histogram.Guarantee{Epsilon: 2, Analyst: &histogram.Shuffled{Epsilon: 0.1612, Delta: 1e-6, Reports: 10_000}, Assumes: "honest, distinct senders"},
	}
	h.Omitted, h.Withheld = []histogram.VersionCount{{Reports: 150}}, 1
	// Parsing fills in the shares.
	return testbed.Must(histogram.Parse(testbed.Must(json.Marshal(h))))
}

func tooSmall() *histogram.Histogram {
	return &histogram.Histogram{Metric: "rare", WindowStart: newYear, WindowEnd: newYear.AddDate(0, 0, 1), TooSmall: true, MinBatch: 100, Mechanism: "grr", Epsilon: 1}
}

func render(format Format, histograms ...*histogram.Histogram) string {
	var out strings.Builder
	testbed.Must(0, Write(&out, format, histograms...))
	return out.String()
}

func bars(h *histogram.Histogram, width, rows int) string {
	var out strings.Builder
	testbed.Must(0, Bars(&out, h, width, rows))
	return out.String()
}

func samples() map[string]string {
	h := sampleHistogram()
	return map[string]string{
		"histogram.txt":   render(Table, h, tooSmall()),
		"histogram.jsonl": render(JSON, h, tooSmall()),
		"histogram.csv":   render(CSV, h, tooSmall()),
		"bars.txt":        bars(h, 72, 0) + bars(h, 40, 3) + bars(tooSmall(), 72, 5),
	}
}

func TestOutputIsStable(t *testing.T) {
	for name, got := range samples() {
		if want := string(testbed.Must(os.ReadFile("testdata/" + name))); got != want {
			t.Errorf("%s is now\n%s", name, got)
		}
	}
}

func TestJSONReadsBack(t *testing.T) {
	want := sampleHistogram()
	if got := testbed.Must(histogram.Parse([]byte(render(JSON, want)))); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v", got)
	}
	if _, err := histogram.Parse([]byte(`{"format":2,"values":{}}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format: %v", err)
	}
}

func TestWriterPrintsOneHeaderAndReportsFailure(t *testing.T) {
	var out bytes.Buffer
	w := NewWriter(&out, CSV)
	testbed.Must(0, w.Write(sampleHistogram()))
	testbed.Must(0, w.Write(tooSmall()))
	if out.String() != render(CSV, sampleHistogram(), tooSmall()) {
		t.Errorf("wrote %s", &out)
	}
	reader, closed := io.Pipe()
	reader.Close()
	for _, format := range []Format{Table, JSON, CSV, "xml"} {
		if Write(closed, format, sampleHistogram()) == nil {
			t.Errorf("%s hid a failure", format)
		}
	}
}

func TestEscapingLeavesOrdinaryText(t *testing.T) {
	for text, want := range map[string]string{
		"café 走る 👩‍💻": "café 走る 👩‍💻", "-12.5": "-12.5", `C:\dir`: `C:\dir`, "a-b": "a-b",
		"=A1": "'=A1", " +1": "' +1", "-1+A1": "'-1+A1", "@x": "'@x", "a;=A1": "a;'=A1", "\t=A1": `\t=A1`, "a\xff\u2066": `a\xff\u2066`,
	} {
		if got := EscapeSpreadsheet(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

func FuzzAnyValueStaysText(f *testing.F) {
	for _, seed := range []string{"", "a\r\nb", "\x1b]0;x\a", "\u202e", "=cmd|x", "😀😀😀😀😀😀😀😀😀😀😀😀😀", "\U000e0001", "\x7f\xff"} {
		f.Add(seed, 40)
	}
	f.Fuzz(func(t *testing.T, value string, width int) {
		h := sampleHistogram()
		h.Values[0].Value = value
		drawn := bars(h, width, 0)
		for _, out := range []string{drawn, render(Table, h), render(CSV, h), render(JSON, h)} {
			if !utf8.ValidString(out) || strings.ContainsFunc(strings.ReplaceAll(out, "\n", ""), controlsTerminal) {
				t.Errorf("printed %q", out)
			}
		}
		for line := range strings.Lines(drawn) {
			if uniseg.StringWidth(line) > max(width, minBarsWidth) {
				t.Errorf("%q is wider than %d", line, width)
			}
		}
		if cell := testbed.Must(csv.NewReader(strings.NewReader(render(CSV, h))).ReadAll())[1][9]; strings.IndexAny(cell, "=+@") == 0 {
			t.Errorf("the cell %q is a formula", cell)
		}
		if got := testbed.Must(histogram.Parse([]byte(render(JSON, h)))).Values[0].Value; got != value && utf8.ValidString(value) {
			t.Errorf("JSON changed the value to %q", got)
		}
	})
}

func TestStatisticsSayWhatIsKnown(t *testing.T) {
	for want, s := range map[string]histogram.Statistic{
		"1.5 (1 to 2)":   {Estimate: 1.5, Low: 1, High: 2},
		"0 to 10":        {Estimate: 5, High: 10, Coarse: true},
		"at most 0":      {AtMost: true, Coarse: true},
		"at least 4,096": {Low: 4096, High: 4096, AtLeast: true, Coarse: true},
		"unknown":        {AtLeast: true, AtMost: true},

		"at most 1,200; about 641 if numbers are cut to the buckets": {Estimate: 641, Low: 400, High: 1200, AtMost: true, Coarse: true},
	} {
		if got := statisticText(s); got != want {
			t.Errorf("%+v reads %q, want %q", s, got, want)
		}
	}
}

func TestATableDoesNotRepeatTheNotesOfTheOneBefore(t *testing.T) {
	other := sampleHistogram()
	other.Withheld = 2
	text := render(Table, sampleHistogram(), sampleHistogram(), other)
	if strings.Count(text, "LOW to HIGH") != 2 || strings.Count(text, "The notes above") != 1 || !strings.Contains(text, "too few reports: 2") {
		t.Errorf("three tables, of which the last has other notes, gave:\n%s", text)
	}
}

func TestAValueIsNotCalledZeroBesideAnIntervalAboveZero(t *testing.T) {
	h := sampleHistogram()
	h.Values, h.Other, h.Groups = []histogram.Value{{Value: "walking", Estimate: 57, Unbiased: 57, Low: 50, High: 62}}, nil, nil
	if text := render(Table, h); strings.Contains(text, "may be zero") || !strings.Contains(text, "not confirmed") {
		t.Errorf("the table is:\n%s", text)
	}
}
