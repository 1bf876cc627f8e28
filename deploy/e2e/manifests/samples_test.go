package manifests

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/hushgram/hushgram/config"
	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

// samples lists the files that each party uses on each platform.
var samples = []struct {
	party string
	files []string
}{
	{"edge", []string{"compose/common.yaml", "compose/edge.yaml"}},
	{"collector", []string{"compose/common.yaml", "compose/collector.yaml"}},
	{"edge", []string{"kubernetes/base/*.yaml", "kubernetes/edge/*.yaml"}},
	{"collector", []string{"kubernetes/base/*.yaml", "kubernetes/collector/*.yaml"}},
}

// read joins the files of the deploy folder that match, without their comments.
func read(t *testing.T, patterns ...string) string {
	t.Helper()
	var texts []string
	for _, pattern := range patterns {
		paths, err := filepath.Glob(rig.Shipped(pattern))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no file matches %s (%v)", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			testbed.Check(t, err)
			texts = append(texts, regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(string(text), ""))
		}
	}
	return strings.Join(texts, "---\n")
}

// find returns the first group of each match, and requires one.
func find(t *testing.T, expression, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", expression)
	}
	return found
}

func TestSamplesParse(t *testing.T) {
	documents := yaml.NewDecoder(strings.NewReader(read(t, "compose/*.yaml", "kubernetes/*.yaml")))
	for {
		var document map[string]any
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		testbed.Check(t, err)
	}
}

func TestSamplesGiveNATSEveryFileAndVariable(t *testing.T) {
	mounted := find(t, `- (\S+\.conf)`, read(t, "nats/kustomization.yaml"))
	for _, sample := range samples {
		text := read(t, sample.files...)
		var configuration string
		for files := find(t, `/etc/nats/([\w.-]+)`, text); len(files) > 0; files = files[1:] {
			if !slices.Contains(mounted, files[0]) {
				t.Errorf("nats/kustomization.yaml lacks %s", files[0])
			}
			part := read(t, "nats/"+files[0])
			configuration += part
			if strings.Contains(part, "include ") {
				files = append(files, find(t, `include (\S+)`, part)...)
			}
		}
		for _, variable := range find(t, `: \$([A-Z_]+)`, configuration) {
			if !regexp.MustCompile(`name: ` + variable + `\b|\s` + variable + `[:=]`).MatchString(text) {
				t.Errorf("%v: nothing sets %s", sample.files, variable)
			}
		}
	}
}

func TestEachPartyMountsOnlyItsOwnSecrets(t *testing.T) {
	project := t.TempDir()
	_, err := rig.NewProject(project, config.Metric{Name: "on", Type: config.TypeBoolean, Epsilon: 1})
	testbed.Check(t, err)
	for _, sample := range samples {
		text := read(t, sample.files...)
		for _, secret := range find(t, `(\w+\.(?:token|pub))\b`, text) {
			if _, err := os.Stat(filepath.Join(project, sample.party, secret)); err != nil {
				t.Errorf("%v: %v", sample.files, err)
			}
		}
		for _, party := range find(t, `(?:\}|/project)/(edge|collector|device|analyst)\b`, text) {
			if party != sample.party {
				t.Errorf("%v: mounts the folder of the %s", sample.files, party)
			}
		}
	}
}
