package config

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/testbed"
)

func crowdVersion(description string, window time.Duration) *Version {
	return testbed.Must(Compile(Metric{Name: "words", Description: description, Mechanism: MechanismCrowd, Epsilon: 2, Delta: 1e-6, Window: window}))
}

// crowdRoute names the version and key that a device uses for a value from time t.
func crowdRoute(m *Manifest, t time.Time) string {
	v := m.OfferedAt("words", t)[0]
	key, _ := m.KeyFor(v.Version, v.WindowAt(t))
	return fmt.Sprint(v.Description, " ", key.ID)
}

func TestDevicesAgreeOnACrowdsVersionAndKeyInEveryWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.SampledFrom([]time.Duration{6 * time.Hour, day, 7 * day}).Draw(t, "window")
		first := crowdVersion("a", window)
		m, now := NewManifest(newYear, []*Version{first}, key), newYear
		history, description, keyID := []*Manifest{m}, "a", key.ID
		for range rapid.IntRange(1, 5).Draw(t, "changes") {
			now = now.Add(time.Duration(rapid.IntRange(1, 3000).Draw(t, "minutes")) * time.Minute)
			if rapid.Bool().Draw(t, "rotate") {
				keyID++
				m = testbed.Must(testbed.Must(m.StageKey(now, newKey(keyID))).OfferKey(now, keyID))
			} else {
				description = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "description")
				m, _ = m.WithVersions(now, []*Version{crowdVersion(description, window)})
			}
			history = append(history, testbed.Must(OpenManifest(testbed.Must(m.Sign(signer)), signerKey)))
		}

		// A device seals a value at any time until the deadline, with a manifest that was current within the last day.
		end := now.Add(changeoverNotice + window)
		routes := map[Window]string{}
		for i, manifest := range history {
			lastUse := end
			if i+1 < len(history) {
				lastUse = history[i+1].Issued.Add(day)
			}
			for at := newYear; !at.After(lastUse); at = at.Add(time.Hour) {
				w, route := first.WindowAt(at), crowdRoute(manifest, at)
				if manifest.Issued.After(first.Deadline(w)) {
					continue
				}
				if earlier, used := routes[w]; used && earlier != route {
					t.Fatalf("the window of %v is split between %q and %q", at, earlier, route)
				}
				routes[w] = route
			}
		}
		if got, want := crowdRoute(m, end), fmt.Sprint(description, " ", keyID); got != want {
			t.Fatalf("devices end up with %q, want %q", got, want)
		}
		if left := m.Renew(end.Add(first.Late + time.Second)).Changeovers; len(left) > 0 {
			t.Fatalf("finished changeovers remain: %v", left)
		}
	})
}

func TestRetiringACrowdOrGivingItLocalNoiseTakesEffectAtOnce(t *testing.T) {
	old := crowdVersion("old", day)
	edited, _ := NewManifest(newYear, []*Version{old}, key).WithVersions(newYear, []*Version{crowdVersion("new", day)})
	if got := crowdRoute(testbed.Must(edited.Retire(newYear, old.Fingerprint)), newYear); got != "new 1" {
		t.Errorf("after retiring, devices use %q", got)
	}
	local, _ := edited.WithVersions(newYear, []*Version{enum("words", "a", "b")})
	if local.OfferedAt("words", newYear)[0].IsCrowd() {
		t.Error("devices go on sending without noise")
	}
}
