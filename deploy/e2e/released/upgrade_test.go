//go:build unix

package released

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These metrics leave the mechanism to its default, so today's program gives each a new version.
// At their ε only the number of reports is exact.
const defaultMetrics = `
x-usual: &usual {epsilon: 2, window: 366d, min_batch: 1, shards: 2}
metrics:
  - {<<: *usual, name: activity, values: [walking, running]}
  - {<<: *usual, name: features, type: set, values: [search, sync, export, share, print, scan], max_flags: 2}
  - {<<: *usual, name: installed, type: boolean}
`

var defaultValues = map[string]string{"activity": "walking", "features": "sync"}

// lastingAddresses returns free addresses below the range from which the system hands out ports,
// so that no other test takes one while its server is being replaced.
func lastingAddresses(count int) (addresses []string) {
	for len(addresses) < count {
		address := fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(20_000))
		if socket, err := net.Listen("tcp", address); err == nil && socket.Close() == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// upgrade is a project that the release made, with the devices that have reported to it.
type upgrade struct {
	*project
	core, health string
	// devices maps each state folder to the program that will use it last.
	devices map[string]user
}

func newUpgrade(t *testing.T, settings string) *upgrade {
	free := lastingAddresses(4)
	u := &upgrade{project: newProject(t), core: free[0], health: free[1], devices: map[string]user{}}
	u.edge, u.http = free[2], free[3]
	u.released.run("init")
	settings += fmt.Sprintf("\nedge_listen: %s\nedge_url: nats://%[1]s\ncore_listen: %s\ncore_url: nats://%[2]s\nhttp_listen: %s\nhealth_listen: 127.0.0.1:0\npage_listen: 'off'\n",
		u.edge, u.core, u.http)
	writeFile(t, filepath.Join(u.released.dir, "hushgram.yaml"), settings+defaultMetrics)
	return u
}

// record runs send until the device has made its report. A server that has only just started may
// tell the device to retry, and the report then waits in its outbox.
func (u user) record(args []string) {
	u.t.Helper()
	eventually(u.t, fmt.Sprint(args, " makes a report"), func() bool {
		_, err := u.try(args...)
		return err == nil || strings.Contains(err.Error(), "already")
	})
}

// report has a new device report each metric.
func (u *upgrade) report(app user, flags ...string) {
	state := fmt.Sprint("device-", len(u.devices))
	u.devices[state] = app
	for metric, value := range defaultValues {
		app.record(send(metric, value, append(flags, "--state", state)...))
	}
}

// install gives two devices the release's manifest, without which they cannot report offline.
func (u *upgrade) install() {
	u.released.record(send("installed", "true", "--state", "stays"))
	u.released.record(send("installed", "true", "--state", "upgrades"))
}

// queue leaves a report of each metric in those two devices' outboxes. The edge must be down.
func (u *upgrade) queue() {
	for state, app := range map[string]user{"stays": u.released, "upgrades": u.today} {
		u.devices[state] = app
		for metric, value := range defaultValues {
			u.released.refuses("It is queued", send(metric, value, "--state", state, "--timeout=2s")...)
		}
	}
}

// publishAndCount publishes the new versions while the outboxes are still full, and then requires
// one report from each device, whichever version it used.
func (u *upgrade) publishAndCount() {
	t := u.today.t
	u.today.run("publish")
	// With this flag a device refuses the old versions, so it waits until the edge has the new ones.
	u.report(u.today, "--longitudinal")
	u.report(u.released)
	// A new version gives no device a second report in the window. The refused send delivers its outbox.
	for state, app := range u.devices {
		for metric, value := range defaultValues {
			app.refuses("already", send(metric, value, "--state", state)...)
		}
	}
	for metric := range defaultValues {
		u.today.run("close", metric, "--no-wait")
	}
	for metric := range defaultValues {
		if result := u.today.closeWindow(metric); !result.Final || result.Reports != len(u.devices) {
			t.Errorf("%s gave %+v, want a final result of %d reports", metric, result, len(u.devices))
		}
	}
}

func TestQueuedReportsCountAfterAnUpgradeMemoizesTheirMetrics(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, "")
	stop := u.serve(u.released)
	u.install()
	u.report(u.released)
	stop()
	u.queue()
	u.serve(u.today)
	u.publishAndCount()
}

// The order is the changelog's: aggregators, relays, and only then the new versions. Apps report after each step.
func TestPartiesApartUpgradeOneAtATime(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, "redis: "+startRedis(t))
	parts := map[string]struct {
		address string
		flags   []string
	}{
		"core": {u.core, nil}, "edge": {u.edge, nil}, "relay": {u.http, nil},
		"aggregator": {u.health, []string{"--health-listen", u.health}},
	}
	stops := map[string]func(){}
	start := func(program user, part string) {
		stops[part] = program.start(parts[part].address, append([]string{part}, parts[part].flags...)...)
	}
	for _, part := range []string{"core", "edge", "aggregator", "relay"} {
		start(u.released, part)
	}
	eventually(t, "the edge has the manifest", func() bool {
		_, err := u.released.try("manifest", "manifest.bin")
		return err == nil
	})
	u.install()
	u.report(u.released)

	for _, part := range []string{"aggregator", "relay", "core", "edge"} {
		stops[part]()
		if part == "edge" {
			u.queue()
		}
		start(u.today, part)
		u.report(u.released)
	}
	u.publishAndCount()
}

func TestMemoizeFalseKeepsTheReleasedVersions(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t, "")
	stop := u.serve(u.released)
	want := records[listedVersion](u.released, "metrics")
	stop()

	path := filepath.Join(u.today.dir, "hushgram.yaml")
	content, err := os.ReadFile(path)
	check(t, err)
	writeFile(t, path, strings.NewReplacer("epsilon: 2", "epsilon: 2, memoize: false", "type: set", "type: set, mechanism: flags").Replace(string(content)))
	u.serve(u.today)
	u.today.run("publish")
	if got := records[listedVersion](u.today, "metrics"); !slices.Equal(got, want) {
		t.Errorf("the versions are %v, and were %v", got, want)
	}
}
