//go:build unix

package packages

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

// The docs' examples name these addresses of `serve`.
const defaultEdge, defaultHTTP = "127.0.0.1:4222", "127.0.0.1:8470"

// project is a new project, served by the archive's hushgram on free ports.
type project struct {
	folder
	hushgram, health string
	// moved replaces the default addresses with the project's own.
	moved *strings.Replacer
}

func serve(t *testing.T) project {
	p := project{hushgram: unpack(t, "hushgram"), folder: newFolder(t), health: testbed.FreeAddress(t)}
	edge, ingress := testbed.FreeAddress(t), testbed.FreeAddress(t)
	p.moved = strings.NewReplacer(defaultEdge, edge, defaultHTTP, ingress)
	p.run(p.hushgram, "init")
	// One report is enough for a result, and the long window does not end during the test.
	p.write("hushgram.yaml", fmt.Sprintf(`
metrics: [{name: activity, values: [walking, running, sleeping], epsilon: 2, window: 366d, min_batch: 1}]
edge_listen: %s
http_listen: %s
core_listen: %s
health_listen: %s
page_listen: "off"
`, edge, ingress, testbed.FreeAddress(t), p.health))
	p.start(p.hushgram, "serve")
	testbed.Eventually(t, "the edge has the manifest", func() bool {
		return p.command(t.Context(), p.hushgram, "manifest", "manifest.bin").Run() == nil && testbed.Listening(ingress)
	})
	return p
}

// example returns a page's first block of code in a language, changed to report to this project.
func (p project) example(page, language string) string {
	p.t.Helper()
	text := string(testbed.Must(os.ReadFile(rig.Shipped("..", "docs", page))))
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(text, -1) {
		if moved := p.moved.Replace(block[1]); moved != block[1] {
			return moved
		}
	}
	p.t.Fatalf("no %s example in %s names an address of serve", language, page)
	return ""
}

// expectOneReport waits for the report, since a client may send it after its app has exited.
func (p project) expectOneReport() {
	t := p.t
	testbed.Eventually(t, "the edge has stored a report", func() bool {
		response, err := http.Get("http://" + p.health + "/metrics")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return regexp.MustCompile(`(?m)^hushgram_intake_stored_reports_total\S* [1-9]`).Match(testbed.Must(io.ReadAll(response.Body)))
	})
	p.run(p.hushgram, "close", "activity")
	result, err := histogram.Parse([]byte(p.run(p.hushgram, "watch", "activity", "--once", "--format", "json")))
	testbed.Check(t, err)
	if result.Reports != 1 || !result.Final {
		t.Errorf("got %d reports, final: %t; want one, and final", result.Reports, result.Final)
	}
}

// checkLinks requires each link of a package's README to lead to a file of the repository. A
// relative link would break on the registry's page.
func checkLinks(t *testing.T, readme string) {
	t.Helper()
	const repository = "https://github.com/hushgram/hushgram"
	links := regexp.MustCompile(`\]\(([^)#]*)`).FindAllStringSubmatch(string(testbed.Must(os.ReadFile(readme))), -1)
	if len(links) == 0 {
		t.Errorf("%s has no link", readme)
	}
	for _, link := range links {
		file, inRepository := strings.CutPrefix(link[1], repository)
		if _, err := os.Stat(rig.Shipped("..", strings.TrimPrefix(file, "/blob/main"))); err != nil || !inRepository {
			t.Errorf("%s links to %s, which is no URL of a file in %s", readme, link[1], repository)
		}
	}
}

func TestChecksums(t *testing.T) {
	sums := string(testbed.Must(os.ReadFile(artifact(t, "SHA256SUMS"))))
	for _, path := range testbed.Must(filepath.Glob(filepath.Join(*dist, "hushgram*"))) {
		mustContain(t, sums, fmt.Sprintf("%x  %s\n", sha256.Sum256(testbed.Must(os.ReadFile(path))), filepath.Base(path)))
	}
}

func TestDemo(t *testing.T) {
	hushgram := unpack(t, "hushgram")
	mustContain(t, newFolder(t).run(hushgram, "demo", "--devices", "1000"), "1,000 reports")
}

func TestQueryDemo(t *testing.T) {
	query, f := unpack(t, "hushgram-query"), newFolder(t)
	mustContain(t, f.run(query, "demo"), "Intervals are 95%")
}

func TestSend(t *testing.T) {
	p := serve(t)
	p.run(p.hushgram, "send", "activity", "walking")
	p.expectOneReport()
}

func TestDeviceProgram(t *testing.T) {
	p := serve(t)
	script := p.example("pipe.md", "sh")
	p.run("sh", "-ec", `PATH=$0:$PATH; `+script, filepath.Dir(unpack(t, "hushgram-device")))
	p.expectOneReport()
}

// typedApp compiles only if the package's types are found, since the last line would otherwise be no error.
const typedApp = `
import { open, type Status } from "hushgram";
export { passesFrom } from "hushgram/passes";
const device = open({ dir: "telemetry", url: "", token: "", signer: "", consent: "on" });
export const status: Status = await device.status();
// @ts-expect-error
device.setConsent("maybe");
`

func TestNpmTarball(t *testing.T) {
	p := serve(t)
	p.write("package.json", `{"private": true, "type": "module"}`)
	p.run("npm", "install", "--no-audit", "--no-fund", artifact(t, "hushgram-*.tgz"))
	// The default wait for the edge may be too short on a busy machine.
	p.write("first.mjs", strings.Replace(p.example("javascript.md", "js"), "open({", "open({ linger: 60_000,", 1))
	p.run("node", "first.mjs")
	p.expectOneReport()

	p.write("app.ts", typedApp)
	tsc := rig.Shipped("..", "producers", "js", "node_modules", ".bin", "tsc")
	// Node and bundlers take different entry points.
	for _, module := range []string{"nodenext", "preserve"} {
		p.run(tsc, "--noEmit", "--strict", "--target", "es2022", "--module", module, "app.ts")
	}
	for _, name := range []string{"LICENSE", "dist/hushgram.min.js"} {
		_, err := os.Stat(p.path("node_modules/hushgram/" + name))
		testbed.Check(t, err)
	}
	checkLinks(t, p.path("node_modules/hushgram/README.md"))
}

func TestWheel(t *testing.T) {
	p := serve(t)
	p.run("python3", "-m", "venv", "venv")
	python := p.path("venv/bin/python")
	// pip picks the wheel for this machine by its tags.
	p.run(python, "-m", "pip", "install", "--no-index", "--find-links", *dist, "hushgram")
	p.write("first.py", p.example("python.md", "python"))
	p.run(python, "first.py")
	p.expectOneReport()

	files := p.run(python, "-m", "pip", "show", "--files", "hushgram")
	mustContain(t, files, "LICENSE")
	mustContain(t, files, "py.typed")
	p.write("METADATA", p.run(python, "-c", `from importlib.metadata import distribution; print(distribution("hushgram").read_text("METADATA"))`))
	checkLinks(t, p.path("METADATA"))
}
