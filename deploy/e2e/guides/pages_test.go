//go:build unix

package guides

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
	"github.com/hushgram/hushgram/streams/histogram"
)

func valueNamed(t *testing.T, values []histogram.Value, name string) histogram.Value {
	t.Helper()
	i := slices.IndexFunc(values, func(v histogram.Value) bool { return v.Value == name })
	if i < 0 {
		t.Fatalf("there is no value %q in %v", name, values)
	}
	return values[i]
}

func TestFlags(t *testing.T) {
	g := open(t, "flags.md")
	g.listen("EDGE")
	g.listen("CORE")
	g.replace("https://telemetry.example.com", "http://127.0.0.1:"+g.listen("HTTP"))
	g.rehearse(`s/window: 7d/window: 2s/; s/late: 28d/late: 1h/`)
	// Each user has a home of their own. Go keeps the real one, with its caches.
	g.replace("./mytool --", "as 0 ./mytool --")
	g.script = `as() { HOME="$PWD/$1" XDG_CONFIG_HOME= "${@:2}"; }` + "\n" + g.script
	g.before("go mod init", "until hushgram manifest /dev/null; do sleep 0.2; done")
	g.before("cd ../mytool-telemetry", `
for user in $(seq 50); do as $user ./mytool --telemetry on --verbose; done
as unasked ./mytool --force
test ! -e unasked
sleep 2
for user in $(seq 50); do as $user ./mytool --telemetry status --verbose > status; done
cat status`)
	g.before("hushgram export flags", "await 50 flags")
	output, h := g.run()
	mustMatch(t, output, `Margin +±2\.\d+ points`, `a share of (3\.[5-9]|4\.[0-4])\d*%`, `flags.*acknowledged`, `^verbose +\d+`)
	near(t, valueNamed(t, h.Values, "verbose"), h.Reports)
	near(t, valueNamed(t, h.Values, "force"), 0)
}

// appMain plays 100 devices of each of two versions.
const appMain = `package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/hushgram/hushgram/producers"
)

func main() {
	var fleet sync.WaitGroup
	for version, took := range map[string]time.Duration{"4.9": 520 * time.Millisecond, "4.10": 1050 * time.Millisecond} {
		fleet.Go(func() {
			for i := range 100 {
				device, err := reportStart(fmt.Sprint("state/", version, "-", i), producers.On, version, took)
				if err := errors.Join(err, device.Flush(context.Background()), device.Close()); err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	fleet.Wait()
}
`

func TestStartupTime(t *testing.T) {
	g := open(t, "startup-time.md", "openssl")
	g.certify()
	core, edge, ingress := testbed.FreeAddress(t), testbed.FreeAddress(t), testbed.FreeAddress(t)
	named := func(address string) string { return "localhost" + address[len("127.0.0.1"):] }
	g.replace("0.0.0.0:4223", core, "0.0.0.0:4222", edge, "0.0.0.0:8470", ingress, "redis://127.0.0.1:6379", testbed.Redis(t),
		"core.example.com:4223", named(core), "edge.example.com:4222", named(edge), "edge.example.com:8470", named(ingress),
		// A small fleet needs little noise, and must not straddle a window's end.
		"epsilon: 4", "epsilon: 8", "window: 24h", "window: 366d")
	g.env = append(g.env, "SSL_CERT_FILE="+filepath.Join(g.dir, "ca.pem"))
	g.before("cd ../collector-site", writeFile("main.go", appMain)+`
go mod init app; go get; go build
until hushgram manifest /dev/null --edge-url https://`+named(ingress)+`; do sleep 0.2; done
./app`)
	g.before("hushgram export startup_ms", "hushgram close startup_ms > /dev/null; await 200 startup_ms")
	output, h := g.run()
	// Over 90% of each version's reports are true, so its median leaves their bucket far less than once in a million runs.
	mustMatch(t, output, `^version=4\.9,p50,5[0-4]\d\b`, `^version=4\.10,p50,10\d\d\b`, `^version=4\.10,p90,`)
	if h.Reports != 200 || !h.Final {
		t.Errorf("got %d reports, final: %t; want all 200, and final", h.Reports, h.Final)
	}
}

func TestMQTT(t *testing.T) {
	g := open(t, "mqtt.md", "openssl", "mosquitto_pub")
	g.certify()
	g.listen("HTTP")
	broker := testbed.FreeAddress(t)
	g.replace("0.0.0.0:8883", broker, "8883", broker[len("127.0.0.1:"):], "mqtt.example.com", "localhost",
		"localhost:4222", "localhost:"+g.listen("EDGE"), "localhost:4223", "localhost:"+g.listen("CORE"))
	g.rehearse(`s/epsilon: 1/epsilon: 6/; s/epsilon_inf: 2/epsilon_inf: 8/`)
	g.before("cd ../thermostats\n", `
for device in $(seq 30); do
  hushgram send temperature 21.5 --longitudinal --via ./publish --manifest device/manifest.bin --new-device > /dev/null
  rm -r state; SSL_CERT_FILE=ca.pem ./thermostat 21.5
done`)
	g.before("hushgram export temperature --last 30d --format", "await 62 temperature")
	output, h := g.run()
	mustMatch(t, output, `Margin +±(2\.[5-9]|3\.[0-4])\d* points`, `and 4\s+however it changes`, `^Warning: by default a device stops`, `^\./publish published`, `^mean `)
	if h.Reports != 62 {
		t.Errorf("got %d reports, want 62", h.Reports)
	}
	near(t, h.Values[4], h.Reports) // from 20 to 22
}
