package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy"
	"github.com/hushgram/hushgram/internal/testbed"
)

// converse runs the program on lines, and returns its answers by id and its error.
func converse(t *testing.T, lines ...string) (map[string]answer, error) {
	t.Helper()
	var output bytes.Buffer
	ending, end := context.WithCancel(t.Context())
	defer end()
	runErr := run(ending, end, strings.NewReader(strings.Join(lines, "\r\n")), newSession(&output, time.Minute))
	answers := map[string]answer{}
	for line := range bytes.Lines(output.Bytes()) {
		var a answer
		testbed.Check(t, json.Unmarshal(line, &a))
		answers[string(a.ID)] = a
	}
	return answers, runErr
}

func openLine(dir, url, token, signer, more string) string {
	return fmt.Sprintf(`{"id":0,"call":"open","protocol":1,"options":{"dir":%q,"url":%q,"token":%q,"signer":%q%s}}`, dir, url, token, signer, more)
}

// localLine opens a device that keeps its values and never uses the network.
func localLine(t *testing.T, more string) string {
	return openLine(t.TempDir(), "http://127.0.0.1:1", "", "ed25519:"+strings.Repeat("ab", 32), `,"consent":"local"`+more)
}

func TestMain(m *testing.M) {
	// Devices are off in continuous integration.
	os.Unsetenv("CI")
	os.Exit(m.Run())
}

func TestAReportIsDeliveredAfterTheInputHasEnded(t *testing.T) {
	version, err := config.Compile(config.Metric{Name: "activity", Values: []string{"walking", "running"}, Mechanism: "grr", Epsilon: 20, MinBatch: 1, Window: config.MaxDuration})
	testbed.Check(t, err)
	sandbox, err := deploy.StartSandbox(t.Context(), deploy.SandboxOptions{Versions: []*config.Version{version}})
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, sandbox.Stop()) })
	edge, err := sandbox.Home.Device()
	testbed.Check(t, err)

	const report = `{"id":1,"call":"report","metric":"activity","value":"running"}`
	for _, last := range []string{"", `{"id":2,"call":"flush","seconds":60}`} {
		open := openLine(t.TempDir(), edge.URL, edge.Token, sandbox.SignerKey.String(), `,"consent":"on","caps":{"report":20,"daily":20}`)
		answers, err := converse(t, open, report, last)
		if err != nil || !answers["1"].OK || answers["2"].OK != (last != "") {
			t.Errorf("the answers are %+v: %v", answers, err)
		}
	}
	final, err := sandbox.Finish(t.Context(), version, version.WindowAt(time.Now()))
	testbed.Check(t, err)
	if final.Reports != 2 || final.Values[1].Estimate < 1.9 {
		t.Errorf("the result is %+v", final)
	}
}

func TestEachKindOfValueReachesTheDevice(t *testing.T) {
	for fields, want := range map[string]string{
		`"value":"走る"`:                       "走る",
		`"value":true,"by":{"os":"linux"}`:   "true;os=linux",
		`"value":12.5`:                       "12.5",
		`"value":["wifi",7,"gps"]`:           "wifi,gps",
		`"written":"NaN"`:                    "NaN",
		`"value":{"no":"metric takes this"}`: "",
	} {
		answers, err := converse(t, localLine(t, ""), `{"call":"report","metric":"m",`+fields+`}`, `{"id":"s","call":"status"}`)
		testbed.Check(t, err)
		if records := answers[`"s"`].Status.Records; len(records) != 1 || records[0].Value != want {
			t.Errorf("%s gave %+v, want %q", fields, records, want)
		}
	}
}

func TestAFaultyLineIsExplainedWithoutItsValue(t *testing.T) {
	for _, c := range []struct {
		lines []string
		want  string
	}{
		{[]string{`{"call":"report","metric":"m","value":"secret"}`}, `"open" the first call`},
		{[]string{`{"call":"open","protocol":2}`}, "protocol 2"},
		{[]string{localLine(t, `,"capz":{}`)}, `unknown field "capz"`},
		{[]string{localLine(t, `,"observed":{"m":"mean"}`)}, "use latest, any, sum or max"},
		{[]string{localLine(t, `,"first_use":"secret"`)}, "first_use is not a time"},
		{[]string{localLine(t, ""), `{"call":"report","value":secret}`}, "not a JSON object"},
		{[]string{localLine(t, ""), `{"call":"report","by":"secret"}`}, "the field by"},
		{[]string{localLine(t, ""), `{"call":"send"}`}, `no call "send"`},
	} {
		answers, err := converse(t, append(c.lines, `{"id":9,"call":"status"}`)...)
		problem := answers["9"].Status.Problem
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(problem, c.want) || strings.Contains(problem, "secret") {
			t.Errorf("%q gave %v, and the problem %q; want %q", c.lines, err, problem, c.want)
		}
	}
}

func TestAnOptOutOutranksTheOptionOnTheNextRun(t *testing.T) {
	open := localLine(t, "")
	_, err := converse(t, open, `{"call":"set_consent","consent":"off"}`)
	testbed.Check(t, err)
	answers, err := converse(t, open, `{"id":1,"call":"report","metric":"m","value":1}`)
	if err != nil || answers["1"].OK || answers["1"].Error.Reason != "no consent" {
		t.Errorf("the answer is %+v: %v", answers["1"], err)
	}
}

func TestTheFirstUseIsATimeOrADate(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "0001-01-01 00:00:00",
		"2026-05-17T09:30:00+02:00":  "2026-05-17 07:30:00",
		"2026-05-17T09:30:00.123456": "2026-05-17 17:30:00",
		"2026-05-17":                 "2026-05-18 07:59:59",
	} {
		got, err := parseFirstUse(text, time.FixedZone("", -8*3600))
		if err != nil || got.UTC().Format(time.DateTime) != want {
			t.Errorf("%q gave %v, want %s: %v", text, got.UTC(), want, err)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"id":1,"call":"report","metric":"m","value":["a"],"by":{"a":"b"}}`))
	f.Add([]byte(`{"call":"open","options":{"observed":{"m":"sum"},"manifest":"AA==","pin":{},"first_use":"2026-05-17"}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		r, _ := parseRequest(line)
		_, _ = parseOptions(r.Options, nil)
		_ = r.value().String()
		if _, err := json.Marshal(answer{ID: r.ID}); err != nil {
			t.Errorf("the id %q cannot be answered: %v", r.ID, err)
		}
	})
}
