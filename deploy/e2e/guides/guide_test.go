//go:build unix

package guides

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")
	// A block whose first line is a comment of one word is a file of that name.
	// Any other is a fragment of an app if it is Go, and otherwise commands.
	fileName = regexp.MustCompile(`^(?:#|//) (\S+)\n`)
)

// prelude makes `go get` use this checkout, and gives tests two functions. `await REPORTS METRIC`
// saves the metric's sum once it holds that many reports, and `ready` waits until the edge has a manifest.
const prelude = `
go() { if [ "$1" = get ]; then command go work init . "$ROOT" "$ROOT/deploy/e2e"; else command go "$@"; fi; }
ready() { until hushgram manifest /dev/null "$@"; do sleep 0.2; done; }
await() {
  until hushgram export "$2" --sum --format json > "$RESULT" && [ "$(grep -o '"reports":[0-9]*' "$RESULT" | head -1 | cut -d: -f2)" -ge "$1" ]
  do sleep 0.2; done
}
`

// guide is a page as one shell script.
type guide struct {
	t           *testing.T
	script, dir string
	env         []string
	fragments   []string
}

func open(t *testing.T, page string, needs ...string) *guide {
	t.Parallel()
	for _, program := range append(needs, "bash") {
		testbed.Program(t, program)
	}
	// Most pages count one day's reports, so none starts just before midnight.
	if left := time.Until(time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)); left < 2*time.Minute {
		time.Sleep(left)
	}
	text, err := os.ReadFile(rig.Shipped("..", "docs", "guides", page))
	testbed.Check(t, err)
	g := &guide{t: t, dir: t.TempDir()}
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		language, code := block[1], block[2]
		switch name := fileName.FindStringSubmatch(code); {
		case name != nil:
			g.script += writeFile(name[1], code[len(name[0]):])
		case language == "go":
			g.fragments = append(g.fragments, code)
		default:
			g.script += code
		}
	}
	return g
}

func writeFile(name, content string) string {
	return fmt.Sprintf("cat > %s <<'END_OF_FILE'\n%sEND_OF_FILE\n", name, content)
}

// replace takes pairs of old and new text, and fails if the page no longer has the old.
func (g *guide) replace(pairs ...string) {
	g.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(g.script, pair[0]) {
			g.t.Fatalf("the guide no longer has %q", pair[0])
		}
		g.script = strings.ReplaceAll(g.script, pair[0], pair[1])
	}
}

func (g *guide) before(text, commands string) {
	g.t.Helper()
	g.replace(text, commands+"\n"+text)
}

// rehearse edits hushgram.yaml with sed once the page has made its plan, and lets any fleet be published.
func (g *guide) rehearse(edits string) {
	g.t.Helper()
	g.before("hushgram serve", "sed -i.planned -e '"+edits+"' -e '/^    late:/{p;s/late:.*/min_batch: 1/;}' hushgram.yaml")
}

// listen gives a listener a free loopback port, and returns the port.
func (g *guide) listen(name string) string {
	address := testbed.FreeAddress(g.t)
	g.env = append(g.env, "HUSHGRAM_"+name+"_LISTEN="+address)
	return address[strings.LastIndex(address, ":")+1:]
}

// serveLocally moves the listeners of `serve` to free ports.
func (g *guide) serveLocally() {
	g.listen("HTTP")
	g.env = append(g.env, "HUSHGRAM_EDGE_URL=nats://127.0.0.1:"+g.listen("EDGE"))
	g.listen("CORE")
}

// certify makes cert.pem, key.pem and ca.pem for localhost.
func (g *guide) certify() {
	g.script = `sh "$ROOT/deploy/compose/certificate.sh" . localhost; mv tls.crt cert.pem; mv tls.key key.pem; mv ca.crt ca.pem` + "\n" + g.script
}

// result returns the histogram that await saved last.
func (g *guide) result() *histogram.Histogram {
	return testbed.Must(histogram.Parse(testbed.Must(os.ReadFile(filepath.Join(g.dir, "result.json")))))
}

// run returns what the script printed.
func (g *guide) run() string {
	t := g.t
	if len(g.fragments) > 0 {
		t.Fatalf("no test runs this code:\n%s", g.fragments[0])
	}
	programs, err := rig.ProgramDir()
	testbed.Check(t, err)
	scratch := t.TempDir()
	result, printed, logged := filepath.Join(g.dir, "result.json"), filepath.Join(scratch, "stdout"), filepath.Join(scratch, "stderr")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// The script stops its own servers, and waits for them so that their folders can be removed.
	script := fmt.Sprintf("exec >%q 2>%q\ntrap 'kill -KILL $(jobs -p) || true; wait' EXIT\n", printed, logged) + prelude + g.script
	shell := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	shell.Dir, shell.SysProcAttr = g.dir, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = slices.Concat(os.Environ(), []string{
		"PATH=" + programs + ":" + os.Getenv("PATH"), "ROOT=" + rig.Shipped(".."), "RESULT=" + result, "DO_NOT_TRACK=", "CI=", "GOFLAGS=-buildvcs=false",
		"HUSHGRAM_PAGE_LISTEN=off", "HUSHGRAM_HEALTH_LISTEN=127.0.0.1:0", "HUSHGRAM_TIMEOUT=2m",
	}, g.env)
	err = shell.Run()
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		testbed.Check(t, err)
		return data
	}
	if err != nil {
		t.Fatalf("the guide failed: %v\n%s\n%s", err, read(printed), read(logged))
	}
	t.Logf("%s", read(printed))
	return string(read(printed))
}

// near allows six standard deviations, which chance passes about 2e-9 of the time.
func near(t *testing.T, v histogram.Value, truth int64) {
	t.Helper()
	if deviation := (v.High - v.Low) / 2 / privacy.Z95; math.Abs(v.Unbiased-float64(truth)) > 6*deviation {
		t.Errorf("got %+v, want about %d", v, truth)
	}
}

func mustMatch(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("nothing that was printed matches %s", pattern)
		}
	}
}
