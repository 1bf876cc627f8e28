//go:build unix

package guides

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hushgram/hushgram/deploy/e2e/rig"
	"github.com/hushgram/hushgram/internal/testbed"
)

func TestUsage(t *testing.T) {
	g := open(t, "usage.md")
	g.serveLocally()
	g.before("hushgram usage", g.buildApp()+`
./app 50 a b
hushgram close active_daily > /dev/null; await 100 active_daily`)
	mustMatch(t, g.run(), `^\d{4}-\d\d-\d\d +100\b`)
}

// In the two comparisons, the event happens on no device of the first group and on all of the second.
// With so little noise, the difference is far more than the verdict needs.
const quickWindows = `s/epsilon: 2/epsilon: 7/; s/window: .*/window: 6s\n    late: 1h\n    min_batch: 1/`

// runTwice runs the app at the start of a window, and again in a later one, when it sends what it observed.
func runTwice(groups string) string {
	return "\nfor run in 1 2; do sleep $((6 - $(date +%s) % 6)); ./app 60 " + groups + "; done\n"
}

func TestABTest(t *testing.T) {
	g := open(t, "ab-test.md")
	g.serveLocally()
	g.rehearse(quickWindows)
	g.before("hushgram compare", g.buildApp()+runTwice("a b")+"await 120 converted")
	mustMatch(t, g.run(), `Experiment +86,\d{3} devices`, `\bhigher\b`)
}

func TestCrashes(t *testing.T) {
	g := open(t, "crashes.md")
	g.serveLocally()
	g.rehearse(quickWindows)
	g.before("hushgram export crashed", g.buildApp()+runTwice("4.9 4.10")+"await 120 crashed")
	mustMatch(t, g.run(), `Rate +±0\.(5[5-9]|6)\d* points`, `version=4\.10`, `\bhigher\b`)
}

func TestPrivacyReview(t *testing.T) {
	g := open(t, "privacy-review.md")
	g.serveLocally()
	g.replace("2030-06-30", "2130-06-30")
	g.before("hushgram send", "ready")
	g.script += `cat review.md
sed -i.reviewed 's/epsilon: 1.5/epsilon: 3/' hushgram.yaml
hushgram audit --check > /dev/null || echo the audit refuses
hushgram publish
hushgram retire "$(hushgram metrics --format json | grep '"epsilon":1.5' | grep -o '"fingerprint":"[0-9a-f]*' | cut -d'"' -f4)"
until ! hushgram send used_search true --pin pin.json --new-device 2>&1; do sleep 0.2; done
`
	mustMatch(t, g.run(), `at ε = 1\.54`, `Over time +at most ε = 2\.54`, `Decide whether search stays`, `^the audit refuses`, `the app's pin allows 1\.5`)
}

func TestApart(t *testing.T) {
	g := open(t, "apart.md", "openssl")
	g.certify()
	core, edge, ingress := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	named := func(address string) string { return "localhost" + address[len("127.0.0.1"):] }
	g.replace("0.0.0.0:4223", core, "0.0.0.0:4222", edge, "0.0.0.0:8470", ingress, "redis://127.0.0.1:6379", testbed.Redis(t),
		"core.example.com:4223", named(core), "edge.example.com:4222", named(edge), "edge.example.com:8470", named(ingress),
		"seq 100", "seq 20", "release: final", "release: final\n    min_batch: 20")
	g.env = append(g.env, "SSL_CERT_FILE="+filepath.Join(g.dir, "ca.pem"))
	g.before("for i in", "ready --edge-url https://"+named(ingress))
	g.script += "await 20 activity\n"
	g.run()
	h := g.result()
	if h.Reports != 20 || !h.Final || !h.Guarantee.Apart {
		t.Errorf("got %d reports, final: %t, apart: %t; want all 20, final and apart", h.Reports, h.Final, h.Guarantee.Apart)
	}
}

// startProject runs a project with the given program, and sends it five reports.
func startProject(program string) string {
	return program + ` init myproject && cd myproject
sed -i.first 's/min_batch: 100/min_batch: 1/' hushgram.yaml
` + program + ` serve &
ready
for i in $(seq 5); do ` + program + ` send activity walking --new-device; done
`
}

const stopServer = "kill $!; wait $!\n"

func TestBackup(t *testing.T) {
	g := open(t, "backup.md")
	g.serveLocally()
	g.script = startProject("hushgram") + "hushgram close activity\n" + g.script + "await 5 activity\n"
	g.before("mv data/core", stopServer)
	g.before("hushgram manifest collector", "ready")
	g.run()
	if h := g.result(); h.Reports != 5 || !h.Final || h.Incomplete {
		t.Errorf("got %d reports, final: %t, incomplete: %t; want all 5, final and complete", h.Reports, h.Final, h.Incomplete)
	}
}

// TestUpgrade follows the page with one open window. Package released covers every other stored format.
func TestUpgrade(t *testing.T) {
	const release = "65daf8beffe7212a5321b382c87d2c4fbbb5352d"
	g := open(t, "upgrade.md", "git")
	if err := exec.Command("git", "-C", rig.Shipped(".."), "cat-file", "-e", release).Run(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("the release is not in this checkout's history: %v", err)
	}
	g.serveLocally()
	// Package released keeps the same program here between runs.
	g.env = append(g.env, "OLD="+filepath.Join(testbed.Must(os.UserCacheDir()), "hushgram-released", release, "hushgram"))
	g.before("hushgram metrics", `until hushgram metrics | grep l-grr; do sleep 0.2; done; ready; "$OLD" send activity walking --new-device`)
	g.script = `if [ ! -x "$OLD" ]; then
  OLD="$PWD/old"; mkdir source; git -C "$ROOT" archive ` + release + ` | tar -xC source
  GOWORK=off go -C source build -o "$OLD" ./cmd/hushgram
fi
` + startProject(`"$OLD"`) + stopServer + g.script + "hushgram close activity; await 6 activity\n"
	mustMatch(t, g.run(), `activity.* offered .* grr`, `activity.* current .* l-grr`)
	if h := g.result(); h.Reports != 6 || !h.Final {
		t.Errorf("got %d reports, final: %t; want all 6, and final", h.Reports, h.Final)
	}
}

func TestMQTT(t *testing.T) {
	g := open(t, "mqtt.md", "openssl", "mosquitto_pub")
	g.certify()
	g.listen("HTTP")
	broker := testbed.FreeAddress(t)
	g.replace("0.0.0.0:8883", broker, "8883", broker[len("127.0.0.1:"):], "mqtt.example.com", "localhost",
		"localhost:4222", "localhost:"+g.listen("EDGE"), "localhost:4223", "localhost:"+g.listen("CORE"))
	g.rehearse(`s/epsilon: 1/epsilon: 6/`)
	g.before("cd ../thermostats\n", `
for device in $(seq 10); do
  hushgram send temperature 21.5 --longitudinal --via ./publish --manifest device/manifest.bin --new-device > /dev/null
  rm -r state; SSL_CERT_FILE=ca.pem ./thermostat 21.5
done`)
	g.before("hushgram export temperature --last 30d --format", "await 22 temperature")
	output, h := g.run(), g.result()
	mustMatch(t, output, `Margin +±2\.35 points`, `at most ε = 2 for a value that never changes`, `^Warning: by default a device spends`, `^\./publish published`, `^mean `)
	if h.Reports != 22 {
		t.Errorf("got %d reports, want 22", h.Reports)
	}
	near(t, h.Values[4], h.Reports) // from 20 to 22
}
