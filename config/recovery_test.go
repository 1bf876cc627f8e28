package config

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/testbed"
)

// The collector goes back to any manifest, and has a copy of the last one that an operator's command
// signed. Whatever manifest a device holds, its reports must count, and it must accept the new one.
func TestRecoveryStrandsNoDevice(t *testing.T) {
	versions := []*Version{enum("m", "a"), enum("m", "b"), enum("n", "a")}
	material := newKey(0)
	rapid.Check(t, func(t *rapid.T) {
		now, held := newYear, []PublicKey{material}
		history, copied := []*Manifest{NewManifest(now, versions[:1], material)}, 0
		for step := range uint8(8) {
			now = now.Add(time.Duration(rapid.IntRange(1, 9*24).Draw(t, "hours")) * time.Hour)
			m := history[len(history)-1].Renew(now)
			switch rapid.IntRange(0, 2).Draw(t, "transition") {
			case 0:
				m, _ = m.WithVersions(now, []*Version{rapid.SampledFrom(versions).Draw(t, "version")})
				copied = len(history)
			case 1:
				held = append(held, PublicKey{step + 1, material.KEM, material.Key})
				m = testbed.Must(m.StageKey(now, held[len(held)-1]))
				if rapid.Bool().Draw(t, "copied") {
					history, copied = append(history, m), len(history)
				}
				m = testbed.Must(m.OfferKey(now, step+1))
			}
			history = append(history, m)
		}
		now = now.Add(time.Second)
		restored := rapid.IntRange(0, len(history)-1).Draw(t, "restored")
		recovered := history[max(copied, restored)].Recover(now, history[restored], held)

		if offered, _ := recovered.SealingKey(now); offered.ID != held[len(held)-1].ID || recovered.check() != nil {
			t.Fatalf("key %d is offered; %v", offered.ID, recovered.check())
		}
		for _, onDevice := range history {
			sealing, _ := onDevice.SealingKey(onDevice.Issued)
			key, _ := recovered.Key(sealing.ID)
			unlisted := slices.ContainsFunc(onDevice.Versions, func(v ListedVersion) bool {
				listed, _ := recovered.Version(v.Fingerprint)
				return v.Offered && listed.Until.Before(onDevice.Expires)
			})
			if recovered.Serial <= onDevice.Serial || key.Until.Before(onDevice.Expires) || unlisted {
				t.Fatalf("a device with the manifest of %v is stranded", onDevice.Issued)
			}
		}
	})
}

func TestRecoveryListsASpentKeyOnlyUntilItCanBeDroppedAgain(t *testing.T) {
	old, fresh := newKey(1), newKey(2)
	backedUp, now := NewManifest(newYear, []*Version{enum("m", "a")}, old), newYear.Add(60*day)
	last := testbed.Must(testbed.Must(backedUp.StageKey(newYear, fresh)).OfferKey(newYear, 2)).Without(now, nil, []uint8{1})
	if _, spent := last.Recover(now, backedUp, []PublicKey{old, fresh}).Spent(now); !slices.Equal(spent, []uint8{1}) {
		t.Errorf("the spent keys are %v", spent)
	}
	if _, listed := last.Recover(now, backedUp, []PublicKey{fresh}).Key(1); listed {
		t.Error("a key that nobody holds is listed")
	}
}
