package projectfile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/internal/testbed"
)

const sampleProject = `retention: 90d
no_fsync: no
x-usual: &usual {epsilon: 2, window: 7d, min_batch: 1_000}
metrics:
  - <<: *usual
    name: country
    description:
    values: [no, 1.10, null, 007, ~, 2027-01-01, ""]
    default: null
    min_batch: 010
  - name: word
    values_file: words.txt
    epsilon: 4
    late: 1d12h
`

func loadVersions(path string) ([]*config.Version, error) {
	p, err := Load(path)
	if err != nil {
		return nil, err
	}
	return p.Versions()
}

func TestProjectKeepsTextAsWritten(t *testing.T) {
	dir := t.TempDir()
	testbed.WriteFile(t, dir, "words.txt", "\ufeffthe\r\n\r\n cafe\u0301 \r\n")
	windows := strings.ReplaceAll(sampleProject, "\n", "\r\n")
	for _, content := range []string{
		sampleProject, "\ufeff" + windows, "---\n" + sampleProject + "---\n",
		testbed.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
	} {
		p := testbed.Must(Load(testbed.WriteFile(t, dir, "hushgram.yaml", content)))
		want := []config.Metric{
			{Name: "country", Values: []string{"no", "1.10", "null", "007", "~", "2027-01-01", ""}, Default: "null", Epsilon: 2, Window: 7 * (24 * time.Hour), MinBatch: 10},
			{Name: "word", Values: []string{"the", "café"}, Epsilon: 4, Late: 36 * time.Hour},
		}
		if !reflect.DeepEqual(p.Metrics, want) || p.Settings.Retention != 90*(24*time.Hour) || p.Dir != dir || len(testbed.Must(p.Versions())) != 2 {
			t.Errorf("loaded %+v", p)
		}
	}
}

func TestProjectErrorsNameFileLineAndField(t *testing.T) {
	const start = "metrics:\n  - name: m\n    values: [a, b]\n"
	const valid = start + "    epsilon: 1\n"
	for content, want := range map[string]string{
		start:                         ":2: metrics[0].epsilon: ",
		start + "    epsilon: 0\n":    ":4: metrics[0].epsilon: ",
		start + "    epsilon: .nan\n": ":4: metrics[0].epsilon: ",
		start + "    epsilon: 1,5\n":  ":4: metrics[0].epsilon: ",
		start + "    epsilom: 1\n":    ":4: metrics[0].epsilom: unknown field",
		valid + "    epsilon: 2\n":    ":5: metrics[0].epsilon: is set twice",
		valid + "    window: 7\n":     ":5: metrics[0].window: ",
		valid + "    window: 1.5s\n":  ":5: metrics[0].window: ",
		valid + "    late: 0s\n":      ":5: metrics[0].late: must be above 0",
		valid + "    shards: 1.5\n":   ":5: metrics[0].shards: ",
		valid + "    closed: yes\n":   ":5: metrics[0].closed: needs a default",
		valid + "    values_file: x":  ":5: metrics[0].values_file: ",
		valid + valid[9:]:             ":5: metrics[1].name: ",
		valid + "---\n" + valid:       ":5: a second document",
		valid + "replicas: many\n":    ":5: replicas: ",
		"metrics:\n  - name: m\n    values:\n      - a\n      - a\n":    ":5: metrics[0].values[1]: ",
		"metrics:\n  - name: m\n    values:\n      - a\n      - #fff\n": ":5: metrics[0].values[1]: the entry is empty",
		"metrics:\n  - name: m\n    values: a, b\n":                     ":3: metrics[0].values: expected a list",
		"metrics:\n  - name: m\n    values_file: absent.txt\n":          ":3: metrics[0].values_file: ",
		"metrics:\n  - &m {<<: *m}\n":                                   ":2: the alias *m is inside its own anchor",
		"metrics:\n\t- name: m\n":                                       ":2: this line is indented with a tab",
		"```yaml\n" + valid + "```\n":                                   ":1: this line is a Markdown fence",
		start + "    epsilon:\u00a01\n    late: 1h\n":                   ":4: this line has a no-break space",
		"@" + valid:                            ":1: this is not valid YAML",
		valid + "    EPSILON: 2\n":             ":5: metrics[0].epsilon: is set twice",
		strings.Repeat("#", MaxProjectBytes+1): " is larger than 16 MiB; move",
	} {
		_, err := loadVersions(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", content))
		testbed.WantError(t, err, "hushgram.yaml"+want)
	}
}

func TestKeywordsAndFieldNamesHaveAnyCase(t *testing.T) {
	const project = "metrics:\n  - {name: m, type: number, mechanism: grr, release: final, epsilon: 1, buckets: {scale: exponential, min: 1, max: 8, count: 3}}\n"
	plain := testbed.Must(loadVersions(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", project)))
	loud, err := loadVersions(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", strings.Replace(strings.ToUpper(project), ": M,", ": m,", 1)))
	if err != nil || loud[0].Fingerprint != plain[0].Fingerprint {
		t.Errorf("capitals gave %v, %v", loud, err)
	}
}

func TestDocumentedProjectsCompile(t *testing.T) {
	samples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(testbed.Must(os.ReadFile("../../docs/metrics.md")), -1)
	var types []string
	for _, sample := range samples {
		versions, err := loadVersions(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", string(sample[1])))
		if err != nil {
			t.Error(err)
		}
		for _, v := range versions {
			types = append(types, v.Type)
		}
	}
	slices.Sort(types)
	if len(slices.Compact(types)) != 6 {
		t.Errorf("the page shows only the types %v", types)
	}
}

func FuzzProject(f *testing.F) {
	f.Add(sampleProject)
	f.Add("metrics: [{name: n, epsilon: 1, buckets: {min: 1, max: 9, count: 3}, dimensions: [{name: os, values: [a]}]}]")
	f.Fuzz(func(t *testing.T, content string) {
		file, source, err := parseProject("file", []byte(content))
		if err == nil {
			p := Project{source: source}
			for _, entry := range file.Metrics {
				p.Metrics = append(p.Metrics, entry.Metric)
			}
			_, err = p.Versions()
		}
		if err != nil && !strings.HasPrefix(err.Error(), "file") {
			t.Errorf("%v does not name the file", err)
		}
	})
}

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"7d", "1d12h", "0.5d", "90s", "-1d", "106751d23h59m", "1h2d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil && (d < 0 || testbed.Must(ParseDuration(d.String())) != d) {
			t.Errorf("%q is %v", text, d)
		}
	})
}

func TestACrowdsEncoderSurvivesTheFileAndTheManifest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hushgram.yaml")
	text := "metrics:\n- {name: frames, mechanism: crowd, epsilon: 1.5, delta: 1e-6, max_bytes: 5, match: '[a-zé]+', separator: '|', fragments: 3, sample: 0.5}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	v := new(config.Version)
	if err := json.Unmarshal(testbed.Must(json.Marshal(testbed.Must(testbed.Must(Load(path)).Versions())[0])), v); err != nil {
		t.Fatal(err)
	}
	encoder := v.Crowd.Encoder()
	got := encoder.Fragments(v.CrowdText(config.Value{Text: "cafe\u0301 | a1 |truncated"}))
	if !slices.Equal(got, []string{"café", "trunc"}) || encoder.Rate != 0.5 || v.Cost() != 9 {
		t.Errorf("got %q at rate %v for ε = %v", got, encoder.Rate, v.Cost())
	}
}

func TestAnEntryAmendsAReadyMadeMetric(t *testing.T) {
	load := func(content string) (map[string]*config.Version, error) {
		versions, err := loadVersions(testbed.WriteFile(t, t.TempDir(), "hushgram.yaml", content))
		byName := map[string]*config.Version{}
		for _, v := range versions {
			byName[v.Name] = v
		}
		return byName, err
	}
	const on = "usage_metrics: true\n"
	readyMade := testbed.Must(load(on))
	for name, ready := range readyMade {
		all := testbed.Must(load(on + "metrics: [{name: " + name + ", owner: growth, expires: 2999-01-01}]"))
		if v := all[name]; len(all) != len(readyMade) || v.Fingerprint != ready.Fingerprint || v.Review.Owner != "growth" || v.Review.Purpose != ready.Review.Purpose {
			t.Errorf("an owner made %s into %+v", name, v)
		}
		v := testbed.Must(load(on + "metrics: [{name: " + name + ", epsilon: 1}]"))[name]
		if v.Cost() != 1 || v.Type != ready.Type || v.Window != ready.Window || !slices.Equal(v.Values, ready.Values) {
			t.Errorf("an ε of 1 made %s into %+v", name, v)
		}
	}
	if own := testbed.Must(load(on + "metrics: [{name: retention, values: [a, b], epsilon: 1}]"))["retention"]; !slices.Equal(own.Values, []string{"a", "b"}) || own.Window != 24*time.Hour {
		t.Errorf("a project's own metric became %+v", own)
	}
	for _, content := range []string{on + "metrics: [{name: retention, epsilon: 0}]", on + "metrics: [{name: other, epsilon: 1}]", "metrics: [{name: retention, epsilon: 1}]"} {
		if _, err := load(content); err == nil {
			t.Errorf("%q was accepted", content)
		}
	}
}
