package config

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hushgram/hushgram/internal/testbed"
)

var newYear = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

const day = 24 * time.Hour

// The stored manifest was made with these keys, whose secrets are the byte 0x41 throughout.
var (
	secret    = bytes.Repeat([]byte{0x41}, 32)
	signer    = ed25519.NewKeyFromSeed(secret)
	signerKey = SignerKey(signer[ed25519.SeedSize:])
	key       = PublicKey{1, X25519, testbed.Must(testbed.Must(X25519.Scheme()).UnmarshalBinaryPrivateKey(secret)).Public()}
)

func newKey(id uint8) PublicKey {
	public, _, err := testbed.Must(X25519.Scheme()).GenerateKeyPair()
	return PublicKey{id, X25519, testbed.Must(public, err)}
}

func offered(m *Manifest, metric string) (versions []*Version) {
	for _, v := range m.Offered(metric) {
		versions = append(versions, v.Version)
	}
	return versions
}

func TestStoredManifestStillOpens(t *testing.T) {
	v := testbed.Must(readVersion(golden(t, "definition.json")))
	want := NewManifest(newYear, []*Version{v}, key)
	for _, signed := range [][]byte{golden(t, "manifest.bin"), testbed.Must(want.Sign(signer))} {
		m := testbed.Must(OpenManifest(signed, signerKey))
		listed, _ := m.Version(v.Fingerprint)
		sealing, _ := m.SealingKey(newYear)
		if !bytes.Equal(testbed.Must(json.Marshal(m)), testbed.Must(json.Marshal(want))) || !listed.Offered || !listed.Until.Equal(newYear.Add(30*day)) || !sealing.Equal(key) {
			t.Errorf("opened %s", testbed.Must(json.Marshal(m)))
		}
	}
}

func TestManifestsShareTheVersionsThatTheyRepeat(t *testing.T) {
	first := testbed.Must(OpenManifest(golden(t, "manifest.bin"), signerKey))
	renewed := testbed.Must(OpenManifest(testbed.Must(first.Renew(newYear.Add(day)).Sign(signer)), signerKey))
	if first.Versions[0].Version != renewed.Versions[0].Version || !renewed.Versions[0].Until.After(first.Versions[0].Until) {
		t.Errorf("%+v was renewed as %+v", first.Versions[0], renewed.Versions[0])
	}
}

func TestDamagedOrForeignManifestIsRefused(t *testing.T) {
	signed := golden(t, "manifest.bin")
	for i := range signed {
		flipped := slices.Clone(signed)
		flipped[i] ^= 1
		for _, data := range [][]byte{flipped, signed[:i]} {
			if _, err := OpenManifest(data, signerKey); !errors.Is(err, ErrSignature) {
				t.Fatalf("damage at byte %d: %v", i, err)
			}
		}
	}
	_, err := OpenManifest(signed, SignerKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))[ed25519.SeedSize:]))
	testbed.WantError(t, err, "another signer")
	_, err = OpenManifest(signed, SignerKey{})
	testbed.WantError(t, err, "no signer")
	_, err = OpenManifest(append([]byte{2}, signed[1:]...), signerKey)
	testbed.WantError(t, err, "upgrade")

	entry := `{"entry":` + string(golden(t, "definition.json")) + `}`
	for plain, want := range map[string]string{
		`{"versions":[` + entry + `,` + entry + `]}`: "twice",
		`{"versions":[null]}`:                        "empty",
		`{"keys":[{}]}`:                              "empty",
	} {
		_, err := OpenManifest(testbed.Must(signJSON(signer, []byte(plain))), signerKey)
		testbed.WantError(t, err, want)
	}
	_, err = signJSON(signer, make([]byte, MaxManifestBytes+1))
	testbed.WantError(t, err, "64 MiB")
}

func TestEditsAddVersionsUntilTheyAreRetired(t *testing.T) {
	first, second, other := enum("m", "a", "b", "c"), enum("m", "a", "x", "b", "c"), enum("n", "a")
	m := NewManifest(newYear, []*Version{first, other}, key)
	if same, changed := m.WithVersions(newYear.Add(day), []*Version{other, first}); changed || same != m {
		t.Error("declaring the same versions changed the manifest")
	}
	edited, changed := m.WithVersions(newYear.Add(day), []*Version{second})
	if !changed || !slices.Equal(offered(edited, "m"), []*Version{second, first}) || offered(edited, "n") != nil || !slices.Equal(edited.Metrics(), []string{"m", "n"}) {
		t.Errorf("after an edit: %s", testbed.Must(json.Marshal(edited)))
	}
	back, _ := edited.WithVersions(newYear.Add(2*day), []*Version{first})
	if !slices.Equal(offered(back, "m"), []*Version{first, second}) {
		t.Error("going back did not make the first version the newest")
	}
	retired := testbed.Must(back.Retire(newYear.Add(3*day), second.Fingerprint))
	if listed, _ := retired.Version(second.Fingerprint); listed.Offered || !listed.Until.Equal(back.Expires) {
		t.Errorf("the retired version is offered = %v until %v", listed.Offered, listed.Until)
	}
	deadline := other.Deadline(other.WindowAt(m.Expires))
	early, _ := retired.Spent(deadline)
	spent, _ := retired.Spent(deadline.Add(time.Second))
	if early != nil || !slices.Equal(spent, []Fingerprint{other.Fingerprint}) {
		t.Errorf("spent at the deadline: %v, and after it: %v", early, spent)
	}
	_, err := retired.Without(deadline, spent, nil).Retire(deadline, other.Fingerprint)
	testbed.WantError(t, err, "no version")
}

func TestRotationOffersAKeyOnlyAfterStaging(t *testing.T) {
	old, fresh := newKey(1), newKey(2)
	m := NewManifest(newYear, []*Version{enum("m", "a")}, old)
	_, err := m.OfferKey(newYear, 2)
	testbed.WantError(t, err, "stage it first")
	_, err = m.StageKey(newYear, old)
	testbed.WantError(t, err, "another id")

	staged := testbed.Must(m.StageKey(newYear, fresh))
	rotated := testbed.Must(staged.OfferKey(newYear.Add(day), 2))
	before, _ := staged.SealingKey(newYear)
	after, _ := rotated.SealingKey(newYear)
	if _, dead := staged.SealingKey(staged.Expires.Add(1)); before.ID != 1 || after.ID != 2 || dead {
		t.Errorf("sealing to %d, then %d; past its last window: %v", before.ID, after.ID, dead)
	}
	_, never := staged.Spent(newYear.Add(400 * day))
	_, early := rotated.Spent(newYear.Add(30*day + DefaultLate))
	_, spent := rotated.Spent(newYear.Add(31*day + DefaultLate))
	if never != nil || early != nil || !slices.Equal(spent, []uint8{1}) {
		t.Errorf("spent keys: %v, %v, %v", never, early, spent)
	}
	if m.NeedsRenewal(newYear.Add(9*day)) || !m.NeedsRenewal(newYear.Add(11*day)) {
		t.Error("renewal is not due after ten days")
	}
}

// A device may use any manifest until it expires. No later one may have dropped what that offered
// while such a report can still arrive.
func TestNoTransitionStrandsADevice(t *testing.T) {
	versions := []*Version{enum("m", "a"), enum("m", "b"), testbed.Must(Compile(Metric{Name: "n", Type: TypeBoolean, Epsilon: 1, Window: 7 * day, Late: 9 * day}))}
	key := newKey(0)
	rapid.Check(t, func(t *rapid.T) {
		now := newYear
		history := []*Manifest{NewManifest(now, versions[:1], key)}
		for step := range uint8(15) {
			m := history[len(history)-1]
			before := testbed.Must(json.Marshal(m))
			now = now.Add(time.Duration(rapid.IntRange(0, 20*24).Draw(t, "hours")) * time.Hour)
			v, next := rapid.SampledFrom(versions).Draw(t, "version"), m.Renew(now)
			switch rapid.IntRange(0, 3).Draw(t, "transition") {
			case 0:
				next, _ = next.WithVersions(now, []*Version{v})
			case 1:
				if retired, err := m.Retire(now, v.Fingerprint); err == nil {
					next = retired
				}
			case 2:
				next = testbed.Must(testbed.Must(m.StageKey(now, PublicKey{step + 1, key.KEM, key.Key})).OfferKey(now, step+1))
			case 3:
				spentVersions, spentKeys := m.Spent(now)
				next = m.Without(now, spentVersions, spentKeys)
			}
			if next.Serial <= m.Serial || next.check() != nil || !bytes.Equal(before, testbed.Must(json.Marshal(m))) {
				t.Fatalf("serial %d follows %d; %v; or the old manifest changed", next.Serial, m.Serial, next.check())
			}
			history = append(history, next)
			for _, held := range history {
				for _, v := range held.Versions {
					w := v.WindowAt(held.Expires)
					if !v.Offered || now.After(v.Deadline(w)) {
						continue
					}
					sealing, _ := held.SealingKey(v.Start(w))
					listedVersion, _ := next.Version(v.Fingerprint)
					listedKey, _ := next.Key(sealing.ID)
					if listedVersion.Until.Before(v.Start(w)) || listedKey.Until.Before(v.Start(w)) {
						t.Fatalf("a report under manifest %d would be refused at %v", held.Serial, now)
					}
				}
			}
		}
	})
}

func FuzzOpenManifest(f *testing.F) {
	f.Add(golden(f, "manifest.bin"))
	f.Add(testbed.Must(json.Marshal(testbed.Must(OpenManifest(golden(f, "manifest.bin"), signerKey)))))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, signed := range [][]byte{data, testbed.Must(signJSON(signer, data))} {
			if m, err := OpenManifest(signed, signerKey); err == nil {
				m.Spent(newYear)
				if slices.ContainsFunc(m.Metrics(), func(name string) bool { return strings.ContainsAny(name, ".*> /") }) {
					t.Errorf("metrics %q are unsafe in a subject", m.Metrics())
				}
			}
		}
	})
}

func BenchmarkOpenManifest(b *testing.B) {
	signed := testbed.Must(NewManifest(newYear, []*Version{enum("m", numbered(10_000)...)}, key).Sign(signer))
	for b.Loop() {
		testbed.Must(OpenManifest(signed, signerKey))
	}
}

func TestManifestLimitsComeBeforeItsEntriesAreRead(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	// Reading any of these entries would fail in another way.
	for body, want := range map[string]string{
		`{"versions":[` + strings.Repeat(`{},`, MaxVersions) + `{}]}`: "it lists 10001 versions",
		`{"keys":[` + strings.Repeat(`{},`, 256) + `{}]}`:             "it lists 257 keys",
	} {
		_, err := OpenManifest(testbed.Must(signJSON(private, []byte(body))), SignerKey(public))
		testbed.WantError(t, err, want)
	}
}

func TestAMetricKeepsTheFormerDefaultLatePeriodUntilItIsEdited(t *testing.T) {
	compile := func(late time.Duration, description string) []*Version {
		return []*Version{testbed.Must(Compile(Metric{Name: "m", Description: description, Type: TypeBoolean, Epsilon: 1, Late: late}))}
	}
	released := NewManifest(newYear, compile(48*time.Hour, ""), newKey(1))
	if _, changed := released.WithVersions(newYear, compile(0, "")); changed {
		t.Error("the new default alone made a new version")
	}
	for _, edited := range [][]*Version{compile(DefaultLate, ""), compile(0, "edited")} {
		if m, _ := released.WithVersions(newYear, edited); m.Offered("m")[0].Late != DefaultLate {
			t.Errorf("after an edit, the late period is %v", m.Offered("m")[0].Late)
		}
	}
}
