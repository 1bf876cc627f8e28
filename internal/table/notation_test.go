package table

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func outcome(value any, ok bool, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case !ok:
		return "missing"
	}
	return fmt.Sprint(value)
}

func TestNumbers(t *testing.T) {
	const ask = "set decimal"
	notations := []Notation{{}, {pointMayGroup: true}, {Decimal: "."}, {Decimal: ","}}
	for cell, wants := range map[string][]string{
		"1.234": {"1.234", ask, "1.234", "1234"}, "-1,234": {ask, ask, "-1234", "-1.234"}, "€ 1.234": {"1.234", ask, "1.234", "1234"},
		"0,125": {"0.125"}, "1234,567": {"1234.567"}, "1,234.5": {"1234.5"}, "1.234,5": {"1234.5"}, "1\u00a0234,567": {"1234.567"},
		"1'234.5": {"1234.5"}, "1 234.5": {"1234.5"}, "1.234.567": {"1.234567e+06"}, "1,23,456": {"123456"}, "1_000": {"1000"},
		"$12.50": {"12.5"}, "-$3": {"-3"}, "12,50 €": {"12.5"}, "(2.5)": {"-2.5"}, "−2": {"-2"}, "１２": {"12"}, " +.5 ": {"0.5"},
		"1,5E+3": {"1500"}, "1e999": {"+Inf"}, "NaN": {"NaN"},
		"": {"missing"}, "-": {"missing"}, "--1": {"missing"}, "12%": {"missing"}, "1,2,3": {"missing"}, "1 2": {"missing"}, "#N/A": {"missing"},
	} {
		for i, n := range notations {
			got, want := outcome(n.Number(cell)), wants[i%len(wants)]
			if got != want && (want != ask || !strings.Contains(got, ask)) {
				t.Errorf("%q in %+v gave %s, want %s", cell, n, got, want)
			}
		}
	}
}

func TestAWrittenNumberReadsBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		want, mark := rapid.Float64().Draw(r, "x"), rapid.SampledFrom([]string{".", ","}).Draw(r, "mark")
		cell := strings.Replace(strconv.FormatFloat(want, rapid.SampledFrom([]byte("feg")).Draw(r, "form"), -1, 64), ".", mark, 1)
		if got, ok, err := (&Notation{Decimal: mark}).Number(cell); got != want || !ok || err != nil {
			r.Fatalf("%q gave %v, %v, %v", cell, got, ok, err)
		}
	})
}

func TestTimes(t *testing.T) {
	for _, c := range [][3]string{
		{"", "2027/1/2", "2027-01-02 00:00:00"},
		{"", "2027-01-02T03:04", "2027-01-02 03:04:00"},
		{"", "2027-01-02 03:04:05.25+01", "2027-01-02 02:04:05.25 "},
		{"", "2027-01-02 03:04:05 -0230", "2027-01-02 05:34:05"},
		{"", "2027-01-02 03:04:05 UTC", "2027-01-02 03:04:05"},
		{"", "2027-07-02 03:04:05 Europe/London", "2027-07-02 02:04:05"},
		{"", "Jan 2, 2027, 3:04 pm", "2027-01-02 15:04:00"},
		{"", "Sat, 02 Jan 2027 03:04:05 GMT", "2027-01-02 03:04:05"},
		{"", "2027-07-02 03:04 BST", "an abbreviation"},
		{"", "2027-01-02T00:04:05+01:00", "2027-01-01 23:04:05"},
		{"", "2027-01-02T03:04:05Z", "2027-01-02 03:04:05"},
		{"", "2027-01-02 03:04:05 PM", "2027-01-02 15:04:05"},
		{"", "27-01-02", "set date_format"},
		{"", "2027-02-30", "missing"},
		{"%d/%m/%Y", "2/1/27", "2027-01-02 00:00:00"},
		{"%m/%d/%y", "02/01/2027 1:30 PM", "2027-02-01 13:30:00"},
		{"%d.%m.%Y %H:%M", "02.01.27 08:30 +01:00", "2027-01-02 07:30:00"},
		{"%d.%m.%Y %H:%M", "02.01.27", "2027-01-02 00:00:00"},
		{"%d/%m/%Y %H:%M %Z", "02/07/2027 08:30 BST", "an abbreviation"},
		{"%d/%m/%Y %H:%M:%S.%f", "02/01/2027 08:30:00.5", "2027-01-02 08:30:00.5 "},
		{"%y-%m-%d", "27-01-02", "2027-01-02 00:00:00"},
		{"%Y%m%d", "20270102", "2027-01-02 00:00:00"},
		{"%y%m%d", "270102", "2027-01-02 00:00:00"},
		{"%d%m%Y", "02012027", "2027-01-02 00:00:00"},
		{"%d/%m/%Y", "01/31/2027", "does not fit"},
	} {
		var n Notation
		if c[0] != "" {
			if err := n.SetDateFormat(c[0]); err != nil {
				t.Fatal(err)
			}
		}
		if got := outcome(n.Time(c[1])); !strings.Contains(got, c[2]) {
			t.Errorf("%q gave %s", c, got)
		}
	}
}

func FuzzNotation(f *testing.F) {
	f.Add("%d/%m/%Y", "1/2/27 3:04 PM +01")
	f.Add("", "($1,234.5)")
	f.Fuzz(func(t *testing.T, format, cell string) {
		var n Notation
		_ = n.SetDateFormat(format)
		if got, ok, _ := n.Time(cell); ok && got.Location() != time.UTC {
			t.Errorf("got %v", got)
		}
		want, err := strconv.ParseFloat(cell, 64)
		if got, ok, _ := n.Number(cell); err == nil && (!ok || got != want && !math.IsNaN(want)) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTheFastPathReadsANumberAsTheFullOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := Notation{Decimal: rapid.SampledFrom([]string{"", ".", ","}).Draw(t, "decimal"), pointMayGroup: rapid.Bool().Draw(t, "groups")}
		cell := rapid.StringMatching(`\d{0,8}\.?\d{0,4}\.?\d{0,4}`).Draw(t, "cell")
		if x, ok := n.short(cell); ok {
			if want, ok, err := n.unsigned(cell); x != want || !ok || err != nil {
				t.Fatalf("got %v, want %v, %t, %v", x, want, ok, err)
			}
		}
	})
}
