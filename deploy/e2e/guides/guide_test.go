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
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/privacy"
	"github.com/hushgram/hushgram/streams/histogram"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```\\w+\n(.*?)^```$")
	// A block whose first line is a comment of one word is a file of that name. Any other is commands.
	fileName = regexp.MustCompile(`^(?:#|//) (\S+)\n`)
)

// prelude makes `go get` use this checkout, and gives tests `await REPORTS METRIC`, which saves
// the metric's sum once it holds that many reports.
const prelude = `
go() { if [ "$1" = get ]; then command go work init . "$ROOT" "$ROOT/deploy/e2e"; else command go "$@"; fi; }
await() {
  until hushgram export "$2" --sum --format json > "$RESULT" && [ "$(grep -o '"reports":[0-9]*' "$RESULT" | head -1 | cut -d: -f2)" -ge "$1" ]
  do sleep 0.2; done
}
`

var programs string

func TestMain(m *testing.M) {
	var err error
	programs, err = os.MkdirTemp("", "hushgram-guides-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	command := exec.Command("go", "build", "-buildvcs=false", "-o", programs, "./cmd/hushgram")
	command.Dir = rig.Shipped("..")
	return command.CombinedOutput()
})

// guide is a page as one shell script.
type guide struct {
	t           *testing.T
	script, dir string
	env         []string
}

func open(t *testing.T, page string, needs ...string) *guide {
	t.Parallel()
	for _, program := range append(needs, "bash") {
		testbed.Program(t, program)
	}
	text, err := os.ReadFile(rig.Shipped("..", "docs", "guides", page))
	testbed.Check(t, err)
	g := &guide{t: t, dir: t.TempDir()}
	for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
		if name := fileName.FindStringSubmatch(block[1]); name != nil {
			g.script += writeFile(name[1], block[1][len(name[0]):])
		} else {
			g.script += block[1]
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

// certify makes cert.pem, key.pem and ca.pem for localhost.
func (g *guide) certify() {
	g.script = `sh "$ROOT/deploy/compose/certificate.sh" . localhost; mv tls.crt cert.pem; mv tls.key key.pem; mv ca.crt ca.pem` + "\n" + g.script
}

// run returns what the script printed, and the histogram that await saved.
func (g *guide) run() (string, *histogram.Histogram) {
	t := g.t
	if output, err := build(); err != nil {
		t.Fatalf("build hushgram: %v\n%s", err, output)
	}
	scratch := t.TempDir()
	result, printed, logged := filepath.Join(scratch, "result"), filepath.Join(scratch, "stdout"), filepath.Join(scratch, "stderr")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	// The script stops its own servers, and waits for them so that their folders can be removed.
	script := fmt.Sprintf("exec >%q 2>%q\ntrap 'kill -KILL $(jobs -p) || true; wait' EXIT\n", printed, logged) + prelude + g.script
	shell := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	shell.Dir, shell.SysProcAttr = g.dir, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = slices.Concat(os.Environ(), []string{
		"PATH=" + programs + ":" + os.Getenv("PATH"), "ROOT=" + rig.Shipped(".."), "RESULT=" + result, "DO_NOT_TRACK=", "GOFLAGS=-buildvcs=false",
		"HUSHGRAM_PAGE_LISTEN=off", "HUSHGRAM_HEALTH_LISTEN=127.0.0.1:0", "HUSHGRAM_TIMEOUT=2m",
	}, g.env)
	err := shell.Run()
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		testbed.Check(t, err)
		return data
	}
	if err != nil {
		t.Fatalf("the guide failed: %v\n%s\n%s", err, read(printed), read(logged))
	}
	t.Logf("%s", read(printed))
	h, err := histogram.Parse(read(result))
	testbed.Check(t, err)
	return string(read(printed)), h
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
